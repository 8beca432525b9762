/* Cuts one peer's byte stream into frames: each a struct frame, then its payload. */
#pragma once

#include <sys/uio.h>

#include "runtime/base/link.h"

struct reader {
  int peer;
  struct frame frame;
  size_t header_bytes; /* how much of `frame` has come */
  size_t missing;      /* of the payload */
  char *place;         /* for the payload's next byte; NULL drops it */
};

/* Where the next bytes should go: the rest of a payload in its place, then the scratch buffer.
 * Returns the number of parts. */
size_t reader_offer(const struct reader *reader, struct iovec scratch, struct iovec parts[2]);
/* Takes that many bytes from the parts just offered. False if a frame is over the limit. */
bool reader_take(struct reader *reader, const struct link_sink *sink, const char *scratch,
                 size_t bytes);
