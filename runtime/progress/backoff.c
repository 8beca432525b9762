#include "runtime/progress/backoff.h"

#include <sched.h>
#include <sys/resource.h>

#include "runtime/base/clock.h"

/* A sleeper can take most of a millisecond to run again, and holds up all who then wait for it. So
 * a rank with a core to itself stays awake until that is a small part of its wait. */
#define AUTO_SPIN_TIME (2 * MILLISECOND)
#define AUTO_AWAKE_TIME (20 * MILLISECOND)

/* Ranks with a core each may still find themselves sharing one, with each other or another program;
 * spinning then only keeps the peer waiting. A daemon's odd turn must not count as that. So the
 * time for which other threads ran during a yield goes into a leaky bucket, which fills only while
 * they take over an eighth of the core, and in no fewer than three turns. */
#define SLOW_YIELD (250 * MICROSECOND)
#define LONGEST_TURN (4 * MILLISECOND)
#define TURN_WEIGHT 8
#define BUCKET_FULL (2 * TURN_WEIGHT * LONGEST_TURN)
#define SHARING_MEMORY (100 * MILLISECOND)

static bool shares_core(const struct world *world, int64_t now) {
  return atomic_load(&world->bucket_empty_at) - now > BUCKET_FULL;
}

static struct backoff choose_backoff(const struct world *world, int64_t now,
                                     struct wait_traits wait) {
  const int64_t set = world->settings.runtime.spin_time;
  const int64_t spin_time = set < 0 ? AUTO_SPIN_TIME : set, brief = spin_time / 64;
  const bool spins = world_spins(world);
  /* Yielding uses up a CPU quota just as spinning does, and the peer at work is throttled too. But
   * once the peers have come, each sleeper would outlast the other's patience, chunk after chunk.
   */
  if (world->host.short_of_quota) {
    return (struct backoff){spins ? brief : 0, wait.resumed ? spin_time / 2 : brief};
  }
  if (!spins) {
    return (struct backoff){0, spin_time};
  }
  const int64_t awake_time = set < 0 ? AUTO_AWAKE_TIME : set;
  if (wait.overlaps) {
    return (struct backoff){0, awake_time};
  }
  return shares_core(world, now) ? (struct backoff){NEVER, brief}
                                 : (struct backoff){spin_time / 2, awake_time};
}

struct backoff backoff_of_waits(const struct world *world, int64_t now, struct wait_traits wait) {
  switch (world->settings.runtime.waiting) {
    case WAITING_SPIN:
      return (struct backoff){NEVER, NEVER};
    case WAITING_SLEEP:
      return (struct backoff){NEVER, 0};
    case WAITING_AUTO:
      return choose_backoff(world, now, wait);
    default:
      return (struct backoff){0, NEVER};
  }
}

static long switches_so_far(void) {
  struct rusage usage = {0};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

/* A yield is also slow when a hypervisor pauses the core, and sleeping gives that to no thread. */
static void yield_and_observe(struct world *world, int64_t before) {
  const long switches = switches_so_far();
  sched_yield();
  const int64_t now = clock_now();
  if (now - before > SLOW_YIELD && switches_so_far() > switches) {
    const int64_t empty_at = time_max(atomic_load(&world->bucket_empty_at), now) +
                             TURN_WEIGHT * time_min(now - before, LONGEST_TURN);
    atomic_store(&world->bucket_empty_at,
                 empty_at - now > BUCKET_FULL ? now + BUCKET_FULL + SHARING_MEMORY : empty_at);
  }
}

bool back_off(struct world *world, struct backoff backoff, int64_t moved_at, int64_t now) {
  const int64_t idle = now - moved_at;
  if (idle >= backoff.sleep_after) {
    return true;
  }
  if (backoff.yield_after == 0) {
    sched_yield();
  } else if (idle >= backoff.yield_after) {
    yield_and_observe(world, now);
  }
  return false;
}
