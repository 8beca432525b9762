/* The link between the ranks of a host. A frame counts as sent once it is in the arena, where it
 * stays readable whatever becomes of its sender. The link does not notice a death. */
#pragma once

#include "runtime/base/link.h"
#include "shm/host.h"

/* Reserves nothing yet. The host outlives the link, and is connected before the first send. */
flocc_status shm_link_open(struct host *host, struct link **link);
/* Whether the rank is one of the host's. */
bool shm_link_reaches(const struct link *link, int rank);

/* This rank's ends of the two rings that it shares with one peer; see pair.h. From now on they
 * copy with these kernels. */
struct pair;
struct kernels;
struct pair *shm_link_pair(struct link *link, int rank, const struct kernels *kernels);

/* The next poll passes over the rings from which pair_take has taken a frame since the last. */
void shm_link_skip_busy_rings(struct link *link);

enum { SHORT_WORDS = 4 };

/* A frame whose later words are 0, and which travels in one piece. */
struct short_frame {
  uint64_t words[SHORT_WORDS];
  const void *payload;
  size_t bytes;
  unsigned buffer; /* set by the link, in a frame that has come */
};
