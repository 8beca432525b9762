/* Starting the ranks of a job on this host. */
#pragma once

#include <stdbool.h>

enum { MAX_LOCAL_RANKS = 1024 };

struct launch {
  int ranks;
  bool keep_going; /* a failed rank does not end the others */
  bool unpinned;
};

/* Forks the ranks and returns in each, with its rank, ready for flocc_init. The calling process
 * never returns: it exits with the job's status once no process of the job is left. Call it before
 * any thread is started. */
int become_ranks(struct launch launch);

/* For a command with an optional -n (0: not given). Without it, a process that a launcher started
 * stays the rank it is, and any other becomes a rank for each physical core, and at least two. */
void become_ranks_unless_launched(int ranks);

/* Whether a launcher's variables make this process a rank. */
bool launched_as_rank(void);
