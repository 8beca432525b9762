#include "runtime/progress/thread.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/base/thread.h"
#include "runtime/progress/backoff.h"
#include "runtime/progress/progress.h"
#include "shm/control_block.h"

/* It shares its cores with the work it should overlap, so it gives them up early. */
static const struct backoff backoff = {.yield_after = 0, .sleep_after = 50 * MICROSECOND};
/* But once a collective has resumed, two such threads would wake each other for every chunk. */
static const struct backoff resumed_backoff = {.yield_after = 0, .sleep_after = MILLISECOND};

/* A request that its caller awaits at once should not pay for waking this thread. So for a while
 * after each request the thread wakes itself, which delays unattended work by at most a nap. */
#define NAP (500 * MICROSECOND)
enum { NAPS = 20 };

struct progress_thread {
  pthread_t thread;
  pthread_cond_t wanted; /* with the world's lock */
  _Atomic int reliefs;   /* callers that are waiting; goes down only with the lock */
  int naps_left;
  bool napping, stopping;
};

static void await_requests(struct world *world, struct progress_thread *self) {
  if (self->naps_left == 0) {
    lock_await(&world->lock, &self->wanted, NEVER);
    return;
  }
  self->naps_left--;
  self->napping = true;
  lock_await(&world->lock, &self->wanted, clock_now() + NAP);
  self->napping = false;
}

static void *run(void *context) {
  struct world *world = context;
  struct progress_thread *self = world->progress_thread;
  int64_t moved_at = clock_now();
  bool drowsy = false, slept = false, resumed = false;
  world_lock(world);
  while (!self->stopping) {
    /* Away from the bell while idle, or each blocking call of a peer would pay to wake it. */
    if (world->requests == 0 || atomic_load(&self->reliefs) > 0) {
      await_requests(world, self);
      moved_at = clock_now();
      drowsy = slept = resumed = false;
      continue;
    }
    const uint32_t ticket = drowsy ? bell_arm(world_bell(world)) : 0;
    const bool moved = progress_once(world);
    const bool sleeps = drowsy && !moved && messenger_arm(world->messenger);
    resumed = world->busy && (resumed || (slept && moved));
    slept = sleeps;
    world_unlock(world);
    if (sleeps) {
      bell_sleep(world_bell(world), ticket, WATCH_INTERVAL);
    }
    const int64_t now = clock_now();
    moved_at = moved ? now : moved_at;
    drowsy = !moved && back_off(world, resumed ? resumed_backoff : backoff, moved_at, now);
    world_let_waiters_in(world);
    world_lock(world);
  }
  world_unlock(world);
  return NULL;
}

flocc_status progress_thread_start(struct world *world) {
  struct progress_thread *self = calloc(1, sizeof *self);
  if (!self) {
    return error_system(ENOMEM, "cannot allocate the progress thread");
  }
  lock_init_condition(&self->wanted);
  world->progress_thread = self;
  const flocc_status status = thread_start(&self->thread, "flocc-progress", run, world);
  if (status != FLOCC_OK) {
    world->progress_thread = NULL;
    free(self);
  }
  return status;
}

void progress_thread_nudge(struct world *world) {
  struct progress_thread *self = world->progress_thread;
  if (!self) {
    return;
  }
  self->naps_left = NAPS;
  const bool wakes = !self->napping || self->stopping;
  if (wakes) {
    pthread_cond_signal(&self->wanted);
  }
  if (wakes || atomic_load(&self->reliefs) > 0) { /* the caller that does its work may be asleep */
    bell_fence();
    bell_ring(world_bell(world));
  }
}

void progress_thread_relieve(struct world *world) {
  atomic_fetch_add(&world->progress_thread->reliefs, 1);
}

void progress_thread_resume(struct world *world, bool releases_one) {
  world_lock(world);
  if (atomic_fetch_sub(&world->progress_thread->reliefs, 1) == 1 &&
      world->requests > releases_one) {
    progress_thread_nudge(world);
  }
  world_unlock(world);
}

void progress_thread_stop(struct world *world) {
  struct progress_thread *self = world->progress_thread;
  if (self) {
    world_lock(world);
    self->stopping = true;
    progress_thread_nudge(world);
    world_unlock(world);
    pthread_join(self->thread, NULL);
    pthread_cond_destroy(&self->wanted);
    free(self);
  }
}
