/* Advances everything that is pending in a world. All but the thread's start and stop need the
 * world's lock. */
#pragma once

#include "runtime/comm/request.h"

/* Collectives wait their turn on their communicator. */
void queue_push(struct flocc_request *request);
/* Ends all of the communicator's queued collectives as failed. */
void queue_fail(flocc_comm *comm);

/* Steps the first collective of each queue and polls the links; says whether anything moved. */
bool progress_once(struct world *world);

flocc_status progress_thread_start(struct world *world);
void progress_thread_stop(struct world *world);
/* There is new work for it, if the world has one. */
void progress_thread_nudge(struct world *world);

static inline uint64_t request_progress(const struct flocc_request *request) {
  return request->kind->progress ? request->kind->progress(request) : 0;
}

/* The request's owner may free it as soon as this has stored the outcome. */
static inline void request_end(struct flocc_request *request, enum outcome outcome) {
  if (request->observation.start) {
    request->observation.end = clock_now();
  }
  atomic_store_explicit(&request->outcome, outcome, memory_order_release);
}

static inline enum outcome request_outcome(const struct flocc_request *request) {
  return atomic_load_explicit(&request->outcome, memory_order_acquire);
}
