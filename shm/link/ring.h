/* One direction between two ranks of a host: a single-producer, single-consumer ring in the arena.
 *
 * A frame travels as one or more pieces, each announced by a cell. A piece lies in its cell if it
 * fits, and otherwise in the data area, whose positions both ends compute alike. Only a cell's
 * header is ever polled, so a stale payload cannot pass for news. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "runtime/base/link.h"

enum { CELL_BODY = 2 * CACHE_LINE - sizeof(uint64_t) };

/* The body holds the frame's words up to the last that is not 0, and then the piece: a few bytes
 * reach the receiver in the one cache line that it polls. */
struct cell {
  alignas(2 * CACHE_LINE) _Atomic uint64_t header;
  char body[CELL_BODY];
};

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
};

struct ring_shape ring_shape(int host_size);

/* Either end's place in a ring. */
struct ring_end {
  struct ring *ring;
  uint64_t cells, bytes;             /* passed so far */
  uint64_t freed_cells, freed_bytes; /* as last read or written */
  size_t position;                   /* in the data area */
  size_t left;                       /* of the payload; not 0 exactly in the middle of a frame */
};

/* Writes the next piece of the frame from *payload, and advances that. False if there is no room.
 */
bool ring_put(struct ring_end *end, const struct ring_shape *shape, const struct frame *frame,
              const char **payload);

/* A cell's stamp differs from the one it had a lap ago, and on the first lap from 0. */
static inline bool ring_ready(const struct ring_end *end, const struct ring_shape *shape) {
  const struct cell *cell = &end->ring->cells[end->cells & (shape->cells - 1)];
  const uint64_t header = atomic_load_explicit(&cell->header, memory_order_acquire);
  return (uint16_t)header == (uint16_t)(end->cells + 1);
}

/* After ring_ready: the next piece, or NULL if the ring is corrupt. Fills in the frame if the piece
 * begins one. The piece is valid until ring_free. */
const char *ring_take(struct ring_end *end, const struct ring_shape *shape, struct frame *frame,
                      size_t *bytes);
/* Whether it told the producer of new room. */
bool ring_free(struct ring_end *end, const struct ring_shape *shape);
