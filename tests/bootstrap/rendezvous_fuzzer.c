/* Feeds arbitrary bytes to what reads the rendezvous's address, handshake and frames. The first
 * byte picks the reader, and the size of the pieces in which the rest arrives. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtime/base/numbers.h"
#include "runtime/bootstrap/channel.h"
#include "runtime/bootstrap/frame.h"

enum reader { READ_URL, READ_AS_DIALER, READ_AS_ACCEPTOR, READ_FRAMES, READER_COUNT };
enum { DATA_SIZE = 24 };

static void require(bool condition) {
  if (!condition) {
    abort();
  }
}

static void read_url(const uint8_t *data, size_t size, size_t variant) {
  static const char *const starts[] = {"", "tcp://", "redis://", "file://", "unix://"};
  char text[2 * SETTING_PATH_SIZE] = "";
  text_append(text, sizeof text, "%s%.*s", starts[variant % LENGTH(starts)], (int)size, data);
  struct url url;
  if (url_parse(text, &url) == FLOCC_OK &&
      (url.scheme == SCHEME_TCP || url.scheme == SCHEME_REDIS)) {
    require(*url.host && url.port > 0 && url.port < 65536 && url.database >= 0);
  }
}

/* False once the connection would be dropped. */
static bool read_frames(int fd, struct inbox *inbox, void *payload) {
  for (;;) {
    const enum frame_kind kind = frame_receive(fd, inbox, payload, DATA_SIZE);
    if (kind == FRAME_FAILURE) {
      require(failure_adopt(&inbox->failure) != FLOCC_OK && !strchr(flocc_last_error(), '\n'));
    }
    if (kind >= FRAME_AGAIN) {
      return kind == FRAME_AGAIN;
    }
  }
}

static void read_stream(enum reader reader, const uint8_t *data, size_t size, size_t piece) {
  int ends[2];
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  struct handshake handshake;
  handshake_start(&handshake, ends[0],
                  reader == READ_AS_DIALER ? HANDSHAKE_DIALER : HANDSHAKE_ACCEPTOR,
                  (const uint8_t[HANDSHAKE_KEY_SIZE]){0}, NULL, 0);
  struct inbox inbox = {0};
  char payload[DATA_SIZE];
  bool open = true;
  for (size_t done = 0; open && done < size; done += piece) {
    require(write(ends[1], data + done, size_min(piece, size - done)) > 0);
    open = reader == READ_FRAMES ? read_frames(ends[0], &inbox, payload)
                                 : handshake_step(&handshake) == HANDSHAKE_AGAIN;
  }
  require(handshake.state != HANDSHAKE_DONE); /* no fixed bytes can answer a fresh challenge */
  close(ends[0]);
  close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) {
    return 0;
  }
  const enum reader reader = (enum reader)(data[0] % READER_COUNT);
  const size_t variant = data[0] / READER_COUNT;
  if (reader == READ_URL) {
    read_url(data + 1, size - 1, variant);
  } else {
    read_stream(reader, data + 1, size - 1, 1 + variant * variant);
  }
  return 0;
}
