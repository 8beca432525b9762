/* About what the hardware allows two copies: two pinned processes that trade bounce buffers, with
 * no checks, no deadline and no way to sleep. */
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "benchmarks/library.h"

enum { TINY = 8, WHOLE = 2048, CHUNK = 32768 }; /* in elements */

struct bounce {
  alignas(128) _Atomic size_t flag;
  float tiny[TINY];
  alignas(128) float data[CHUNK];
};

static struct bounce *bounces;
static size_t me, trades;

static float *bounce_out(size_t count) {
  struct bounce *bounce = &bounces[(me + trades) % 2];
  return count <= TINY ? bounce->tiny : bounce->data;
}

/* Hands over its bounce buffer, and returns the other process's, which is now this one's. */
static float *trade(size_t count) {
  atomic_store_explicit(&bounces[(me + trades) % 2].flag, trades + 1, memory_order_release);
  trades++;
  while (atomic_load_explicit(&bounces[(me + trades) % 2].flag, memory_order_acquire) != trades) {
    __builtin_ia32_pause();
    __builtin_ia32_pause();
  }
  return bounce_out(count);
}

static float *trade_copy(const float *from, size_t count) {
  memcpy(bounce_out(count), from, count * sizeof *from);
  return trade(count);
}

static void add(float *sum, const float *a, const float *b, size_t count) {
  for (size_t i = 0; i < count; i++) sum[i] = a[i] + b[i];
}

static void add_twice(float *sum, const float *own, float *bounce, size_t count) {
  for (size_t i = 0; i < count; i++) sum[i] = bounce[i] += own[i];
}

static void reduce_chunk(const struct call *call, size_t at, size_t count) {
  const size_t mine = me * call->block + at;
  const size_t theirs = (1 - me) * call->block + at;
  add_twice(call->recv + mine, call->send + mine, trade_copy(call->send + theirs, count), count);
  memcpy(call->recv + theirs, trade(count), count * sizeof(float));
}

static void exchange_chunk(const struct call *call, size_t at, size_t count) {
  const size_t mine = me * call->block + at;
  const size_t theirs = (1 - me) * call->block + at;
  const bool gathers = call->operation == ALLGATHER;
  const float *got = trade_copy(call->send + (gathers ? at : theirs), count);
  memcpy(call->recv + mine, call->send + (gathers ? at : mine), count * sizeof *got);
  memcpy(call->recv + theirs, got, count * sizeof *got);
}

/* Of two ranks, each gets both halves of the other's buffer. */
static void halo_chunk(const struct call *call, size_t at, size_t count) {
  memcpy(call->recv + at, trade_copy(call->send + at, count), count * sizeof(float));
}

static void broadcast_chunk(const struct call *call, size_t at, size_t count) {
  if (me == (size_t)call->root) {
    trade_copy(call->send + at, count);
  } else {
    memcpy(call->recv + at, trade(count), count * sizeof(float));
  }
}

/* The last first, since the cache still has the end of the input. */
static inline void each_chunk(const struct call *call, size_t length, size_t chunk,
                              void (*move)(const struct call *call, size_t at, size_t count)) {
  while (length > 0) {
    const size_t count = length < chunk ? length : chunk;
    length -= count;
    move(call, length, count);
  }
}

void library_call(const struct call *call) {
  if (call->operation == BARRIER) {
    trade(0);
  } else if (call->operation == ALLGATHER || call->operation == ALLTOALL) {
    each_chunk(call, call->block, CHUNK / 2, exchange_chunk);
  } else if (call->operation == HALO) {
    each_chunk(call, call->total, CHUNK / 2, halo_chunk);
  } else if (call->operation == BROADCAST) {
    each_chunk(call, call->total, CHUNK / 4, broadcast_chunk);
  } else if (call->total <= WHOLE) {
    add(call->recv, call->send, trade_copy(call->send, call->total), call->total);
  } else {
    each_chunk(call, call->block, CHUNK, reduce_chunk);
  }
}

void library_open(int *rank, int *size) {
  bounces =
      mmap(NULL, 2 * sizeof *bounces, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  me = fork() == 0;
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  for (size_t cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++) {
    if (CPU_ISSET(cpu, &cpus) && seen++ != me) CPU_CLR(cpu, &cpus);
  }
  sched_setaffinity(0, sizeof cpus, &cpus);
  *rank = (int)me;
  *size = 2;
}

float *library_allocate(size_t bytes, bool special) {
  (void)special;
  return aligned_alloc(4096, bytes);
}

void library_close(void) { wait(NULL); }
