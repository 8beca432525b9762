#include "shm/pieces.h"

#include <emmintrin.h>
#include <string.h>

#include "runtime/base/clock.h"
#include "runtime/base/cpu.h"
#include "runtime/base/numbers.h"

#define SMALLEST_STREAMED (4 * KIB)
#define LARGEST_TRIAL (64 * KIB)
/* The first trials come soon, as they find lines that nobody has read yet. */
#define FIRST_PERIOD (128 * KIB)
#define LONGEST_PERIOD (8 * MIB)
enum { DOUBTS_TO_CHANGE = 3 };

/* A prefetch past a short piece would mostly take lines that the producer is about to write. */
static uintptr_t ahead_of(const char *from, size_t bytes) {
  return (uintptr_t)from + (bytes > MEDIUM_PIECE ? 2 * KIB : 0);
}

void piece_copy(const struct kernels *kernels, char *to, const char *from, size_t bytes) {
  /* Where snoops are slow, `rep movsb` needs a long piece to make up for its start. */
  if (this_cpu.slow_movsb || (this_cpu.slow_snoops && bytes <= MEDIUM_PIECE)) {
    kernels->copy_cached(to, from, bytes, ahead_of(from, bytes));
  } else {
    memcpy(to, from, bytes);
  }
}

void piece_stream(const struct kernels *kernels, char *to, const char *from, size_t bytes) {
  kernels->copy_stream(to, from, bytes, ahead_of(from, bytes));
}

void piece_writer_judge(struct piece_writer *writer, int64_t streamed, int64_t cached) {
  /* Streaming must win clearly, since the consumer then reads from memory. */
  const bool streams = streamed * (writer->streams ? 3 : 4) < cached * 2;
  writer->doubts = streams == writer->streams ? 0 : writer->doubts + 1;
  if (writer->doubts == DOUBTS_TO_CHANGE) {
    writer->streams = streams;
    writer->doubts = 0;
  }
  writer->period = size_min(size_max(2 * writer->period, FIRST_PERIOD), LONGEST_PERIOD);
  writer->countdown = writer->doubts ? 0 : writer->period;
}

static int64_t time_after_stores(void) {
  _mm_mfence();
  return clock_now();
}

bool piece_try_stream(struct piece_writer *writer, const struct kernels *kernels, char *to,
                      const char *from, size_t bytes) {
  if (bytes < SMALLEST_STREAMED) {
    return false;
  }
  if (writer->countdown > 0) {
    writer->countdown -= size_min(bytes, writer->countdown);
    if (writer->streams) {
      piece_stream(kernels, to, from, bytes);
    }
    return writer->streams;
  }
  const size_t half = round_down(size_min(bytes, LARGEST_TRIAL) / 2, CACHE_LINE);
  const int64_t start = time_after_stores();
  piece_stream(kernels, to, from, half);
  const int64_t middle = time_after_stores();
  piece_copy(kernels, to + half, from + half, half);
  piece_writer_judge(writer, middle - start, time_after_stores() - middle);
  (writer->streams ? piece_stream : piece_copy)(kernels, to + 2 * half, from + 2 * half,
                                                bytes - 2 * half);
  return true;
}

void piece_write(struct piece_writer *writer, const struct kernels *kernels, char *to,
                 const char *from, size_t bytes) {
  if (piece_try_stream(writer, kernels, to, from, bytes)) {
    return;
  }
  if (writer->interleaves && bytes >= SMALLEST_STREAMED) {
    kernels->copy_cached(to, from, bytes, INTERLEAVE);
  } else {
    piece_copy(kernels, to, from, bytes);
  }
}
