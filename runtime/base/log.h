/* Lines for the user's callback, or else stderr. */
#pragma once

#include "runtime/base/settings.h"

/* Does nothing above the level of the settings. rank is -1 while it is unknown. */
__attribute__((format(printf, 4, 5))) void log_line(const struct settings *settings,
                                                    flocc_log_level level, int rank,
                                                    const char *format, ...);
