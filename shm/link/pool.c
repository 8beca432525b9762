#include "shm/link/ring.h"

/* By what the producers have read of their rings so far. */
static enum pool_answer search_known(struct pool *pool, const struct ring_end *end) {
  int borrowed = 0;
  pool->spare = POOL_BUFFERS;
  for (unsigned i = POOL_BUFFERS; i-- > 0;) {
    struct loan *loan = &pool->loans[i];
    if (!loan->borrower || loan->borrower->freed_cells >= loan->cells) {
      loan->borrower = NULL;
      pool->spare = i;
    }
    borrowed += loan->borrower == end;
  }
  if (pool->spare < POOL_BUFFERS && borrowed < LOANS_PER_RING) {
    return POOL_HAS_SPARE;
  }
  return borrowed > 0 ? POOL_WILL_HAVE : POOL_HAS_NONE;
}

enum pool_answer pool_search(struct pool *pool, struct ring_end *end) {
  if (search_known(pool, end) == POOL_HAS_SPARE) {
    return POOL_HAS_SPARE;
  }
  const bool empty = pool->spare == POOL_BUFFERS;
  ring_read_freed(end);
  for (unsigned i = 0; empty && i < POOL_BUFFERS; i++) {
    ring_read_freed(pool->loans[i].borrower);
  }
  return search_known(pool, end);
}
