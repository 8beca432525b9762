/* How ranks find each other during flocc_init: an identity, and an allgather over some store. */
#pragma once

#include <netinet/in.h>

#include "runtime/base/settings.h"
#include "runtime/config/options.h"

enum { JOB_KEY_SIZE = 32 };

struct identity {
  int rank, size;
  /* Derived from the secret and this meeting: the same on all ranks, and on no other flocc_init. */
  uint8_t key[JOB_KEY_SIZE];
  /* This rank's address towards the rendezvous, if that tells one; else AF_UNSPEC. */
  struct sockaddr_storage route;
};

struct meeting;

/* Returns once this rank has met all others. Waits here and below end at [runtime] timeout, naming
 * the missing ranks, or soon after a rank is seen to have died. */
flocc_status meeting_open(const struct meeting_options *options, const struct settings *settings,
                          struct identity *identity, struct meeting **meeting);
/* Gathers `bytes` from every rank; they may be 0. A rank that cannot go on passes its failed status
 * as `mine`, with the sentence in error_last(); every rank then returns that failure. */
flocc_status meeting_allgather(struct meeting *meeting, flocc_status mine, const void *send,
                               void *recv, size_t bytes);
/* Leaves nothing behind. NULL is allowed. */
void meeting_close(struct meeting *meeting);
