/* Collectives of a communicator that spans hosts, one at a time, under the world's lock. No rank
 * completes a call before every rank has entered it with the same signature. */
#pragma once

#include "runtime/base/call.h"
#include "runtime/message/messenger.h"
#include "shm/collective.h"

/* Whatever is pointed to outlives the network. */
struct network_parts {
  const struct settings *settings;
  int rank, size;
  const int *members;          /* by rank: its rank in the flocc_init */
  const int *hosts, *clusters; /* by rank in the flocc_init: equal where ranks share one */
  struct group *group;         /* the ranks on this host, in rank order */
  struct channel *channel;
};

struct network;

/* Takes little memory until it is used. */
flocc_status network_open(const struct network_parts *parts, struct network **network);
/* NULL is allowed. After a failure, channel_cancel comes first. */
void network_close(struct network *network);

/* The call must stay in place until it ends. May allocate, but not in steady state. */
flocc_status network_start(struct network *network, const struct call *call);
/* Does not poll the messenger. */
enum step network_step(struct network *network);
/* Grows whenever the running call advances; the deadline counts from the last time it did. */
uint64_t network_progress(const struct network *network);
