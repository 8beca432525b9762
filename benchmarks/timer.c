/* usage: timer OPERATION fresh|in-place|arena|unchanged|uneven|one-root|late MOST_CALLS BYTES...
 * Prints the microseconds of a call at each size. Like a real worker, it writes the input before
 * each call and reads the output after it, unless "unchanged"; the time of that alone is taken off.
 * "uneven" calls the v-variant. The root changes with each call, unless "one-root".
 * With "late" the ranks take turns to come 3 ms late, which is taken off too.
 * If two ranks find a file named in DISTANCE_FILE, their distance before and after follows. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "benchmarks/distance.h"
#include "benchmarks/library.h"
#include "runtime/base/clock.h"

enum { MOST_SAMPLES = 5, LARGEST = 64 << 20, DELAY_MICROSECONDS = 3000 };

struct trial {
  struct call call;
  struct blocks blocks;
  int rank, size;
  size_t longest_block, inputs, outputs;
  bool touches, rotates, late;
};

static volatile unsigned checksum;

static float input_of(int rank, size_t index) { return (float)(index % 1021 * 4 + (size_t)rank); }

/* Over the first `ranks` ranks. */
static float sum_of(int ranks, size_t index) {
  return (input_of(0, index) + input_of(ranks - 1, index)) * (float)ranks / 2;
}

static bool is_one_way(enum operation operation) {
  return operation == BROADCAST || operation == PINGPONG;
}

/* In the buffer of rank `holder`. Every other block of a v-variant lacks an element. */
static size_t count_of(const struct trial *trial, int holder, int block) {
  const int parity = block + (trial->call.operation == ALLTOALL ? holder : 0);
  return trial->longest_block - (trial->call.uneven && trial->longest_block > 1 && parity % 2);
}

static size_t start_of(const struct trial *trial, int holder, int block) {
  size_t start = 0;
  for (int before = 0; before < block; before++) start += count_of(trial, holder, before);
  return start;
}

/* With root 0. `block` is the one that the index falls in. */
static float wanted_at(const struct trial *trial, int block, size_t index) {
  const size_t *starts = trial->blocks.starts;
  const int rank = trial->rank, size = trial->size;
  switch (trial->call.operation) {
    case ALLGATHER:
    case GATHER:
      return input_of(block, index - starts[block]);
    case ALLTOALL:
      return input_of(block, start_of(trial, block, rank) + index - starts[block]);
    case SCATTER:
      return input_of(0, starts[rank] + index);
    case BROADCAST:
    case PINGPONG:
      return input_of(0, index);
    case SENDRECV:
      return input_of((rank + size - 1) % size, index);
    case HALO:
      return input_of((rank + (index < trial->outputs / 2 ? size - 1 : 1)) % size, index);
    case REDUCE_SCATTER:
      return sum_of(size, starts[rank] + index);
    case SCAN:
      return sum_of(rank + 1, index);
    case EXSCAN:
      return sum_of(rank, index);
    default:
      return sum_of(size, index);
  }
}

static void verify(struct trial *trial) {
  const enum operation operation = trial->call.operation;
  for (size_t i = 0; i < trial->outputs; i++) trial->call.recv[i] = -1;
  for (size_t i = 0; i < trial->inputs; i++) trial->call.send[i] = input_of(trial->rank, i);
  trial->call.root = 0;
  library_call(&trial->call);
  if (trial->rank == 0 ? operation == EXSCAN : operation == REDUCE || operation == GATHER) return;
  int block = 0;
  for (size_t i = 0; i < trial->outputs; i++) {
    block += i == trial->blocks.starts[block] + trial->blocks.counts[block];
    if (trial->call.recv[i] != wanted_at(trial, block, i)) {
      fprintf(stderr, "timer: rank %d has a wrong result at element %zu\n", trial->rank, i);
      exit(EXIT_FAILURE);
    }
  }
}

__attribute__((noinline)) static void write_input(float *input, size_t count, float value) {
  for (size_t i = 0; i < count; i++) input[i] = value;
}

__attribute__((noinline)) static void read_output(const void *output, size_t count) {
  unsigned sum = 0;
  for (size_t i = 0; i < count; i++) sum += ((const unsigned *)output)[i];
  checksum = sum;
}

static double after_barrier(void) {
  library_call(&(struct call){.operation = BARRIER});
  return (double)clock_now() / MICROSECOND;
}

static void compute(void) {
  for (const int64_t end = clock_now() + DELAY_MICROSECONDS * MICROSECOND; clock_now() < end;) {
  }
}

static double sample(struct trial *trial, int calls, bool communicates) {
  struct call *call = &trial->call;
  const double start = after_barrier();
  for (int i = 0; i < calls; i++) {
    call->root = trial->rotates ? i % trial->size : 0;
    const bool receives = communicates && is_one_way(call->operation) && call->root != trial->rank;
    if (trial->late && (!communicates || call->root == trial->rank)) compute();
    if (trial->touches && !receives) write_input(call->send, trial->inputs, (float)i);
    if (communicates) library_call(call);
    if (trial->touches) read_output(call->recv, trial->outputs);
  }
  return (after_barrier() - start) / calls;
}

static int ascending(const void *left, const void *right) {
  const double difference = *(const double *)left - *(const double *)right;
  return (difference > 0) - (difference < 0);
}

static void lay_out(struct trial *trial, size_t bytes) {
  struct call *call = &trial->call;
  struct blocks *blocks = &trial->blocks;
  const size_t size = (size_t)trial->size;
  trial->longest_block = (bytes / sizeof(float) + size - 1) / size;
  call->total = 0;
  for (int block = 0; block < trial->size; block++) {
    blocks->starts[block] = call->total;
    blocks->counts[block] = count_of(trial, trial->rank, block);
    blocks->int_starts[block] = (int)blocks->starts[block];
    blocks->int_counts[block] = (int)blocks->counts[block];
    call->total += blocks->counts[block];
  }
  call->block = blocks->counts[trial->rank];
  const size_t whole = call->operation == BARRIER ? 0 : call->total;
  trial->inputs = call->operation == ALLGATHER || call->operation == GATHER ? call->block : whole;
  trial->outputs =
      call->operation == REDUCE_SCATTER || call->operation == SCATTER ? call->block : whole;
}

static double measure(struct trial *trial, size_t bytes, size_t most_calls) {
  lay_out(trial, bytes);
  verify(trial);

  const size_t enough = 2 + (8 << 20) / bytes;
  const int calls = (int)(enough < most_calls ? enough : most_calls);
  const size_t samples = calls > 2 ? MOST_SAMPLES : 3;
  double alone[MOST_SAMPLES];
  double whole[MOST_SAMPLES];
  for (size_t i = 0; i < samples; i++) {
    alone[i] = sample(trial, calls, false);
    whole[i] = sample(trial, calls, true);
  }
  qsort(alone, samples, sizeof *alone, ascending);
  qsort(whole, samples, sizeof *whole, ascending);
  return whole[samples / 2] - alone[samples / 2];
}

int main(int argc, char **argv) {
  static const char *const names[OPERATIONS] = {
      "allreduce",      "iallreduce", "reduce",   "scan",     "exscan",
      "reduce_scatter", "allgather",  "alltoall", "gather",   "scatter",
      "broadcast",      "barrier",    "pingpong", "sendrecv", "halo"};
  static struct trial trial = {.call.operation = OPERATIONS};
  for (int i = 0; argc > 4 && i < OPERATIONS; i++) {
    if (strcmp(argv[1], names[i]) == 0) trial.call.operation = (enum operation)i;
  }
  if (trial.call.operation == OPERATIONS) {
    fputs("usage: timer OPERATION MODE MOST_CALLS BYTES...\n", stderr);
    return 2;
  }
  const bool arena = strcmp(argv[2], "arena") == 0;
  const bool one_buffer = strcmp(argv[2], "in-place") == 0 || is_one_way(trial.call.operation);
  trial.touches = strcmp(argv[2], "unchanged") != 0 && trial.call.operation != BARRIER;
  trial.rotates = strcmp(argv[2], "one-root") != 0;
  trial.late = strcmp(argv[2], "late") == 0;
  trial.call.uneven = strcmp(argv[2], "uneven") == 0 ? &trial.blocks : NULL;
  library_open(&trial.rank, &trial.size);
  if (trial.size > MOST_RANKS || (trial.call.operation == PINGPONG && trial.size != 2) ||
      (trial.call.operation == HALO && trial.size % 2)) {
    fprintf(stderr, "timer: %s does not run on %d ranks\n", argv[1], trial.size);
    return 2;
  }
  trial.call.send = library_allocate(LARGEST + 4096, arena);
  trial.call.recv = one_buffer ? trial.call.send : library_allocate(LARGEST + 4096, arena);
  const char *shared = trial.size == 2 ? getenv("DISTANCE_FILE") : NULL;
  if (shared) distance_open(shared, trial.rank);
  after_barrier();
  for (int i = 4; i < argc; i++) {
    const size_t bytes = strtoul(argv[i], NULL, 10);
    if (bytes == 0 || bytes > LARGEST) {
      fprintf(stderr, "timer: a size is 1 to %d bytes, not %s\n", LARGEST, argv[i]);
      return 2;
    }
    const double before = shared ? distance_measure() : 0;
    const double microseconds = measure(&trial, bytes, strtoul(argv[3], NULL, 10));
    const double after = shared ? distance_measure() : 0;
    if (trial.rank == 0) printf("microseconds %.4f %.0f %.0f\n", microseconds, before, after);
  }
  library_close();
  return 0;
}
