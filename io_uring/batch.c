#include "io_uring/batch.h"

#include <errno.h>
#include <liburing.h>
#include <stdlib.h>

#include "runtime/base/error.h"

struct ring {
  struct io_uring queues;
  int error; /* once submission has failed, stale entries are queued and must never run */
};

static int flags_of(const struct io *io) { return io->flags | MSG_DONTWAIT | MSG_NOSIGNAL; }

static void run_alone(struct io *io) {
  if (io->sending) {
    io->result = sendmsg(io->socket, &io->message, flags_of(io));
  } else if (io->message.msg_iovlen == 1) {
    io->result = recv(io->socket, io->parts[0].iov_base, io->parts[0].iov_len, flags_of(io));
  } else {
    io->result = recvmsg(io->socket, &io->message, flags_of(io));
  }
  if (io->result < 0) {
    io->result = -errno;
  }
}

static void prepare(struct io_uring_sqe *entry, struct io *io) {
  if (io->sending) {
    io_uring_prep_sendmsg(entry, io->socket, &io->message, (unsigned)flags_of(io));
  } else if (io->message.msg_iovlen == 1) {
    io_uring_prep_recv(entry, io->socket, io->parts[0].iov_base, io->parts[0].iov_len,
                       flags_of(io));
  } else {
    io_uring_prep_recvmsg(entry, io->socket, &io->message, (unsigned)flags_of(io));
  }
  io_uring_sqe_set_data(entry, io);
}

static void run_in_ring(struct ring *ring, struct io *ios, int count) {
  int submitted = 0;
  for (int i = 0; i < count && !ring->error; i++) {
    prepare(io_uring_get_sqe(&ring->queues), &ios[i]); /* the queue is empty between batches */
  }
  while (submitted < count && !ring->error) {
    const int taken = io_uring_submit(&ring->queues);
    if (taken > 0) {
      submitted += taken;
    } else if (taken != -EINTR) {
      ring->error = taken == 0 || taken == -EAGAIN ? ENOMEM : -taken;
    }
  }
  for (int i = submitted; i < count; i++) {
    ios[i].result = -ring->error;
  }
  while (submitted > 0) {
    struct io_uring_cqe *completion = NULL;
    if (io_uring_wait_cqe(&ring->queues, &completion) == 0) {
      ((struct io *)io_uring_cqe_get_data(completion))->result = completion->res;
      io_uring_cqe_seen(&ring->queues, completion);
      submitted--;
    }
  }
}

void batch_run(struct ring *ring, struct io *ios, int count) {
  /* The ring saves system calls, but a lone transfer is quicker without it. */
  if (ring && count > 1) {
    run_in_ring(ring, ios, count);
    return;
  }
  for (int i = 0; i < count; i++) {
    run_alone(&ios[i]);
  }
}

/* A filter may allow a ring but not its use, and an old kernel lacks its socket operations. A
 * receive from no socket gets as far as EBADF only where all of it works. */
static int try_ring(struct ring *ring) {
  struct io io = {.socket = -1, .message.msg_iovlen = 1};
  run_in_ring(ring, &io, 1);
  return io.result == -EBADF ? 0 : (int)-io.result;
}

flocc_status ring_open(struct ring **ring) {
  struct ring *made = calloc(1, sizeof *made);
  if (!made) {
    return error_system(ENOMEM, "cannot set up io_uring");
  }
  int error = -io_uring_queue_init(BATCH_LIMIT, &made->queues, 0);
  if (error) {
    free(made);
  } else if ((error = try_ring(made))) {
    ring_close(made);
  } else {
    *ring = made;
    return FLOCC_OK;
  }
  return error_system(error, "the kernel refuses io_uring");
}

void ring_close(struct ring *ring) {
  if (ring) {
    io_uring_queue_exit(&ring->queues);
    free(ring);
  }
}
