#include "runtime/api/lifetime.h"

#include "runtime/comm/events.h"
#include "runtime/comm/queue.h"
#include "runtime/progress/thread.h"
#include "runtime/progress/wait.h"

flocc_status world_start(struct world *world, struct link *network) {
  TRY(world_open_messenger(world, network));
  return world->settings.runtime.progress_thread ? progress_thread_start(world) : FLOCC_OK;
}

void world_release(struct world *world) {
  if (!world) {
    return;
  }
  world_lock(world);
  const bool last = --world->references == 0;
  world_unlock(world);
  if (last) {
    progress_thread_stop(world);
    world_free(world);
  }
}

void comm_release(flocc_comm *comm) {
  struct world *world = comm->world;
  world_lock(world);
  const bool last = --comm->references == 0;
  if (last) {
    comm_free(comm);
  }
  world_unlock(world);
  if (last) {
    world_release(world);
  }
}

/* On this host, a send that has ended is in the arena already. */
static bool owed_data(flocc_comm *comm, int rank) {
  return !channel_is_local(comm->channel, rank) && !channel_flushed(comm->channel, rank) &&
         world_liveness(comm->world, comm->members[rank]) == LIVENESS_ALIVE &&
         !comm_rank_state(comm, rank).left;
}

static enum step flush_step(struct flocc_request *request) {
  for (int rank = 0; rank < request->comm->size; rank++) {
    if (owed_data(request->comm, rank)) {
      return STEP_AGAIN;
    }
  }
  return STEP_DONE;
}

static void flush_describe(struct flocc_request *request, char *call, char *awaited, size_t size) {
  text_append(call, size, "destroy()");
  for (int rank = 0; rank < request->comm->size; rank++) {
    if (owed_data(request->comm, rank)) {
      comm_describe_peer(request->comm, rank, awaited, size);
    }
  }
}

/* Once a peer hears that this rank has left, it takes what has not arrived as never sent. */
static flocc_status flush(flocc_comm *comm) {
  static const struct request_kind kind = {.step = flush_step, .describe = flush_describe};
  struct flocc_request request = {.kind = &kind, .comm = comm};
  return request_wait(&request);
}

flocc_status flocc_destroy(flocc_comm *comm) {
  if (!comm || comm->world->generation != fork_generation) {
    return FLOCC_OK; /* a forked child's exit handlers must leave the parent's rank alone */
  }
  struct world *world = comm->world;
  world_lock(world);
  queue_settle(comm);
  if (comm->first) {
    error_set(FLOCC_ERR_ABORTED, "rank %d destroyed the communicator with a collective running",
              comm->rank);
    comm_fail(comm);
  }
  const bool healthy = !comm_alarmed(comm);
  world_unlock(world);
  const flocc_status status = healthy ? flush(comm) : FLOCC_OK;

  world_lock(world);
  /* Of two ranks that ran ahead through different calls, the later to get here sees both. */
  atomic_thread_fence(memory_order_seq_cst);
  const bool differed = !comm->failed && ahead_compare_all(&comm->group) != FLOCC_OK;
  if (differed) {
    comm_fail(comm);
    error_on_rank(comm->rank);
  }
  flocc_status error = differed ? comm->failure.status : FLOCC_OK;
  if (!comm->failed) {
    comm->failed = true;
    comm->failure = (struct failure){FLOCC_ERR_ABORTED, "the communicator was destroyed"};
  }
  channel_cancel(comm->channel);
  atomic_store(&comm->group.control->left, true);
  if (ahead_compare_ends(&comm->group) != FLOCC_OK) {
    error = error_on_rank(comm->rank);
  }
  events_publish_state(comm);
  world_unlock(world);
  world_await_release(world);
  comm_release(comm);
  return status == FLOCC_ERR_TIMEOUT ? status : error;
}

void comm_discard(flocc_comm **comm) {
  if (*comm) {
    const struct failure why = *error_last();
    world_lock((*comm)->world);
    comm_fail(*comm);
    world_unlock((*comm)->world);
    flocc_destroy(*comm);
    *comm = NULL;
    error_restore(&why);
  }
}
