#include "runtime/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

static _Thread_local struct {
  struct failure failure;
  int rank;
  char sentence[ERROR_TEXT_SIZE + 32];
} last;

__attribute__((format(printf, 2, 0))) static struct failure format_failure(flocc_status status,
                                                                           const char *format,
                                                                           va_list arguments) {
  struct failure failure = {.status = status};
  vsnprintf(failure.text, sizeof failure.text, format, arguments);
  return failure;
}

flocc_status error_set(flocc_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const struct failure failure = format_failure(status, format, arguments);
  va_end(arguments);
  return error_restore(&failure);
}

static void append_limit(struct failure *failure, int resource, const char *name, char flag) {
  struct rlimit limit;
  if (getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    text_append(failure->text, sizeof failure->text, "; %s is %llu, raise it (ulimit -%c)", name,
                (unsigned long long)limit.rlim_cur, flag);
  }
}

flocc_status error_system(int number, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  struct failure failure = format_failure(FLOCC_ERR_SYSTEM, format, arguments);
  va_end(arguments);

  char meaning[128];
  text_append(failure.text, sizeof failure.text, ": %s",
              strerror_r(number, meaning, sizeof meaning));
  if (number == EMFILE || number == ETOOMANYREFS) {
    append_limit(&failure, RLIMIT_NOFILE, "RLIMIT_NOFILE", 'n');
  } else if (number == EFBIG) {
    failure.status = FLOCC_ERR_NO_MEMORY;
    append_limit(&failure, RLIMIT_FSIZE, "RLIMIT_FSIZE", 'f');
  } else if (number == ENOMEM) {
    failure.status = FLOCC_ERR_NO_MEMORY;
    append_limit(&failure, RLIMIT_AS, "RLIMIT_AS", 'v');
  }
  return error_restore(&failure);
}

flocc_status error_restore(const struct failure *failure) {
  last.failure = *failure;
  last.rank = -1;
  return failure->status;
}

const struct failure *error_last(void) { return &last.failure; }

flocc_status error_on_rank(int rank) {
  last.rank = rank;
  return last.failure.status;
}

const char *flocc_last_error(void) {
  if (last.failure.status == FLOCC_OK) {
    return "flocc: no call has failed on this thread";
  }
  strcpy(last.sentence, "flocc: ");
  if (last.rank >= 0) {
    text_append(last.sentence, sizeof last.sentence, "rank %d: ", last.rank);
  }
  text_append(last.sentence, sizeof last.sentence, "%s", last.failure.text);
  return last.sentence;
}

void text_append(char *text, size_t size, const char *format, ...) {
  const size_t used = strlen(text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + used, size - used, format, arguments);
  va_end(arguments);
}
