/* A message of fixed size on a Unix socket, with descriptors attached. */
#pragma once

#include <stddef.h>

enum { PARCEL_FD_LIMIT = 128 };

struct parcel {
  int count;
  int fds[PARCEL_FD_LIMIT];
};

/* Both return 0 or an errno value, and never wait for the other end. EPIPE means that it has gone,
 * or sent something else. Descriptors are received only along with 0. */
int parcel_send(int socket, const void *message, size_t bytes, const struct parcel *parcel);
int parcel_receive(int socket, void *message, size_t bytes, struct parcel *parcel);
/* Closes the descriptors that are not -1. */
void parcel_discard(struct parcel *parcel);
