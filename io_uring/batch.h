/* Socket transfers that enter the kernel together.
 *
 * None of them waits: each moves what the socket has room or data for, and has completed when
 * batch_run returns. So the kernel never holds a buffer between calls, any thread may make the next
 * one, and no completion interrupts a thread that has gone back to its own work. */
#pragma once

#include <flocc.h>
#include <stdbool.h>
#include <sys/socket.h>

enum { BATCH_LIMIT = 32, IO_PART_LIMIT = 32 };

struct io {
  int socket;
  bool sending;
  int flags;
  ssize_t result;        /* bytes, or a negated errno value */
  struct msghdr message; /* its msg_iov is `parts` */
  struct iovec parts[IO_PART_LIMIT];
};

struct ring;

flocc_status ring_open(struct ring **ring);
/* NULL is allowed. */
void ring_close(struct ring *ring);

/* Runs at most BATCH_LIMIT transfers in order; without a ring, by one system call each. */
void batch_run(struct ring *ring, struct io *ios, int count);
