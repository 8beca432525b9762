/* The ranks of one flocc_init that share an arena. An index counts them in rank order. */
#pragma once

#include <stdalign.h>

#include "runtime/base/cpu.h"
#include "shm/arena.h"
#include "shm/bell.h"

enum { ACTIVITY_TEXT_SIZE = 256 };

struct caches {
  size_t core;    /* the largest cache that a core has to itself */
  size_t shared;  /* one cache of the last level */
  size_t sharers; /* the CPUs that share one of those */
};

/* What schedules may depend on. Ranks can see different /proc and /sys, so the host's first rank
 * decides it for all. It has no padding: schedule_digest hashes its bytes. */
struct machine {
  struct caches caches;
  uint64_t oversubscribed; /* its kernel runs more of the ranks than they have cores */
  struct cpu cpu;
};

/* What a rank shows its host, in the arena. */
struct host_rank {
  alignas(CACHE_LINE) struct bell bell;

  alignas(CACHE_LINE) int32_t rank, size; /* in the flocc_init */
  int32_t pid;                            /* as the rank itself sees it */
  uint64_t pid_namespace;                 /* its inode, or 0 */
  uint64_t probe_address, probe_value;    /* lets a peer check that it can read this process */
  struct machine machine;
  _Atomic bool reads_peers;       /* process_vm_readv is on, and works on all of them */
  _Atomic uint8_t finished;       /* it has destroyed all its communicators */
  _Atomic uint64_t first_control; /* the offset of its first struct control_block, or 0 */

  /* For `flocc status`, from a wait that has stalled. The text may be torn. */
  _Atomic int64_t waiting_since; /* 0 while no wait is stalled */
  char waiting_in[ACTIVITY_TEXT_SIZE], waiting_for[ACTIVITY_TEXT_SIZE];

  /* The shared-memory link's own, by the sender's index. */
  alignas(CACHE_LINE) _Atomic uint64_t doorbells[HOST_RANK_LIMIT / 64];
  _Atomic uint64_t rings[HOST_RANK_LIMIT];
};

struct host_peer {
  int rank;
  int numa_node, socket, cache; /* each -1 unless the rank is confined to one; cache: an L3 */
  int pid;                      /* as this process sees it; 0 if it does not */
  int exit_fd; /* polls ready once its process has ended; -1 for a rank in this process */
  struct host_rank *shared;
};

struct host {
  struct arena *arena;
  const struct settings *settings;
  struct placement placement;
  struct machine machine;
  bool short_of_quota; /* this rank's CPU quota is less than a core for each rank of the host */
  int index, size;
  struct host_peer *peers; /* by index, this rank included */
  struct extent own;
  struct control_block *controls, *retired; /* this rank's, in use and awaiting their last reader */
};

/* The caller has set arena, machine, index, size and peers (from malloc, all but `shared`), which
 * the host now owns. Publishes this rank. */
flocc_status host_open(struct host *host, const struct settings *settings, int job_size);
/* Once every rank of the host has returned from host_open. Takes the first rank's machine. */
flocc_status host_connect(struct host *host);
/* Marks this rank finished. Safe at any stage after zeroing. */
void host_close(struct host *host);

/* Sets dead[index] for each rank whose process ended before it had finished; true if there is one.
 */
bool host_find_dead(const struct host *host, bool *dead);

/* Copies from the address space of the rank at `index`. Returns 0 or an errno value. */
int host_read(const struct host *host, int index, void *to, uint64_t from, size_t bytes);

static inline struct bell *host_bell(const struct host *host, int index) {
  return &host->peers[index].shared->bell;
}
