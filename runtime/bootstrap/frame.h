/* The messages of the built-in rendezvous, read and written without waiting. The reader always
 * knows how long data must be, so no length from the wire sizes anything. */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

enum frame_kind {
  FRAME_DATA = 1,
  FRAME_FAILURE, /* a struct failure */
  FRAME_TIME_UP, /* to rank 0: end the meeting, and say who is missing */
  FRAME_LATER,   /* from rank 0: it is still winding up a meeting that failed */
  /* Only results of frame_receive. */
  FRAME_AGAIN,
  FRAME_CLOSED,
  FRAME_GARBLED
};

struct frame_header {
  uint32_t kind, bytes;
};

/* Starts out zeroed. */
struct inbox {
  size_t received;
  struct frame_header header;
  struct failure failure;
};

/* A FRAME_DATA must have exactly `bytes`, which go to `data`. */
enum frame_kind frame_receive(int fd, struct inbox *inbox, void *data, size_t bytes);
/* False while the socket is full. *sent starts at 0, and is 0 again after true. A broken connection
 * counts as done: the next receive finds it. */
bool frame_send(int fd, enum frame_kind kind, const void *body, size_t bytes, size_t *sent);
/* Sends a short frame if the socket takes it now. */
void frame_post(int fd, enum frame_kind kind, const void *body, size_t bytes);
