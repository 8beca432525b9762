/* One collective call with checked arguments, in bytes. */
#pragma once

#include "runtime/base/numbers.h"
#include "runtime/base/reducer.h"
#include "runtime/base/signature.h"

/* How a buffer divides into a block for each rank. */
struct blocks {
  const size_t *counts, *displs; /* NULL: equal blocks, back to back */
  size_t scale;                  /* the bytes of a count of 1, or of each equal block */
};

static inline size_t block_bytes(const struct blocks *blocks, int rank) {
  return blocks->counts ? blocks->counts[rank] * blocks->scale : blocks->scale;
}

static inline size_t block_offset(const struct blocks *blocks, int rank) {
  return (blocks->counts ? blocks->displs[rank] : (size_t)rank) * blocks->scale;
}

struct call {
  enum collective kind; /* up to COLLECTIVE_SCATTER: a v-variant is its plain kind with counts */
  int root;
  struct signature signature;
  const char *send; /* a broadcast has send == recv */
  char *recv;
  /* The same on all ranks: the whole buffer, or where there are blocks, the largest of any rank.
   * For a v-variant, the ranks have agreed on it and checked each pair's counts. */
  size_t bytes;
  size_t own_bytes; /* the side that is a single block; `bytes` unless this is a v-variant */
  struct blocks send_blocks; /* reduce_scatter, alltoall, and the root of scatter */
  struct blocks recv_blocks; /* allgather, alltoall, and the root of gather */
  bool uneven;               /* a v-variant; the same on all ranks */
  struct reducer reducer;    /* for the kinds that reduce */
  const struct call *whole;  /* the call between hosts of which this is a step on one, or NULL */
};

/* Whether that side has a block for each rank; in a rooted call, at the root. */
ALWAYS_INLINE bool sends_blocks(enum collective kind) {
  return kind == COLLECTIVE_REDUCE_SCATTER || kind == COLLECTIVE_ALLTOALL ||
         kind == COLLECTIVE_SCATTER;
}

ALWAYS_INLINE bool receives_blocks(enum collective kind) {
  return kind == COLLECTIVE_ALLGATHER || kind == COLLECTIVE_GATHER || kind == COLLECTIVE_ALLTOALL;
}

ALWAYS_INLINE bool block_travels(enum collective kind, int root, int from, int to) {
  return kind == COLLECTIVE_GATHER ? to == root : kind != COLLECTIVE_SCATTER || from == root;
}

/* The bytes that rank `self`, whose call it is, sends to `peer`. `kind` is the call's. */
ALWAYS_INLINE size_t call_sends(enum collective kind, const struct call *call, int self, int peer) {
  if (!block_travels(kind, call->root, self, peer)) {
    return 0;
  }
  return sends_blocks(kind) ? block_bytes(&call->send_blocks, peer) : call->own_bytes;
}

ALWAYS_INLINE size_t call_expects(enum collective kind, const struct call *call, int self,
                                  int peer) {
  if (!block_travels(kind, call->root, peer, self)) {
    return 0;
  }
  return receives_blocks(kind) ? block_bytes(&call->recv_blocks, peer) : call->own_bytes;
}

/* A call with equal blocks. The caller adds the root and the reducer where the kind has them.
 * Field by field: compilers clear a whole struct with a string instruction, which takes longer than
 * the rest of a small collective's way to its flag. */
static inline void call_init(struct call *call, enum collective kind,
                             const struct signature *signature, const void *send, void *recv,
                             size_t bytes) {
  call->kind = kind;
  call->root = 0;
  call->signature = *signature;
  call->send = (const char *)send;
  call->recv = (char *)recv;
  call->bytes = call->own_bytes = bytes;
  call->send_blocks = call->recv_blocks = (struct blocks){.scale = bytes};
  call->uneven = false;
  call->reducer = (struct reducer){0};
  call->whole = NULL;
}

static inline struct call call_regular(enum collective kind, const struct signature *signature,
                                       const void *send, void *recv, size_t bytes) {
  struct call call;
  call_init(&call, kind, signature, send, recv, bytes);
  return call;
}
