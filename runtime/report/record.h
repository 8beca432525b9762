/* Handing records to the caller of a report. The kinds and fields are public for ever. */
#pragma once

#include <flocc.h>
#include <stdbool.h>

#include "runtime/base/numbers.h"

struct reader {
  flocc_record_fn record;
  void *context;
};

enum { NUMBER_TEXT_SIZE = 24 };
const char *number_text(char text[NUMBER_TEXT_SIZE], int64_t number);

#define TEXT(name, text) ((flocc_field){name, text, FLOCC_FIELD_TEXT})
#define FLAG(name, flag) ((flocc_field){name, (flag) ? "true" : "false", FLOCC_FIELD_FLAG})
#define NUMBER(name, number)                                                        \
  ((flocc_field){name, number_text((char[NUMBER_TEXT_SIZE]){0}, (int64_t)(number)), \
                 FLOCC_FIELD_NUMBER})

#define RECORD(reader, kind, ...)                                      \
  do {                                                                 \
    const flocc_field fields[] = {__VA_ARGS__};                        \
    (reader)->record((reader)->context, kind, fields, LENGTH(fields)); \
  } while (0)

/* FLOCC_ERR_ARGUMENT if it has no function. */
flocc_status reader_check(const struct reader *reader);

/* A communicator's id as the trace has it. */
struct id_text {
  char text[17];
};
struct id_text id_text(uint64_t id);

/* What follows `key` and any blanks or colon on the first line that begins with it, in a file of
 * /proc or /sys. Empty if there is none. */
struct kernel_text {
  char text[512];
};
__attribute__((format(printf, 2, 3))) struct kernel_text kernel_text(const char *key,
                                                                     const char *path_format, ...);
/* The number that the text begins with, or `absent`. */
int64_t leading_integer(const char *text, int64_t absent);
