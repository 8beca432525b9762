/* How a rank sleeps until a peer has something for it.
 *
 *   sleeper: ticket = bell_arm(); look once more; bell_sleep(ticket)
 *   waker:   publish; bell_fence(); bell_ring()
 *
 * Each side stores and then loads what the other stores, with a full fence between, so at least one
 * of them sees the other. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Odd while a thread may be asleep; ringing makes it the next even number. */
struct bell {
  _Atomic uint32_t state;
};

static inline void bell_fence(void) { atomic_thread_fence(memory_order_seq_cst); }

static inline uint32_t bell_arm(struct bell *bell) {
  const uint32_t ticket = atomic_fetch_or(&bell->state, 1) | 1;
  bell_fence();
  return ticket;
}

/* Returns when the bell has rung since the ticket, after `nanoseconds`, or on a signal. */
void bell_sleep(struct bell *bell, uint32_t ticket, int64_t nanoseconds);
void bell_wake(struct bell *bell, uint32_t ticket);

static inline void bell_ring(struct bell *bell) {
  const uint32_t state = atomic_load_explicit(&bell->state, memory_order_relaxed);
  if (state & 1) {
    bell_wake(bell, state);
  }
}
