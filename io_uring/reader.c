#include "io_uring/reader.h"

#include <string.h>

size_t reader_offer(const struct reader *reader, struct iovec scratch, struct iovec parts[2]) {
  size_t count = 0;
  if (reader->place) {
    parts[count++] = (struct iovec){reader->place, reader->missing};
  }
  /* A long frame tends to follow a long one, and with only its header read, none of it is copied.
   */
  if (reader->frame.bytes > scratch.iov_len && (reader->place || reader->missing == 0)) {
    scratch.iov_len = sizeof reader->frame;
  }
  parts[count++] = scratch;
  return count;
}

static void advance(struct reader *reader, const struct link_sink *sink, size_t bytes) {
  reader->missing -= bytes;
  if (reader->missing == 0) {
    reader->place = NULL;
    reader->header_bytes = 0;
    sink->arrived(sink->context, reader->peer, &reader->frame);
  } else if (reader->place) {
    reader->place += bytes;
  }
}

bool reader_take(struct reader *reader, const struct link_sink *sink, const char *scratch,
                 size_t bytes) {
  if (reader->place) {
    const size_t placed = size_min(bytes, reader->missing);
    bytes -= placed;
    advance(reader, sink, placed);
  }
  while (bytes > 0) {
    size_t taken = 0;
    if (reader->missing > 0) {
      taken = size_min(bytes, reader->missing);
      if (reader->place) {
        memcpy(reader->place, scratch, taken);
      }
      advance(reader, sink, taken);
    } else {
      taken = size_min(bytes, sizeof reader->frame - reader->header_bytes);
      memcpy((char *)&reader->frame + reader->header_bytes, scratch, taken);
      reader->header_bytes += taken;
      if (reader->header_bytes == sizeof reader->frame) {
        if (reader->frame.bytes > FRAME_PAYLOAD_LIMIT) {
          return false;
        }
        reader->missing = reader->frame.bytes;
        reader->place = sink->place(sink->context, reader->peer, &reader->frame);
        advance(reader, sink, 0);
      }
    }
    scratch += taken;
    bytes -= taken;
  }
  return true;
}
