#include "tests/shm/ring_traffic.h"

#include <stdlib.h>
#include <string.h>

#include "shm/link/ring.h"

enum { LONGEST = 128 << 10 }; /* four of the largest pieces */

struct rank {
  struct swaps swaps;
  struct ring_end out, in;
  struct frame frame; /* coming in */
  char inbox[LONGEST];
};

struct rig {
  struct ring_shape shape;
  char *memory; /* both rings */
  struct rank ranks[2];
  const struct rank **last_readers; /* for each DATA_UNIT of the memory */
  char text[2 * LONGEST];           /* a message is the part that starts at its first word */
  bool hints;
  struct ring_counts counts;
};

static struct rig *open_rig(int host_size, int rings) {
  struct rig *rig = calloc(1, sizeof *rig);
  const struct ring_shape shape = rig->shape = ring_shape(host_size);
  rig->memory = memset(aligned_alloc(DATA_UNIT, 2 * shape.bytes), 0, 2 * shape.bytes);
  rig->last_readers = calloc(2 * shape.bytes / DATA_UNIT, sizeof(void *));
  for (size_t i = 0; i < sizeof rig->text; i++) {
    rig->text[i] = (char)hash_mix(1, i);
  }
  for (int r = 0; r < 2; r++) {
    rig->ranks[r].out.swaps = rig->ranks[r].in.swaps = &rig->ranks[r].swaps;
  }
  for (int r = 0; r < rings; r++) {
    struct ring *ring = (struct ring *)(rig->memory + (size_t)r * shape.bytes);
    ring_open(&rig->ranks[r].out, &shape, ring, true);
    ring_open(&rig->ranks[!r].in, &shape, ring, false);
  }
  return rig;
}

static struct ring_counts close_rig(struct rig *rig) {
  const struct ring_counts counts = rig->counts;
  free(rig->last_readers);
  free(rig->memory);
  free(rig);
  return counts;
}

static void read_all(struct rig *rig, int reader) {
  struct rank *rank = &rig->ranks[reader];
  while (ring_ready(&rank->in, &rig->shape)) {
    const struct piece piece = ring_take(&rank->in, &rig->shape, &rank->frame);
    if (!piece.data) {
      abort();
    }
    memcpy(rank->inbox + piece.offset, piece.data, piece.bytes);
    rig->counts.forwards += piece.offset == 0 && rank->in.left > 0;
    const struct rank **last_reader =
        &rig->last_readers[(size_t)(piece.data - rig->memory) / DATA_UNIT];
    rig->counts.pieces++;
    rig->counts.rewritten += *last_reader == &rig->ranks[!reader];
    *last_reader = rank;
    ring_free(&rank->in, &rig->shape);
    rig->counts.wrong += rank->in.left == 0 && memcmp(rank->inbox, rig->text + rank->frame.words[0],
                                                      rank->frame.bytes) != 0;
  }
}

static void send(struct rig *rig, int sender, size_t bytes, uint64_t seed) {
  const struct frame frame = {.words = {hash_mix(2, seed) % LONGEST}, .bytes = bytes};
  struct ring_end *end = &rig->ranks[sender].out;
  for (bool put = false; !put || end->left > 0;) {
    end->long_message =
        rig->hints && hash_mix(5, end->cells) % 2; /* also in the middle of a frame */
    put = ring_put(end, &rig->shape, &frame, rig->text + frame.words[0], false);
    if (!put) {
      read_all(rig, !sender);
    }
  }
}

size_t ring_pieces_after(int messages) {
  struct rig *rig = open_rig(2, 1);
  rig->ranks[0].swaps.count = 0; /* so that every piece goes through the data area */
  for (uint64_t i = 0; i < (uint64_t)messages; i++) {
    send(rig, 0, 1 + hash_mix(0, i) % 4096, i);
  }
  read_all(rig, 1);
  rig->counts.pieces = 0;
  send(rig, 0, LONGEST, 0);
  read_all(rig, 1);
  return close_rig(rig).pieces;
}

struct ring_counts ring_converse(int host_size, int turns, int burst, size_t bytes, bool one_way) {
  struct rig *rig = open_rig(host_size, 2);
  rig->hints = bytes == 0;
  uint64_t seed = 0;
  for (int turn = 0; turn < turns; turn++) {
    const int sender = one_way ? 0 : turn % 2;
    for (int i = 0; i < burst; i++, seed++) {
      const size_t most = (size_t)LONGEST >> hash_mix(3, seed) % 12;
      send(rig, sender, bytes ? bytes : 1 + hash_mix(4, seed) % most, seed);
    }
    read_all(rig, !sender);
  }
  return close_rig(rig);
}

bool ring_accepts_swap(unsigned number) {
  struct rig *rig = open_rig(2, 1);
  struct ring_end *out = &rig->ranks[0].out;
  publish_cell(out, next_cell(out, &rig->shape), SHORT_WORDS, PAGE, 3, PAGE);
  read_all(rig, 1);
  publish_cell(out, next_cell(out, &rig->shape), SHORT_WORDS, PAGE, number, PAGE);
  const bool accepted = ring_take(&rig->ranks[1].in, &rig->shape, &rig->ranks[1].frame).data;
  close_rig(rig);
  return accepted;
}
