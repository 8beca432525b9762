/* The calls on a communicator that wait for no other rank. */
#include "runtime/comm/queue.h"

int flocc_rank(const flocc_comm *comm) { return comm ? comm->rank : -1; }

int flocc_size(const flocc_comm *comm) { return comm ? comm->size : -1; }

int flocc_translate_rank(const flocc_comm *from, int rank, const flocc_comm *to) {
  if (!from || !to || from->world != to->world || rank < 0 || rank >= from->size) {
    return -1;
  }
  for (int candidate = 0; candidate < to->size; candidate++) {
    if (to->members[candidate] == from->members[rank]) {
      return candidate;
    }
  }
  return -1;
}

flocc_status flocc_set_wait_hook(flocc_comm *comm, flocc_wait_hook_fn hook, void *context,
                                 uint32_t interval_us) {
  TRY(comm_check(comm));
  comm->hook = (struct wait_hook){hook, context, interval_us * MICROSECOND};
  return FLOCC_OK;
}

flocc_status flocc_set_parallel_for(flocc_comm *comm, flocc_parallel_for_fn parallel_for,
                                    void *context, int threads) {
  TRY(comm_check(comm));
  if (parallel_for && threads < 1) {
    return error_set(FLOCC_ERR_ARGUMENT, "flocc_set_parallel_for needs 1 thread or more, not %d",
                     threads);
  }
  comm_lend(comm, (struct lent_threads){parallel_for, context, threads});
  return FLOCC_OK;
}

flocc_status flocc_set_timeout(flocc_comm *comm, uint64_t milliseconds) {
  TRY(comm_check(comm));
  const bool beyond_the_clock = milliseconds > NEVER / MILLISECOND;
  comm->timeout = beyond_the_clock ? 0 : (int64_t)milliseconds * MILLISECOND;
  return FLOCC_OK;
}

flocc_status flocc_abort(flocc_comm *comm) {
  TRY(comm_check(comm));
  world_lock(comm->world);
  queue_settle(comm);
  error_set(FLOCC_ERR_ABORTED, "rank %d aborted the communicator", comm->rank);
  comm_fail(comm);
  world_unlock(comm->world);
  return FLOCC_OK;
}

flocc_status flocc_lost_ranks(flocc_comm *comm, int *ranks, int capacity, int *count) {
  TRY(comm_check(comm));
  if (!count || capacity < 0 || (capacity > 0 && !ranks)) {
    return error_set(FLOCC_ERR_ARGUMENT,
                     "flocc_lost_ranks needs a count, and room for a capacity of 0 or more");
  }
  world_update_liveness(comm->world);
  *count = 0;
  for (int rank = 0; rank < comm->size; rank++) {
    if (comm_is_lost(comm, rank) && (*count)++ < capacity) {
      ranks[*count - 1] = rank;
    }
  }
  return FLOCC_OK;
}
