/* Timing a collective. */
#pragma once

#include "tools/cli/workload.h"

struct effort {
  double seconds; /* about how long to measure; slow calls are still made a few times */
  long calls;     /* if not 0, this many calls instead */
  bool fresh;     /* write the input before each call and read the output after it, untimed */
};

/* Of the slowest rank; the same on all ranks. */
struct latency {
  double median_us, p99_us;
};

/* Collective. Warms up, then measures. */
struct latency trial_time(const struct trial *trial, struct effort effort);
