/* The first round of a v-variant in a flat group. The flags carry the members' tallies of their
 * counts (runtime/progress/counts.h), and the slots the blocks of each member whose blocks all fit.
 * If everyone's did, that is the whole call. `kind` is the call's, as a constant where speed
 * matters. */
#pragma once

#include "shm/round.h"

struct tally {
  uint64_t balance, largest_block;
};

_Static_assert(sizeof(struct tally) <= SLOT_INLINE, "a tally travels with the flag");
enum { UNEVEN_INLINE = SLOT_INLINE - sizeof(struct tally) }; /* what is left of the flag's line */

static inline void tally_add(struct tally *sum, const struct tally *other) {
  sum->balance += other->balance;
  sum->largest_block = size_max(sum->largest_block, other->largest_block);
}

static inline bool uneven_suits(const struct group *group) {
  return group->size > 1 && group->size <= FLAT_LIMIT;
}

ALWAYS_INLINE size_t uneven_blocks(const struct group *group, enum collective kind) {
  return sends_blocks(kind) ? (size_t)group->size - 1 : 1;
}

/* Blocks in a slot start on cache lines, since a user's operator may rely on its alignment. */
ALWAYS_INLINE size_t uneven_stride(const struct tally *tally) {
  return round_up(tally->largest_block, CACHE_LINE);
}

ALWAYS_INLINE bool uneven_fits(const struct group *group, enum collective kind,
                               const struct tally *tally) {
  return uneven_stride(tally) * uneven_blocks(group, kind) <= SLOT_PAYLOAD;
}

/* Where a writer with that tally puts its block for the reader. */
ALWAYS_INLINE char *uneven_block(const struct group *group, enum collective kind, int writer,
                                 int reader, uint64_t round, const struct tally *tally) {
  struct slot *slot = slot_of(group, writer, round);
  const size_t index = sends_blocks(kind) ? slice_index(writer, reader) : 0;
  return tally->largest_block * uneven_blocks(group, kind) <= UNEVEN_INLINE
             ? slot->tiny + sizeof *tally + index * tally->largest_block
             : slot->payload + index * uneven_stride(tally);
}

ALWAYS_INLINE const char *uneven_input(enum collective kind, const struct call *call, int reader) {
  return call->send + (sends_blocks(kind) ? block_offset(&call->send_blocks, reader) : 0);
}

ALWAYS_INLINE char *uneven_output(enum collective kind, const struct call *call, int writer) {
  return call->recv + (receives_blocks(kind) ? block_offset(&call->recv_blocks, writer) : 0);
}

/* Enters the round, with this member's own tally. */
ALWAYS_INLINE void uneven_enter(struct group *group, enum collective kind, const struct call *call,
                                const struct tally *tally) {
  const int self = group->index;
  const bool fits = uneven_fits(group, kind, tally);
  const int copies = !fits ? 0 : kind == COLLECTIVE_ALLGATHER ? 1 : group->size - 1;
  for (int distance = 1; distance <= copies; distance++) {
    const int reader = member_after(group, distance);
    const size_t bytes = call_sends(kind, call, self, reader);
    if (bytes > 0) {
      copy_short(uneven_block(group, kind, self, reader, group->round + 1, tally),
                 uneven_input(kind, call, reader), bytes);
    }
  }
  memcpy(slot_of(group, self, group->round + 1)->tiny, tally, sizeof *tally);
  const size_t due = group->size == 2 ? call_expects(kind, call, self, 1 - self) : 0;
  group->prefetch = due > UNEVEN_INLINE ? worth_prefetching(size_max(due, CACHE_LINE)) : 0;
  round_enter(group, &call->signature);

  /* While the flags travel. Even this block's two counts may yet prove to differ. */
  const size_t own =
      size_min(call_sends(kind, call, self, self), call_expects(kind, call, self, self));
  if (fits && own > 0 && kind != COLLECTIVE_REDUCE_SCATTER &&
      uneven_output(kind, call, self) != uneven_input(kind, call, self)) {
    copy_short(uneven_output(kind, call, self), uneven_input(kind, call, self), own);
  }
}

/* Once the round has ended: adds the others' tallies. If the counts agree and all blocks came
 * along, writes the output and returns true. All members get the same answer. */
ALWAYS_INLINE bool uneven_finish(struct group *group, enum collective kind, const struct call *call,
                                 struct tally *sum) {
  const int self = group->index;
  const void *sources[FLAT_LIMIT];
  for (int distance = 1; distance < group->size; distance++) {
    const int writer = member_after(group, distance);
    struct tally tally;
    memcpy(&tally, slot_of(group, writer, group->round)->tiny, sizeof tally);
    tally_add(sum, &tally);
    sources[writer] = uneven_fits(group, kind, &tally)
                          ? uneven_block(group, kind, writer, self, group->round, &tally)
                          : NULL;
  }
  if (sum->balance != 0 || !uneven_fits(group, kind, sum)) {
    return false;
  }
  for (int distance = 1; distance < group->size; distance++) {
    const int writer = member_after(group, distance);
    const size_t bytes = call_expects(kind, call, self, writer);
    group_count_read(group, writer, bytes);
    if (bytes > 0 && kind != COLLECTIVE_REDUCE_SCATTER) {
      copy_short(uneven_output(kind, call, writer), sources[writer], bytes);
    }
  }
  if (kind == COLLECTIVE_REDUCE_SCATTER && call->own_bytes > 0) {
    sources[self] = uneven_input(kind, call, self);
    reduce(&call->reducer, REDUCE_WHOLE, call->recv, NULL, sources, group->size, call->own_bytes);
  }
  return true;
}
