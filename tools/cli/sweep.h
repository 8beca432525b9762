/* The command line of flocc bench: what to measure, and how. */
#pragma once

#include "tools/cli/table.h"
#include "tools/cli/timing.h"

enum { MAX_CHOICES = 256 };

struct choices {
  size_t count, values[MAX_CHOICES];
  bool all; /* the user named none of them in particular */
};

struct sweep {
  int ranks; /* 0: not given */
  struct choices collectives, dtypes, ops, sizes;
  struct workload common; /* root, in_place and arena */
  struct effort effort;
  enum format format;
};

struct sweep parse_sweep(int argc, char **argv);
