#include "shm/link/ring.h"

#include <string.h>

#define RINGS_BUDGET (2 * MIB)
#define LARGEST_RING (512 * KIB)
#define LONG_PIECE (32 * KIB)
#define MOST_CELLS ((size_t)256)

struct ring_shape ring_shape(int host_size, struct cpu cpu) {
  /* Where snoops are slow, `rep movsb` needs a longer piece to make up for its start. */
  const size_t longest = LONG_PIECE * (cpu.slow_snoops && !cpu.slow_movsb ? 2 : 1);
  struct ring_shape shape = {.bytes = LARGEST_RING};
  while (shape.bytes * (size_t)(host_size - 1) > RINGS_BUDGET) {
    shape.bytes /= 2;
  }
  shape.cells = size_min(shape.bytes / 4 / sizeof(struct cell), MOST_CELLS);
  shape.data = shape.bytes - sizeof(struct ring) - shape.cells * sizeof(struct cell);
  shape.piece = size_min(round_down(shape.data / 4, DATA_UNIT), longest);
  shape.pooled = shape.piece < LONG_PIECE ? longest : 0;
  shape.swaps = size_min(shape.bytes / 2 / shape.piece, SWAPS_PER_RING);
  shape.bytes += shape.swaps * shape.piece;
  return shape;
}

void ring_open(struct ring_end *end, const struct ring_shape *shape, struct ring *ring,
               bool produces) {
  end->ring = ring;
  end->swaps->areas[!produces] = next_data(end, shape) + shape->data;
  for (unsigned number = 1; produces && number <= shape->swaps; number++) {
    swaps_keep(end->swaps, number);
  }
}

static size_t used_words(const struct frame *frame) {
  size_t words = LENGTH(frame->words);
  while (words > SHORT_WORDS && frame->words[words - 1] == 0) {
    words--;
  }
  return words;
}

/* The consumer idles during the first piece, and the producer during the last. */
static size_t piece_for(const struct frame *frame, size_t largest) {
  return frame->bytes < 4 * LONG_PIECE && largest >= LONG_PIECE ? round_down(largest / 2, DATA_UNIT)
                                                                : largest;
}

bool ring_put(struct ring_end *end, const struct ring_shape *shape, const struct frame *frame,
              const char *payload, bool two_way) {
  const size_t words = end->left ? 0 : used_words(frame);
  const size_t left = end->left ? end->left : frame->bytes;
  const size_t head = words * sizeof(uint64_t);
  const bool gains = end->pool && size_min(left, piece_for(frame, shape->pooled)) > shape->piece;
  const enum pool_answer answer = gains ? pool_search(end->pool, end) : POOL_HAS_NONE;
  if (answer == POOL_WILL_HAVE) {
    return false;
  }
  const size_t piece = piece_for(frame, answer == POOL_HAS_SPARE ? shape->pooled : shape->piece);
  if (end->left == 0) {
    end->forwards = end->long_message && left > piece;
  }
  /* Only the piece at the payload's end is odd, so that the others keep their alignment. */
  size_t bytes = left <= piece || end->forwards ? size_min(left, piece) : (left - 1) % piece + 1;
  const bool in_cell = head + bytes <= CELL_BODY;
  /* A frame that outlasts all swap buffers gains nothing by them unless they keep coming back. */
  const bool in_swap =
      goes_in_swap(end, bytes) && (two_way || frame->bytes <= 2 * shape->swaps * shape->piece);
  const bool in_data = !in_cell && !in_swap && bytes <= shape->piece;
  if (in_data) {
    bytes = size_min(bytes, shape->data - end->position);
  }
  if (!has_room(end, shape, in_data ? round_up(bytes, DATA_UNIT) : 0)) {
    return false;
  }

  struct cell *cell = next_cell(end, shape);
  const size_t offset = end->forwards ? frame->bytes - left : left - bytes;
  const unsigned buffer =
      in_cell ? NO_BUFFER : write_data(end, shape, payload + offset, bytes, in_swap);
  /* The consumer is polling this line, so the writes to it come last and close together. */
  memcpy(cell->body, frame->words, sizeof frame->words);
  if (in_cell && bytes > 0) {
    memcpy(cell->body + head, payload + offset, bytes);
  }
  publish_cell(end, cell, words, bytes, buffer, frame->bytes | (end->forwards ? FORWARDS : 0));
  end->left = left - bytes;
  end->latest = frame->bytes;
  return true;
}

struct piece ring_take(struct ring_end *end, const struct ring_shape *shape, struct frame *frame) {
  const struct cell *cell = next_cell(end, shape);
  end->cells++;
  const uint64_t header = atomic_load_explicit(&cell->header, memory_order_relaxed);
  const size_t words = header_field(header, WORDS_SHIFT, PIECE_SHIFT);
  const size_t bytes = header_field(header, PIECE_SHIFT, BUFFER_SHIFT);
  if (end->left == 0) {
    memcpy(frame->words, cell->body, sizeof frame->words);
    for (size_t i = 0; i < LENGTH(frame->words); i++) {
      frame->words[i] = i < words ? frame->words[i] : 0;
    }
    end->left = frame->bytes = (header >> FRAME_SHIFT) % FORWARDS;
  }
  if (end->left > FRAME_PAYLOAD_LIMIT || bytes > end->left) {
    return (struct piece){NULL, 0, 0};
  }
  const size_t offset =
      header >> FRAME_SHIFT & FORWARDS ? frame->bytes - end->left : end->left - bytes;
  end->left -= bytes;
  const size_t head = words * sizeof(uint64_t);
  if (head + bytes <= CELL_BODY) {
    return (struct piece){cell->body + head, offset, bytes};
  }
  unsigned buffer = NO_BUFFER;
  const char *data = find_data(end, shape, header, bytes, &buffer);
  if (data) {
    pass_piece(end, shape, bytes, buffer);
  }
  return (struct piece){data, offset, bytes};
}
