#include "runtime/report/record.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"

const char *number_text(char text[NUMBER_TEXT_SIZE], int64_t number) {
  snprintf(text, NUMBER_TEXT_SIZE, "%" PRId64, number);
  return text;
}

flocc_status reader_check(const struct reader *reader) {
  return reader->record ? FLOCC_OK : error_set(FLOCC_ERR_ARGUMENT, "the record function is NULL");
}

struct id_text id_text(uint64_t id) {
  struct id_text result;
  snprintf(result.text, sizeof result.text, "%" PRIx64, id);
  return result;
}

struct kernel_text kernel_text(const char *key, const char *path_format, ...) {
  char path[PATH_MAX];
  va_list arguments;
  va_start(arguments, path_format);
  vsnprintf(path, sizeof path, path_format, arguments);
  va_end(arguments);

  struct kernel_text result = {""};
  FILE *file = fopen(path, "re");
  if (!file) {
    return result;
  }
  char *line = NULL;
  for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
    if (strncmp(line, key, strlen(key)) == 0) {
      const char *value = line + strlen(key) + strspn(line + strlen(key), " \t:");
      snprintf(result.text, sizeof result.text, "%.*s", (int)strcspn(value, "\n"), value);
      break;
    }
  }
  free(line);
  fclose(file);
  return result;
}

int64_t leading_integer(const char *text, int64_t absent) {
  char *end = NULL;
  const int64_t number = strtoll(text, &end, 10);
  return end == text ? absent : number;
}
