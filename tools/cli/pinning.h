/* Sharing out the CPUs that this process may use among ranks. */
#pragma once

enum { MAX_CPUS = 8192 };

/* A hardware thread. Its core and last-level cache are named by their lowest CPU. */
struct cpu {
  int node, cache, core, id;
  int rank;
};

struct placement {
  int count;
  struct cpu cpus[MAX_CPUS];
};

/* Gives every CPU to one of the ranks, which are no more than the CPUs. Ranks get whole cores while
 * there are enough, and neighbouring ranks get neighbouring cores. Reorders the CPUs. */
void share_cpus(struct placement *placement, int ranks);

/* The allowed CPUs, shared out; NULL if the ranks do not fit. The caller frees it. */
struct placement *place_ranks(int ranks);
/* Confines the calling process to that rank's share. */
void pin_rank(const struct placement *placement, int rank);
/* The number of physical cores with an allowed CPU. */
int allowed_cores(void);
