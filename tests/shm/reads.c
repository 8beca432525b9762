#include "tests/shm/reads.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { NOBODY = -1, TRAP_FLAG = 0x100, LINE_LIMIT = 1024 };

static struct {
  const struct group *groups;
  int size;
  volatile int rank;
  bool forked;
  struct simulated_mode mode;
  struct simulated_counts counts;
  uint64_t combined[HOST_RANK_LIMIT], copied[HOST_RANK_LIMIT]; /* by node */
  const struct kernels *real;
  struct kernels kernels;
  reduce_fn *const *stages;
  struct extent records[HOST_RANK_LIMIT][2]; /* the control block and the host's record */
  uintptr_t lines[HOST_RANK_LIMIT][LINE_LIMIT];
  int line_counts[HOST_RANK_LIMIT];
  char *open_pages[8]; /* for the one instruction that is running */
  int open_count;
  struct sigaction on_fault, on_trap;
} watch = {.rank = NOBODY};

static bool lies_in(const void *address, const char *start, size_t bytes) {
  return (uintptr_t)address - (uintptr_t)start < bytes;
}

static int node_of(int rank) { return watch.groups[0].members[rank].node; }

static int record_owner(const void *address) {
  for (int rank = 0; rank < watch.size; rank++) {
    for (int i = 0; i < 2; i++) {
      if (lies_in(address, watch.records[rank][i].address, watch.records[rank][i].bytes)) {
        return rank;
      }
    }
  }
  return NOBODY;
}

/* A rank's own buffers are nobody's: the cases that count expose none. */
static void note_payload(uint64_t *by_node, const void *from, size_t bytes) {
  const struct group *group = &watch.groups[watch.rank];
  int owner = record_owner(from);
  for (int rank = 0; group->staged && owner == NOBODY && rank < watch.size; rank++) {
    owner = lies_in(from, group->members[rank].staging, 2 * group->bounce_bytes) ? rank : NOBODY;
  }
  if (owner != NOBODY && node_of(owner) != node_of(watch.rank)) {
    by_node[node_of(watch.rank)] += bytes;
  }
}

static void note_moved(size_t bytes) {
  if (watch.rank % 2 == 0) {
    watch.counts.moved += bytes;
    watch.counts.moved_by_lent += watch.forked ? bytes : 0;
  }
}

void reads_parallel_for(void *context, size_t count, flocc_task_fn function, void *task) {
  (void)context;
  if (count > (size_t)watch.groups[watch.rank].workers.threads) {
    abort();
  }
  watch.counts.forks += watch.rank % 2 == 0;
  watch.forked = true;
  while (count > 0) {
    function(task, --count);
  }
  watch.forked = false;
}

void *__real_memcpy(void *to, const void *from, size_t bytes);

/* A dry run's outputs are large, and so go through copy_stream. */
void *__wrap_memcpy(void *to, const void *from, size_t bytes) {
  const struct group *group = watch.rank == NOBODY ? NULL : &watch.groups[watch.rank];
  note_moved(bytes);
  if (group && watch.mode.dry) {
    const char *staging = group->members[group->index].staging;
    if (group->staged && lies_in(to, staging, 2 * group->bounce_bytes)) {
      return to;
    }
  } else if (group) {
    note_payload(watch.copied, from, bytes);
  }
  return __real_memcpy(to, from, bytes);
}

static void copy_by(copy_fn *kernel, void *to, const void *from, size_t bytes, uintptr_t ahead) {
  const int rank = watch.rank;
  note_moved(bytes);
  if (!watch.mode.dry) {
    note_payload(watch.copied, from, bytes);
    watch.rank = NOBODY; /* its ends go through memcpy */
    kernel(to, from, bytes, ahead);
    watch.rank = rank;
  }
}

static void copy_stream(void *to, const void *from, size_t bytes, uintptr_t ahead) {
  copy_by(watch.real->copy_stream, to, from, bytes, ahead);
}

static void copy_cached(void *to, const void *from, size_t bytes, uintptr_t ahead) {
  copy_by(watch.real->copy_cached, to, from, bytes, ahead);
}

const struct kernels *reads_kernels(const struct kernels *real) {
  watch.real = real;
  watch.kernels = *real;
  watch.kernels.copy_stream = copy_stream;
  watch.kernels.copy_cached = copy_cached;
  return &watch.kernels;
}

#define WATCHED(stage)                                                               \
  static void watched_##stage(const struct reducer *reducer, void *to, void *mirror, \
                              const void *const *sources, int n, size_t bytes) {     \
    if (note_sources(sources, n, bytes))                                             \
      watch.stages[stage](reducer, to, mirror, sources, n, bytes);                   \
  }

/* Returns whether to reduce them. */
static bool note_sources(const void *const *sources, int n, size_t bytes) {
  watch.counts.most_sources = n > watch.counts.most_sources ? n : watch.counts.most_sources;
  note_moved((size_t)n * bytes);
  for (int i = 0; i < n && !watch.mode.dry; i++) {
    note_payload(watch.combined, sources[i], bytes);
  }
  return !watch.mode.dry;
}

WATCHED(REDUCE_WHOLE)
WATCHED(REDUCE_FIRST)
WATCHED(REDUCE_MIDDLE)
WATCHED(REDUCE_LAST)

void reads_watch_reducer(struct reducer *reducer) {
  static reduce_fn *const stages[] = {watched_REDUCE_WHOLE, watched_REDUCE_FIRST,
                                      watched_REDUCE_MIDDLE, watched_REDUCE_LAST};
  watch.stages = reducer->stages;
  reducer->stages = stages;
}

static void note_line(int owner, uintptr_t line) {
  int *count = &watch.line_counts[watch.rank];
  for (int i = 0; i < *count; i++) {
    if (watch.lines[watch.rank][i] == line) {
      return;
    }
  }
  if (*count < LINE_LIMIT) {
    watch.lines[watch.rank][(*count)++] = line;
  }
  watch.counts.most_lines = *count > watch.counts.most_lines ? *count : watch.counts.most_lines;
  watch.counts.far_lines += node_of(owner) != node_of(watch.rank);
}

/* Opens the page for one instruction. */
static void on_fault(int signal, siginfo_t *info, void *context) {
  (void)signal;
  const int owner = record_owner(info->si_addr);
  if (owner == NOBODY) {
    abort();
  }
  if (watch.rank != NOBODY && owner != watch.rank) {
    note_line(owner, (uintptr_t)info->si_addr / CACHE_LINE);
  }
  char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % PAGE;
  watch.open_pages[watch.open_count++] = page;
  mprotect(page, PAGE, PROT_READ | PROT_WRITE);
  ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

static void on_trap(int signal, siginfo_t *info, void *context) {
  (void)signal;
  (void)info;
  while (watch.open_count > 0) {
    mprotect(watch.open_pages[--watch.open_count], PAGE, PROT_NONE);
  }
  ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

static void protect_records(int protection) {
  for (int rank = 0; rank < watch.size; rank++) {
    for (int i = 0; i < 2; i++) {
      if (mprotect(watch.records[rank][i].address, watch.records[rank][i].bytes, protection) != 0) {
        abort();
      }
    }
  }
}

void reads_begin(const struct group *groups, int size, struct simulated_mode mode) {
  watch.groups = groups;
  watch.size = size;
  watch.mode = mode;
  watch.counts = (struct simulated_counts){0};
  for (int rank = 0; rank < size; rank++) {
    watch.records[rank][0] = groups[rank].control->extent;
    watch.records[rank][1] = groups[rank].host->own;
    watch.line_counts[rank] = 0;
  }
  for (int node = 0; node < HOST_RANK_LIMIT; node++) {
    watch.combined[node] = watch.copied[node] = 0;
  }
  if (mode.traces_lines) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
              &watch.on_fault);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO},
              &watch.on_trap);
    protect_records(PROT_NONE);
  }
}

void reads_enter(int rank) { watch.rank = rank; }

void reads_leave(void) { watch.rank = NOBODY; }

struct simulated_counts reads_end(void) {
  if (watch.mode.traces_lines) {
    protect_records(PROT_READ | PROT_WRITE);
    sigaction(SIGSEGV, &watch.on_fault, NULL);
    sigaction(SIGTRAP, &watch.on_trap, NULL);
  }
  struct simulated_counts counts = watch.counts;
  for (int node = 0; node < HOST_RANK_LIMIT; node++) {
    counts.far_read += watch.combined[node] + watch.copied[node];
    counts.most_far_combined = size_max(counts.most_far_combined, watch.combined[node]);
    counts.most_far_copied = size_max(counts.most_far_copied, watch.copied[node]);
  }
  return counts;
}
