#include "runtime/api/arguments.h"

#include <stdarg.h>
#include <stdio.h>

void record_refusal(flocc_status status, enum collective collective, const char *format, ...) {
  char text[ERROR_TEXT_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  error_set(status, "%s: %s", collective_name(collective), text);
}

flocc_status check_user_op(const flocc_comm *comm, enum collective collective, flocc_op op,
                           struct reducer *reducer, uint32_t *hash) {
  if (op < FIRST_USER_OP || op - FIRST_USER_OP >= atomic_load(&comm->world->user_op_count)) {
    return REFUSE(FLOCC_ERR_ARGUMENT, collective, "%d is not an operator", (int)op);
  }
  reducer_user(reducer, &comm->world->user_ops[op - FIRST_USER_OP]);
  *hash = reducer->user->hash;
  return FLOCC_OK;
}

static const char *block_start(const struct layout *layout, int block) {
  return layout->base + block_offset(&layout->blocks, block);
}

flocc_status check_disjoint(const struct call *call, struct layout a, struct layout b, int rank) {
  for (int i = 0; i < a.count; i++) {
    for (int j = 0; j < b.count; j++) {
      const size_t a_bytes = block_bytes(&a.blocks, i);
      const size_t b_bytes = block_bytes(&b.blocks, j);
      if (a_bytes == 0 || b_bytes == 0 ||
          !overlap(block_start(&a, i), a_bytes, block_start(&b, j), b_bytes)) {
        continue;
      }
      const bool paired = rank < 0 ? i == j && a.base == b.base : i + j == rank;
      if (!paired || block_start(&a, i) != block_start(&b, j) || a_bytes != b_bytes) {
        return REFUSE(FLOCC_ERR_ARGUMENT, signature_collective(&call->signature),
                      "%s block %d overlaps %s block %d", a.name, i, b.name, j);
      }
    }
  }
  return FLOCC_OK;
}
