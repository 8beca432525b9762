/* Mutual proof of a key over a connected stream socket, without waiting.
 *
 * Each side sends a hello: the protocol's version and a random challenge. The dialer then sends its
 * greeting, authenticated together with both challenges. The acceptor answers in kind only if that
 * was right, so a stranger gets nothing to guess the key from. Every part has a fixed size, and no
 * byte beyond them is read. */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

enum { HANDSHAKE_KEY_SIZE = 32, GREETING_SIZE = 96 };

enum handshake_side { HANDSHAKE_DIALER, HANDSHAKE_ACCEPTOR };

enum handshake_state {
  HANDSHAKE_AGAIN, /* step again once poll() reports handshake_events */
  HANDSHAKE_DONE,
  HANDSHAKE_BROKEN,   /* the connection failed or was closed */
  HANDSHAKE_STRANGER, /* the other side is not flocc */
  HANDSHAKE_VERSION,  /* it speaks another version of the protocol */
  HANDSHAKE_DENIED    /* it has another key */
};

struct handshake_message {
  struct {
    char magic[7];
    uint8_t version;
    uint8_t challenge[24];
  } hello;
  uint8_t greeting[GREETING_SIZE];
  uint8_t proof[32];
};

struct handshake {
  int fd;
  enum handshake_side side;
  enum handshake_state state;
  int error; /* behind HANDSHAKE_BROKEN: an errno value, or 0 if the other side closed */
  uint8_t key[HANDSHAKE_KEY_SIZE];
  size_t sent, received;
  struct handshake_message mine, theirs;
};

/* fd may still be connecting, and stays the caller's. The greeting is at most GREETING_SIZE bytes,
 * and is padded with zeros. */
void handshake_start(struct handshake *handshake, int fd, enum handshake_side side,
                     const uint8_t key[HANDSHAKE_KEY_SIZE], const void *greeting, size_t bytes);
/* Goes as far as the socket allows. Any state but HANDSHAKE_AGAIN is final. */
enum handshake_state handshake_step(struct handshake *handshake);
/* POLLIN or POLLOUT, which equal EPOLLIN and EPOLLOUT. */
short handshake_events(const struct handshake *handshake);
/* Copies out the other side's greeting, after HANDSHAKE_DONE. */
void handshake_greeting(const struct handshake *handshake, void *greeting, size_t bytes);
/* Why it is not done, to follow "cannot connect to X: ". */
const char *handshake_problem(const struct handshake *handshake);

/* A key for one purpose, from which `key` cannot be recovered. `derived` may be `key`. */
void key_derive(uint8_t derived[HANDSHAKE_KEY_SIZE], const uint8_t key[HANDSHAKE_KEY_SIZE],
                const void *purpose, size_t bytes);
void random_fill(void *buffer, size_t bytes);
