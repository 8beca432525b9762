#include "runtime/comm/queue.h"

void queue_push(struct flocc_request *request) {
  flocc_comm *comm = request->comm;
  request->queued = true;
  if (comm->first) {
    comm->last->next = request;
  } else {
    comm->first = request;
    comm->group.workers.suspended = true;
    comm->next_busy = comm->world->busy;
    comm->world->busy = comm;
  }
  comm->last = request;
  atomic_fetch_add(&comm->queued, 1);
}

void queue_pop(flocc_comm *comm, enum outcome outcome) {
  struct flocc_request *request = comm->first;
  comm->first = request->next;
  if (!comm->first) {
    flocc_comm **link = &comm->world->busy;
    while (*link != comm) {
      link = &(*link)->next_busy;
    }
    *link = comm->next_busy;
    comm->group.workers.suspended = false;
  }
  atomic_fetch_sub(&comm->queued, 1);
  request_end(request, outcome);
  bell_fence();
  bell_ring(world_bell(comm->world)); /* its waiter may be another thread */
}

void queue_settle(flocc_comm *comm) {
  struct flocc_request *first = comm->first;
  if (first && first->one_round && first->kind->step(first) == STEP_DONE) {
    queue_pop(comm, OUTCOME_SUCCEEDED);
  }
}

void queue_fail(flocc_comm *comm) {
  if (comm->first) {
    group_abandon(&comm->group);
  }
  while (comm->first) {
    queue_pop(comm, OUTCOME_FAILED);
  }
}
