/* What a thread does while nothing moves: it spins, then yields, then sleeps. */
#pragma once

#include "runtime/comm/world.h"

/* Times for which nothing has moved. */
struct backoff {
  int64_t yield_after, sleep_after;
};

struct wait_traits {
  bool resumed;  /* it has slept, and moved since */
  bool overlaps; /* for work that the progress thread had: the rank's other threads may compute */
};

/* What [runtime] waiting and spin_time ask of a caller's thread. */
struct backoff backoff_of_waits(const struct world *world, int64_t now, struct wait_traits wait);
/* Yields if that is due. True if the caller should sleep on the rank's bell instead. */
bool back_off(struct world *world, struct backoff backoff, int64_t moved_at, int64_t now);
