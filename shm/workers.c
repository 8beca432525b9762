/* A kernel sets the floating-point modes of whichever thread runs it, and fences its own streaming
 * stores. So the join is all that a task needs of the lender. */
#include "shm/workers.h"

#define TASK_MIN_BYTES (32 * KIB)

/* Of what each task reads from one source. Whole pages hold whole elements, and keep the tasks
 * aligned as the whole is. */
static size_t task_size(const struct workers *workers, size_t bytes, int sources) {
  const size_t even = divide_up(bytes, (size_t)workers->threads);
  return round_up(size_max(even, TASK_MIN_BYTES / (size_t)sources), PAGE);
}

struct copy_task {
  copy_fn *kernel;
  char *to;
  const char *from;
  uintptr_t ahead;
  size_t bytes, step;
};

static void copy_part(void *task, size_t index) {
  const struct copy_task *copy = task;
  const size_t at = index * copy->step;
  const size_t bytes = size_min(copy->step, copy->bytes - at);
  if (copy->kernel) {
    copy->kernel(copy->to + at, copy->from + at, bytes,
                 copy->ahead == INTERLEAVE ? INTERLEAVE : copy->ahead + at);
  } else {
    copy_payload(copy->to + at, copy->from + at, bytes);
  }
}

void workers_split_copy(const struct workers *workers, copy_fn *kernel, void *to, const void *from,
                        size_t bytes, uintptr_t ahead) {
  struct copy_task copy = {kernel, to, from, ahead, bytes, task_size(workers, bytes, 1)};
  workers->parallel_for(workers->context, divide_up(bytes, copy.step), copy_part, &copy);
}

struct reduce_task {
  const struct reducer *reducer;
  enum reduce_stage stage;
  char *to, *mirror;
  const void *const *sources;
  int n;
  size_t bytes, step;
};

static void reduce_part(void *task, size_t index) {
  const struct reduce_task *whole = task;
  const size_t at = index * whole->step;
  const size_t widening = whole->reducer->partial_size / whole->reducer->element_size;
  const size_t out = whole->stage == REDUCE_FIRST  ? at * widening
                     : whole->stage == REDUCE_LAST ? at / widening
                                                   : at;
  const void *sources[WORKERS_SOURCE_LIMIT];
  for (int s = 0; s < whole->n; s++) {
    sources[s] = (const char *)whole->sources[s] + at;
  }
  reduce(whole->reducer, whole->stage, whole->to + out, whole->mirror ? whole->mirror + out : NULL,
         sources, whole->n, size_min(whole->step, whole->bytes - at));
}

void workers_split_reduce(const struct workers *workers, const struct reducer *reducer,
                          enum reduce_stage stage, void *to, void *mirror,
                          const void *const *sources, int n, size_t bytes) {
  struct reduce_task whole = {reducer, stage, to,    mirror,
                              sources, n,     bytes, task_size(workers, bytes, n)};
  workers->parallel_for(workers->context, divide_up(bytes, whole.step), reduce_part, &whole);
}
