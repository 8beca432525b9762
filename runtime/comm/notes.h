/* What a seat shows a host, told to the other hosts through the service thread. All of this does
 * nothing for a communicator on one host. */
#pragma once

#include "runtime/comm/comm.h"

/* The latest about a member on another host. */
struct news {
  bool fresh; /* it came after the last notes_ask */
  struct standing standing;
};

struct net_listener notes_listener(struct world *world);

void notes_subscribe(flocc_comm *comm);
void notes_unsubscribe(flocc_comm *comm);

void notes_send_notice(flocc_comm *comm, const struct notice *notice);
/* After this rank has rejected a call or left: the others cannot wait to be asked for that. */
void notes_send_standing(flocc_comm *comm);
/* Has every member send this rank its standing. */
void notes_ask(flocc_comm *comm);

struct news notes_read(flocc_comm *comm, int rank);
