/* Which transports work here, and which one serves each pair of ranks. */
#pragma once

#include "runtime/net/roster.h"

/* Why two ranks do not try verbs. Both find one, or neither does. */
enum obstacle {
  OBSTACLE_NONE,
  OBSTACLE_HERE,
  OBSTACLE_THERE,
  OBSTACLE_CLUSTER,
  OBSTACLE_FABRIC,
  OBSTACLE_HANDSHAKE, /* they did try */
  OBSTACLE_COUNT
};

struct transports {
  struct backend *tcp;
  struct backend *verbs;        /* or NULL */
  enum transport tcp_transport; /* io_uring or socket */
  char reasons[OBSTACLE_COUNT][ERROR_TEXT_SIZE];
};

/* Fails if a forced transport cannot work on this rank. They start zeroed, and can be closed either
 * way. */
flocc_status transports_open(struct transports *transports, const struct backend_parts *parts,
                             struct backend_card *verbs_card);
void transports_close(struct transports *transports);

enum obstacle transports_obstacle(const struct roster *roster, int peer);
/* Fails if verbs is forced, and this rank cannot try it with some rank of its cluster. */
flocc_status transports_check(const struct transports *transports, const struct roster *roster);
