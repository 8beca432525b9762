/* The phases that the collectives are made of, and the geometry they share. A "slice" is what the
 * current chunk covers of one member's block; allreduce and reduce cut their buffer into a block
 * for each member. */
#pragma once

#include "shm/expose.h"
#include "shm/round.h"

/* move.c: one copy for every reader, or a slice for each. */
phase_fn do_nothing, copy_alone, put_block, take_broadcast, take_blocks, put_slices, take_slices;
/* The part of the chunk that stays with this member, which the take phases leave out. */
phase_fn copy_own;
/* combine.c */
phase_fn reduce_alone, reduce_all, reduce_own_slice;
/* round.c */
phase_fn take_folded;

/* Reduces into the caller's output. */
void reduce_out(const struct group *group, enum reduce_stage stage, char *to, char *mirror,
                const void *const *sources, int n, size_t bytes);

struct span {
  size_t offset, bytes;
};

/* The current chunk of a block of that length. */
static inline size_t chunk_of(const struct run *run, size_t block) {
  return block > run->start ? size_min(block - run->start, run->slice_size) : 0;
}

static inline struct span slice_of(const struct run *run, const struct blocks *blocks, int member) {
  const size_t offset = block_offset(blocks, member);
  const size_t room = offset < run->limit ? run->limit - offset : 0;
  return (struct span){offset + run->start,
                       chunk_of(run, size_min(block_bytes(blocks, member), room))};
}

/* Where the writer puts its slice for the reader. */
static inline size_t slice_offset(const struct run *run, int writer, int reader) {
  return slice_index(writer, reader) * run->slice_size;
}

static inline bool is_root(const struct group *group) {
  return group->index == group->run.call->root;
}

/* Whether another member reads this one's input. */
static inline bool has_readers(const struct group *group, enum collective kind, int root) {
  switch (kind) {
    case COLLECTIVE_BROADCAST:
      return group->index == root;
    case COLLECTIVE_GATHER:
    case COLLECTIVE_REDUCE:
      return group->index != root;
    case COLLECTIVE_SCAN:
    case COLLECTIVE_EXSCAN:
      return group->index < group->size - 1;
    default:
      return true;
  }
}

/* How many of the first members this one's result is made of. */
static inline int contributors(const struct group *group, enum collective kind, int root) {
  switch (kind) {
    case COLLECTIVE_REDUCE:
      return group->index == root ? group->size : 0;
    case COLLECTIVE_SCAN:
      return group->index + 1;
    case COLLECTIVE_EXSCAN:
      return group->index;
    default:
      return group->size;
  }
}

static inline bool copies_own_block(enum collective kind) {
  return kind == COLLECTIVE_ALLGATHER || kind == COLLECTIVE_ALLTOALL;
}

static inline bool stages_send(const struct run *run) {
  return !(run->offers & (OFFER_SEND | OFFER_FOREIGN_SEND));
}

/* Bytes of a member's send buffer: at `offset` in it if it is exposed, else `staged` into its
 * bounce buffer. */
static inline const char *input_of(struct group *group, int member, size_t offset, size_t staged,
                                   size_t bytes) {
  if (member == group->index) {
    return group->run.call->send + offset;
  }
  group_count_read(group, member, bytes);
  const char *exposed = group->run.exposed ? group->members[member].send : NULL;
  return exposed ? exposed + offset : bounce_in(group, member) + staged;
}

/* The input that the next chunk will stage in return for what is now copied from that member. */
static inline uintptr_t next_input(const struct run *run, int member, const char *from) {
  const struct call *call = run->call;
  const uintptr_t next = (uintptr_t)call->send + run->start - run->slice_size;
  if (call->kind == COLLECTIVE_ALLGATHER) {
    return next;
  }
  const bool mirrored = call->kind == COLLECTIVE_ALLREDUCE || call->kind == COLLECTIVE_ALLTOALL;
  return mirrored && !run->offers ? next + block_offset(&run->send_blocks, member)
                                  : (uintptr_t)from;
}

static inline void copy_in_cache(const struct group *group, char *to, const char *from,
                                 size_t bytes) {
  if (bytes >= LARGE_PIECE && bytes <= MEDIUM_PIECE) {
    piece_copy(group->kernels, to, from, bytes);
  } else {
    workers_copy(&group->workers, to, from, bytes);
  }
}

/* Copies the caller's input. */
static inline void copy_in(const struct group *group, char *to, const char *from, size_t bytes) {
  if (group->run.interleave) {
    workers_copy_by(&group->workers, group->kernels->copy_cached, to, from, bytes, INTERLEAVE);
  } else {
    copy_in_cache(group, to, from, bytes);
  }
}

static inline void stream_out(const struct group *group, char *to, const char *from, size_t bytes,
                              uintptr_t ahead) {
  workers_copy_by(&group->workers, group->kernels->copy_stream, to, from, bytes,
                  group->run.interleave ? INTERLEAVE : ahead);
}

/* Copies that member's data into the caller's output. */
static inline void copy_out(const struct group *group, int member, char *to, const char *from,
                            size_t bytes) {
  if (to == from) {
    return;
  }
  if (group->run.stream) {
    stream_out(group, to, from, bytes, next_input(&group->run, member, from));
  } else {
    copy_in_cache(group, to, from, bytes);
  }
}
