#include "runtime/progress/operation.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/comm/events.h"
#include "runtime/comm/queue.h"
#include "runtime/progress/wait.h"

/* A v-variant first checks its counts: see counts.h. */
enum stage { STAGE_NEW, STAGE_TALLY, STAGE_EXCHANGE, STAGE_BLAME, STAGE_DATA };

struct operation {
  struct flocc_request request;
  unsigned flags;
  enum stage stage;
  struct call call;
  struct call check; /* of a v-variant's counts */
  struct tally tally;
};

static flocc_status start(flocc_comm *comm, const struct call *call) {
  return comm->network ? network_start(comm->network, call) : shm_start(&comm->group, call);
}

static flocc_status enter(struct operation *operation) {
  flocc_comm *comm = operation->request.comm;
  control_enter(comm->group.control, &operation->call.signature);
  if (operation->call.uneven) {
    operation->stage = STAGE_TALLY;
    operation->tally = counts_tally(comm, operation->call.kind, &operation->call);
    if (tallies_with_data(comm)) {
      uneven_enter(&comm->group, operation->call.kind, &operation->call, &operation->tally);
      shm_adopt(&comm->group, &operation->call);
      return FLOCC_OK;
    }
    operation->check = counts_sum(comm, &operation->call, &operation->tally);
    return start(comm, &operation->check);
  }
  operation->stage = STAGE_DATA;
  return operation->flags & OPERATION_STARTED ? FLOCC_OK : start(comm, &operation->call);
}

static flocc_status follow_tally(struct operation *operation) {
  flocc_comm *comm = operation->request.comm;
  if (operation->tally.balance == 0) {
    operation->stage = STAGE_DATA;
    operation->call.bytes = operation->tally.largest_block;
    return start(comm, &operation->call);
  }
  comm->block_sizes = malloc((size_t)comm->size * sizeof *comm->block_sizes);
  if (!comm->block_sizes) {
    return error_system(ENOMEM, "the ranks' counts differ, and there is no memory to say where");
  }
  operation->stage = STAGE_EXCHANGE;
  operation->check = counts_exchange(comm, &operation->call, comm->block_sizes);
  return start(comm, &operation->check);
}

static flocc_status follow_exchange(struct operation *operation) {
  const flocc_comm *comm = operation->request.comm;
  operation->stage = STAGE_BLAME;
  return counts_compare(comm, &operation->call, comm->block_sizes);
}

/* The lock is released while lent threads work. If the communicator fails just then, what the step
 * goes on to post has missed the cancellation. */
static enum step step_network(flocc_comm *comm) {
  const enum step step = network_step(comm->network);
  if (!comm->failed) {
    return step;
  }
  channel_cancel(comm->channel);
  return STEP_FAILED;
}

static enum step step_small(flocc_comm *comm, const struct call *call) {
  const enum step step = round_step(&comm->group, &call->signature);
  if (step == STEP_DONE) {
    small_finish(&comm->group, call->kind, call);
    comm->group.run.state = RUN_IDLE;
    operation_complete(comm, &call->signature);
  }
  return step;
}

static enum step operation_step(struct flocc_request *request) {
  struct operation *operation = (struct operation *)request;
  flocc_comm *comm = request->comm;
  if (request->one_round) {
    return step_small(comm, &operation->call);
  }
  flocc_status status = operation->stage == STAGE_NEW ? enter(operation) : FLOCC_OK;
  while (status == FLOCC_OK && operation->stage != STAGE_BLAME) {
    const enum step step = comm->network ? step_network(comm) : shm_step(&comm->group);
    if (step != STEP_DONE) {
      return step;
    }
    if (operation->stage == STAGE_TALLY && tallies_with_data(comm) &&
        uneven_finish(&comm->group, operation->call.kind, &operation->call, &operation->tally)) {
      operation->stage = STAGE_DATA;
    }
    if (operation->stage == STAGE_DATA) {
      if (!(operation->flags & OPERATION_CONTINUES)) {
        operation_complete(comm, &operation->call.signature);
      }
      return STEP_DONE;
    }
    status = operation->stage == STAGE_TALLY ? follow_tally(operation) : follow_exchange(operation);
  }
  /* A rank that finds no fault in its own counts waits for the failure of one that does. */
  return status == FLOCC_OK ? STEP_AGAIN : STEP_FAILED;
}

static uint64_t operation_progress(const struct flocc_request *request) {
  const flocc_comm *comm = request->comm;
  return group_progress(&comm->group) + (comm->network ? network_progress(comm->network) : 0);
}

static const struct signature *signature_of(const struct flocc_request *request) {
  return &((const struct operation *)request)->call.signature;
}

static flocc_status operation_watch(struct flocc_request *request) {
  flocc_comm *comm = request->comm;
  const struct signature *signature = signature_of(request);
  TRY(ahead_compare_all(&comm->group));
  for (int rank = 0; rank < comm->size; rank++) {
    const struct rank_state state = comm_rank_state(comm, rank);
    if (state.rejected_from <= signature->number && signature->number <= state.rejected_to) {
      return error_set(FLOCC_ERR_MISMATCH,
                       "call %" PRIu64
                       " differs: rank %d called %s, but rank %d had that call "
                       "rejected for its arguments",
                       signature->number, comm->rank, signature_text(signature).text, rank);
    }
    /* A death comes before a rank that left: that one may only have given up on the dead. */
    if (state.completed < signature->number && !state.left) {
      TRY(comm_check_peer(comm, rank));
    }
  }
  for (int rank = 0; rank < comm->size; rank++) {
    if (comm_rank_state(comm, rank).completed < signature->number &&
        comm_check_peer(comm, rank) != FLOCC_OK) {
      return error_set(error_last()->status, "%s, and so never made call %" PRIu64 ", %s",
                       error_last()->text, signature->number, signature_text(signature).text);
    }
  }
  return FLOCC_OK;
}

static void operation_describe(struct flocc_request *request, char *call, char *awaited,
                               size_t size) {
  flocc_comm *comm = request->comm;
  const struct signature *signature = signature_of(request);
  text_append(call, size, "call %" PRIu64 ", %s", signature->number,
              signature_text(signature).text);
  /* Those who have not entered it; if all have, those who are not themselves waiting in it. */
  for (int pass = 0; pass < 2 && !*awaited; pass++) {
    for (int rank = 0; rank < comm->size; rank++) {
      const struct rank_state state = comm_rank_state(comm, rank);
      const bool missing = pass == 0 ? state.entered.number < signature->number
                                     : !state.waiting && state.completed < signature->number;
      if (missing && rank != comm->rank) {
        comm_describe_peer(comm, rank, awaited, size);
      }
    }
  }
}

static size_t total_bytes(const struct blocks *blocks, int size) {
  size_t total = 0;
  for (int rank = 0; rank < size; rank++) {
    total += block_bytes(blocks, rank);
  }
  return total;
}

static size_t larger_buffer(const flocc_comm *comm, const struct call *call) {
  const bool rooted = call->kind == COLLECTIVE_GATHER || call->kind == COLLECTIVE_SCATTER;
  if (call->kind < COLLECTIVE_ALLGATHER || (rooted && call->root != comm->rank)) {
    return call->own_bytes;
  }
  return size_max(total_bytes(&call->send_blocks, comm->size),
                  total_bytes(&call->recv_blocks, comm->size));
}

static void operation_init(struct operation *operation, flocc_comm *comm, const struct call *call,
                           unsigned flags) {
  static const struct request_kind kind = {.step = operation_step,
                                           .progress = operation_progress,
                                           .watch = operation_watch,
                                           .describe = operation_describe};
  operation->request = (struct flocc_request){.kind = &kind, .comm = comm};
  operation->flags = flags;
  operation->stage = STAGE_NEW;
  operation->call = *call;
  struct observation *observation = &operation->request.observation;
  observation->number = call->signature.number;
  if (comm->observer && !(flags & OPERATION_UNOBSERVED)) {
    observation->operation = (int)signature_collective(&call->signature);
    observation->bytes = observation->operation < COLLECTIVE_ALLOC ? larger_buffer(comm, call) : 0;
    observation->over_network = comm->network != NULL;
    request_begin(&operation->request);
  }
}

/* With the world's lock. A call goes on in spite of a failure if its peers may have left it and
 * failed since: after its first step, or if the rank that failed had run ahead through it. */
static flocc_status admit(flocc_comm *comm, const struct call *call) {
  const struct group *group = &comm->group;
  const struct failure_record *record = group_failure(group);
  const uint64_t number = call->signature.number;
  const bool goes_on = atomic_load(&group->control->entered_number) == number ||
                       (group->ahead.enabled && record && record->completed >= number);
  return (goes_on || !record) && !comm->failed ? FLOCC_OK : comm_health(comm);
}

flocc_status operation_run(flocc_comm *comm, const struct call *call, unsigned flags) {
  struct operation operation;
  operation_init(&operation, comm, call, flags);
  bool queued = false;
  if (!(flags & OPERATION_STARTED) && (atomic_load(&comm->queued) > 0 || comm_alarmed(comm))) {
    world_lock(comm->world);
    queue_settle(comm); /* a call that is queued has no lent threads */
    const flocc_status status = admit(comm, call);
    queued = status == FLOCC_OK && comm->first;
    if (queued) {
      queue_push(&operation.request);
    }
    world_unlock(comm->world);
    if (status != FLOCC_OK) {
      return error_on_rank(comm->rank);
    }
  }
  if (!queued) {
    operation.request.unlocked = !comm->network;
  }
  return request_wait(&operation.request);
}

flocc_status operation_resume_uneven(flocc_comm *comm, const struct call *call,
                                     const struct tally *begun) {
  struct operation operation;
  operation_init(&operation, comm, call, 0);
  if (begun) {
    operation.stage = STAGE_TALLY;
    operation.tally = *begun;
  }
  for (int spins = 0; spins < BRIEF_SPINS; spins++) {
    const enum step step = operation_step(&operation.request);
    if (step != STEP_AGAIN) {
      return step == STEP_DONE ? FLOCC_OK : operation_fail(comm);
    }
    if (spin_once(comm, spins) != FLOCC_OK) {
      return operation_fail(comm);
    }
  }
  operation.request.unlocked = true;
  return request_wait(&operation.request);
}

/* A small call that nothing is queued before needs no queue either, if the peers are there. */
static bool ends_at_once(struct operation *operation) {
  flocc_comm *comm = operation->request.comm;
  struct group *group = &comm->group;
  const struct call *call = &operation->call;
  if (!operation_takes_fast_path(comm) || call->uneven || call->reducer.user) {
    return false;
  }
  if (small_fits(group, call->kind, call->bytes)) {
    control_enter(group->control, &call->signature);
    small_enter(group, call->kind, call);
    operation->request.one_round = true;
  } else if (group->size > 1 || call->bytes > SLOT_PAYLOAD) {
    return false;
  }
  if (operation_step(&operation->request) == STEP_DONE) {
    request_end(&operation->request, OUTCOME_SUCCEEDED);
    return true;
  }
  if (operation->request.one_round) {
    shm_adopt(group, call); /* for the watch; the next step meets a mismatch again */
  }
  return false;
}

flocc_status operation_issue(flocc_comm *comm, const struct call *call, flocc_request **request) {
  struct operation *operation = malloc(sizeof *operation);
  world_lock(comm->world);
  flocc_status status = admit(comm, call);
  if (status == FLOCC_OK && operation) {
    operation_init(operation, comm, call, 0);
    if (!ends_at_once(operation)) {
      queue_push(&operation->request);
    }
    request_hand_out(&operation->request, request);
  } else {
    free(operation);
    error_system(ENOMEM, "cannot allocate a request");
    comm_fail(comm); /* an earlier failure wins */
    status = error_on_rank(comm->rank);
  }
  world_unlock(comm->world);
  return status;
}

flocc_status operation_reject(flocc_comm *comm) {
  control_reject(comm->group.control, ++comm->calls);
  events_publish_state(comm);
  return error_on_rank(comm->rank);
}

flocc_status operation_fail(flocc_comm *comm) {
  world_lock(comm->world);
  comm_fail(comm);
  group_abandon(&comm->group);
  world_unlock(comm->world);
  return error_on_rank(comm->rank);
}

flocc_status operation_agree(flocc_comm *comm, const struct signature *signature,
                             flocc_status mine) {
  struct failure failure = *error_last();
  int32_t culprit = mine == FLOCC_OK ? comm->size : comm->rank;
  struct call call =
      call_regular(COLLECTIVE_ALLREDUCE, signature, &culprit, &culprit, sizeof culprit);
  reducer_builtin(&call.reducer, comm->world->kernels, FLOCC_I32, FLOCC_MIN);
  TRY(operation_run(comm, &call, OPERATION_CONTINUES));
  if (culprit == comm->size) {
    operation_complete(comm, signature);
    return FLOCC_OK;
  }
  call = call_regular(COLLECTIVE_BROADCAST, signature, &failure, &failure, sizeof failure);
  call.root = culprit;
  TRY(operation_run(comm, &call, OPERATION_UNOBSERVED));
  error_set(failure.status, "%s failed on rank %d: %s",
            collective_name(signature_collective(signature)), culprit, failure.text);
  return error_on_rank(comm->rank);
}
