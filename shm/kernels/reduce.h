/* The reduce kernels, and their choice at run time. */
#pragma once

#include "runtime/base/dtype.h"
#include "runtime/base/reducer.h"
#include "runtime/base/settings.h"

/* memcpy that meanwhile prefetches as many bytes from `ahead`, which need not be mapped, so that
 * reads from memory overlap the writes. Or else it takes several parts of the range by turns. */
typedef void copy_fn(void *dst, const void *src, size_t bytes, uintptr_t ahead);
#define INTERLEAVE ((uintptr_t)0)

/* One instruction set's kernels. */
struct kernels {
  enum isa isa;
  const char *name;
  /* All NULL for a meaningless pair. */
  reduce_fn *reduce[DTYPE_COUNT][OP_COUNT][REDUCE_STAGES];
  copy_fn *copy_stream; /* writes dst past the cache */
  copy_fn *copy_cached; /* for where memcpy's `rep movsb` is slow */
};

extern const struct kernels kernels_scalar, kernels_avx2, kernels_avx512;

/* ISA_AUTO gives the widest that this CPU has; a named one that it lacks is an error. */
flocc_status kernels_select(enum isa isa, const struct kernels **kernels);

/* Those for a call of f32 or f64 with blocks below SHORT_SUM_BYTES. */
const struct kernels *kernels_for_short_sums(enum isa isa, const struct kernels *selected);
enum { SHORT_SUM_BYTES = 64 << 10 };

/* False for a meaningless pair. dtype and op must be known ones. */
static inline bool reducer_builtin(struct reducer *reducer, const struct kernels *kernels,
                                   flocc_dtype dtype, flocc_op op) {
  const bool narrow =
      dtype == FLOCC_F16 || dtype == FLOCC_BF16 || dtype == FLOCC_F8E4M3 || dtype == FLOCC_F8E5M2;
  reducer->stages = kernels->reduce[dtype][op];
  reducer->element_size = (uint32_t)dtype_size(dtype);
  reducer->partial_size = narrow ? sizeof(float) : reducer->element_size;
  return reducer->stages[REDUCE_WHOLE] != NULL;
}

/* Sets stages, user and both sizes, and `ordered` too if the operator is not commutative. */
void reducer_user(struct reducer *reducer, const struct user_op *op);
