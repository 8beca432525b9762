/* Buffers for large pieces that go back and forth between the two ranks of a pair.
 *
 * A ring's producer writes lines that its consumer read last, and has to win each of them back. A
 * swap buffer instead belongs to whoever read it last, who still has its lines in its cache. It
 * changes hands with the cell that announces its piece, so it has one owner at a time and needs no
 * other message. Traffic one way soon leaves them all with the consumer, and goes on in the data
 * area. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { SWAPS_PER_RING = 8, NO_BUFFER = 0 };

/* Each rank numbers those of its own ring from 1, and the peer's from 1 + SWAPS_PER_RING. */
struct swaps {
  char *areas[2]; /* in that order; NULL until the ring is known */
  unsigned count;
  uint8_t owned[2 * SWAPS_PER_RING]; /* a stack: the last one read is the surest to be cached */
};

static inline char *swap_address(const struct swaps *swaps, unsigned number, size_t size) {
  return swaps->areas[(number - 1) / SWAPS_PER_RING] + (number - 1) % SWAPS_PER_RING * size;
}

static inline void swaps_keep(struct swaps *swaps, unsigned number) {
  swaps->owned[swaps->count++] = (uint8_t)number;
}

static inline unsigned swaps_take(struct swaps *swaps) { return swaps->owned[--swaps->count]; }

/* This rank's number for the swap buffer that the peer calls so, or NO_BUFFER if the peer cannot
 * have had it. Each ring has `count`. */
static inline unsigned swap_from_peer(const struct swaps *swaps, unsigned number, size_t count) {
  const unsigned index = (number - 1) ^ SWAPS_PER_RING;
  return index < 2 * SWAPS_PER_RING && index % SWAPS_PER_RING < count &&
                 swaps->areas[index / SWAPS_PER_RING] &&
                 !memchr(swaps->owned, (int)index + 1, swaps->count)
             ? index + 1
             : NO_BUFFER;
}
