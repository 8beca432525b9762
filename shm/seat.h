/* A rank's part of one communicator in the arena: its flags, and where it stands. */
#pragma once

#include "runtime/base/clock.h"
#include "runtime/base/error.h"
#include "runtime/base/signature.h"
#include "shm/host.h"

enum { SLOT_INLINE = 32, SLOT_PAYLOAD = 8 << 10 };

/* A tiny payload shares the flag's cache line. A larger one keeps clear of it and of the line that
 * is prefetched with it, which a polling peer would keep taking from the writer. */
struct slot {
  alignas(2 * CACHE_LINE) _Atomic uint64_t round;
  struct signature signature;
  char tiny[SLOT_INLINE];
  alignas(2 * CACHE_LINE) char payload[SLOT_PAYLOAD];
};

/* A failure, on its way to every member. */
struct notice {
  int32_t origin;     /* the rank that failed first */
  uint64_t completed; /* the last call that rank completed */
  struct failure failure;
};

/* Where a member stands. */
struct standing {
  struct signature entered;            /* its latest collective; number 0 before the first */
  uint64_t completed;                  /* the number of the last that it completed */
  uint64_t rejected_from, rejected_to; /* its latest run of rejected calls, or 0 */
  bool left;                           /* it has destroyed the communicator */
  bool shrunk;                         /* it did so after flocc_shrink had given it a new one */
  bool waiting; /* it is stalled in a wait, and has lately looked for the reason */
};

#define WATCH_INTERVAL (25 * MILLISECOND)

enum alarm { ALARM_NONE, ALARM_WRITING, ALARM_RAISED };

struct seat {
  /* Written by the owner on every call, and read by others only when they have stalled. */
  alignas(2 * CACHE_LINE) _Atomic uint64_t entered_number;
  _Atomic uint64_t entered_count, entered_shape, completed, rejected_from, rejected_to;
  _Atomic int64_t watched_at;   /* when a stalled wait last looked for the reason */
  _Atomic uint8_t left, shrunk; /* not bool: `flocc status` must survive any value */

  /* Seldom written. */
  alignas(2 * CACHE_LINE) _Atomic uint32_t alarm; /* enum alarm; the first notice stays */
  _Atomic uint64_t abandoned; /* the round in which it gave up a call that exposed its buffers */
  _Atomic uint64_t staging;   /* the offset of its staging memory; 0 until it needs some */
  _Atomic uint64_t next_seat; /* the offset of the owner's next seat, or 0 */
  uint64_t comm_id;
  int32_t rank, size;                              /* in the communicator */
  _Atomic uint64_t departed[HOST_RANK_LIMIT / 64]; /* by host index: done with this seat */
  struct notice notice;

  /* The owner's own. */
  struct seat *next;
  struct extent extent, staging_extent;
  uint64_t users[HOST_RANK_LIMIT / 64]; /* by host index: may touch this seat */

  struct slot slots[2];
  struct slot release; /* on a tree, what a parent passes down */
};

/* The host's seat lists are not thread-safe: callers serialise these three. */
flocc_status seat_reserve(struct host *host, struct seat **seat);
/* Its memory goes back once its last user has left or died. */
void seat_retire(struct host *host, struct seat *seat);
void seats_reclaim(struct host *host);

struct standing seat_standing(const struct seat *seat);
/* The owner had that call rejected for its arguments. */
void seat_reject(struct seat *seat, uint64_t number);
/* Any thread of any member. Does nothing if the seat has a notice already. */
void seat_notify(struct seat *seat, const struct notice *notice);

static inline void seat_enter(struct seat *seat, const struct signature *signature) {
  atomic_store_explicit(&seat->entered_count, signature->count, memory_order_relaxed);
  atomic_store_explicit(&seat->entered_shape, signature->shape, memory_order_relaxed);
  atomic_store_explicit(&seat->entered_number, signature->number, memory_order_release);
}
