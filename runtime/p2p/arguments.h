/* A point-to-point call as the caller gave it. */
#pragma once

#include "runtime/base/dtype.h"
#include "runtime/base/error.h"
#include "runtime/base/numbers.h"
#include "runtime/observe/observer.h"

enum direction { RECEIVE, SEND, DIRECTION_COUNT };

/* One direction of a call. */
struct side {
  bool used;
  const void *buffer;
  size_t count;
  int peer, tag;
};

struct arguments {
  const char *name;
  int operation;
  flocc_dtype dtype;
  struct side sides[DIRECTION_COUNT];
};

/* Of a lone send or receive. In place, since a copy would stall on the stores that built it. */
ALWAYS_INLINE void arguments_fill(struct arguments *arguments, enum direction direction,
                                  const void *buffer, size_t count, flocc_dtype dtype, int peer,
                                  int tag) {
  arguments->name = direction == SEND ? "send" : "recv";
  arguments->operation = direction == SEND ? OPERATION_SEND : OPERATION_RECV;
  arguments->dtype = dtype;
  arguments->sides[direction] = (struct side){true, buffer, count, peer, tag};
  arguments->sides[!direction] = (struct side){0};
}

static inline bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
  return size_max((uintptr_t)a, (uintptr_t)b) <
         size_min((uintptr_t)a + a_bytes, (uintptr_t)b + b_bytes);
}

static inline bool side_moves(const struct side *side) {
  return side->used && side->peer != FLOCC_NULL_PEER;
}

static inline size_t side_bytes(const struct arguments *arguments, int direction) {
  const struct side *side = &arguments->sides[direction];
  return side_moves(side) ? side->count * dtype_size(arguments->dtype) : 0;
}

static inline flocc_status check_side(const struct arguments *arguments, int direction, int size) {
  const struct side *side = &arguments->sides[direction];
  const int lowest = direction == RECEIVE ? FLOCC_ANY_SOURCE : 0;
  ptrdiff_t bytes = 0;
  if (!side->used) {
    return FLOCC_OK;
  }
  if ((side->peer < lowest && side->peer != FLOCC_NULL_PEER) || side->peer >= size) {
    return error_set(FLOCC_ERR_ARGUMENT, "%s: the %s is %d, but the ranks are 0 to %d",
                     arguments->name, direction == SEND ? "destination" : "source", side->peer,
                     size - 1);
  }
  if (side->tag < lowest) {
    return error_set(FLOCC_ERR_ARGUMENT, "%s: the tag is %d, but must be 0 or more%s",
                     arguments->name, side->tag, direction == SEND ? "" : ", or FLOCC_ANY_TAG");
  }
  if (__builtin_mul_overflow(side->count, dtype_size(arguments->dtype), &bytes)) {
    return error_set(FLOCC_ERR_ARGUMENT, "%s: %zu x %s is more than memory can hold",
                     arguments->name, side->count, flocc_dtype_name(arguments->dtype));
  }
  if (!side->buffer && side->count > 0 && side->peer != FLOCC_NULL_PEER) {
    return error_set(FLOCC_ERR_ARGUMENT, "%s: the %s buffer is NULL, but its count is %zu",
                     arguments->name, direction == SEND ? "send" : "receive", side->count);
  }
  return FLOCC_OK;
}

static inline flocc_status check_arguments(const struct arguments *arguments, int size) {
  if (dtype_size(arguments->dtype) == 0) {
    return error_set(FLOCC_ERR_ARGUMENT, "%s: %d is not a dtype", arguments->name,
                     (int)arguments->dtype);
  }
  TRY(check_side(arguments, RECEIVE, size));
  TRY(check_side(arguments, SEND, size));
  if (overlap(arguments->sides[SEND].buffer, side_bytes(arguments, SEND),
              arguments->sides[RECEIVE].buffer, side_bytes(arguments, RECEIVE))) {
    return error_set(FLOCC_ERR_ARGUMENT, "%s: the send and receive buffers overlap",
                     arguments->name);
  }
  return FLOCC_OK;
}
