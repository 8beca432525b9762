/* Turns a caller's arguments into a call, or says what is wrong with them. The common path is
 * inline, so that each entry point keeps only the checks of its own collective. */
#pragma once

#include "runtime/comm/comm.h"

struct arguments {
  enum collective kind; /* up to COLLECTIVE_SCATTER */
  bool uneven;
  const void *send;
  void *recv;
  size_t count; /* in a v-variant, of the side that is a single block */
  const size_t *send_counts, *send_displs, *recv_counts, *recv_displs;
  flocc_dtype dtype;
  flocc_op op;
  int root;
};

enum side { SIDE_IGNORED, SIDE_SINGLE, SIDE_BLOCKS };

ALWAYS_INLINE enum side send_side(enum collective kind, bool is_root) {
  if (kind == COLLECTIVE_SCATTER && !is_root) {
    return SIDE_IGNORED;
  }
  return sends_blocks(kind) ? SIDE_BLOCKS : SIDE_SINGLE;
}

ALWAYS_INLINE enum side recv_side(enum collective kind, bool is_root, int rank) {
  if (((kind == COLLECTIVE_GATHER || kind == COLLECTIVE_REDUCE) && !is_root) ||
      (kind == COLLECTIVE_EXSCAN && rank == 0)) {
    return SIDE_IGNORED;
  }
  return receives_blocks(kind) ? SIDE_BLOCKS : SIDE_SINGLE;
}

/* Records "NAME: sentence" for the call's collective. */
__attribute__((cold, format(printf, 3, 4))) void record_refusal(flocc_status status,
                                                                enum collective collective,
                                                                const char *format, ...);
/* Gives the status too, where the compiler can see that it is no success. */
#define REFUSE(status, ...) (record_refusal(status, __VA_ARGS__), status)
/* Sets the reducer for a user's operator, and *hash to what the ranks compare. */
flocc_status check_user_op(const flocc_comm *comm, enum collective collective, flocc_op op,
                           struct reducer *reducer, uint32_t *hash);

static inline bool overlap(const char *a, size_t a_bytes, const char *b, size_t b_bytes) {
  return a_bytes > 0 && b_bytes > 0 &&
         ((uintptr_t)a - (uintptr_t)b < b_bytes || (uintptr_t)b - (uintptr_t)a < a_bytes);
}

/* No address space is larger, and below it no sum of sizes overflows. */
#define BUFFER_LIMIT ((size_t)1 << 56)

static inline bool is_too_large(size_t count, size_t scale) {
  size_t bytes = 0;
  return __builtin_mul_overflow(count, scale, &bytes) || bytes >= BUFFER_LIMIT;
}

ALWAYS_INLINE flocc_status check_reduction(const flocc_comm *comm, enum collective collective,
                                           const struct arguments *given, struct reducer *reducer,
                                           uint32_t *op) {
  reducer->ranks = comm->size;
  reducer->ordered = comm->world->settings.runtime.reproducible;
  if ((uint32_t)given->op >= OP_COUNT) {
    return check_user_op(comm, collective, given->op, reducer, op);
  }
  *op = (uint32_t)given->op;
  const bool prefix = given->kind == COLLECTIVE_SCAN || given->kind == COLLECTIVE_EXSCAN;
  if (prefix && given->op == FLOCC_AVG) {
    reducer->ranks = comm->rank + (given->kind == COLLECTIVE_SCAN);
  }
  const bool is_short = (given->dtype == FLOCC_F32 || given->dtype == FLOCC_F64) &&
                        given->count * dtype_size(given->dtype) < SHORT_SUM_BYTES;
  if (!reducer_builtin(reducer, is_short ? comm->world->short_kernels : comm->world->kernels,
                       given->dtype, given->op)) {
    return REFUSE(FLOCC_ERR_UNSUPPORTED, collective, "%s has no meaning for %s",
                  flocc_op_name(given->op), flocc_dtype_name(given->dtype));
  }
  return FLOCC_OK;
}

ALWAYS_INLINE flocc_status check_regular(const flocc_comm *comm, const struct call *call,
                                         enum collective kind, enum side sending,
                                         enum side receiving) {
  const size_t lengths[] = {0, call->bytes, call->bytes * (size_t)comm->size};
  const size_t send_bytes = lengths[sending];
  const size_t recv_bytes = lengths[receiving];
  if ((send_bytes > 0 && !call->send) || (recv_bytes > 0 && !call->recv)) {
    return REFUSE(FLOCC_ERR_ARGUMENT, kind, "the %s buffer is NULL, with a count of %zu",
                  kind == COLLECTIVE_BROADCAST    ? "data"
                  : send_bytes > 0 && !call->send ? "send"
                                                  : "recv",
                  (size_t)call->signature.count);
  }
  const uintptr_t own = (size_t)comm->rank * call->bytes;
  const bool in_place = (uintptr_t)call->send + (sending > receiving ? own : 0) ==
                        (uintptr_t)call->recv + (receiving > sending ? own : 0);
  if (!in_place && overlap(call->send, send_bytes, call->recv, recv_bytes)) {
    return REFUSE(FLOCC_ERR_ARGUMENT, kind, "send and recv overlap, but are not in place");
  }
  return FLOCC_OK;
}

/* One side of a v-variant; a single block counts as a list of one. */
struct layout {
  const char *name, *base;
  struct blocks blocks;
  int count;
  size_t end;     /* past its last byte */
  bool ascending; /* each block starts at or after the end of those before */
};

/* A block of `a` and one of `b` overlap. They may be the very same bytes if they are rank's own, or
 * for rank -1, if they have the same number. */
flocc_status check_disjoint(const struct call *call, struct layout a, struct layout b, int rank);

ALWAYS_INLINE flocc_status check_layout(const struct call *call, struct layout *layout,
                                        bool has_arrays) {
  const enum collective collective = signature_collective(&call->signature);
  const struct blocks *blocks = &layout->blocks;
  if (has_arrays && (!blocks->counts || !blocks->displs)) {
    return REFUSE(FLOCC_ERR_ARGUMENT, collective, "%s_counts or %s_displs is NULL", layout->name,
                  layout->name);
  }
  layout->ascending = true;
  for (int block = 0; block < layout->count; block++) {
    if (has_arrays && blocks->counts[block] > 0 &&
        is_too_large(size_max(blocks->counts[block], blocks->displs[block]), blocks->scale)) {
      return REFUSE(FLOCC_ERR_ARGUMENT, collective, "the size of %s block %d overflows",
                    layout->name, block);
    }
    const size_t bytes = block_bytes(blocks, block);
    if (call->reducer.user && bytes % call->reducer.element_size != 0) {
      return REFUSE(FLOCC_ERR_ARGUMENT, collective,
                    "%s block %d is not a whole number of the operator's %u-byte elements",
                    layout->name, block, call->reducer.element_size);
    }
    if (bytes > 0) {
      layout->ascending &= block_offset(blocks, block) >= layout->end;
      layout->end = size_max(layout->end, block_offset(blocks, block) + bytes);
    }
  }
  if (layout->end > 0 && !layout->base) {
    return REFUSE(FLOCC_ERR_ARGUMENT, collective, "the %s buffer is NULL, with a count above 0",
                  layout->name);
  }
  return FLOCC_OK;
}

ALWAYS_INLINE struct layout layout_of(const char *name, const char *base,
                                      const struct blocks *blocks, enum side side, size_t own_bytes,
                                      int size) {
  if (side == SIDE_BLOCKS) {
    /* Field by field: a wide load of fields that were just stored would stall. */
    return (struct layout){.name = name,
                           .base = base,
                           .blocks = {blocks->counts, blocks->displs, blocks->scale},
                           .count = size};
  }
  return (struct layout){
      .name = name, .base = base, .blocks.scale = own_bytes, .count = side == SIDE_SINGLE};
}

/* The buffers of a v-variant, whose call is otherwise complete. */
ALWAYS_INLINE flocc_status check_uneven(const flocc_comm *comm, const struct call *call,
                                        enum side sending, enum side receiving) {
  struct layout send =
      layout_of("send", call->send, &call->send_blocks, sending, call->own_bytes, comm->size);
  struct layout recv =
      layout_of("recv", call->recv, &call->recv_blocks, receiving, call->own_bytes, comm->size);
  TRY(check_layout(call, &send, sending == SIDE_BLOCKS));
  TRY(check_layout(call, &recv, receiving == SIDE_BLOCKS));
  if (!recv.ascending) {
    TRY(check_disjoint(call, recv, recv, -1));
  }
  if (overlap(send.base, send.end, recv.base, recv.end)) {
    TRY(check_disjoint(call, send, recv, sending == receiving ? -1 : comm->rank));
  }
  return FLOCC_OK;
}

/* Numbers the call as the communicator's next, without taking that number. */
ALWAYS_INLINE flocc_status check_arguments(const flocc_comm *comm, const struct arguments *given,
                                           struct call *call) {
  const enum collective kind = given->kind;
  const enum collective collective =
      given->uneven ? kind + (COLLECTIVE_ALLGATHERV - COLLECTIVE_ALLGATHER) : kind;
  const size_t element = dtype_size(given->dtype);
  if (element == 0) {
    return REFUSE(FLOCC_ERR_ARGUMENT, collective, "%d is not a dtype", (int)given->dtype);
  }
  if (given->root < 0 || given->root >= comm->size) {
    return REFUSE(FLOCC_ERR_ARGUMENT, collective, "root %d is not among the ranks 0 to %d",
                  given->root, comm->size - 1);
  }
  const size_t blocks = kind >= COLLECTIVE_ALLGATHER && !given->uneven ? (size_t)comm->size : 1;
  if (is_too_large(given->count, element * blocks)) {
    return REFUSE(FLOCC_ERR_ARGUMENT, collective, "the size of %zu elements of %s overflows",
                  given->count, flocc_dtype_name(given->dtype));
  }

  const bool is_root = given->root == comm->rank;
  const enum side sending = send_side(kind, is_root);
  const enum side receiving = recv_side(kind, is_root, comm->rank);
  const struct signature signature = {comm->calls + 1, given->uneven ? 0 : given->count, 0};
  call_init(call, kind, &signature, sending ? given->send : NULL, receiving ? given->recv : NULL,
            given->count * element);
  call->root = given->root;
  uint32_t op = 0;
  if (collective_reduces(kind)) {
    TRY(check_reduction(comm, collective, given, &call->reducer, &op));
    if (call->reducer.user && call->bytes % call->reducer.element_size != 0) {
      return REFUSE(FLOCC_ERR_ARGUMENT, collective,
                    "%zu bytes are not a whole number of the operator's %u-byte elements",
                    call->bytes, call->reducer.element_size);
    }
  }
  call->signature.shape = signature_shape(collective, given->dtype, given->root, op);
  if (!given->uneven) {
    return check_regular(comm, call, kind, sending, receiving);
  }
  call->uneven = true;
  call->send_blocks = call->recv_blocks = (struct blocks){0};
  if (sending == SIDE_BLOCKS) {
    call->send_blocks = (struct blocks){given->send_counts, given->send_displs, element};
  }
  if (receiving == SIDE_BLOCKS) {
    call->recv_blocks = (struct blocks){given->recv_counts, given->recv_displs, element};
  }
  return check_uneven(comm, call, sending, receiving);
}
