/* Runs a checked collective call on its communicator. */
#pragma once

#include "runtime/progress/counts.h"
#include "shm/small.h"

enum { BRIEF_SPINS = 256, SPINS_BEFORE_HOOK = 16 };

enum operation_flags {
  OPERATION_STARTED = 1,    /* its group is running it already */
  OPERATION_CONTINUES = 2,  /* another call with the same number may follow */
  OPERATION_UNOBSERVED = 4, /* another with the same number is counted and traced */
};

/* Waits for the call, as long as it takes. */
flocc_status operation_run(flocc_comm *comm, const struct call *call, unsigned flags);
/* Goes on with a v-variant whose first round, if it has begun, has not been the whole call. */
flocc_status operation_resume_uneven(flocc_comm *comm, const struct call *call,
                                     const struct tally *begun);
flocc_status operation_issue(flocc_comm *comm, const struct call *call, flocc_request **request);
/* The call was rejected with error_last(). Takes its number, and returns that status. */
flocc_status operation_reject(flocc_comm *comm);
/* Fails the communicator with error_last(), from a call that its group is running. */
flocc_status operation_fail(flocc_comm *comm);

/* The last step of split or alloc, which fails on all ranks if `mine` did on any, without failing
 * comm. */
flocc_status operation_agree(flocc_comm *comm, const struct signature *signature,
                             flocc_status mine);

static inline void operation_complete(flocc_comm *comm, const struct signature *signature) {
  atomic_store_explicit(&comm->group.control->completed, signature->number, memory_order_release);
}

ALWAYS_INLINE bool operation_takes_fast_path(const flocc_comm *comm) {
  return comm->fast_path && atomic_load_explicit(&comm->queued, memory_order_acquire) == 0 &&
         !comm_alarmed(comm);
}

ALWAYS_INLINE flocc_status spin_once(const flocc_comm *comm, int spins) {
  if (spins >= SPINS_BEFORE_HOOK && comm_polls(comm)) {
    return comm_call_hook(comm);
  }
  __builtin_ia32_pause();
  return FLOCC_OK;
}

/* Steps the group's call until it ends, or the peers prove slow. */
ALWAYS_INLINE enum step spin(flocc_comm *comm, const struct call *call, bool small) {
  struct group *group = &comm->group;
  for (int spins = 0; spins < BRIEF_SPINS; spins++) {
    const enum step step = small ? round_step(group, &call->signature) : shm_step(group);
    if (step != STEP_AGAIN) {
      return step;
    }
    if (spin_once(comm, spins) != FLOCC_OK) {
      return STEP_FAILED;
    }
  }
  return STEP_AGAIN;
}

ALWAYS_INLINE enum step try_small(flocc_comm *comm, enum collective kind, const struct call *call) {
  struct group *group = &comm->group;
  small_enter(group, kind, call);
  const enum step step = spin(comm, call, true);
  if (step == STEP_DONE) {
    small_finish(group, kind, call);
  } else if (step == STEP_AGAIN) {
    shm_adopt(group, call);
  }
  return step;
}

ALWAYS_INLINE enum step try_scheduled(flocc_comm *comm, enum collective kind,
                                      const struct call *call) {
  struct group *group = &comm->group;
  const size_t bytes = call->bytes * (kind == COLLECTIVE_SCATTER ? (size_t)group->size : 1);
  if ((kind == COLLECTIVE_BROADCAST || kind == COLLECTIVE_SCATTER) && group->ahead.enabled &&
      group->size <= FLAT_LIMIT && bytes <= AHEAD_CALL_BYTES) {
    const enum step step = ahead_spread(group, call, bytes);
    return step == STEP_AGAIN ? spin(comm, call, false) : step;
  }
  return shm_start(group, call) == FLOCC_OK ? spin(comm, call, false) : STEP_FAILED;
}

/* operation_run for a call with equal blocks. While the peers keep up, it needs no request, no lock
 * and no clock. */
ALWAYS_INLINE flocc_status operation_run_regular(flocc_comm *comm, enum collective kind,
                                                 const struct call *call) {
  struct group *group = &comm->group;
  if (!operation_takes_fast_path(comm)) {
    return operation_run(comm, call, 0);
  }
  control_enter(group->control, &call->signature);
  const enum step step = small_fits(group, kind, call->bytes) ? try_small(comm, kind, call)
                                                              : try_scheduled(comm, kind, call);
  if (step == STEP_DONE) {
    operation_complete(comm, &call->signature);
    return FLOCC_OK;
  }
  return step == STEP_FAILED ? operation_fail(comm) : operation_run(comm, call, OPERATION_STARTED);
}

static inline bool tallies_with_data(const flocc_comm *comm) {
  return !comm->network && uneven_suits(&comm->group);
}

/* The same for a v-variant. */
ALWAYS_INLINE flocc_status operation_run_uneven(flocc_comm *comm, enum collective kind,
                                                const struct call *call) {
  struct group *group = &comm->group;
  if (!operation_takes_fast_path(comm)) {
    return operation_run(comm, call, 0);
  }
  if (!tallies_with_data(comm)) {
    return operation_resume_uneven(comm, call, NULL);
  }
  control_enter(group->control, &call->signature);
  const struct tally own = counts_tally(comm, kind, call);
  uneven_enter(group, kind, call, &own);
  const enum step step = spin(comm, call, true);
  struct tally sum = own;
  if (step == STEP_DONE && uneven_finish(group, kind, call, &sum)) {
    operation_complete(comm, &call->signature);
    return FLOCC_OK;
  }
  if (step == STEP_AGAIN) {
    shm_adopt(group, call);
  }
  return step == STEP_FAILED ? operation_fail(comm) : operation_resume_uneven(comm, call, &own);
}
