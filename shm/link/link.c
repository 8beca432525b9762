#include "shm/link/link.h"

#include <stdlib.h>

#include "shm/link/pair.h"

/* A sender that has been silent from one sweep to the next is polled no more. */
enum { POLLS_PER_SWEEP = 1024 };

struct shm_link {
  struct link link;
  struct host *host;
  struct host_rank *own;
  unsigned polls;
  bool polling;
  bool skips_busy_rings; /* in the next poll */
  /* A bit for each pair that may have sends queued, or a break that the sink has yet to hear of. */
  uint64_t backlog[HOST_RANK_LIMIT / 64];
  struct pool pool;
  bool has_asked_for_pool;
  struct pair pairs[];
};

/* The host's peers are in rank order. */
static int index_of(const struct host *host, int rank) {
  int low = 0;
  for (int count = host->size; count > 1; count -= count / 2) {
    low += host->peers[low + count / 2].rank <= rank ? count / 2 : 0;
  }
  return low;
}

static struct pair *pair_of(struct shm_link *self, int rank) {
  return &self->pairs[index_of(self->host, rank)];
}

static void mark_backlog(struct shm_link *self, const struct pair *pair) {
  self->backlog[pair->index / 64] |= UINT64_C(1) << pair->index % 64;
}

static void break_pair(struct shm_link *self, struct pair *pair) {
  if (pair->broken) {
    return;
  }
  pair->broken = true;
  mark_backlog(self, pair);
  error_set(error_last()->status, "the shared memory between ranks %d and %d failed: %s",
            self->own->rank, pair->rank, error_last()->text);
  pair->why = malloc(sizeof *pair->why);
  if (pair->why) {
    *pair->why = *error_last();
  }
}

/* Rings and the pool are never given back: they go with the arena, after their last reader. */
static bool reserve(const struct host *host, size_t bytes, struct extent *extent) {
  struct placement placement = host->placement;
  placement.huge_pages = false;
  return arena_reserve(host->arena, bytes, &placement, extent) == FLOCC_OK;
}

static void reserve_ring(struct shm_link *self, struct pair *pair) {
  struct host *host = self->host;
  struct extent extent;
  if (!reserve(host, pair->shape.bytes, &extent)) {
    break_pair(self, pair);
    return;
  }
  ring_open(&pair->out, &pair->shape, (struct ring *)extent.address, true);
  struct host_rank *receiver = host->peers[pair->index].shared;
  atomic_store(&receiver->rings[host->index], extent.offset);
}

/* Without the memory, pieces only stay small. */
static void join_pool(struct shm_link *self, struct pair *pair) {
  struct pool *pool = &self->pool;
  if (!self->has_asked_for_pool) {
    self->has_asked_for_pool = true;
    const struct failure before = *error_last();
    struct extent extent;
    if (reserve(self->host, POOL_BUFFERS * pair->shape.pooled, &extent)) {
      *pool = (struct pool){.area = extent.address, .offset = extent.offset};
    }
    error_restore(&before);
  }
  if (pool->area) {
    pair->out.pool = pool;
    atomic_store(&pair->out.ring->pool, pool->offset);
  }
}

/* After ring_ready, which orders it after the producer's join_pool. */
static bool map_pool(const struct shm_link *self, struct pair *pair) {
  const uint64_t offset =
      pair->shape.pooled && !pair->in.pool_area ? atomic_load(&pair->in.ring->pool) : 0;
  return !offset || (pair->in.pool_area = arena_at(self->host->arena, offset));
}

static void complete_first(struct shm_link *self, struct pair *pair, bool delivered) {
  send_complete(send_queue_pop(&pair->sends), &self->link.sink, delivered);
}

static bool has_input(const struct pair *pair) {
  return pair->in.ring && ring_ready(&pair->in, &pair->shape);
}

static bool push(struct shm_link *self, struct pair *pair) {
  if (pair->pushing || pair->broken) {
    return false;
  }
  pair->pushing = true;
  size_t pieces = 0;
  while (pair->sends.first && !pair->broken && pieces < pair->shape.cells) {
    const struct link_send *send = pair->sends.first;
    if (!ring_put(&pair->out, &pair->shape, &send->frame, send->payload,
                  pair->in.left > 0 || has_input(pair))) {
      break;
    }
    /* A sleeping receiver starts on the first piece while the rest is written. */
    if (++pieces == 1) {
      pair_announce(pair);
    }
    if (pair->out.left == 0) {
      complete_first(self, pair, true);
    }
    /* With traffic both ways, a poll reads and writes in turns, so that it writes the swap buffer
     * that it has just read. Outside a poll, the next one may be far off. */
    if (self->polling && has_input(pair)) {
      break;
    }
  }
  if (pieces > 1) {
    pair_announce(pair);
  }
  pair->pushing = false;
  return pieces > 0;
}

static void pull(struct shm_link *self, struct pair *pair) {
  const struct link_sink *sink = &self->link.sink;
  size_t pieces = 0;
  pair->satisfied = false;
  do {
    if (!map_pool(self, pair)) {
      break_pair(self, pair);
      return;
    }
    const bool begins = pair->in.left == 0;
    const struct piece piece = ring_take(&pair->in, &pair->shape, &pair->frame);
    if (!piece.data) {
      error_set(FLOCC_ERR_SYSTEM, "something has overwritten it");
      break_pair(self, pair);
      return;
    }
    if (begins) {
      pair->streaming = false;
      pair->destination = sink->place(sink->context, pair->rank, &pair->frame);
    }
    if (pair->destination) {
      pair_copy_out(pair, pair->streaming, pair->destination + piece.offset, piece.data,
                    piece.bytes);
    }
    pair_free(pair);
    if (pair->in.left == 0) {
      sink->arrived(sink->context, pair->rank, &pair->frame);
    }
    if (pair->sends.first) {
      push(self, pair);
    }
  } while (!pair->satisfied && ++pieces < pair->shape.cells && ring_ready(&pair->in, &pair->shape));
}

static void sweep(struct shm_link *self, struct pair *pair) {
  if (pair->in.cells == pair->swept_cells) {
    const struct doorbell doorbell = doorbell_of(self->own->doorbells, pair->index);
    doorbell_clear(doorbell);
    if (ring_ready(&pair->in, &pair->shape)) {
      doorbell_ring(doorbell);
    }
  }
  pair->swept_cells = pair->in.cells;
}

static bool poll_sender(struct shm_link *self, struct pair *pair, bool sweeping) {
  if (!pair->in.ring && !pair->broken) {
    struct ring *ring = arena_at(self->host->arena, atomic_load(&self->own->rings[pair->index]));
    if (ring) {
      ring_open(&pair->in, &pair->shape, ring, false);
    } else {
      break_pair(self, pair);
    }
  }
  if (!pair->in.ring || pair->reported) {
    return false;
  }
  /* First, so that a cell which the sweep finds is taken before this thread sleeps. */
  if (sweeping) {
    sweep(self, pair);
  }
  const bool skipped = self->skips_busy_rings && pair->in.cells != pair->polled_cells;
  const bool pulls = !skipped && ring_ready(&pair->in, &pair->shape);
  if (pulls) {
    pull(self, pair);
  }
  pair->polled_cells = pair->in.cells;
  return pulls;
}

static bool wind_up(struct shm_link *self, struct pair *pair) {
  static const struct failure starved = {FLOCC_ERR_NO_MEMORY, "no memory to reach a rank"};
  const bool moved = pair->sends.first || !pair->reported;
  while (pair->sends.first) {
    complete_first(self, pair, false);
  }
  if (!pair->reported) {
    pair->reported = true;
    self->link.sink.closed(self->link.sink.context, pair->rank, pair->why ? pair->why : &starved);
  }
  return moved;
}

static bool work_off(struct shm_link *self, struct pair *pair) {
  const bool moved = pair->broken ? wind_up(self, pair) : pair->sends.first && push(self, pair);
  if (!pair->sends.first && pair->broken == pair->reported) {
    self->backlog[pair->index / 64] &= ~(UINT64_C(1) << pair->index % 64);
  }
  return moved;
}

static bool poll_link(struct link *link) {
  struct shm_link *self = (struct shm_link *)link;
  const bool sweeping = ++self->polls % POLLS_PER_SWEEP == 0;
  bool moved = false;
  self->polling = true;
  for (int first = 0; first < self->host->size; first += 64) {
    uint64_t bits = atomic_load_explicit(&self->own->doorbells[first / 64], memory_order_acquire);
    for (; bits; bits &= bits - 1) {
      moved |= poll_sender(self, &self->pairs[first + __builtin_ctzl(bits)], sweeping);
    }
  }
  self->skips_busy_rings = false;
  for (int first = 0; first < self->host->size; first += 64) {
    for (uint64_t bits = self->backlog[first / 64]; bits; bits &= bits - 1) {
      moved |= work_off(self, &self->pairs[first + __builtin_ctzl(bits)]);
    }
  }
  self->polling = false;
  return moved;
}

static void send_frame(struct link *link, struct link_send *send) {
  struct shm_link *self = (struct shm_link *)link;
  struct pair *pair = pair_of(self, send->peer);
  send_queue_push(&pair->sends, send);
  mark_backlog(self, pair);
  if (send->frame.bytes > FRAME_PAYLOAD_LIMIT) {
    error_set(FLOCC_ERR_ARGUMENT, "a frame is longer than %zu bytes", FRAME_PAYLOAD_LIMIT);
    break_pair(self, pair);
  }
  if (!pair->out.ring && !pair->broken) {
    reserve_ring(self, pair);
  }
  if (pair->shape.pooled && send->frame.bytes > pair->shape.piece && !pair->out.pool &&
      !pair->broken) {
    join_pool(self, pair);
  }
  push(self, pair);
}

/* Peers ring the bell after every piece, and every quarter or pooled piece freed, so one more look
 * is enough. */
static bool arm(struct link *link) { return !poll_link(link); }

static void withdraw(struct link *link, struct link_send *send) {
  struct shm_link *self = (struct shm_link *)link;
  struct pair *pair = pair_of(self, send->peer);
  if (pair->broken || !send_queue_keep_copy(&pair->sends, send)) {
    error_set(FLOCC_ERR_NO_MEMORY, "no memory for the rest of a cancelled message");
    break_pair(self, pair);
    wind_up(self, pair);
    return;
  }
  send_complete(send, &link->sink, true);
}

static void discard(struct link *link, int peer) {
  pair_of((struct shm_link *)link, peer)->destination = NULL;
}

static bool flushed(struct link *link, int peer) {
  struct shm_link *self = (struct shm_link *)link;
  const struct pair *pair = pair_of(self, peer);
  return !pair->sends.first || pair->broken ||
         atomic_load(&self->host->peers[pair->index].shared->finished);
}

static void forget(struct link *link, struct region region) {
  (void)link;
  (void)region;
}

static void close_link(struct link *link) {
  struct shm_link *self = (struct shm_link *)link;
  for (int i = 0; i < self->host->size; i++) {
    self->pairs[i].broken = true;
  }
  for (int i = 0; i < self->host->size; i++) {
    while (self->pairs[i].sends.first) {
      complete_first(self, &self->pairs[i], false);
    }
    free(self->pairs[i].why);
  }
  free(self);
}

flocc_status shm_link_open(struct host *host, struct link **link) {
  static const struct link_ops ops = {.send = send_frame,
                                      .poll = poll_link,
                                      .arm = arm,
                                      .withdraw = withdraw,
                                      .discard = discard,
                                      .flushed = flushed,
                                      .forget = forget,
                                      .close = close_link};
  struct shm_link *self = calloc(1, sizeof *self + (size_t)host->size * sizeof *self->pairs);
  if (!self) {
    return error_set(FLOCC_ERR_NO_MEMORY, "no memory for the shared-memory link");
  }
  self->link.ops = &ops;
  self->host = host;
  self->own = host->peers[host->index].shared;
  for (int i = 0; i < host->size; i++) {
    self->pairs[i] =
        (struct pair){.shape = ring_shape(host->size, host->machine.cpu),
                      .bell = host_bell(host, i),
                      .in.swaps = &self->pairs[i].swaps,
                      .out.swaps = &self->pairs[i].swaps,
                      .doorbell = doorbell_of(host->peers[i].shared->doorbells, host->index),
                      .index = i,
                      .rank = host->peers[i].rank};
  }
  *link = &self->link;
  return FLOCC_OK;
}

bool shm_link_reaches(const struct link *link, int rank) {
  const struct host *host = ((const struct shm_link *)link)->host;
  return host->peers[index_of(host, rank)].rank == rank;
}

struct pair *shm_link_pair(struct link *link, int rank, const struct kernels *kernels) {
  struct pair *pair = pair_of((struct shm_link *)link, rank);
  pair->in.kernels = pair->out.kernels = kernels;
  return pair;
}

void shm_link_skip_busy_rings(struct link *link) {
  ((struct shm_link *)link)->skips_busy_rings = true;
}
