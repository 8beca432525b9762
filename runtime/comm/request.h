/* A running operation. */
#pragma once

#include "runtime/comm/comm.h"

struct flocc_request;

enum outcome { OUTCOME_RUNNING, OUTCOME_SUCCEEDED, OUTCOME_FAILED };

/* All but finish_now are called with the world's lock. progress and watch may be NULL. */
struct request_kind {
  /* STEP_FAILED fails the communicator, unless `outlives_failure`. */
  enum step (*step)(struct flocc_request *request);
  /* Grows when the operation advances; the deadline counts from the last time it did. */
  uint64_t (*progress)(const struct flocc_request *request);
  /* Called every few dozen milliseconds of a stall, with fresh liveness: an error if what it waits
   * for cannot come. That counts only if the stall then goes on, as data may still be on its way.
   */
  flocc_status (*watch)(struct flocc_request *request);
  /* Appends "recv(8 x f32, tag 3)" to the one, and comm_describe_peer of whom it awaits to the
   * other. Both have `size` bytes. */
  void (*describe)(struct flocc_request *request, char *call, char *awaited, size_t size);
  bool outlives_failure; /* shrink: runs on a failed communicator */
  /* May be NULL. For a list that begins with a request of this kind.
   * Releases the leading requests that succeed after a brief spin, and says how many. */
  size_t (*finish_now)(struct flocc_request *const *requests, size_t count,
                       flocc_message *messages);
};

/* The first member of each operation's own struct. Zero it and set the first part. */
struct flocc_request {
  const struct request_kind *kind;
  flocc_comm *comm;
  flocc_message message;          /* the step fills it for a receive */
  struct observation observation; /* operation, number, bytes and over_network */

  /* The wait loop's own. */
  struct flocc_request *next;
  bool one_round; /* the peers have all they need of it, so it wakes no thread */
  bool pooled;    /* once handed out, it goes back to the pool */
  bool queued;    /* a collective, stepped in its turn by whoever makes progress */
  bool unlocked;  /* a blocking collective on one host, whose step needs no lock */
  _Atomic enum outcome outcome;
  int64_t fails_at; /* if the watches go on giving an error; else 0 */
  bool asked;       /* the other hosts, for their ranks' states */
  uint64_t seen_progress;
  int64_t stalled_since, next_watch;
};

/* As the operation starts. */
static inline void request_begin(struct flocc_request *request) {
  if (request->comm->observer) {
    request->observation.start = clock_now();
  }
}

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
