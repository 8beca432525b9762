/* A point-to-point call as a request: a send, a receive, or both. */
#pragma once

#include "runtime/comm/request.h"

enum direction { RECEIVE, SEND, DIRECTION_COUNT };

/* One direction of a call, as the caller gave it. */
struct side {
  bool used;
  const void *buffer;
  size_t count;
  int peer, tag;
};

struct arguments {
  const char *name;
  int operation;
  flocc_dtype dtype;
  struct side sides[DIRECTION_COUNT];
};

struct exchange {
  struct flocc_request request;
  struct arguments arguments;
  struct transfer transfers[DIRECTION_COUNT];
};

/* What an exchange's request starts as. */
extern const struct flocc_request exchange_blank;
