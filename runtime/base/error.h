/* The calling thread's last failure: a status and a sentence. */
#pragma once

#include <flocc.h>

enum { ERROR_TEXT_SIZE = 768 };

/* A failure that is kept, or handed to another thread or rank. */
struct failure {
  flocc_status status;
  char text[ERROR_TEXT_SIZE];
};

#define TRY(call)                      \
  do {                                 \
    const flocc_status tried = (call); \
    if (tried != FLOCC_OK) {           \
      return tried;                    \
    }                                  \
  } while (0)

/* Records the sentence and returns status. An argument may be error_last()->text. */
__attribute__((cold, format(printf, 2, 3))) flocc_status error_set(flocc_status status,
                                                                   const char *format, ...);
/* The same for an errno value: appends its meaning, and the limit behind it if there is one. */
__attribute__((cold, format(printf, 2, 3))) flocc_status error_system(int number,
                                                                      const char *format, ...);
flocc_status error_restore(const struct failure *failure);
const struct failure *error_last(void);
/* Names the rank in flocc_last_error(); returns the last failure's status. */
flocc_status error_on_rank(int rank);

/* Appends to the string in text[size], cutting what does not fit. */
__attribute__((format(printf, 3, 4))) void text_append(char *text, size_t size, const char *format,
                                                       ...);
