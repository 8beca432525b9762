/* What the communicators of one flocc_init share. It lives as long as one of them does. */
#pragma once

#include <sched.h>

#include "runtime/base/lock.h"
#include "runtime/comm/pool.h"
#include "runtime/message/messenger.h"
#include "runtime/net/net.h"
#include "runtime/observe/observer.h"
#include "runtime/topology/topology.h"
#include "shm/kernels/reduce.h"

enum { USER_OP_LIMIT = 256, FIRST_USER_OP = 1024 };

struct world {
  int rank, size;
  unsigned generation; /* of fork_generation: another value means this is a forked child */
  const struct kernels *kernels, *short_kernels;
  struct topology topology;
  const int *clusters; /* by rank; in the arena */
  struct host host;
  struct link *network_link;
  struct net *net; /* NULL on one host */
  struct trace *trace;
  _Atomic int64_t bucket_empty_at; /* see progress/backoff.c */
  _Atomic uint8_t *liveness;       /* by rank, for host-mates: enum liveness */

  /* Guards the messenger, the request queues, the host's control blocks and what follows. */
  struct lock lock;
  int references;
  int requests; /* that the user holds */
  struct request_pool pool;
  unsigned fast_waits; /* see may_wait_fast */
  struct messenger *messenger;
  struct flocc_comm *busy; /* the communicators with queued collectives */
  struct buffers *buffers;
  struct progress_thread *progress_thread;
  _Atomic int user_op_count;
  struct user_op user_ops[USER_OP_LIMIT];

  struct settings settings;
};

/* Holds one reference. Also after a failure, *world is NULL or must be released. */
flocc_status world_create(const struct settings *settings, int rank, int size,
                          struct world **world);
/* Once the host is connected. network is NULL on one host. */
flocc_status world_open_messenger(struct world *world, struct link *network);
void world_free(struct world *world);

static inline bool world_lock_is_wanted(struct world *world) {
  return lock_is_wanted(&world->lock);
}

static inline bool world_try_lock(struct world *world) { return lock_try(&world->lock); }
static inline void world_lock(struct world *world) { lock_take(&world->lock); }
static inline void world_unlock(struct world *world) { lock_give(&world->lock); }

/* For a thread that takes the lock again and again, between two turns. */
static inline void world_let_waiters_in(struct world *world) {
  while (world_lock_is_wanted(world)) {
    sched_yield();
  }
}

static inline struct bell *world_bell(const struct world *world) {
  return host_bell(&world->host, world->host.index);
}

/* Asks the kernel about this host's ranks; the service thread keeps the others up to date. */
void world_update_liveness(struct world *world);
enum liveness world_liveness(const struct world *world, int rank);

/* Whether a wait begins by spinning, or must leave the core to other ranks at once. */
static inline bool world_spins(const struct world *world) {
  const enum waiting waiting = world->settings.runtime.waiting;
  return waiting == WAITING_SPIN ||
         (waiting == WAITING_AUTO && !world->host.machine.oversubscribed);
}

enum { FAST_WAITS_PER_POLL = 64 };

/* With the world's lock, before a wait looks at one ring alone. False once in a while, so that a
 * run of such waits does not starve the other requests and senders. */
static inline bool may_wait_fast(struct world *world) {
  return ++world->fast_waits % FAST_WAITS_PER_POLL != 0;
}
