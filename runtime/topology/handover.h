/* Passes a host's arena, and a pidfd for each of its processes, over abstract Unix sockets.
 *
 * Every rank listens under a random name and publishes it on its card. A rank then applies to the
 * lowest rank that it can reach, its leader. Since the meeting stands between applying and
 * answering, the leader finds all applications waiting, and never waits for a stranger. The random
 * part of the reader's card is the challenge that each message answers with the job's key. */
#pragma once

#include <sched.h>

#include "runtime/bootstrap/process.h"
#include "runtime/topology/topology.h"

/* What a rank tells all others. */
struct card {
  uint8_t challenge[16]; /* also names its socket */
  struct process process;
  int32_t numa_node, listens;
  cpu_set_t cpus;
};

struct handover {
  const struct identity *identity;
  const struct card *cards; /* by rank */
  struct host *host;
  int64_t timeout;
  int listener, leader_fd;
  int leader; /* a rank */
};

flocc_status handover_listen(struct handover *handover, const struct card *card);
/* Once the cards are known: sets the leader, which may be this rank. */
flocc_status handover_apply(struct handover *handover);
/* Once all ranks have applied and host->peers is filled in. A rank whose counterpart went away
 * returns FLOCC_OK unfinished, and leaves it to the meeting to tell why. */
flocc_status handover_lead(struct handover *handover);
flocc_status handover_follow(struct handover *handover);
