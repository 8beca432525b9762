#include "runtime/comm/progress.h"

void queue_push(struct flocc_request *request) {
  flocc_comm *comm = request->comm;
  request->queued = true;
  if (comm->first) {
    comm->last->next = request;
  } else {
    comm->first = request;
    comm->next_busy = comm->world->busy;
    comm->world->busy = comm;
  }
  comm->last = request;
  atomic_fetch_add(&comm->queued, 1);
}

static void queue_pop(flocc_comm *comm, enum outcome outcome) {
  struct flocc_request *request = comm->first;
  comm->first = request->next;
  if (!comm->first) {
    flocc_comm **link = &comm->world->busy;
    while (*link != comm) {
      link = &(*link)->next_busy;
    }
    *link = comm->next_busy;
  }
  atomic_fetch_sub(&comm->queued, 1);
  request_end(request, outcome);
  bell_fence();
  bell_ring(world_bell(comm->world)); /* its waiter may be another thread */
}

void queue_fail(flocc_comm *comm) {
  if (comm->first) {
    group_abandon(&comm->group);
  }
  while (comm->first) {
    queue_pop(comm, OUTCOME_FAILED);
  }
}

static bool queue_step(flocc_comm *comm) {
  bool moved = false;
  while (comm->first) {
    struct flocc_request *request = comm->first;
    const uint64_t before = request_progress(request);
    const enum step step = request->kind->step(request);
    if (step == STEP_AGAIN) {
      return moved || request_progress(request) != before;
    }
    if (step == STEP_DONE) {
      queue_pop(comm, OUTCOME_SUCCEEDED);
    } else {
      comm_fail(comm);
    }
    moved = true;
  }
  return moved;
}

bool progress_once(struct world *world) {
  bool moved = false;
  for (flocc_comm *comm = world->busy, *next = NULL; comm; comm = next) {
    next = comm->next_busy;
    moved |= queue_step(comm);
  }
  return messenger_poll(world->messenger) || moved;
}
