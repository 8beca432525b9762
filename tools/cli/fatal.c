#include "tools/cli/fatal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* One write, so that the lines of several ranks do not mix. */
#define PRINT_LINE(format)                           \
  do {                                               \
    char text[4096];                                 \
    va_list arguments;                               \
    va_start(arguments, format);                     \
    vsnprintf(text, sizeof text, format, arguments); \
    va_end(arguments);                               \
    fprintf(stderr, "flocc: %s\n", text);            \
  } while (0)

void complain(const char *format, ...) { PRINT_LINE(format); }

void die(const char *format, ...) {
  PRINT_LINE(format);
  exit(EXIT_FAILURE);
}

void usage_error(const char *format, ...) {
  PRINT_LINE(format);
  exit(EXIT_USAGE);
}

void check(flocc_status status) {
  if (status == FLOCC_OK) return;
  fprintf(stderr, "%s\n", flocc_last_error());
  exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory) die("cannot allocate %zu times %zu bytes", count, size);
  return memory;
}
