#include "io_uring/batch.h"

#include <errno.h>
#include <string.h>

#include "io_uring/memcheck.h"
#include "io_uring/ring.h"
#include "runtime/base/error.h"
#include "runtime/base/numbers.h"
#include "runtime/base/thread.h"

static int flags_of(const struct io *io) { return io->flags | MSG_DONTWAIT | MSG_NOSIGNAL; }

/* The kernel takes longer over a list of parts than this takes to join a few bytes. */
static ssize_t send_parts(const struct io *io) {
  char joined[1024];
  const struct iovec *parts = io->parts;
  if (io->message.msg_iovlen != 2 || parts[0].iov_len + parts[1].iov_len > sizeof joined) {
    return sendmsg(io->socket, &io->message, flags_of(io));
  }
  memcpy(mempcpy(joined, parts[0].iov_base, parts[0].iov_len), parts[1].iov_base, parts[1].iov_len);
  return send(io->socket, joined, parts[0].iov_len + parts[1].iov_len, flags_of(io));
}

static void run_alone(struct io *io) {
  if (io->sending) {
    io->result = send_parts(io);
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

static void complete(struct io *io, int result) {
  io->result = result;
  size_t left = !io->sending && result > 0 ? (size_t)result : 0;
  for (const struct iovec *part = io->parts; left > 0; part++) {
    const size_t filled = size_min(left, part->iov_len);
    memcheck_mark_written(part->iov_base, filled);
    left -= filled;
  }
}

static void run_in_ring(struct io_uring *ring, struct io *ios, int count) {
  for (int i = 0; i < count; i++) {
    prepare(io_uring_get_sqe(ring), &ios[i]); /* the queue is empty between batches */
  }
  int submitted = 0;
  int error = 0;
  while (submitted < count && !error) {
    const int taken = io_uring_submit(ring);
    if (taken > 0) {
      submitted += taken;
    } else if (taken != -EINTR) {
      error = taken == 0 || taken == -EAGAIN ? ENOMEM : -taken;
    }
  }
  for (int reaped = 0; reaped < submitted;) {
    struct io_uring_cqe *completion = NULL;
    if (io_uring_wait_cqe(ring, &completion) == 0) {
      complete(io_uring_cqe_get_data(completion), completion->res);
      io_uring_cqe_seen(ring, completion);
      reaped++;
    }
  }
  if (error) { /* stale entries are queued, and must never run */
    ring_retire(error);
  }
  for (int i = submitted; i < count; i++) {
    ios[i].result = -error;
  }
}

void batch_run(bool use_ring, struct io *ios, int count) {
  /* The ring saves system calls, but two transfers are quicker without it. */
  struct io_uring *ring = use_ring && count > 2 ? ring_of_thread(BATCH_LIMIT) : NULL;
  if (ring) {
    run_in_ring(ring, ios, count);
    return;
  }
  for (int i = 0; i < count; i++) {
    run_alone(&ios[i]);
  }
}

/* A filter may allow a ring but not its use, and an old kernel lacks its socket operations. A
 * receive from no socket gets as far as EBADF only where all of it works. */
static void *try_ring(void *error) {
  struct io io = {.socket = -1, .message.msg_iovlen = 1};
  struct io_uring *ring = ring_of_thread(BATCH_LIMIT);
  if (ring) {
    run_in_ring(ring, &io, 1);
  }
  *(int *)error = ring ? (int)-io.result : errno;
  return NULL;
}

/* On a thread of its own, since a ring lasts as long as its thread. */
flocc_status batch_probe_ring(void) {
  pthread_t thread;
  int error = 0;
  TRY(thread_start(&thread, "flocc-probe", try_ring, &error));
  pthread_join(thread, NULL);
  return error == EBADF ? FLOCC_OK : error_system(error, "the kernel refuses io_uring");
}
