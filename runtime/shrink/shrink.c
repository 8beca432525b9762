/* flocc_shrink: runs the agreement over the old communicator's TRAFFIC_SHRINK and its ranks'
 * states.
 */
#include <stdlib.h>

#include "runtime/base/clock.h"
#include "runtime/comm/events.h"
#include "runtime/comm/queue.h"
#include "runtime/progress/wait.h"
#include "runtime/shrink/agreement.h"

/* How long a rank stays for its last messages to get out; a stopped peer may never take them. */
#define LINGER_TIME (250 * MILLISECOND)

enum { NAMED_RANK_LIMIT = 4 };

/* Lives from the first attempt until the old communicator is freed. */
struct shrink {
  struct flocc_request request;
  struct agreement agreement;
  bool look;      /* at all ranks, in the next step */
  bool announced; /* other hosts have been sent the pledge */
  int64_t ask_at, linger_until;
  struct control_block *successors[HOST_RANK_LIMIT]; /* see control_block.successors */
};

static flocc_status send_message(void *context, int rank, const void *message, size_t bytes) {
  const struct shrink *shrink = context;
  return channel_send_control(shrink->request.comm->channel, TRAFFIC_SHRINK, rank, 0, message,
                              bytes);
}

static bool is_listening(flocc_comm *comm, int rank) {
  return world_liveness(comm->world, comm->members[rank]) == LIVENESS_ALIVE &&
         !comm_rank_state(comm, rank).left;
}

static int count_out_on_host(const struct shrink *shrink) {
  const struct group *group = &shrink->request.comm->group;
  int count = 0;
  for (int m = 0; m < group->size; m++) {
    count += !view_is_member(&shrink->agreement.view, group->members[m].rank);
  }
  return count;
}

/* Only a rank that is out and yet not cut off can hear of this rank's pledge, or of its death. */
static void announce_pledge(struct shrink *shrink) {
  flocc_comm *comm = shrink->request.comm;
  for (int rank = 0; rank < comm->size && !shrink->announced; rank++) {
    if (!view_is_member(&shrink->agreement.view, rank) && is_listening(comm, rank)) {
      events_publish_state(comm);
      shrink->announced = true;
    }
  }
}

static flocc_status prepare_vote(void *context) {
  struct shrink *shrink = context;
  flocc_comm *comm = shrink->request.comm;
  const int out = count_out_on_host(shrink);
  if (!shrink->successors[out]) {
    TRY(control_reserve(&comm->world->host, &shrink->successors[out]));
    atomic_store(&comm->group.control->successors[out], shrink->successors[out]->extent.offset);
  }
  atomic_store(&comm->group.control->shrink, shrink->agreement.state);
  if (shrink->agreement.state & AGREEMENT_PLEDGED) {
    announce_pledge(shrink);
  }
  return FLOCC_OK;
}

static void look_at(struct shrink *shrink, int rank) {
  flocc_comm *comm = shrink->request.comm;
  const flocc_status connection = channel_check(comm->channel, rank);
  const enum liveness liveness = world_liveness(comm->world, comm->members[rank]);
  const bool may_trail = liveness == LIVENESS_DEAD && events_state_may_trail(comm, rank);
  const struct rank_state state = comm_rank_state(comm, rank);
  /* A rank that never came may have stayed in the shrink before this one, and pledged there. */
  const bool all_came = !comm->from_shrink || atomic_load(&comm->group.control->completed) > 0;
  enum presence presence = PRESENCE_HERE;
  if (liveness == LIVENESS_FINISHED) { /* its last state may still be on its way */
    presence = state.left || !all_came ? PRESENCE_DEAD : PRESENCE_HERE;
  } else if (liveness == LIVENESS_DEAD) {
    presence = may_trail ? PRESENCE_HERE : PRESENCE_DEAD;
  } else if (state.left) {
    presence = PRESENCE_LEFT;
  } else if (liveness == LIVENESS_UNREACHABLE || connection == FLOCC_ERR_PEER_LOST) {
    presence = PRESENCE_UNREACHABLE;
  } else if (connection != FLOCC_OK && view_is_member(&shrink->agreement.view, rank)) {
    agreement_give_up(&shrink->agreement);
  }
  agreement_observe(&shrink->agreement, rank, presence,
                    state.shrink || all_came ? state.shrink : AGREEMENT_PLEDGED);
}

static bool hear_messages(struct shrink *shrink) {
  struct agreement_message message;
  bool heard = false;
  int rank = 0;
  for (size_t bytes = sizeof message;
       channel_receive_control(shrink->request.comm->channel, 0, &rank, &message, &bytes);
       bytes = sizeof message) {
    agreement_hear(&shrink->agreement, rank, &message, bytes);
    heard = true;
  }
  return heard;
}

static enum step agree(struct flocc_request *request) {
  struct shrink *shrink = (struct shrink *)request;
  const flocc_comm *comm = request->comm;
  if (shrink->look) {
    messenger_poll(comm->world->messenger);
  }
  if (!hear_messages(shrink) && !shrink->look) {
    return STEP_AGAIN;
  }
  for (int rank = 0; shrink->look && rank < comm->size; rank++) {
    if (rank != comm->rank) {
      look_at(shrink, rank);
    }
  }
  shrink->look = false;
  return agreement_step(&shrink->agreement);
}

static void ask_silent_peers(struct shrink *shrink) {
  flocc_comm *comm = shrink->request.comm;
  const struct agreement *agreement = &shrink->agreement;
  for (int i = 0; i < agreement->peer_count; i++) {
    const struct agreement_peer *peer = &agreement->peers[i];
    if (agreement_must_ask(agreement, peer) && !channel_is_local(comm->channel, peer->rank)) {
      events_query(comm, peer->rank);
    }
  }
}

static flocc_status watch(struct flocc_request *request) {
  struct shrink *shrink = (struct shrink *)request;
  if (clock_now() >= shrink->ask_at) {
    shrink->ask_at = clock_now() + GRACE_PERIOD;
    ask_silent_peers(shrink);
  }
  shrink->look = true;
  bell_ring(world_bell(request->comm->world));
  return FLOCC_OK;
}

static void describe(struct flocc_request *request, char *call, char *awaited, size_t size) {
  flocc_comm *comm = request->comm;
  const struct agreement *agreement = &((const struct shrink *)request)->agreement;
  const struct view *view = &agreement->view;
  const bool too_few = agreement->needs_quorum && !view_quorum(view, false).reached;
  text_append(call, size, "shrink()");
  int count = 0;
  for (int rank = 0; rank < comm->size; rank++) {
    const bool needed = view_is_member(view, rank) || (too_few && view_may_accept(view, rank));
    if (needed && rank != comm->rank && !comm_rank_state(comm, rank).waiting &&
        ++count <= NAMED_RANK_LIMIT) {
      comm_describe_peer(comm, rank, awaited, size);
    }
  }
  if (count > NAMED_RANK_LIMIT) {
    text_append(awaited, size, " and %d more", count - NAMED_RANK_LIMIT);
  }
  if (too_few) {
    text_append(awaited, size, "%sa quorum: ", count > 0 ? ", and so for " : "");
    agreement_explain(agreement, awaited, size);
  }
}

static enum step linger(struct flocc_request *request) {
  const struct shrink *shrink = (const struct shrink *)request;
  for (int i = 0; i < shrink->agreement.peer_count; i++) {
    const int rank = shrink->agreement.peers[i].rank;
    if (!channel_flushed(request->comm->channel, rank) && is_listening(request->comm, rank)) {
      return clock_now() < shrink->linger_until ? STEP_AGAIN : STEP_DONE;
    }
  }
  return STEP_DONE;
}

/* They report no progress, so the deadline counts from the start. */
static const struct request_kind agreeing = {agree, NULL, watch, describe,
                                             .outlives_failure = true};
static const struct request_kind lingering = {linger, NULL, NULL, describe,
                                              .outlives_failure = true};

/* Called with the lock, which it releases while it waits. */
static flocc_status run(struct shrink *shrink, const struct request_kind *kind) {
  flocc_comm *comm = shrink->request.comm;
  shrink->request = (struct flocc_request){.kind = kind, .comm = comm};
  world_unlock(comm->world);
  const flocc_status status = request_wait(&shrink->request);
  world_lock(comm->world);
  return status;
}

/* A rank that took one of them for this rank's learns from it what became of this rank. */
static void retire_successors(struct shrink *shrink) {
  for (int out = 0; out < HOST_RANK_LIMIT; out++) {
    struct control_block *control = shrink->successors[out];
    if (control) {
      atomic_store(&control->shrink, shrink->agreement.state & VIEW_SPARE_BITS);
      control_retire(&shrink->request.comm->world->host, control);
      shrink->successors[out] = NULL;
    }
  }
}

static void close_shrink(struct shrink *shrink) {
  retire_successors(shrink);
  agreement_close(&shrink->agreement);
  free(shrink);
}

static flocc_status open_shrink(flocc_comm *comm) {
  struct shrink *shrink = calloc(1, sizeof *shrink);
  if (!shrink) {
    return error_set(FLOCC_ERR_NO_MEMORY, "no memory to shrink %d ranks", comm->size);
  }
  shrink->request.comm = comm;
  shrink->agreement = (struct agreement){.rank = comm->rank,
                                         .needs_quorum = comm->world->settings.runtime.quorum,
                                         .send = send_message,
                                         .prepare = prepare_vote,
                                         .context = shrink};
  if (agreement_open(&shrink->agreement, comm->size) != FLOCC_OK) {
    close_shrink(shrink);
    return FLOCC_ERR_NO_MEMORY;
  }
  comm->shrink = shrink;
  comm->close_shrink = close_shrink;
  return FLOCC_OK;
}

/* One attempt, with the lock. On success the caller has the new communicator's control block. */
static flocc_status attempt(flocc_comm *comm, const int *excluded, int count,
                            struct control_block **control) {
  queue_settle(comm);
  if (comm_health(comm) == FLOCC_OK) {
    error_set(FLOCC_ERR_ABORTED, "rank %d has called flocc_shrink", comm->rank);
    comm_fail(comm);
  }
  TRY(comm->shrink ? FLOCC_OK : open_shrink(comm));
  struct shrink *shrink = comm->shrink;
  struct agreement *agreement = &shrink->agreement;
  agreement_retry(agreement);
  for (int i = 0; i < count; i++) {
    agreement_exclude(agreement, excluded[i]);
  }
  world_update_liveness(comm->world);
  shrink->look = true;
  shrink->ask_at = clock_now() + GRACE_PERIOD / 2;
  if (run(shrink, &agreeing) != FLOCC_OK) {
    agreement_give_up(agreement);
  }
  atomic_store(&comm->group.control->shrink, agreement->state);
  shrink->linger_until = clock_now() + LINGER_TIME;
  run(shrink, &lingering);
  if (agreement->failure.status != FLOCC_OK) {
    return error_restore(&agreement->failure);
  }
  const int out = count_out_on_host(shrink);
  *control = shrink->successors[out];
  shrink->successors[out] = NULL;
  retire_successors(shrink);
  return FLOCC_OK;
}

/* The id covers the view, so groups that lost touch with each other never share one. */
static flocc_status create_rest(const flocc_comm *comm, struct control_block *control,
                                uint64_t *controls, int *members, flocc_comm **rest) {
  const struct view *view = &comm->shrink->agreement.view;
  const int out = count_out_on_host(comm->shrink);
  for (int m = 0; m < comm->group.size; m++) {
    const struct member *member = &comm->group.members[m];
    controls[member->rank] = atomic_load(&member->control->successors[out]);
  }
  int size = 0;
  for (int rank = 0; rank < comm->size; rank++) {
    if (view_is_member(view, rank)) {
      members[size] = comm->members[rank];
      controls[size++] = controls[rank];
    }
  }
  const uint64_t id = hash_mix(~comm->id, view->digest);
  TRY(comm_create(comm->world, comm, id, members, controls, size, control, rest));
  (*rest)->from_shrink = true;
  return FLOCC_OK;
}

static flocc_status shrink_comm(flocc_comm *comm, const int *excluded, int count,
                                flocc_comm **rest) {
  uint64_t *controls = calloc((size_t)comm->size, sizeof(uint64_t) + sizeof(int));
  if (!controls) {
    return error_set(FLOCC_ERR_NO_MEMORY, "no memory to shrink %d ranks", comm->size);
  }
  struct control_block *control = NULL;
  world_lock(comm->world);
  flocc_status status = attempt(comm, excluded, count, &control);
  world_unlock(comm->world);
  if (status == FLOCC_OK) {
    status = create_rest(comm, control, controls, (int *)(controls + comm->size), rest);
  }
  free(controls);
  return status;
}

static flocc_status check(const flocc_comm *comm, const int *excluded, int count) {
  if (comm->shrink && comm->shrink->agreement.state & AGREEMENT_GOES_ON) {
    return error_set(FLOCC_ERR_ARGUMENT,
                     "shrink: this communicator has been shrunk already; shrink the result");
  }
  if (count < 0 || (count > 0 && !excluded)) {
    return error_set(FLOCC_ERR_ARGUMENT, "shrink: count is %d%s", count,
                     count > 0 ? ", but excluded is NULL" : "");
  }
  for (int i = 0; i < count; i++) {
    if (excluded[i] < 0 || excluded[i] >= comm->size) {
      return error_set(FLOCC_ERR_ARGUMENT, "shrink: excluded[%d] is %d, but the ranks are 0 to %d",
                       i, excluded[i], comm->size - 1);
    }
  }
  return FLOCC_OK;
}

flocc_status flocc_shrink(flocc_comm *comm, const int *excluded, int count, flocc_comm **rest) {
  if (!rest) {
    return error_set(FLOCC_ERR_ARGUMENT, "shrink: rest is NULL");
  }
  *rest = NULL;
  TRY(comm_check(comm));
  if (check(comm, excluded, count) != FLOCC_OK ||
      shrink_comm(comm, excluded, count, rest) != FLOCC_OK) {
    return error_on_rank(comm->rank);
  }
  return FLOCC_OK;
}
