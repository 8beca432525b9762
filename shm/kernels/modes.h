/* Keeps the caller's rounding, flush-to-zero and trap settings out of the results. */
#pragma once

#include <xmmintrin.h>

#include "runtime/base/reducer.h"

enum { MXCSR_DEFAULT = _MM_MASK_MASK };

static inline bool modes_are_default(void) {
  return (_mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK) == MXCSR_DEFAULT;
}

/* Runs the kernel in the default modes, and restores the caller's. It is a call apart because
 * compilers feel free to move arithmetic across a change of mode. */
__attribute__((cold)) void reduce_in_default_modes(const struct reducer *reducer, void *dst,
                                                   void *mirror, const void *const *sources, int n,
                                                   size_t bytes, reduce_fn *kernel);
