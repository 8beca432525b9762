/* A user's two-operand function as a kernel of any number of sources. */
#include <stdalign.h>
#include <string.h>

#include "runtime/base/numbers.h"
#include "shm/kernels/modes.h"
#include "shm/kernels/reduce.h"

static void reduce_user(const struct reducer *reducer, void *dst, void *mirror,
                        const void *const *sources, int n, size_t bytes) {
  if (!modes_are_default()) {
    reduce_in_default_modes(reducer, dst, mirror, sources, n, bytes, reduce_user);
    return;
  }
  const struct user_op *op = reducer->user;
  /* dst cannot be the left operand, since it may be a source that is yet to be read. */
  alignas(CACHE_LINE) char left[8 * USER_OP_SIZE_LIMIT];
  const size_t step = round_down(sizeof left, op->element_size);
  for (size_t at = 0; at < bytes; at += step) {
    const size_t length = size_min(step, bytes - at);
    memcpy(left, (const char *)sources[0] + at, length);
    for (int s = 1; s < n; s++) {
      op->function(op->context, left, (const char *)sources[s] + at, length / op->element_size);
    }
    memcpy((char *)dst + at, left, length);
    if (mirror) memcpy((char *)mirror + at, left, length);
  }
}

void reducer_user(struct reducer *reducer, const struct user_op *op) {
  static reduce_fn *const stages[REDUCE_STAGES] = {reduce_user, reduce_user, reduce_user,
                                                   reduce_user};
  reducer->stages = stages;
  reducer->user = op;
  reducer->element_size = reducer->partial_size = (uint32_t)op->element_size;
  if (!op->commutative) reducer->ordered = true;
}
