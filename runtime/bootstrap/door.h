/* Rank 0's listening socket, and the connections that have yet to prove themselves. Jobs that have
 * one secret and one port take turns to hold it. */
#pragma once

#include <poll.h>

#include "runtime/bootstrap/venue.h"

struct visitor {
  struct handshake handshake;
  int64_t arrival;
};

struct door {
  const struct plan *plan;
  struct badge badge;
  struct addresses addresses;
  int listener;
  bool wanted;         /* another job's rank 0 waits for the port */
  int64_t opened;      /* when this turn began */
  int64_t resting;     /* no listening or accepting before then */
  int64_t blocked;     /* since when something unknown holds the port, or NEVER */
  int count, capacity; /* of visitors, oldest first */
  struct visitor *visitors;
};

/* Takes over the connection of a worker of this job. */
typedef flocc_status (*admit_fn)(void *context, int fd, const struct badge *badge);

/* door_close is due even if this fails. */
flocc_status door_open(struct door *door, const struct plan *plan);
/* Fills in at most door_poll_limit entries, and returns how many. Shortens *wake if it has to. */
int door_polls(const struct door *door, struct pollfd *polls, int64_t *wake);
int door_poll_limit(const struct plan *plan);
/* Acts on the entries of door_polls. */
flocc_status door_step(struct door *door, const struct pollfd *polls, admit_fn admit,
                       void *context);
/* May be repeated. */
void door_close(struct door *door);
