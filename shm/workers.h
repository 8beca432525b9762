/* Copies and reductions on the threads that the caller lends. Each is over when it returns, and
 * gives the bits that one thread would. */
#pragma once

#include "runtime/base/copy.h"
#include "shm/kernels/reduce.h"

/* One thread takes some 20 us for this much, several times what a fork and join cost. */
#define WORKERS_MIN_BYTES (256 * KIB)

enum { WORKERS_SOURCE_LIMIT = 256 };

struct workers {
  flocc_parallel_for_fn parallel_for;
  void *context;
  int threads;    /* below 2: none are lent */
  bool suspended; /* a queued call is running, which any thread may step under the world's lock */
};

static inline bool workers_ready(const struct workers *workers) {
  return !workers->suspended && workers->threads > 1;
}

/* With no kernel, as copy_payload does. */
void workers_split_copy(const struct workers *workers, copy_fn *kernel, void *to, const void *from,
                        size_t bytes, uintptr_t ahead);
void workers_split_reduce(const struct workers *workers, const struct reducer *reducer,
                          enum reduce_stage stage, void *to, void *mirror,
                          const void *const *sources, int n, size_t bytes);

static inline void workers_copy(const struct workers *workers, void *to, const void *from,
                                size_t bytes) {
  if (bytes >= WORKERS_MIN_BYTES && workers_ready(workers)) {
    workers_split_copy(workers, NULL, to, from, bytes, 0);
  } else {
    copy_payload(to, from, bytes);
  }
}

static inline void workers_copy_by(const struct workers *workers, copy_fn *kernel, void *to,
                                   const void *from, size_t bytes, uintptr_t ahead) {
  if (bytes >= WORKERS_MIN_BYTES && workers_ready(workers)) {
    workers_split_copy(workers, kernel, to, from, bytes, ahead);
  } else {
    kernel(to, from, bytes, ahead);
  }
}

/* A user's operator need not be thread-safe, and so stays on the caller. */
static inline void workers_reduce(const struct workers *workers, const struct reducer *reducer,
                                  enum reduce_stage stage, void *to, void *mirror,
                                  const void *const *sources, int n, size_t bytes) {
  if (bytes * (size_t)n >= WORKERS_MIN_BYTES && workers_ready(workers) && !reducer->user &&
      n <= WORKERS_SOURCE_LIMIT) {
    workers_split_reduce(workers, reducer, stage, to, mirror, sources, n, bytes);
  } else {
    reduce(reducer, stage, to, mirror, sources, n, bytes);
  }
}
