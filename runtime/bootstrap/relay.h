/* A meeting over somebody else's allgather, which is private to the job: the caller's, or PMIx. */
#pragma once

#include "runtime/bootstrap/channel.h"

struct relay {
  struct channel channel;
  const struct plan *plan;
  /* All ranks pass the same number of bytes, never 0. */
  flocc_status (*allgather)(struct relay *relay, const void *send, void *recv, size_t bytes);
};

/* The opener has set `plan`, `allgather` and the channel's `close`. */
flocc_status relay_join(struct relay *relay, struct identity *identity);
