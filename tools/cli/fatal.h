/* Ending the command with a sentence on stderr. */
#pragma once

#include <flocc.h>

enum { EXIT_USAGE = 2 };

/* Each prints "flocc: ..." as one line. die exits with 1, usage_error with EXIT_USAGE. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);
__attribute__((format(printf, 1, 2))) _Noreturn void die(const char *format, ...);
__attribute__((format(printf, 1, 2))) _Noreturn void usage_error(const char *format, ...);

/* Dies with the library's sentence unless status is FLOCC_OK. */
void check(flocc_status status);
/* calloc, or death. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);
