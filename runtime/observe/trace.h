/* What an observer needs of the trace. */
#pragma once

#include "runtime/observe/observer.h"

/* Any thread. */
void trace_record(struct trace *trace, uint64_t comm_id, const struct observation *observation);
