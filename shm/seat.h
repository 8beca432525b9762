/* A rank's part of one communicator in the arena: its flags, and where it stands. */
#pragma once

#include "runtime/base/error.h"
#include "runtime/base/signature.h"
#include "shm/host.h"

enum { SLOT_BYTES = 16 << 10, SLOT_HEADER = 32, SLOT_PAYLOAD = SLOT_BYTES - SLOT_HEADER };

/* The flag, the signature and the first bytes of the payload share a cache line. */
struct slot {
  alignas(CACHE_LINE) _Atomic uint64_t round;
  struct signature signature;
  char payload[SLOT_PAYLOAD];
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
};

enum alarm { ALARM_NONE, ALARM_WRITING, ALARM_RAISED };

struct seat {
  /* Written by the owner on every call, and read by others only when they have stalled. */
  alignas(2 * CACHE_LINE) _Atomic uint64_t entered_number;
  _Atomic uint64_t entered_count, entered_shape, completed, rejected_from, rejected_to;
  _Atomic bool left;

  /* Seldom written. */
  alignas(2 * CACHE_LINE) _Atomic uint32_t alarm; /* enum alarm; the first notice stays */
  _Atomic bool abandoned;     /* it gave up in mid-call, so its buffers may have changed */
  _Atomic uint64_t staging;   /* the offset of its staging memory; 0 until it needs some */
  _Atomic uint64_t next_seat; /* the offset of the owner's next seat, or 0 */
  uint64_t comm_id;
  int32_t rank, size; /* in the communicator */
  /* A bit for each host index that may still touch this seat; each member clears its own. */
  _Atomic uint64_t users[HOST_RANK_LIMIT / 64];
  struct notice notice;

  /* The owner's own. */
  struct seat *next;
  struct extent extent, staging_extent;

  struct slot slots[2];
  struct slot release; /* on a tree, what a parent passes down */
};

/* The host's seat lists are not thread-safe: callers serialise these three. */
flocc_status seat_reserve(struct host *host, struct seat **seat);
/* Its memory goes back once its last user has left or died. */
void seat_retire(struct host *host, struct seat *seat);
void seats_reclaim(struct host *host);

struct standing seat_standing(const struct seat *seat);
/* Any thread of any member. Does nothing if the seat has a notice already. */
void seat_notify(struct seat *seat, const struct notice *notice);

static inline void seat_enter(struct seat *seat, const struct signature *signature) {
  atomic_store_explicit(&seat->entered_count, signature->count, memory_order_relaxed);
  atomic_store_explicit(&seat->entered_shape, signature->shape, memory_order_relaxed);
  atomic_store_explicit(&seat->entered_number, signature->number, memory_order_release);
}
