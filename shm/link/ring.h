/* One direction between two ranks of a host: a single-producer, single-consumer ring in the arena.
 *
 * A frame travels as one or more pieces, each announced by a cell. A piece lies in its cell if it
 * fits, and otherwise in a swap buffer (swaps.h), in the sender's pool (pool.h), or in the data
 * area, whose positions both ends compute alike. The payload's last piece goes first, for the
 * caches' sake, as a collective's chunks do. But memory is fetched sooner in order, so a long
 * message goes forwards. Only a cell's header is ever polled, so a stale payload cannot pass for
 * news. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime/base/copy.h"
#include "shm/link/link.h"
#include "shm/link/pool.h"
#include "shm/link/swaps.h"
#include "shm/pieces.h"

enum { CELL_BODY = 2 * CACHE_LINE - sizeof(uint64_t) };

/* The body holds SHORT_WORDS of the frame's words, or up to the last that is not 0, and then the
 * piece: a few bytes reach the receiver in the one cache line that it polls. */
struct cell {
  alignas(2 * CACHE_LINE) _Atomic uint64_t header;
  char body[CELL_BODY];
};

/* A header, from the low bits: stamp 16, words 3, bytes of the piece 17, its buffer 6, bytes
 * of the frame 22. The last of those is FORWARDS, with which no frame passes for a short one. */
enum {
  WORDS_SHIFT = 16,
  PIECE_SHIFT = 19,
  BUFFER_SHIFT = 36,
  FRAME_SHIFT = 42,
  FORWARDS = 1 << 21
};
_Static_assert(FRAME_PAYLOAD_LIMIT < FORWARDS, "a frame's length must fit a header");

/* A buffer is NO_BUFFER, a swap buffer's number, or from here on one of the pool. */
enum { FIRST_POOLED = 1 + 2 * SWAPS_PER_RING };

static inline size_t header_field(uint64_t header, int shift, int next_shift) {
  return header >> shift & ((1U << (next_shift - shift)) - 1);
}

/* More than a cell holds, so the rest of the data area always takes a piece and the position wraps.
 */
enum { DATA_UNIT = sizeof(struct cell) };

struct ring {
  /* Written by the consumer, once for each quarter of the cells or of the data, and for each
   * pooled piece. A producer that has to wait has filled more than that, so it is sure to hear. */
  alignas(2 * CACHE_LINE) _Atomic uint64_t freed_cells;
  _Atomic uint64_t freed_bytes;
  _Atomic uint64_t pool; /* its arena offset: the producer's, before its first pooled piece */
  struct cell cells[];
};

/* The same for all rings of a host. */
struct ring_shape {
  size_t bytes;       /* of the whole ring */
  size_t cells;       /* a power of two */
  size_t data, piece; /* the data area, and the largest piece */
  size_t swaps;       /* how many follow the data area, each for the largest piece */
  size_t pooled;      /* the size of a pool's buffers; 0 if the rings are large enough without */
};

struct ring_shape ring_shape(int host_size, struct cpu cpu);

/* Either end's place in a ring. */
struct ring_end {
  struct ring *ring;
  uint64_t cells, bytes;             /* passed so far */
  uint64_t freed_cells, freed_bytes; /* as last read or written */
  size_t position;                   /* in the data area */
  size_t left;                       /* of the payload; not 0 exactly in the middle of a frame */
  const struct kernels *kernels;     /* for large pieces; may be NULL */
  struct swaps *swaps;               /* shared with this rank's end of the opposite ring */

  /* The consumer's. */
  unsigned buffer;       /* holds the piece that it is reading */
  const char *pool_area; /* the producer's pool, once that is mapped */

  /* The producer's. */
  struct pool *pool; /* NULL until this ring may use it */
  struct piece_writer writer;
  size_t latest;     /* the bytes of its latest frame */
  bool forwards;     /* the order of that frame's pieces */
  bool long_message; /* a hint: the frames that follow are parts of one */
};

/* Once for each end. The producer starts with the ring's swap buffers. */
void ring_open(struct ring_end *end, const struct ring_shape *shape, struct ring *ring,
               bool produces);

static inline char *next_data(const struct ring_end *end, const struct ring_shape *shape) {
  return (char *)&end->ring->cells[shape->cells] + end->position;
}

static inline char *pass_data(struct ring_end *end, const struct ring_shape *shape, size_t bytes) {
  char *data = next_data(end, shape);
  end->bytes += round_up(bytes, DATA_UNIT);
  end->position += round_up(bytes, DATA_UNIT);
  if (end->position == shape->data) {
    end->position = 0;
  }
  return data;
}

static inline bool known_room(const struct ring_end *end, const struct ring_shape *shape,
                              size_t bytes) {
  return end->cells - end->freed_cells < shape->cells &&
         end->bytes - end->freed_bytes + bytes <= shape->data;
}

static inline void ring_read_freed(struct ring_end *end) {
  end->freed_cells = atomic_load_explicit(&end->ring->freed_cells, memory_order_acquire);
  end->freed_bytes = atomic_load_explicit(&end->ring->freed_bytes, memory_order_acquire);
}

ALWAYS_INLINE bool has_room(struct ring_end *end, const struct ring_shape *shape, size_t bytes) {
  if (known_room(end, shape, bytes)) {
    return true;
  }
  ring_read_freed(end);
  return known_room(end, shape, bytes);
}

static inline struct cell *cell_ahead(const struct ring_end *end, const struct ring_shape *shape,
                                      size_t by) {
  return &end->ring->cells[(end->cells + by) & (shape->cells - 1)];
}

static inline struct cell *next_cell(const struct ring_end *end, const struct ring_shape *shape) {
  return cell_ahead(end, shape, 0);
}

static inline void publish_cell(struct ring_end *end, struct cell *cell, size_t words, size_t piece,
                                size_t buffer, size_t frame_bytes) {
  const uint64_t header = (uint16_t)++end->cells | words << WORDS_SHIFT | piece << PIECE_SHIFT |
                          buffer << BUFFER_SHIFT | frame_bytes << FRAME_SHIFT;
  atomic_store_explicit(&cell->header, header, memory_order_release);
}

/* Writes the next piece of the frame. False if there is no room.
 * `two_way`: the peer is sending too. */
bool ring_put(struct ring_end *end, const struct ring_shape *shape, const struct frame *frame,
              const char *payload, bool two_way);

/* A cell's stamp differs from the one it had a lap ago, and on the first lap from 0. */
static inline bool ring_ready(const struct ring_end *end, const struct ring_shape *shape) {
  const uint64_t header =
      atomic_load_explicit(&next_cell(end, shape)->header, memory_order_acquire);
  return (uint16_t)header == (uint16_t)(end->cells + 1);
}

struct piece {
  const char *data;     /* valid until ring_free; NULL if the ring is corrupt */
  size_t offset, bytes; /* within the payload */
};

/* After ring_ready: the next piece. Fills in the frame if the piece begins one. */
struct piece ring_take(struct ring_end *end, const struct ring_shape *shape, struct frame *frame);

/* Whether it told the producer of new room. */
static inline bool ring_free(struct ring_end *end, const struct ring_shape *shape) {
  const unsigned buffer = end->buffer;
  end->buffer = NO_BUFFER;
  if (buffer != NO_BUFFER && buffer < FIRST_POOLED) {
    swaps_keep(end->swaps, buffer);
  }
  if (buffer < FIRST_POOLED && end->cells - end->freed_cells < shape->cells / 4 &&
      end->bytes - end->freed_bytes < shape->data / 4) {
    return false;
  }
  end->freed_cells = end->cells;
  end->freed_bytes = end->bytes;
  atomic_store_explicit(&end->ring->freed_cells, end->cells, memory_order_release);
  atomic_store_explicit(&end->ring->freed_bytes, end->bytes, memory_order_release);
  return true;
}

enum { SHORT_HEAD = SHORT_WORDS * sizeof(uint64_t), SHORT_IN_CELL = CELL_BODY - SHORT_HEAD };

static inline bool goes_in_swap(const struct ring_end *end, size_t bytes) {
  return bytes >= LARGE_PIECE && end->swaps->count > 0;
}

/* Returns the buffer that it has used, if any. A piece too large for the ring goes in the pool. */
static inline unsigned write_data(struct ring_end *end, const struct ring_shape *shape,
                                  const char *from, size_t bytes, bool in_swap) {
  unsigned buffer = NO_BUFFER;
  char *to = NULL;
  if (bytes > shape->piece && end->pool) {
    const unsigned index = pool_lend(end->pool, end, end->cells + 1);
    buffer = FIRST_POOLED + index;
    to = end->pool->area + index * shape->pooled;
  } else if (in_swap) {
    buffer = swaps_take(end->swaps);
    to = swap_address(end->swaps, buffer, shape->piece);
  } else {
    to = pass_data(end, shape, bytes);
  }
  /* Nobody has claimed a pooled buffer's lines, which `rep movsb` need not read. */
  const bool plain = buffer >= FIRST_POOLED && bytes <= MEDIUM_PIECE && !this_cpu.slow_movsb;
  if (bytes >= LARGE_PIECE && end->kernels && !plain) {
    piece_write(&end->writer, end->kernels, to, from, bytes);
  } else {
    memcpy(to, from, bytes);
  }
  return buffer;
}

ALWAYS_INLINE void ring_copy_out(const struct ring_end *end, char *to, const char *piece,
                                 size_t bytes) {
  if (bytes >= LARGE_PIECE && end->kernels) {
    piece_copy(end->kernels, to, piece, bytes);
  } else {
    copy_short(to, piece, bytes);
  }
}

/* Between frames: whether there is room for a short frame, in one piece. */
ALWAYS_INLINE bool ring_fits_short(struct ring_end *end, const struct ring_shape *shape,
                                   size_t bytes) {
  if (bytes <= SHORT_IN_CELL || (bytes <= shape->piece && goes_in_swap(end, bytes))) {
    return has_room(end, shape, 0);
  }
  if (bytes > shape->piece) {
    return end->pool && bytes <= shape->pooled && pool_search(end->pool, end) == POOL_HAS_SPARE &&
           has_room(end, shape, 0);
  }
  return bytes <= shape->data - end->position && has_room(end, shape, round_up(bytes, DATA_UNIT));
}

/* After ring_fits_short. */
ALWAYS_INLINE void ring_put_short(struct ring_end *end, const struct ring_shape *shape,
                                  const struct short_frame *frame) {
  const size_t bytes = frame->bytes;
  struct cell *cell = next_cell(end, shape);
  unsigned buffer = NO_BUFFER;
  if (bytes <= SHORT_IN_CELL) {
    copy_short(cell->body + SHORT_HEAD, frame->payload, bytes);
  } else {
    buffer = write_data(end, shape, frame->payload, bytes, goes_in_swap(end, bytes));
  }
  end->latest = bytes;
#pragma GCC unroll 4
  for (size_t i = 0; i < SHORT_WORDS; i++) {
    memcpy(cell->body + i * sizeof(uint64_t), &frame->words[i], sizeof(uint64_t));
  }
  publish_cell(end, cell, SHORT_WORDS, bytes, buffer, bytes);
}

/* Wins a line back from the consumer before it is needed. A CPU without prefetchw ignores it. */
static inline void claim_line(const void *line) {
  __asm__("prefetchw %0" : : "m"(*(const char *)line));
}

/* Claims the next few of the lines that a short frame like the latest would take, after the first
 * `claimed` bytes, and returns the new count. */
static inline size_t ring_claim_data(const struct ring_end *end, const struct ring_shape *shape,
                                     size_t claimed) {
  if (end->latest <= SHORT_IN_CELL || end->latest > shape->piece || end->writer.streams ||
      goes_in_swap(end, end->latest)) {
    return claimed;
  }
  const size_t limit = size_min(end->latest, shape->data - end->position);
  const size_t wanted = size_min(claimed + 8 * CACHE_LINE, limit);
  for (; claimed < wanted && known_room(end, shape, wanted); claimed += CACHE_LINE) {
    claim_line(next_data(end, shape) + claimed);
  }
  return claimed;
}

/* So that a burst of messages does not wait for each line in turn. The consumer may be polling the
 * next cell, but not yet the one after it. */
static inline void ring_claim_ahead(const struct ring_end *end, const struct ring_shape *shape) {
  claim_line(cell_ahead(end, shape, 1));
  ring_claim_data(end, shape, 0);
}

/* Where the header says that a piece lies, if not in its cell; NULL if it cannot. Sets *buffer. */
static inline const char *find_data(const struct ring_end *end, const struct ring_shape *shape,
                                    uint64_t header, size_t bytes, unsigned *buffer) {
  *buffer = (unsigned)header_field(header, BUFFER_SHIFT, FRAME_SHIFT);
  if (*buffer == NO_BUFFER) {
    return bytes <= shape->data - end->position ? next_data(end, shape) : NULL;
  }
  if (*buffer >= FIRST_POOLED) {
    const size_t index = *buffer - FIRST_POOLED;
    return end->pool_area && index < POOL_BUFFERS && bytes <= shape->pooled
               ? end->pool_area + index * shape->pooled
               : NULL;
  }
  *buffer = swap_from_peer(end->swaps, *buffer, shape->swaps);
  return *buffer != NO_BUFFER && bytes <= shape->piece
             ? swap_address(end->swaps, *buffer, shape->piece)
             : NULL;
}

/* For the consumer, after find_data. */
static inline void pass_piece(struct ring_end *end, const struct ring_shape *shape, size_t bytes,
                              unsigned buffer) {
  end->buffer = buffer;
  if (buffer == NO_BUFFER) {
    pass_data(end, shape, bytes);
  }
}

/* Between frames, and after ring_ready: shows the next frame if it is short. */
ALWAYS_INLINE bool ring_peek_short(const struct ring_end *end, const struct ring_shape *shape,
                                   struct short_frame *frame) {
  const struct cell *cell = next_cell(end, shape);
  const uint64_t header = atomic_load_explicit(&cell->header, memory_order_relaxed);
  const size_t bytes = header >> FRAME_SHIFT;
  memcpy(frame->words, cell->body, SHORT_HEAD);
  frame->bytes = bytes;
  frame->buffer = NO_BUFFER;
  frame->payload = bytes <= SHORT_IN_CELL ? cell->body + SHORT_HEAD
                                          : find_data(end, shape, header, bytes, &frame->buffer);
  return frame->payload && header_field(header, WORDS_SHIFT, BUFFER_SHIFT) ==
                               (SHORT_WORDS | bytes << (PIECE_SHIFT - WORDS_SHIFT));
}

static inline void ring_pass_short(struct ring_end *end, const struct ring_shape *shape,
                                   const struct short_frame *frame) {
  end->cells++;
  if (frame->bytes > SHORT_IN_CELL) {
    pass_piece(end, shape, frame->bytes, frame->buffer);
  }
}
