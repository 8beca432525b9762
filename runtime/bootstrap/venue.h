/* What both ends of the built-in rendezvous know about its socket. */
#pragma once

#include "runtime/bootstrap/channel.h"

/* The greeting of either end. */
struct badge {
  uint8_t job[JOB_ID_SIZE];
  int32_t rank, size;
  int64_t pid;
  uint8_t seed[32]; /* rank 0's makes this meeting's key */
};
_Static_assert(sizeof(struct badge) <= GREETING_SIZE, "a badge is a greeting");

struct badge badge_make(const struct plan *plan);
bool badge_is_of_job(const struct badge *badge, const struct plan *plan);

flocc_status venue_addresses(const struct plan *plan, struct addresses *addresses);
/* Without a secret, a Unix socket is for this user only. */
bool venue_trusts(const struct plan *plan, int fd);
/* Connects and shakes hands, leaving handshake->fd open only after HANDSHAKE_DONE. Gives up at the
 * deadline, or after `patience` without a byte. Fails only for a cause on this side. */
flocc_status venue_knock(const struct plan *plan, const struct sockaddr_storage *address,
                         const struct badge *badge, int64_t patience, int64_t deadline,
                         struct handshake *handshake);
/* Whether `flocc run` says that the rank's process has ended. */
bool venue_rank_ended(const struct plan *plan, int rank);
