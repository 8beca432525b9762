/* A reduction, ready to run on any buffers. shm/kernels/reduce.h makes them. */
#pragma once

#include <flocc.h>
#include <stdbool.h>

enum { USER_OP_SIZE_LIMIT = 1024 };

struct user_op {
  flocc_op_fn function;
  void *context;
  size_t element_size;
  uint32_t hash; /* of the name, element size and commutativity, with the top bit set */
  bool commutative;
};

/* A reduction in several stages passes partial results on. They are f32 for f16, bf16 and fp8, so
 * that those round once, and otherwise have the call's own type. AVG divides in the last stage. */
enum reduce_stage {
  REDUCE_WHOLE,  /* elements to results */
  REDUCE_FIRST,  /* elements to partials */
  REDUCE_MIDDLE, /* partials to partials */
  REDUCE_LAST,   /* partials to results */
  REDUCE_STAGES
};

struct reducer;
/* dst = sources[0] op sources[1] op ... in that order, for any n >= 1. `bytes` is the length of
 * each source. mirror, unless NULL, gets the same as dst. Either may be exactly one of the sources
 * if the stage keeps the element size. Any alignment; no byte outside the ranges is touched. */
typedef void reduce_fn(const struct reducer *reducer, void *dst, void *mirror,
                       const void *const *sources, int n, size_t bytes);

struct reducer {
  reduce_fn *const *stages; /* by enum reduce_stage */
  const struct user_op *user;
  uint32_t element_size, partial_size;
  int ranks;       /* AVG's divisor */
  bool ordered;    /* only a serial loop over the ranks will do: reproducible, or not commutative */
  bool stream;     /* write dst past the cache */
  bool interleave; /* may take the buffers in several parts by turns: see struct cpu */
  bool unfinished; /* reduce_scatter on a host: the output is partials, for other hosts to add to */
};

/* How many times as large as its input a call's output is. */
static inline size_t reducer_output_width(const struct reducer *reducer) {
  return reducer->unfinished ? reducer->partial_size / reducer->element_size : 1;
}

static inline void reduce(const struct reducer *reducer, enum reduce_stage stage, void *dst,
                          void *mirror, const void *const *sources, int n, size_t bytes) {
  reducer->stages[stage](reducer, dst, mirror, sources, n, bytes);
}
