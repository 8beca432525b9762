/* The shortest path from an entry point to the flag and back, among a flat group: a barrier, or an
 * allreduce, scan, broadcast, allgather or alltoall that fits in a slot. It makes the same round as
 * the scheduled run would, so ranks may differ about using it, and shm_step can take over from it
 * at any time. `kind` is the call's, as a constant. */
#pragma once

#include "runtime/base/copy.h"
#include "shm/phases.h"

ALWAYS_INLINE bool small_fits(const struct group *group, enum collective kind, size_t bytes) {
  if (kind == COLLECTIVE_BARRIER || kind == COLLECTIVE_ALLREDUCE) {
    return bytes < group->small_limit;
  }
  const bool suits = kind == COLLECTIVE_SCAN || kind == COLLECTIVE_EXSCAN ||
                     kind == COLLECTIVE_ALLGATHER || kind == COLLECTIVE_ALLTOALL ||
                     (kind == COLLECTIVE_BROADCAST && !group->ahead.enabled);
  return suits && group->small_limit > 0 && bytes > 0 && bytes <= SLOT_PAYLOAD &&
         bytes * (size_t)group->size <= SLOT_PAYLOAD;
}

/* What a member stages. */
ALWAYS_INLINE size_t small_bytes(const struct group *group, enum collective kind,
                                 const struct call *call) {
  return call->bytes * (kind == COLLECTIVE_ALLTOALL ? (size_t)group->size - 1 : 1);
}

static inline char *small_bounce(const struct group *group, int member, uint64_t round,
                                 size_t bytes) {
  struct slot *slot = slot_of(group, member, round);
  return bytes <= SLOT_INLINE ? slot->tiny : slot->payload;
}

ALWAYS_INLINE void small_enter(struct group *group, enum collective kind, const struct call *call) {
  const size_t bytes = small_bytes(group, kind, call);
  char *bounce = small_bounce(group, group->index, group->round + 1, bytes);
  if (kind == COLLECTIVE_ALLTOALL) { /* all blocks but its own */
    const size_t before = (size_t)group->index * call->bytes;
    copy_short(bounce, call->send, before);
    copy_short(bounce + before, call->send + before + call->bytes, bytes - before);
  } else if (bytes > 0 && has_readers(group, kind, call->root)) {
    copy_short(bounce, call->send, bytes);
  }
  group->prefetch = worth_prefetching(bytes);
  round_enter(group, &call->signature);
  if (kind == COLLECTIVE_ALLGATHER || kind == COLLECTIVE_ALLTOALL) { /* as copy_own does */
    const size_t own = (size_t)group->index * call->bytes;
    const char *from = call->send + (kind == COLLECTIVE_ALLTOALL ? own : 0);
    if (from != call->recv + own) {
      copy_short(call->recv + own, from, call->bytes);
    }
  }
}

ALWAYS_INLINE void small_finish(struct group *group, enum collective kind,
                                const struct call *call) {
  const size_t bytes = call->bytes;
  const int n = collective_reduces(kind) ? contributors(group, kind, call->root) : 0;
  if (kind == COLLECTIVE_ALLGATHER || kind == COLLECTIVE_ALLTOALL) {
    for (int distance = 1; distance < group->size; distance++) {
      const int m = member_after(group, distance);
      const char *staged = small_bounce(group, m, group->round, small_bytes(group, kind, call));
      const size_t index = kind == COLLECTIVE_ALLTOALL ? slice_index(m, group->index) : 0;
      copy_short(call->recv + (size_t)m * bytes, staged + index * bytes, bytes);
    }
  } else if (kind == COLLECTIVE_BROADCAST && call->root != group->index) {
    copy_short(call->recv, small_bounce(group, call->root, group->round, bytes), bytes);
  } else if (n > 0 && bytes > 0) {
    const void *sources[FLAT_LIMIT];
    for (int m = 0; m < group->size; m++) {
      sources[m] = small_bounce(group, m, group->round, bytes);
    }
    sources[group->index] = call->send;
    reduce(&call->reducer, REDUCE_WHOLE, call->recv, NULL, sources, n, bytes);
  }
}
