#include "io_uring/connection.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "runtime/base/clock.h"
#include "runtime/base/fork.h"

#define LOAN_PATIENCE (200 * MILLISECOND)

struct host_text {
  char text[INET6_ADDRSTRLEN + 16];
};

static struct host_text host_text(const struct sockaddr_storage *address) {
  struct host_text host = {"?"};
  getnameinfo((const struct sockaddr *)address, sizeof *address, host.text, sizeof host.text, NULL,
              0, NI_NUMERICHOST);
  return host;
}

/* Now, because a socket that has been reset no longer knows its peer. True if both ends have the
 * same address. */
static bool name_ends(struct connection *connection) {
  struct sockaddr_storage mine = {0};
  struct sockaddr_storage theirs = {0};
  getsockname(connection->socket, (struct sockaddr *)&mine, &(socklen_t){sizeof mine});
  getpeername(connection->socket, (struct sockaddr *)&theirs, &(socklen_t){sizeof theirs});
  const struct host_text from = host_text(&mine), to = host_text(&theirs);
  text_append(connection->ends, sizeof connection->ends, "from %s to %s", from.text, to.text);
  connection->mtu = socket_path_mtu(connection->socket);
  return strcmp(from.text, to.text) == 0;
}

/* Leaves the thread's last error alone: this may happen within a call that succeeds. */
static void break_off(struct connection *connection, int error, const char *what) {
  struct failure why = {.status = FLOCC_ERR_PEER_LOST};
  text_append(why.text, sizeof why.text, "rank %d's connection to rank %d (%s) ",
              connection->parts->rank, connection->reader.peer, connection->ends);
  const bool stalled = atomic_load(&connection->stalled);
  if (stalled) {
    text_append(why.text, sizeof why.text,
                "has delivered nothing for %g s, though that rank has room",
                (double)stall_patience(connection->parts->settings->net.liveness) / SECOND);
  } else if (error) {
    char meaning[128];
    text_append(why.text, sizeof why.text, "%s: %s", what,
                strerror_r(error, meaning, sizeof meaning));
  } else {
    text_append(why.text, sizeof why.text, "%s", what);
  }
  /* The other two are how a stall shows at the end that receives. */
  if (stalled || error == ECONNRESET || error == ETIMEDOUT) {
    text_append(why.text, sizeof why.text,
                "; if that rank still runs, the path probably drops packets as large as the MTU "
                "(%u bytes here), or a firewall has cut the connection",
                connection->mtu);
  }
  connection_close(connection, &why);
}

static bool watch(struct connection *connection, int operation, bool output) {
  struct epoll_event event = {.events = EPOLLIN | (output ? EPOLLOUT : 0), .data.ptr = connection};
  connection->watches_output = output;
  return epoll_ctl(connection->epoll, operation, connection->socket, &event) == 0;
}

bool connection_open(struct connection *connection) {
  /* Within a machine there is no network to share, and BBR's pacing would only hold data back. Reno
   * is in every kernel, and allowed to every user. */
  if (name_ends(connection)) {
    setsockopt(connection->socket, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
  }
  if (connection->parts->settings->net.zero_copy) {
    writer_allow_loans(&connection->writer, connection->socket);
  }
  if (connection->parts->settings->net.liveness) {
    stall_keep_alive(connection->socket, connection->parts->settings->net.liveness);
  }
  if (!watch(connection, EPOLL_CTL_ADD, false)) {
    break_off(connection, errno, "cannot be watched");
  }
  return connection->socket >= 0;
}

/* Unread input would turn the close into a reset, which drops unsent output. */
static void drop_input(int socket) {
  char untouched[PAGE]; /* MSG_TRUNC copies nothing, but memory checkers want a buffer */
  int unread = 0;
  ioctl(socket, SIOCINQ, &unread);
  while (unread > 0 && recv(socket, untouched, sizeof untouched, MSG_TRUNC | MSG_DONTWAIT) > 0) {
    unread -= (int)sizeof untouched;
  }
}

void connection_close(struct connection *connection, const struct failure *why) {
  if (connection->socket < 0) {
    return;
  }
  if (writer_has_loans(&connection->writer)) { /* only a reset takes the pages back */
    const struct linger reset = {.l_onoff = 1};
    setsockopt(connection->socket, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  } else {
    drop_input(connection->socket);
  }
  watch(connection, EPOLL_CTL_DEL, false);
  pthread_mutex_lock(connection->lock);
  fd_close(&connection->socket);
  pthread_mutex_unlock(connection->lock);
  connection->reader.place = NULL;
  connection_settle(connection);
  if (why) {
    connection->sink->closed(connection->sink->context, connection->reader.peer, why);
  }
}

bool connection_settle(struct connection *connection) {
  struct writer *writer = &connection->writer;
  if (connection->socket < 0) {
    const bool any = send_queue_fail(&writer->written, connection->sink);
    return send_queue_fail(&writer->waiting, connection->sink) || any;
  }
  if (writer_has_loans(writer)) {
    writer_collect_loans(writer, connection->socket);
  }
  return writer_settle(writer, connection->sink);
}

static bool is_transient(ssize_t result) { return result == -EAGAIN || result == -EINTR; }

bool connection_wrote(struct connection *connection, const struct io *io) {
  connection->full = io->result == -EAGAIN;
  if (connection->socket < 0 || is_transient(io->result)) {
    return false;
  }
  if (io->result > 0) {
    writer_advance(&connection->writer, io);
    writer_settle(&connection->writer, connection->sink);
    if (connection->watches_output && !connection->writer.waiting.first) {
      watch(connection, EPOLL_CTL_MOD, false);
    }
  } else if (io->flags & MSG_ZEROCOPY) { /* past RLIMIT_MEMLOCK, or memory that cannot be pinned */
    connection->writer.loans.allowed = false;
  } else {
    connection->write_error = (int)-io->result;
    shutdown(connection->socket, SHUT_RDWR); /* reads now end once the input has been taken */
  }
  return true;
}

bool connection_read(struct connection *connection, const struct io *io) {
  if (connection->socket < 0 || is_transient(io->result)) {
    return false;
  }
  if (io->result > 0) {
    const char *scratch = io->parts[io->message.msg_iovlen - 1].iov_base;
    if (!reader_take(&connection->reader, connection->sink, scratch, (size_t)io->result)) {
      break_off(connection, 0, "brought a frame that is too long");
    }
  } else {
    const int error = io->result < 0 ? (int)-io->result : connection->write_error;
    break_off(connection, error, error ? "broke" : "was closed by that rank");
  }
  return true;
}

bool connection_arm(struct connection *connection) {
  if (connection->socket < 0) {
    return !connection_has_sends(connection);
  }
  return !connection->writer.waiting.first ||
         (connection->full &&
          (connection->watches_output || watch(connection, EPOLL_CTL_MOD, true)));
}

/* Lent pages are read until the peer has acknowledged them. Rather than let it take in what the
 * caller writes there next, a connection that does not return them soon is reset. */
bool connection_released(struct connection *connection) {
  struct writer *writer = &connection->writer;
  if (connection->release_deadline != 0 && connection->socket >= 0) {
    writer_collect_loans(writer, connection->socket);
    if ((int32_t)(writer->loans.oldest - connection->release_at) < 0) {
      if (clock_now() < connection->release_deadline) {
        return false;
      }
      break_off(connection, 0, "was reset to cancel a zero-copy send");
    }
  }
  connection->release_deadline = 0;
  return true;
}

void connection_withdraw(struct connection *connection, struct link_send *send) {
  struct writer *writer = &connection->writer;
  if (writer_has_loans(writer)) {
    connection->release_at = writer->loans.next;
    connection->release_deadline = clock_now() + LOAN_PATIENCE;
  }
  if (send_queue_remove(&writer->written, send)) {
    writer->written_start += sizeof send->frame + send->frame.bytes;
    send_complete(send, connection->sink, true);
  } else if (connection->socket >= 0 && send_queue_keep_copy(&writer->waiting, send)) {
    send_complete(send, connection->sink, true);
  } else if (send_queue_remove(&writer->waiting, send)) {
    send_complete(send, connection->sink, false);
    break_off(connection, ENOMEM, "cannot keep a cancelled frame");
  }
}

bool connection_flushed(struct connection *connection) {
  if (connection->socket < 0 || connection->write_error) {
    return true;
  }
  /* The peer may be asking the same, and would otherwise wait for a delayed acknowledgement. */
  setsockopt(connection->socket, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
  int unacknowledged = 0;
  ioctl(connection->socket, SIOCOUTQ, &unacknowledged);
  return !connection_has_sends(connection) && unacknowledged == 0;
}

void connection_tick(struct connection *connection, int64_t elapsed) {
  if (connection->socket >= 0 && stall_measure(&connection->stall, connection->socket, elapsed) >=
                                     stall_patience(connection->parts->settings->net.liveness)) {
    atomic_store(&connection->stalled, true);
    /* Sends a reset, which is small, and wakes the rank. */
    (void)connect(connection->socket, &(struct sockaddr){.sa_family = AF_UNSPEC},
                  sizeof(struct sockaddr));
  }
}
