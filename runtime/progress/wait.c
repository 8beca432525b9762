#include "runtime/progress/wait.h"

#include <poll.h>

#include "runtime/comm/queue.h"
#include "runtime/progress/backoff.h"
#include "runtime/progress/progress.h"
#include "runtime/progress/thread.h"
#include "runtime/progress/watch.h"

enum { TURNS_PER_CLOCK = 32 };

struct waiter {
  struct flocc_request *request;
  bool moved;    /* since the clock was last read */
  bool relieves; /* the progress thread */
  int64_t now, moved_at, slept_at, next_watch, next_hook;
};

static bool running(const struct flocc_request *request) {
  return request_outcome(request) == OUTCOME_RUNNING;
}

/* Steps a request that no queue holds; false if it has not moved. */
static bool step_own(struct flocc_request *request, bool locked) {
  flocc_comm *comm = request->comm;
  /* A cancelled transfer is safe to look at, but a failed collective must not start another. */
  const bool cancelled = locked && comm->failed && request->observation.number;
  const uint64_t before = request_progress(request);
  const enum step step = cancelled ? STEP_FAILED : request->kind->step(request);
  if (step == STEP_DONE) {
    request_end(request, OUTCOME_SUCCEEDED);
  } else if (step == STEP_FAILED && locked) {
    request_fail(request);
  } else if (step == STEP_FAILED) {
    world_lock(comm->world);
    request_fail(request);
    world_unlock(comm->world);
  }
  return step != STEP_AGAIN || request_progress(request) != before;
}

static bool advance_locked(struct flocc_request *request) {
  const bool own = !request->queued && !request->unlocked;
  const bool moved = own && running(request) && step_own(request, true);
  if (!running(request) || !progress_once(request->comm->world)) {
    return moved;
  }
  if (own) {
    step_own(request, true);
  }
  return true;
}

static bool advance(struct flocc_request *request) {
  struct world *world = request->comm->world;
  if (request->unlocked && step_own(request, false)) {
    return true;
  }
  if (!world_try_lock(world)) {
    return false;
  }
  const bool moved = advance_locked(request);
  world_unlock(world);
  return moved;
}

static void sleep_until_due(struct waiter *waiter, uint32_t ticket) {
  const flocc_comm *comm = waiter->request->comm;
  const int64_t until = comm->hook.function && waiter->next_hook < waiter->next_watch
                            ? waiter->next_hook
                            : waiter->next_watch;
  if (until > waiter->now) {
    bell_sleep(world_bell(comm->world), ticket, until - waiter->now);
    waiter->slept_at = waiter->now;
  }
}

static void doze(struct waiter *waiter) {
  struct flocc_request *request = waiter->request;
  struct world *world = request->comm->world;
  const uint32_t ticket = bell_arm(world_bell(world));
  if (request->unlocked && step_own(request, false)) {
    waiter->moved = true;
    return;
  }
  world_lock(world);
  waiter->moved = advance_locked(request);
  if (!waiter->moved && running(request)) {
    waiter->next_watch = request_watch(request, waiter->now, true);
  }
  const bool idle = !waiter->moved && running(request) && messenger_arm(world->messenger);
  world_unlock(world);

  if (idle) {
    sleep_until_due(waiter, ticket);
  }
}

static void relieve(const struct waiter *waiter) {
  if (waiter->relieves) {
    progress_thread_relieve(waiter->request->comm->world);
  }
}

static void resume(const struct waiter *waiter, bool releases_one) {
  if (waiter->relieves) {
    progress_thread_resume(waiter->request->comm->world, releases_one);
  }
}

/* The hook may block for as long as it likes, as Python's does for the GIL. */
static void call_hook(struct waiter *waiter) {
  struct flocc_request *request = waiter->request;
  flocc_comm *comm = request->comm;
  waiter->next_hook = waiter->now + comm->hook.interval;
  resume(waiter, false);
  const flocc_status status = comm_call_hook(comm);
  relieve(waiter);
  if (status != FLOCC_OK) {
    world_lock(comm->world);
    if (running(request)) {
      request_fail(request);
    }
    world_unlock(comm->world);
  }
}

/* What needs the clock. */
static void look_up(struct waiter *waiter) {
  struct flocc_request *request = waiter->request;
  flocc_comm *comm = request->comm;
  const int64_t before = waiter->now;
  waiter->now = clock_now();
  if (waiter->moved || !before) {
    waiter->moved_at = waiter->now;
  } else {
    request->observation.waited += waiter->now - before;
  }
  waiter->moved = false;
  if (!before) {
    waiter->next_watch = waiter->now + MILLISECOND;
  }
  if (waiter->now >= waiter->next_watch || comm_alarmed(comm)) {
    world_lock(comm->world);
    waiter->moved = advance_locked(request); /* what has already come counts before any failure */
    if (running(request)) {
      waiter->next_watch = request_watch(request, waiter->now, true);
    }
    world_unlock(comm->world);
  }
  if (comm->hook.function && waiter->now >= waiter->next_hook && running(request)) {
    call_hook(waiter);
  }
}

/* Yields if it is time to; true if it is time to sleep. */
static bool should_sleep(const struct waiter *waiter) {
  const flocc_comm *comm = waiter->request->comm;
  struct world *world = comm->world;
  const struct wait_traits traits = {
      .resumed = waiter->slept_at && waiter->moved_at > waiter->slept_at,
      .overlaps = waiter->request->queued && world->progress_thread};
  const struct backoff backoff = comm_polls(comm)
                                     ? (struct backoff){world_spins(world) ? NEVER : 0, NEVER}
                                     : backoff_of_waits(world, waiter->now, traits);
  return back_off(world, backoff, waiter->moved_at, waiter->now);
}

static bool buffers_released(struct world *world) {
  world_lock(world);
  const bool released = !world->network_link || link_released(world->network_link);
  world_unlock(world);
  return released;
}

void world_await_release(struct world *world) {
  const struct failure why = *error_last();
  while (!buffers_released(world)) {
    poll(NULL, 0, 1);
  }
  error_restore(&why);
}

void request_await_end(struct flocc_request *request, bool handed_out) {
  const flocc_comm *comm = request->comm;
  struct waiter waiter = {.request = request,
                          .relieves = comm->world->progress_thread &&
                                      (handed_out || request->queued) && running(request)};
  relieve(&waiter);
  const bool spins = world_spins(comm->world) && !comm->observer;
  for (unsigned turn = 1; running(request); turn++) {
    const bool moved = advance(request);
    waiter.moved |= moved;
    if (!running(request)) {
      break;
    }
    const bool patient = spins && waiter.now - waiter.moved_at < MILLISECOND / 8;
    if ((moved || patient) && turn % TURNS_PER_CLOCK != 0 && !comm->observer) {
      if (comm_polls(comm) && !moved) {
        call_hook(&waiter);
      } else {
        __builtin_ia32_pause();
      }
      continue;
    }
    look_up(&waiter);
    if (!moved && !waiter.moved && running(request) && should_sleep(&waiter)) {
      doze(&waiter);
    }
  }
  resume(&waiter, handed_out);
}

flocc_status request_conclude(struct flocc_request *request, flocc_message *message) {
  flocc_comm *comm = request->comm;
  if (request->stalled_since || request->queued) {
    const struct host *host = &comm->world->host;
    atomic_store_explicit(&host->peers[host->index].shared->waiting_since, 0, memory_order_relaxed);
  }
  flocc_status status = FLOCC_OK;
  if (request_outcome(request) == OUTCOME_FAILED) {
    world_await_release(comm->world);
    if (!request->kind->outlives_failure) {
      error_restore(&comm->failure); /* written once, before the request ended */
    }
    status = error_on_rank(comm->rank);
  } else if (message) {
    *message = request->message;
  }
  if (request->observation.start) {
    request->observation.status = status;
    observer_record(comm->observer, &request->observation);
  }
  return status;
}

flocc_status request_wait(struct flocc_request *request) {
  request_await_end(request, false);
  return request_conclude(request, NULL);
}

bool request_test(struct flocc_request *request) {
  if (running(request)) {
    world_lock(request->comm->world);
    queue_settle(request->comm); /* much shorter than a whole turn */
    if (running(request) && advance_locked(request) && running(request)) {
      advance_locked(request);
    }
    if (running(request)) {
      request_watch(request, clock_now(), request->queued);
    }
    world_unlock(request->comm->world);
  }
  const enum outcome outcome = request_outcome(request);
  return outcome == OUTCOME_FAILED ? buffers_released(request->comm->world)
                                   : outcome == OUTCOME_SUCCEEDED;
}

/* Under the lock: one turn for several requests. The first that has ended, or `count`. */
static size_t advance_any(struct waiter *waiter, struct flocc_request *const *requests,
                          size_t count, bool timed) {
  waiter->moved = progress_once(waiter->request->comm->world);
  for (size_t i = 0; i < count; i++) {
    struct flocc_request *request = requests[i];
    if (request && running(request) && !request->queued) {
      waiter->moved |= step_own(request, true);
    }
  }
  /* Also if one has ended, or a request that is always ready would hide another's dead peer. */
  size_t ended = count;
  waiter->now = clock_now();
  waiter->next_watch = NEVER;
  for (size_t i = 0; i < count; i++) {
    struct flocc_request *request = requests[i];
    if (request && running(request)) {
      waiter->next_watch = time_min(waiter->next_watch,
                                    request_watch(request, waiter->now, timed || request->queued));
    }
    ended = ended == count && request && !running(request) ? i : ended;
  }
  return ended;
}

size_t request_await_any(struct flocc_request *const *requests, size_t count) {
  struct world *world = requests[0]->comm->world;
  struct waiter waiter = {.request = requests[0], .relieves = world->progress_thread != NULL};
  relieve(&waiter);
  for (bool drowsy = false;;) {
    const uint32_t ticket = drowsy ? bell_arm(world_bell(world)) : 0;
    world_lock(world);
    const size_t ended = advance_any(&waiter, requests, count, true);
    const bool idle = ended == count && drowsy && !waiter.moved && messenger_arm(world->messenger);
    world_unlock(world);
    if (ended < count) {
      resume(&waiter, true);
      return ended;
    }
    if (idle) {
      sleep_until_due(&waiter, ticket);
    }
    if (waiter.moved || !waiter.moved_at) {
      waiter.moved_at = waiter.now;
    } else if (waiter.request->comm->hook.function && waiter.now >= waiter.next_hook) {
      call_hook(&waiter);
    }
    drowsy = !waiter.moved && should_sleep(&waiter);
    world_let_waiters_in(world);
  }
}

size_t request_test_any(struct flocc_request *const *requests, size_t count) {
  struct waiter waiter = {.request = requests[0]};
  struct world *world = waiter.request->comm->world;
  world_lock(world);
  const size_t ended = advance_any(&waiter, requests, count, false);
  world_unlock(world);
  return ended < count && request_test(requests[ended]) ? ended : count;
}

void request_hand_out(struct flocc_request *request, flocc_request **out) {
  struct world *world = request->comm->world;
  request->comm->references++;
  world->requests++;
  /* On this host a message is under way already, and a poll would only make others unexpected. */
  if ((request->queued && !request->one_round) || request->observation.over_network) {
    progress_once(world);
  }
  if (world->progress_thread && running(request) && !request->one_round) {
    progress_thread_nudge(world);
  }
  *out = request;
}
