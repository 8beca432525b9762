#include "runtime/net/loop.h"

#include <sys/epoll.h>

#include "runtime/base/fork.h"

bool loop_due(struct loop *loop, int64_t now, int64_t time) {
  if (now < time && time < loop->alarm) {
    loop->alarm = time;
  }
  return now >= time;
}

bool loop_watch(struct loop *loop, struct watch *watch, uint32_t events) {
  if (events == watch->events) {
    return true;
  }
  const int change = watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  struct epoll_event event = {.events = events, .data.ptr = watch};
  if (epoll_ctl(loop->epoll, events ? change : EPOLL_CTL_DEL, watch->fd, &event) != 0) {
    return false;
  }
  watch->events = events;
  return true;
}

void loop_close_watch(struct loop *loop, struct watch *watch) {
  loop_watch(loop, watch, 0); /* closing would not do it while a new child still has the socket */
  fd_close(&watch->fd);
}
