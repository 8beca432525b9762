/* A communicator. */
#pragma once

#include "runtime/algorithms/network.h"
#include "runtime/comm/world.h"
#include "shm/group.h"

struct wait_hook {
  flocc_wait_hook_fn function;
  void *context;
  int64_t interval;
};

struct flocc_comm {
  struct world *world;
  int rank, size;
  uint64_t calls;            /* collectives issued, rejected ones included */
  struct network *network;   /* NULL if all members share this host */
  struct observer *observer; /* NULL when off */
  _Atomic int queued;        /* collectives in the queue; at 0 the issuing thread owns the group */
  struct group group;

  uint64_t id;  /* the same on all members, and on no other communicator of the world */
  int *members; /* by rank: its rank in the flocc_init */
  struct channel *channel;
  struct wait_hook hook;

  /* Under the world's lock. */
  struct flocc_request *first, *last;
  struct flocc_comm *next_busy;
  int references; /* the user's, and one for each request */
  bool failed, destroyed;
  struct failure failure;

  /* Under the world's notes_lock. */
  struct flocc_comm *next;
  struct standing *standings; /* by rank: the latest news of members on other hosts */
};

/* Local, and called without the world's lock. seats[r] is the arena offset of rank r's seat, and is
 * used only for ranks on this host. `seat` is this rank's, from seat_reserve, and is taken over
 * even on failure. The new communicator inherits parent's wait hook; parent may be NULL. */
flocc_status comm_create(struct world *world, const flocc_comm *parent, uint64_t id,
                         const int *members, const uint64_t *seats, int size, struct seat *seat,
                         flocc_comm **comm);

/* FLOCC_ERR_ARGUMENT for NULL, or in a forked child. */
flocc_status comm_check(const flocc_comm *comm);

/* The rest need the world's lock. */

/* FLOCC_OK, or the communicator's sticky failure, which a peer may just have published. */
flocc_status comm_health(flocc_comm *comm);
/* Fails the communicator on all ranks with error_last(), unless it has failed already, and returns
 * the failure that sticks. No request touches its buffers afterwards. */
flocc_status comm_fail(flocc_comm *comm);
/* FLOCC_ERR_PEER_LOST naming the rank if it has died, FLOCC_ERR_MISMATCH if it has destroyed the
 * communicator, else FLOCC_OK. Sets the error, and fails nothing. */
flocc_status comm_check_peer(flocc_comm *comm, int rank);
/* Appends "rank 3 (last entered call 7, barrier())". */
void comm_describe_peer(flocc_comm *comm, int rank, char *text, size_t size);
