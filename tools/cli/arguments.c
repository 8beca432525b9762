#include "tools/cli/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/cli/fatal.h"

enum { MAX_OPTIONS = 32 };

static _Noreturn void refuse_option(char **argv, const char *problem) {
  const char letter[] = {'-', (char)optopt, '\0'};
  const char *word = argv[optind - 1];
  usage_error("option \"%s\" %s; see \"flocc %s --help\"",
              optopt && optopt < LONG_ONLY && strncmp(word, "--", 2) != 0 ? letter : word, problem,
              argv[0]);
}

static int scan_option(int argc, char **argv, const struct option *options, const char *usage,
                       const char *mode) {
  struct option all[MAX_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
  char letters[2 * MAX_OPTIONS + 4];
  char *end = stpcpy(stpcpy(letters, mode), ":h");
  for (size_t i = 0; i < MAX_OPTIONS && options[i].name; i++) {
    all[i + 1] = options[i];
    if (options[i].val >= LONG_ONLY) continue;
    end += sprintf(end, "%c%s", options[i].val, options[i].has_arg ? ":" : "");
  }
  const int option = getopt_long(argc, argv, letters, all, NULL);
  if (option == ':') refuse_option(argv, "needs a value");
  if (option == '?') refuse_option(argv, "is not understood");
  if (option == 'h') {
    fputs(usage, stdout);
    exit(EXIT_SUCCESS);
  }
  return option;
}

int next_option(int argc, char **argv, const struct option *options, const char *usage) {
  return scan_option(argc, argv, options, usage, "");
}

int next_leading_option(int argc, char **argv, const struct option *options, const char *usage) {
  return scan_option(argc, argv, options, usage, "+");
}

long parse_integer(const char *what, const char *text, long least, long most) {
  char *end;
  errno = 0;
  const long value = strtol(text, &end, 10);
  if (errno || end == text || *end || value < least || value > most) {
    usage_error("%s must be a whole number from %ld to %ld, not \"%s\"", what, least, most, text);
  }
  return value;
}

/* The plain decimal number that starts the text, or NAN; *unit is what follows it. */
static double leading_number(const char *text, const char **unit) {
  text += strspn(text, " ");
  char *end;
  const double number = strtod(text, &end);
  *unit = end + strspn(end, " ");
  return end != text && end == text + strspn(text, "0123456789.") ? number : NAN;
}

static const char size_units[] = "KMGT";

size_t parse_size(const char *what, const char *text) {
  const char *unit;
  double bytes = leading_number(text, &unit);
  const char *prefix = *unit ? strchr(size_units, toupper((unsigned char)*unit)) : NULL;
  if (prefix) {
    bytes = ldexp(bytes, 10 * (int)(prefix - size_units + 1));
    unit += strcasecmp(unit + 1, "ib") ? 1 : 2;
  }
  if ((*unit && strcasecmp(unit, "b") != 0) || bytes != floor(bytes) || bytes > 0x1p50) {
    usage_error("%s must be a size such as 4096, 64K or 1.5M, up to 1024T, not \"%s\"", what, text);
  }
  return (size_t)bytes;
}

double parse_seconds(const char *what, const char *text) {
  static const struct {
    const char *name;
    double seconds;
  } units[] = {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"min", 60}};
  const char *unit;
  const double number = leading_number(text, &unit);
  for (size_t i = 0; i < LENGTH(units); i++) {
    const double seconds = number * units[i].seconds;
    if (!strcasecmp(unit, units[i].name) && seconds <= 24 * 3600) return seconds;
  }
  usage_error("%s must be a time such as 2s or 50ms, up to a day, not \"%s\"", what, text);
}

struct size_text format_size(size_t bytes) {
  int power = 0;
  for (; bytes && bytes % 1024 == 0 && size_units[power]; power++) bytes /= 1024;
  struct size_text size;
  snprintf(size.text, sizeof size.text, "%zu%.1s", bytes, power ? &size_units[power - 1] : "");
  return size;
}
