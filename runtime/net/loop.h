/* The service thread's descriptors and timers. */
#pragma once

#include <stdbool.h>

#include "runtime/base/clock.h"

/* Starts as {.fd = ..., .ready = ...}. It may be freed only between rounds of the loop, since an
 * event may have been fetched for it already. */
struct watch {
  int fd;
  uint32_t events; /* 0: not watched */
  void (*ready)(struct watch *watch);
};

struct loop {
  int epoll;
  int64_t stalled; /* for how long this process has been seen not to run */
  int64_t alarm;   /* the end of the next wait; whoever has a timer sets it in every round */
};

/* Stands still while the process is stopped or starved, which is no fault of its peers. */
static inline int64_t loop_now(const struct loop *loop) { return clock_now() - loop->stalled; }

/* Whether the time has come; if not, the loop will wake up for it. */
bool loop_due(struct loop *loop, int64_t now, int64_t time);
/* Sets the epoll events of interest. False, with errno set, if it cannot. */
bool loop_watch(struct loop *loop, struct watch *watch, uint32_t events);
void loop_close_watch(struct loop *loop, struct watch *watch);
