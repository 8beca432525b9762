#include "shm/kernels/modes.h"

void reduce_in_default_modes(const struct reducer *reducer, void *dst, void *mirror,
                             const void *const *sources, int n, size_t bytes, reduce_fn *kernel) {
  const unsigned callers = _mm_getcsr();
  _mm_setcsr(MXCSR_DEFAULT);
  kernel(reducer, dst, mirror, sources, n, bytes);
  _mm_setcsr(callers);
}
