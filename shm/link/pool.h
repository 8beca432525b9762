/* Buffers for large pieces that all of a sender's rings share, on a host whose rings are small.
 *
 * A buffer is lent with the cell that announces its piece, and is the sender's again once the
 * ring's consumer has freed that cell, which it does at once. A ring with a loan may wait for a
 * buffer, since its own consumer is sure to wake it. One without goes on in its data area, so no
 * peer that has stopped reading holds up another. */
#pragma once

#include <stdint.h>

enum { POOL_BUFFERS = 32, LOANS_PER_RING = 4 };

struct ring_end;

struct pool {
  char *area; /* NULL until a frame needs it */
  uint64_t offset;
  unsigned spare; /* what pool_search found last */
  struct loan {
    struct ring_end *borrower; /* NULL: the buffer is free */
    uint64_t cells;            /* of that ring, up to the one that announced it */
  } loans[POOL_BUFFERS];
};

enum pool_answer { POOL_HAS_SPARE, POOL_WILL_HAVE, POOL_HAS_NONE };

/* For the producer of one of the pool's rings. */
enum pool_answer pool_search(struct pool *pool, struct ring_end *end);

/* After POOL_HAS_SPARE. Returns the buffer's index. */
static inline unsigned pool_lend(struct pool *pool, struct ring_end *end, uint64_t cells) {
  pool->loans[pool->spare] = (struct loan){end, cells};
  return pool->spare;
}
