#include "runtime/bootstrap/frame.h"

#include <errno.h>
#include <sys/socket.h>

enum { HEADER_SIZE = sizeof(struct frame_header) };

static bool is_expected(struct frame_header header, size_t data_bytes) {
  switch (header.kind) {
    case FRAME_DATA:
      return header.bytes == data_bytes;
    case FRAME_FAILURE:
      return header.bytes == sizeof(struct failure);
    case FRAME_TIME_UP:
    case FRAME_LATER:
      return header.bytes == 0;
    default:
      return false;
  }
}

enum frame_kind frame_receive(int fd, struct inbox *inbox, void *data, size_t bytes) {
  for (;;) {
    char *next = NULL;
    size_t end = HEADER_SIZE;
    if (inbox->received < HEADER_SIZE) {
      next = (char *)&inbox->header + inbox->received;
    } else if (!is_expected(inbox->header, bytes)) {
      return FRAME_GARBLED;
    } else if (inbox->received - HEADER_SIZE == inbox->header.bytes) {
      inbox->received = 0;
      return (enum frame_kind)inbox->header.kind;
    } else {
      next = inbox->header.kind == FRAME_DATA ? data : (char *)&inbox->failure;
      next += inbox->received - HEADER_SIZE;
      end += inbox->header.bytes;
    }
    const ssize_t got = recv(fd, next, end - inbox->received, MSG_DONTWAIT);
    if (got <= 0) {
      return got < 0 && errno == EAGAIN ? FRAME_AGAIN : FRAME_CLOSED;
    }
    inbox->received += (size_t)got;
  }
}

bool frame_send(int fd, enum frame_kind kind, const void *body, size_t bytes, size_t *sent) {
  struct frame_header header = {kind, (uint32_t)bytes};
  while (*sent < HEADER_SIZE + bytes) {
    const size_t of_header = *sent < HEADER_SIZE ? *sent : HEADER_SIZE;
    const size_t of_body = *sent - of_header;
    struct iovec parts[] = {{(char *)&header + of_header, HEADER_SIZE - of_header},
                            {bytes ? (char *)body + of_body : NULL, bytes - of_body}};
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    const ssize_t taken = sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (taken < 0 && errno == EAGAIN) {
      return false;
    }
    if (taken < 0) {
      break;
    }
    *sent += (size_t)taken;
  }
  *sent = 0;
  return true;
}

void frame_post(int fd, enum frame_kind kind, const void *body, size_t bytes) {
  size_t sent = 0;
  frame_send(fd, kind, body, bytes, &sent);
}
