#include "tools/cli/pinning.h"

#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/fatal.h"

#define CPU_FOLDER "/sys/devices/system/cpu/cpu%d/"

typedef cpu_set_t cpu_mask[MAX_CPUS / CPU_SETSIZE];

static int first_cpu_in(int cpu, const char *list, int otherwise) {
  char path[128], text[16];
  snprintf(path, sizeof path, CPU_FOLDER "%s", cpu, list);
  FILE *file = fopen(path, "re");
  if (!file) return otherwise;
  const int first = fgets(text, sizeof text, file) ? (int)strtol(text, NULL, 10) : otherwise;
  fclose(file);
  return first;
}

static int node_of(int cpu) {
  char pattern[128];
  snprintf(pattern, sizeof pattern, CPU_FOLDER "node[0-9]*", cpu);
  glob_t found;
  if (glob(pattern, 0, NULL, &found)) return 0;
  const int node = (int)strtol(strrchr(found.gl_pathv[0], '/') + strlen("/node"), NULL, 10);
  globfree(&found);
  return node;
}

static struct placement *allowed_cpus(void) {
  struct placement *placement = allocate(1, sizeof *placement);
  cpu_mask allowed;
  if (sched_getaffinity(0, sizeof allowed, allowed)) return placement;
  for (int id = 0; id < MAX_CPUS; id++) {
    if (!CPU_ISSET_S(id, sizeof allowed, allowed)) continue;
    placement->cpus[placement->count++] = (struct cpu){
        .node = node_of(id),
        .cache = first_cpu_in(id, "cache/index3/shared_cpu_list", 0),
        .core = first_cpu_in(id, "topology/thread_siblings_list", id),
        .id = id,
    };
  }
  return placement;
}

static int by_place(const void *left, const void *right) {
  const struct cpu *a = left, *b = right;
  if (a->node != b->node) return a->node - b->node;
  if (a->cache != b->cache) return a->cache - b->cache;
  return a->core != b->core ? a->core - b->core : a->id - b->id;
}

/* Sorts the CPUs by place, lists how many each core has, and returns the number of cores. */
static int group_by_core(struct placement *placement, int threads[MAX_CPUS]) {
  struct cpu *cpus = placement->cpus;
  qsort(cpus, placement->count, sizeof *cpus, by_place);
  int cores = 0;
  for (int i = 0; i < placement->count; i++) {
    if (i == 0 || cpus[i].core != cpus[i - 1].core) threads[cores++] = 0;
    threads[cores - 1]++;
  }
  return cores;
}

static void share_cores(struct cpu *cpu, const int *threads, int cores, int ranks) {
  for (int core = 0; core < cores; core++) {
    for (int thread = 0; thread < threads[core]; thread++) cpu++->rank = core * ranks / cores;
  }
}

/* No core takes a further rank while one with fewer ranks has a thread to spare. */
static void split_cores(struct cpu *cpu, const int *threads, int cores, int ranks) {
  int tenants[MAX_CPUS] = {0};
  for (int core = 0, housed = 0; housed < ranks; core = (core + 1) % cores) {
    if (tenants[core] == threads[core]) continue;
    tenants[core]++;
    housed++;
  }
  for (int core = 0, first = 0; core < cores; first += tenants[core++]) {
    for (int thread = 0; thread < threads[core]; thread++) {
      cpu++->rank = first + thread * tenants[core] / threads[core];
    }
  }
}

void share_cpus(struct placement *placement, int ranks) {
  int threads[MAX_CPUS];
  const int cores = group_by_core(placement, threads);
  if (cores) (ranks <= cores ? share_cores : split_cores)(placement->cpus, threads, cores, ranks);
}

struct placement *place_ranks(int ranks) {
  struct placement *placement = allowed_cpus();
  if (ranks > placement->count) {
    free(placement);
    return NULL;
  }
  share_cpus(placement, ranks);
  return placement;
}

void pin_rank(const struct placement *placement, int rank) {
  cpu_mask share = {0};
  for (int i = 0; i < placement->count; i++) {
    if (placement->cpus[i].rank == rank) CPU_SET_S(placement->cpus[i].id, sizeof share, share);
  }
  if (sched_setaffinity(0, sizeof share, share)) complain("rank %d runs unpinned: %m", rank);
}

int allowed_cores(void) {
  struct placement *placement = allowed_cpus();
  int threads[MAX_CPUS];
  const int cores = group_by_core(placement, threads);
  free(placement);
  return cores;
}
