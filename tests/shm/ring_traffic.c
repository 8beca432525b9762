#include "tests/shm/ring_traffic.h"

#include <stdlib.h>
#include <string.h>

#include "shm/link/ring.h"

enum { LONGEST = 128 << 10 }; /* four long pieces */

struct rank {
  struct swaps swaps;
  struct pool pool;
  struct ring_end out, in;
  struct frame frame; /* coming in */
  char inbox[LONGEST];
};

struct rig {
  struct ring_shape shape;
  char *memory; /* both rings, and then both pools */
  struct rank ranks[2];
  const struct rank **last_readers; /* for each DATA_UNIT of the memory */
  char text[2 * LONGEST];           /* a message is the part that starts at its first word */
  bool hints;
  struct ring_counts counts;
};

static struct rig *open_rig(struct ring_host host, int rings) {
  struct rig *rig = calloc(1, sizeof *rig);
  const struct ring_shape shape = rig->shape =
      ring_shape(host.size, (struct cpu){.slow_snoops = host.longer_pieces});
  const size_t pool_bytes = POOL_BUFFERS * shape.pooled, bytes = 2 * (shape.bytes + pool_bytes);
  rig->memory = memset(aligned_alloc(DATA_UNIT, bytes), 0, bytes);
  rig->last_readers = calloc(bytes / DATA_UNIT, sizeof(void *));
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
    if (shape.pooled) {
      rig->ranks[r].out.pool = &rig->ranks[r].pool;
      rig->ranks[!r].in.pool_area = rig->ranks[r].pool.area =
          rig->memory + 2 * shape.bytes + (size_t)r * pool_bytes;
    }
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

size_t ring_pieces_after(struct ring_host host, int messages) {
  struct rig *rig = open_rig(host, 1);
  rig->ranks[0].swaps.count = 0; /* so that pieces go through the data area */
  for (uint64_t i = 0; i < (uint64_t)messages; i++) {
    send(rig, 0, 1 + hash_mix(0, i) % 4096, i);
  }
  read_all(rig, 1);
  rig->counts.pieces = 0;
  send(rig, 0, LONGEST, 0);
  read_all(rig, 1);
  return close_rig(rig).pieces;
}

struct ring_counts ring_converse(struct ring_host host, int turns, int burst, size_t bytes,
                                 bool one_way) {
  struct rig *rig = open_rig(host, 2);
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

bool ring_accepts_buffer(struct ring_host host, unsigned number, size_t bytes) {
  struct rig *rig = open_rig(host, 1);
  struct ring_end *out = &rig->ranks[0].out;
  publish_cell(out, next_cell(out, &rig->shape), SHORT_WORDS, KIB, 2, KIB);
  read_all(rig, 1);
  publish_cell(out, next_cell(out, &rig->shape), SHORT_WORDS, bytes, number, bytes);
  const bool accepted = ring_take(&rig->ranks[1].in, &rig->shape, &rig->ranks[1].frame).data;
  close_rig(rig);
  return accepted;
}
