/* Reading the command line. A mistake in it ends the command through usage_error. */
#pragma once

#include <getopt.h>
#include <stddef.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* The `val` of options with no short form starts here. */
enum { LONG_ONLY = 256 };

/* getopt_long: the next option's `val`, or -1 with the operands at argv + optind. An option whose
 * `val` is a letter has that short form too. Answers -h and --help with `usage`. The list ends
 * with {0}. */
int next_option(int argc, char **argv, const struct option *options, const char *usage);
/* The same, but the first operand ends the options. */
int next_leading_option(int argc, char **argv, const struct option *options, const char *usage);

/* `what` names the option in the error. */
long parse_integer(const char *what, const char *text, long least, long most);
/* 4096, 64K, 64KiB, 1.5 mb: units are powers of 1024. */
size_t parse_size(const char *what, const char *text);
/* 2, 0.5s, 20ms, 1m: in seconds, up to a day. */
double parse_seconds(const char *what, const char *text);

/* "64K" where a unit divides the size, else its digits; parse_size reads it back. */
struct size_text {
  char text[24];
};
struct size_text format_size(size_t bytes);
