/* The members of one communicator that share a host, counted from 0 in rank order. */
#pragma once

#include "runtime/base/call.h"
#include "shm/control_block.h"
#include "shm/kernels/reduce.h"
#include "shm/pieces.h"
#include "shm/tree.h"
#include "shm/workers.h"

enum { FLAT_LIMIT = 8 }; /* a larger group meets on a tree */

struct member {
  struct control_block *control;
  struct bell *bell;
  char *staging;
  /* Its buffers in the running call, where it has exposed them: see shm/expose.h. */
  const char *send, *recv;
  uint64_t foreign_send;
  uint64_t offered_in; /* the round that those three are from */
  int rank;            /* in the communicator */
  int node;            /* 0 for all, unless every member is confined to one */
  uint8_t host_index;
};

struct group;
/* One member's work on the current chunk between two rounds. */
typedef void phase_fn(struct group *group);

/* The running collective. Every chunk goes through the same phases, with a round between each two;
 * a chunk's first phase directly follows the last of the chunk before. Or else it is a flow. */
struct run {
  const struct call *call;
  phase_fn *const *phases; /* ends with NULL; NULL for a flow */
  phase_fn *const *next;
  size_t slice_size; /* the bytes of one block that a chunk covers */
  size_t start;      /* of the current chunk within each block; see schedule_run */
  size_t end;        /* the largest block */
  size_t limit;      /* of the buffers, where equal blocks would reach past it */
  size_t threads;    /* the most that any member lends to the call */
  struct blocks send_blocks, recv_blocks;
  enum bounce { BOUNCE_TINY, BOUNCE_SLOT, BOUNCE_STAGING } bounce;
  enum state {
    RUN_IDLE,
    RUN_AHEAD,
    RUN_RENEWING, /* in the round that empties a full log of shm/ahead.h */
    RUN_POLLING,
    RUN_WARMING,
    RUN_OPENING,
    RUN_WORKING,
    RUN_FLOWING,
    RUN_CLOSING,
    RUN_STUCK,
    RUN_BROKEN
  } state;
  unsigned offers; /* enum offer: what this member exposes */
  bool exposed;    /* some member exposes something; in a flow, may do so */
  bool stream;     /* write the output past the cache */
  bool interleave; /* see schedule_interleaves */
  bool folds;      /* the payload travels with the flags of the tree */
};

struct group {
  int index, size;
  uint64_t round;     /* the latest that this member has entered */
  int arrived;        /* how far its wait has come in that round */
  size_t prefetch;    /* bytes of a slot's payload to fetch along with its flag */
  size_t small_limit; /* see shm/small.h; 0 if no call may take that path */
  struct member *members;
  struct control_block *control;
  _Atomic uint64_t *alarm; /* the first member's serves all: the offset of a failure record, or 0 */
  struct ahead ahead;
  struct run run;

  struct host *host;
  const struct kernels *kernels;
  struct workers workers;
  size_t bounce_bytes; /* half of the staging memory; lent threads make it grow */
  uint64_t staged_round, unstaged_rounds; /* the latest that used it; how many others did not */
  bool staged;                            /* every member's staging memory is mapped */
  bool short_of_memory;                   /* a member could not grow it, so none tries again */
  bool single_copy;                       /* every member can read the others' processes */
  bool skips_own; /* in some call, a member had less of its own block to copy than of others */
  struct signature last_broadcast; /* of those that were staged in rounds */
  struct piece_writer writer;      /* of a pair's calls whose data goes one way */
  int node_count;
  struct levels levels, flat_levels;
  struct flow flow;
  uint64_t stages_run; /* in all flows so far, a chunk at a time */
  struct tree tree;
  uint64_t far_bytes; /* payload read from other NUMA nodes, so far */
};

struct group_entry {
  int rank; /* in the communicator */
  int host_index;
  uint64_t control; /* the offset */
};

/* `control` is this rank's own, and is among the entries. */
flocc_status group_open(struct group *group, struct host *host, const struct kernels *kernels,
                        struct control_block *control, const struct group_entry *entries, int size);
/* Reserves this member's staging memory now, where shm_start would wait for a call that needs it.
 */
flocc_status group_reserve_staging(struct group *group);
/* Gives up the running collective, if any. Must precede the return of a failed call. */
void group_abandon(struct group *group);
/* Records a failure for all members and wakes them, unless they have one. The record is whole
 * before one instruction raises the alarm, so a rank that dies here has told all or none. */
void group_fail(const struct group *group, enum record_slot slot,
                const struct failure_record *record);
/* NULL until there is one, which then never changes. Any thread. */
const struct failure_record *group_failure(const struct group *group);
/* Touches no control block afterwards. The caller then retires its own. Safe on a zeroed group. */
void group_close(struct group *group);

/* Grows whenever a collective moves on. */
static inline uint64_t group_progress(const struct group *group) {
  return group->round + group->stages_run;
}

static inline void group_count_read(struct group *group, int member, size_t bytes) {
  if (group->node_count > 1 && group->members[member].node != group->members[group->index].node) {
    group->far_bytes += bytes;
  }
}
