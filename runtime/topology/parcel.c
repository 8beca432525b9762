#include "runtime/topology/parcel.h"

#include <errno.h>
#include <poll.h>
#include <stdalign.h>
#include <string.h>
#include <sys/socket.h>

#include "runtime/base/fork.h"

/* A user's descriptors in flight count against RLIMIT_NOFILE, those of other jobs included. */
enum { CONGESTION_PATIENCE_MS = 2000 };

struct control {
  alignas(struct cmsghdr) char bytes[CMSG_SPACE(PARCEL_FD_LIMIT * sizeof(int))];
};

int parcel_send(int socket, const void *message, size_t bytes, const struct parcel *parcel) {
  struct control control = {0};
  struct msghdr header = {.msg_iov = &(struct iovec){(void *)message, bytes}, .msg_iovlen = 1};
  if (parcel->count > 0) {
    const size_t length = (size_t)parcel->count * sizeof(int);
    header.msg_control = control.bytes;
    header.msg_controllen = CMSG_SPACE(length);
    const struct cmsghdr rights = {
        .cmsg_len = CMSG_LEN(length), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.bytes, &rights, sizeof rights);
    memcpy(control.bytes + CMSG_LEN(0), parcel->fds, length);
  }
  for (int waited = 0; sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0; waited++) {
    if (errno != ETOOMANYREFS || waited == CONGESTION_PATIENCE_MS) {
      return errno == ECONNRESET ? EPIPE : errno;
    }
    poll(NULL, 0, 1);
  }
  return 0;
}

int parcel_receive(int socket, void *message, size_t bytes, struct parcel *parcel) {
  struct control control;
  struct msghdr header = {.msg_iov = &(struct iovec){message, bytes},
                          .msg_iovlen = 1,
                          .msg_control = control.bytes,
                          .msg_controllen = sizeof control.bytes};
  parcel->count = 0;
  const ssize_t got = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (got < 0) {
    return errno == ECONNRESET ? EPIPE : errno;
  }
  const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
  if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    parcel->count = (int)((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    memcpy(parcel->fds, CMSG_DATA(rights), (size_t)parcel->count * sizeof(int));
  }
  if ((size_t)got == bytes && !(header.msg_flags & MSG_CTRUNC)) {
    return 0;
  }
  parcel_discard(parcel);
  return (size_t)got == bytes ? EMFILE : EPIPE;
}

void parcel_discard(struct parcel *parcel) {
  for (; parcel->count > 0; parcel->count--) {
    fd_close(&parcel->fds[parcel->count - 1]);
  }
}
