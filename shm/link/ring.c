#include "shm/link/ring.h"

#include <string.h>

#include "runtime/base/copy.h"

#define RINGS_BUDGET (2 * MIB)
#define LARGEST_RING (256 * KIB)
#define LARGEST_PIECE (16 * KIB)

/* A header, from the low bits: stamp 16, words 3, bytes of the piece 21, bytes of the frame 24. */
enum { WORDS_SHIFT = 16, PIECE_SHIFT = 19, FRAME_SHIFT = 40 };

/* More than a cell holds, so the rest of the data area always takes a piece and the position wraps.
 */
enum { DATA_UNIT = sizeof(struct cell) };

struct ring_shape ring_shape(int host_size) {
  struct ring_shape shape = {.bytes = LARGEST_RING};
  while (shape.bytes * (size_t)(host_size - 1) > RINGS_BUDGET) {
    shape.bytes /= 2;
  }
  shape.cells = shape.bytes / 4 / sizeof(struct cell);
  shape.data = shape.bytes - sizeof(struct ring) - shape.cells * sizeof(struct cell);
  shape.piece = size_min(round_down(shape.data / 4, DATA_UNIT), LARGEST_PIECE);
  return shape;
}

static char *pass_data(struct ring_end *end, const struct ring_shape *shape, size_t bytes) {
  char *data = (char *)&end->ring->cells[shape->cells] + end->position;
  end->bytes += round_up(bytes, DATA_UNIT);
  end->position += round_up(bytes, DATA_UNIT);
  if (end->position == shape->data) {
    end->position = 0;
  }
  return data;
}

static bool known_room(const struct ring_end *end, const struct ring_shape *shape, size_t bytes) {
  return end->cells - end->freed_cells < shape->cells &&
         end->bytes - end->freed_bytes + bytes <= shape->data;
}

static bool has_room(struct ring_end *end, const struct ring_shape *shape, size_t bytes) {
  if (known_room(end, shape, bytes)) {
    return true;
  }
  end->freed_cells = atomic_load_explicit(&end->ring->freed_cells, memory_order_acquire);
  end->freed_bytes = atomic_load_explicit(&end->ring->freed_bytes, memory_order_acquire);
  return known_room(end, shape, bytes);
}

static size_t used_words(const struct frame *frame) {
  size_t words = LENGTH(frame->words);
  while (words > 0 && frame->words[words - 1] == 0) {
    words--;
  }
  return words;
}

bool ring_put(struct ring_end *end, const struct ring_shape *shape, const struct frame *frame,
              const char **payload) {
  const size_t words = end->left ? 0 : used_words(frame);
  const size_t left = end->left ? end->left : frame->bytes;
  const size_t head = words * sizeof(uint64_t);
  const size_t bytes = head + left <= CELL_BODY
                           ? left
                           : size_min(size_min(left, shape->piece), shape->data - end->position);
  const bool in_cell = head + bytes <= CELL_BODY;
  if (!has_room(end, shape, in_cell ? 0 : round_up(bytes, DATA_UNIT))) {
    return false;
  }

  struct cell *cell = &end->ring->cells[end->cells++ & (shape->cells - 1)];
  if (!in_cell) {
    copy_payload(pass_data(end, shape, bytes), *payload, bytes);
  }
  /* The consumer is polling this line, so the writes to it come last and close together. */
  memcpy(cell->body, frame->words, sizeof frame->words);
  if (bytes > 0) {
    if (in_cell) {
      memcpy(cell->body + head, *payload, bytes);
    }
    *payload += bytes;
  }
  const uint64_t header = (uint16_t)end->cells | words << WORDS_SHIFT | bytes << PIECE_SHIFT |
                          frame->bytes << FRAME_SHIFT;
  atomic_store_explicit(&cell->header, header, memory_order_release);
  end->left = left - bytes;
  return true;
}

const char *ring_take(struct ring_end *end, const struct ring_shape *shape, struct frame *frame,
                      size_t *bytes) {
  const struct cell *cell = &end->ring->cells[end->cells++ & (shape->cells - 1)];
  const uint64_t header = atomic_load_explicit(&cell->header, memory_order_relaxed);
  const size_t words = header >> WORDS_SHIFT & 7;
  *bytes = header >> PIECE_SHIFT & ((1 << (FRAME_SHIFT - PIECE_SHIFT)) - 1);
  if (end->left == 0) {
    memcpy(frame->words, cell->body, sizeof frame->words);
    for (size_t i = 0; i < LENGTH(frame->words); i++) {
      frame->words[i] = i < words ? frame->words[i] : 0;
    }
    end->left = frame->bytes = header >> FRAME_SHIFT;
  }
  if (end->left > FRAME_PAYLOAD_LIMIT || *bytes > end->left) {
    return NULL;
  }
  end->left -= *bytes;
  const size_t head = words * sizeof(uint64_t);
  if (head + *bytes <= CELL_BODY) {
    return cell->body + head;
  }
  return *bytes <= shape->data - end->position ? pass_data(end, shape, *bytes) : NULL;
}

bool ring_free(struct ring_end *end, const struct ring_shape *shape) {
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
