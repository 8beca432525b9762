#include "runtime/base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "runtime/base/error.h"

void log_line(const struct settings *settings, flocc_log_level level, int rank, const char *format,
              ...) {
  if ((int)level > settings->log.level) {
    return;
  }
  char line[ERROR_TEXT_SIZE + 64];
  const int used = rank < 0 ? sprintf(line, "flocc: ") : sprintf(line, "flocc: rank %d: ", rank);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line + used, sizeof line - (size_t)used, format, arguments);
  va_end(arguments);
  if (settings->log.function) {
    settings->log.function(settings->log.context, level, line);
  } else {
    fprintf(stderr, "%s\n", line);
  }
}
