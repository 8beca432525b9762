/* How a communicator fails, and what its ranks know of each other. */
#include <inttypes.h>

#include "runtime/base/log.h"
#include "runtime/comm/events.h"
#include "runtime/comm/queue.h"

/* The sentences of these statuses read the same on every rank; the others speak of "here". */
static bool names_its_rank(flocc_status status) {
  return status == FLOCC_ERR_MISMATCH || status == FLOCC_ERR_PEER_LOST ||
         status == FLOCC_ERR_TIMEOUT || status == FLOCC_ERR_ABORTED;
}

flocc_status comm_health(flocc_comm *comm) {
  const struct failure_record *record = comm->failed ? NULL : group_failure(&comm->group);
  if (record) {
    if (record->origin != comm->rank) {
      queue_settle(comm);
    }
    struct failure *failure = &comm->failure;
    *failure = (struct failure){.status = record->failure.status};
    if (record->origin != comm->rank && !names_its_rank(failure->status)) {
      text_append(failure->text, sizeof failure->text, "rank %d failed: ", record->origin);
    }
    text_append(failure->text, sizeof failure->text, "%s", record->failure.text);
    comm->failed = true;
    events_publish_failure(comm);
    log_line(&comm->world->settings, FLOCC_LOG_INFO, comm->rank, "the communicator has failed: %s",
             failure->text);
    channel_cancel(comm->channel);
    queue_fail(comm);
  }
  return comm->failed ? error_restore(&comm->failure) : FLOCC_OK;
}

flocc_status comm_fail(flocc_comm *comm) {
  if (!comm->failed) {
    const struct failure_record record = {atomic_load(&comm->group.control->completed), comm->rank,
                                          *error_last()};
    group_fail(&comm->group, RECORD_OWN, &record);
  }
  return comm_health(comm);
}

static const struct member *member_here(const flocc_comm *comm, int rank) {
  const int *hosts = comm->world->topology.hosts;
  if (!comm->network) {
    return &comm->group.members[rank];
  }
  if (hosts[comm->members[rank]] != hosts[comm->world->rank]) {
    return NULL;
  }
  const struct member *member = comm->group.members;
  while (member->rank != rank) {
    member++;
  }
  return member;
}

struct rank_state comm_rank_state(flocc_comm *comm, int rank) {
  const struct member *member = member_here(comm, rank);
  if (member) {
    return control_rank_state(member->control);
  }
  struct rank_state state;
  events_read_state(comm, rank, &state);
  return state;
}

bool comm_is_lost(flocc_comm *comm, int rank) {
  return world_liveness(comm->world, comm->members[rank]) >= LIVENESS_DEAD &&
         !comm_rank_state(comm, rank).left;
}

static void describe_loss(flocc_comm *comm, int rank, char *text, size_t size) {
  const int job_rank = comm->members[rank];
  text_append(text, size, "%srank %d", *text ? "; " : "", rank);
  if (job_rank != rank) {
    text_append(text, size, " (rank %d of the job)", job_rank);
  }
  text_append(text, size, " is lost: ");
  if (atomic_load(&comm->world->liveness[job_rank]) == LIVENESS_DEAD) {
    text_append(text, size, "its process ended without flocc_destroy");
  } else {
    service_describe_loss(net_service(comm->world->net), job_rank, text, size);
  }
}

flocc_status comm_check_peer(flocc_comm *comm, int rank) {
  if (comm_is_lost(comm, rank)) {
    /* All of them: a rank that fails and then exits must not hide the one that died first. */
    char text[ERROR_TEXT_SIZE] = "";
    for (int other = 0; other < comm->size; other++) {
      if (comm_is_lost(comm, other)) {
        describe_loss(comm, other, text, sizeof text);
      }
    }
    return error_set(FLOCC_ERR_PEER_LOST, "%s", text);
  }
  const bool finished = world_liveness(comm->world, comm->members[rank]) == LIVENESS_FINISHED;
  const struct rank_state state = comm_rank_state(comm, rank);
  if (state.left || finished) {
    return error_set(FLOCC_ERR_MISMATCH,
                     "rank %d waits for rank %d, which destroyed the communicator after %" PRIu64
                     " collective call%s",
                     comm->rank, rank, state.completed, state.completed == 1 ? "" : "s");
  }
  return FLOCC_OK;
}

void comm_describe_peer(flocc_comm *comm, int rank, char *text, size_t size) {
  struct rank_state state = comm_rank_state(comm, rank);
  text_append(text, size, "%srank %d (", *text ? ", " : "", rank);
  if (!member_here(comm, rank) && !events_read_state(comm, rank, &state)) {
    text_append(text, size, "on another host; no word from it)");
  } else if (state.entered.number == 0) {
    text_append(text, size, "has entered no call)");
  } else {
    text_append(text, size, "last entered call %" PRIu64 ", %s)", state.entered.number,
                signature_text(&state.entered).text);
  }
}
