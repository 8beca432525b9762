/* A TCP byte stream gives the same frames however it is cut into reads. */
#include <stdlib.h>
#include <string.h>

#include "io_uring/reader.h"

struct digest {
  uint64_t hash;
  unsigned char *payload;
};

static void *place(void *context, int peer, const struct frame *frame) {
  struct digest *digest = context;
  if (digest->payload || peer != 1 || frame->bytes > FRAME_PAYLOAD_LIMIT) {
    abort();
  }
  digest->payload = frame->words[0] & 1 ? NULL : malloc(frame->bytes);
  return digest->payload;
}

static void arrived(void *context, int peer, const struct frame *frame) {
  struct digest *digest = context;
  digest->hash = hash_mix(digest->hash, frame->bytes + frame->words[6] + (uint64_t)peer);
  for (size_t i = 0; digest->payload && i < frame->bytes; i++) {
    digest->hash = hash_mix(digest->hash, digest->payload[i]);
  }
  free(digest->payload);
  digest->payload = NULL;
}

static uint64_t read_in_pieces(const uint8_t *data, size_t size, size_t longest) {
  struct digest digest = {0};
  const struct link_sink sink = {.context = &digest, .place = place, .arrived = arrived};
  struct reader reader = {.peer = 1};
  char scratch[100];
  bool valid = true;
  while (valid && size > 0) {
    struct iovec parts[2];
    const size_t count = reader_offer(&reader, (struct iovec){scratch, sizeof scratch}, parts);
    size_t got = 0;
    for (size_t i = 0; i < count; i++) {
      const size_t bytes = size_min(parts[i].iov_len, size_min(size, longest) - got);
      memcpy(parts[i].iov_base, data + got, bytes);
      got += bytes;
    }
    valid = reader_take(&reader, &sink, scratch, got);
    data += got;
    size -= got;
  }
  free(digest.payload);
  return digest.hash + valid;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > 0 &&
      read_in_pieces(data + 1, size - 1, 1) != read_in_pieces(data + 1, size - 1, data[0] + 2U)) {
    abort();
  }
  return 0;
}
