/* One direction between two ranks of a host: a single-producer, single-consumer ring in the arena.
 *
 * A frame travels as one or more pieces, each announced by a cell. A piece lies in its cell if it
 * fits, and otherwise in a swap buffer (swaps.h) or in the data area, whose positions both ends
 * compute alike. The payload's last piece goes first, for the caches' sake, as a collective's
 * chunks do. But memory is fetched sooner in order, so a long message goes forwards. Only a cell's
 * header is ever polled, so a stale payload cannot pass for news. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime/base/copy.h"
#include "shm/link/link.h"
#include "shm/link/swaps.h"
#include "shm/pieces.h"

enum { CELL_BODY = 2 * CACHE_LINE - sizeof(uint64_t) };

/* The body holds SHORT_WORDS of the frame's words, or up to the last that is not 0, and then the
 * piece: a few bytes reach the receiver in the one cache line that it polls. */
struct cell {
  alignas(2 * CACHE_LINE) _Atomic uint64_t header;
  char body[CELL_BODY];
};

/* A header, from the low bits: stamp 16, words 3, bytes of the piece 16, its swap buffer 5, bytes
 * of the frame 24. The last of those is FORWARDS, with which no frame passes for a short one. */
enum { WORDS_SHIFT = 16, PIECE_SHIFT = 19, SWAP_SHIFT = 35, FRAME_SHIFT = 40, FORWARDS = 1 << 23 };

static inline size_t header_field(uint64_t header, int shift, int next_shift) {
  return header >> shift & ((1U << (next_shift - shift)) - 1);
}

/* More than a cell holds, so the rest of the data area always takes a piece and the position wraps.
 */
enum { DATA_UNIT = sizeof(struct cell) };

struct ring {
  /* Written by the consumer, once for each quarter of the cells or of the data. A producer that
   * has to wait has filled more than that, so it is sure to hear. */
  alignas(2 * CACHE_LINE) _Atomic uint64_t freed_cells;
  _Atomic uint64_t freed_bytes;
  struct cell cells[];
};

/* The same for all rings of a host. */
struct ring_shape {
  size_t bytes;       /* of the whole ring */
  size_t cells;       /* a power of two */
  size_t data, piece; /* the data area, and the largest piece */
  size_t swaps;       /* how many follow the data area, each for the largest piece */
};

struct ring_shape ring_shape(int host_size);

/* Either end's place in a ring. */
struct ring_end {
  struct ring *ring;
  uint64_t cells, bytes;             /* passed so far */
  uint64_t freed_cells, freed_bytes; /* as last read or written */
  size_t position;                   /* in the data area */
  size_t left;                       /* of the payload; not 0 exactly in the middle of a frame */
  const struct kernels *kernels;     /* for large pieces; may be NULL */
  struct swaps *swaps;               /* shared with this rank's end of the opposite ring */
  unsigned swap;                     /* the consumer's: holds the piece that it is reading */

  /* The producer's. */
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

ALWAYS_INLINE bool has_room(struct ring_end *end, const struct ring_shape *shape, size_t bytes) {
  if (known_room(end, shape, bytes)) {
    return true;
  }
  end->freed_cells = atomic_load_explicit(&end->ring->freed_cells, memory_order_acquire);
  end->freed_bytes = atomic_load_explicit(&end->ring->freed_bytes, memory_order_acquire);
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
                                size_t swap, size_t frame_bytes) {
  const uint64_t header = (uint16_t)++end->cells | words << WORDS_SHIFT | piece << PIECE_SHIFT |
                          swap << SWAP_SHIFT | frame_bytes << FRAME_SHIFT;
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
  if (end->swap != NO_SWAP) {
    swaps_keep(end->swaps, end->swap);
    end->swap = NO_SWAP;
  }
  if (end->cells - end->freed_cells < shape->cells / 4 &&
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

/* Returns the swap buffer that it has used, if any. */
static inline unsigned write_data(struct ring_end *end, const struct ring_shape *shape,
                                  const char *from, size_t bytes, bool in_swap) {
  const unsigned swap = in_swap ? swaps_take(end->swaps) : NO_SWAP;
  char *to =
      swap != NO_SWAP ? swap_address(end->swaps, swap, shape->piece) : pass_data(end, shape, bytes);
  if (bytes >= LARGE_PIECE && end->kernels) {
    piece_write(&end->writer, end->kernels, to, from, bytes);
  } else {
    memcpy(to, from, bytes);
  }
  return swap;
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
  return bytes <= size_min(shape->piece, shape->data - end->position) &&
         has_room(end, shape, round_up(bytes, DATA_UNIT));
}

/* After ring_fits_short. */
ALWAYS_INLINE void ring_put_short(struct ring_end *end, const struct ring_shape *shape,
                                  const struct short_frame *frame) {
  const size_t bytes = frame->bytes;
  struct cell *cell = next_cell(end, shape);
  unsigned swap = NO_SWAP;
  if (bytes <= SHORT_IN_CELL) {
    copy_short(cell->body + SHORT_HEAD, frame->payload, bytes);
  } else {
    swap = write_data(end, shape, frame->payload, bytes, goes_in_swap(end, bytes));
  }
  end->latest = bytes;
#pragma GCC unroll 4
  for (size_t i = 0; i < SHORT_WORDS; i++) {
    memcpy(cell->body + i * sizeof(uint64_t), &frame->words[i], sizeof(uint64_t));
  }
  publish_cell(end, cell, SHORT_WORDS, bytes, swap, bytes);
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

/* Where the header says that a piece lies, if not in its cell; NULL if it cannot. Sets *swap. */
static inline const char *find_data(const struct ring_end *end, const struct ring_shape *shape,
                                    uint64_t header, size_t bytes, unsigned *swap) {
  *swap = (unsigned)header_field(header, SWAP_SHIFT, FRAME_SHIFT);
  if (*swap == NO_SWAP) {
    return bytes <= shape->data - end->position ? next_data(end, shape) : NULL;
  }
  *swap = swap_from_peer(end->swaps, *swap, shape->swaps);
  return *swap != NO_SWAP && bytes <= shape->piece ? swap_address(end->swaps, *swap, shape->piece)
                                                   : NULL;
}

/* For the consumer, after find_data. */
static inline void pass_piece(struct ring_end *end, const struct ring_shape *shape, size_t bytes,
                              unsigned swap) {
  end->swap = swap;
  if (swap == NO_SWAP) {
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
  frame->swap = NO_SWAP;
  frame->payload = bytes <= SHORT_IN_CELL ? cell->body + SHORT_HEAD
                                          : find_data(end, shape, header, bytes, &frame->swap);
  return frame->payload && header_field(header, WORDS_SHIFT, SWAP_SHIFT) ==
                               (SHORT_WORDS | bytes << (PIECE_SHIFT - WORDS_SHIFT));
}

static inline void ring_pass_short(struct ring_end *end, const struct ring_shape *shape,
                                   const struct short_frame *frame) {
  end->cells++;
  if (frame->bytes > SHORT_IN_CELL) {
    pass_piece(end, shape, frame->bytes, frame->swap);
  }
}
