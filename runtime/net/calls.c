#include "runtime/net/calls.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "runtime/base/fork.h"
#include "runtime/base/log.h"
#include "runtime/bootstrap/sockets.h"

/* Beside the calls that the job's own ranks may have under way, this many may be unproven. */
enum { STRANGER_LIMIT = 64, ATTEMPT_LIMIT = 3, UNKNOWN = -1 };
#define ANSWER_PATIENCE (10 * SECOND)
#define LISTEN_PAUSE (100 * MILLISECOND)

enum line { LINE_IDLE, LINE_DIALING, LINE_SETTLED };

struct greeting {
  int32_t from, to;
  uint32_t purpose;
};

struct call {
  struct watch watch; /* its fd is -1 once the call has ended */
  struct calls *calls;
  struct call *next;
  int peer; /* UNKNOWN until a caller has proved itself */
  enum purpose purpose;
  int attempt; /* 0 for a call that was accepted */
  int64_t deadline;
  struct sockaddr_storage remote;
  struct handshake handshake;
};

struct calls {
  struct watch listener;
  struct loop *loop;
  const struct roster *roster;
  struct calls_owner owners[PURPOSE_COUNT];
  struct call *newest;
  int strangers, dialing[PURPOSE_COUNT];
  int64_t paused_until;
  int shortage;                   /* the errno value of the last accept, if that lacked something */
  uint8_t lines[][PURPOSE_COUNT]; /* by peer: enum line */
};

static void set_line(struct calls *calls, enum purpose purpose, int peer, enum line line) {
  calls->dialing[purpose] += (line == LINE_DIALING) - (calls->lines[peer][purpose] == LINE_DIALING);
  calls->lines[peer][purpose] = (uint8_t)line;
}

static bool has_call(const struct calls *calls, enum purpose purpose, int peer) {
  const struct call *call = calls->newest;
  while (call && !(call->watch.fd >= 0 && call->peer == peer && call->purpose == purpose)) {
    call = call->next;
  }
  return call != NULL;
}

static void hang_up(struct call *call) {
  call->calls->strangers -= call->watch.fd >= 0 && call->peer == UNKNOWN;
  loop_close_watch(call->calls->loop, &call->watch);
}

/* The problem is the sentence, or else the errno value. */
static void fail_dial(struct calls *calls, enum purpose purpose, int peer, const char *problem,
                      int error) {
  const struct roster *roster = calls->roster;
  error_set(FLOCC_ERR_SYSTEM, "rank %d at %s cannot connect to rank %d at %s", roster->rank,
            address_text(&roster->cards[roster->rank].address).text, peer,
            address_text(&roster->cards[peer].address).text);
  if (problem) {
    error_set(FLOCC_ERR_SYSTEM, "%s: %s", error_last()->text, problem);
  } else {
    error_system(error, "%s", error_last()->text);
  }
  struct failure why = *error_last();
  if (error != EMFILE && error != ENFILE && error != ENOMEM && error != ENOBUFS) {
    why.status = FLOCC_ERR_PEER_LOST;
  }
  set_line(calls, purpose, peer, LINE_IDLE);
  calls->owners[purpose].failed(calls->owners[purpose].context, peer, &why);
}

static void dial(struct calls *calls, enum purpose purpose, int peer, int64_t deadline,
                 int attempt);

static void drop(struct call *call, const char *problem, bool may_retry) {
  struct calls *calls = call->calls;
  hang_up(call);
  if (call->peer == UNKNOWN) {
    log_line(calls->roster->settings, FLOCC_LOG_INFO, calls->roster->rank,
             "dropped a connection from %s: %s", address_text(&call->remote).text, problem);
  } else if (calls->lines[call->peer][call->purpose] == LINE_DIALING &&
             !has_call(calls, call->purpose, call->peer)) {
    if (may_retry && call->attempt < ATTEMPT_LIMIT) {
      dial(calls, call->purpose, call->peer, call->deadline, call->attempt + 1);
    } else {
      fail_dial(calls, call->purpose, call->peer, problem, 0);
    }
  }
}

static bool take_greeting(struct call *call) {
  const struct roster *roster = call->calls->roster;
  struct greeting greeting;
  handshake_greeting(&call->handshake, &greeting, sizeof greeting);
  if (call->attempt > 0) {
    return greeting.from == call->peer;
  }
  if (greeting.to != roster->rank || greeting.from < 0 || greeting.from >= roster->size ||
      greeting.from == roster->rank || greeting.purpose >= PURPOSE_COUNT) {
    return false;
  }
  call->calls->strangers--;
  call->peer = greeting.from;
  call->purpose = greeting.purpose;
  call->deadline = NEVER; /* a rank that stalls is the overlay's concern */
  return true;
}

static void conclude(struct call *call) {
  struct calls *calls = call->calls;
  if (calls->lines[call->peer][call->purpose] == LINE_SETTLED) {
    hang_up(call);
    return;
  }
  char picked = 1;
  const ssize_t result = calls->roster->rank < call->peer
                             ? send(call->watch.fd, &picked, 1, MSG_NOSIGNAL)
                             : recv(call->watch.fd, &picked, 1, 0);
  if (result == 1) {
    const int socket = call->watch.fd;
    loop_watch(calls->loop, &call->watch, 0);
    call->watch.fd = -1;
    set_line(calls, call->purpose, call->peer, LINE_SETTLED);
    calls->owners[call->purpose].connected(calls->owners[call->purpose].context, call->peer,
                                           socket);
  } else if (result == 0 || errno != EAGAIN || !loop_watch(calls->loop, &call->watch, EPOLLIN)) {
    drop(call, "it closed the connection", false);
  }
}

static void step(struct watch *watch) {
  struct call *call = (struct call *)watch;
  struct handshake *handshake = &call->handshake;
  const bool greeted = handshake->state == HANDSHAKE_DONE;
  const enum handshake_state state = greeted ? HANDSHAKE_DONE : handshake_step(handshake);
  if (state == HANDSHAKE_AGAIN) {
    if (!loop_watch(call->calls->loop, watch, (uint32_t)handshake_events(handshake))) {
      drop(call, "the connection cannot be watched", false);
    }
  } else if (state != HANDSHAKE_DONE) {
    /* A listener that is crowded by strangers hangs up on its oldest callers. */
    const int error = handshake->error;
    drop(call, handshake_problem(handshake),
         state == HANDSHAKE_DENIED ||
             (state == HANDSHAKE_BROKEN && (error == 0 || error == ECONNRESET || error == EPIPE)));
  } else if (greeted || take_greeting(call)) {
    conclude(call);
  } else {
    drop(call, "another rank was expected", false);
  }
}

/* Takes the socket of the draft, which may be -1. False, with errno set, if there is no call. */
static bool start(struct calls *calls, struct call draft) {
  struct call *call = draft.watch.fd >= 0 ? malloc(sizeof *call) : NULL;
  if (call) {
    *call = draft;
    call->watch.ready = step;
    call->calls = calls;
    call->next = calls->newest;
  }
  if (!call || !loop_watch(calls->loop, &call->watch, EPOLLOUT)) {
    fd_close(&draft.watch.fd);
    free(call);
    return false;
  }
  calls->newest = call;
  const struct greeting greeting = {calls->roster->rank, call->peer, call->purpose};
  handshake_start(&call->handshake, call->watch.fd,
                  call->attempt ? HANDSHAKE_DIALER : HANDSHAKE_ACCEPTOR, calls->roster->key,
                  &greeting, sizeof greeting);
  return true;
}

static void dial(struct calls *calls, enum purpose purpose, int peer, int64_t deadline,
                 int attempt) {
  union {
    struct sockaddr_storage any;
    struct sockaddr_in6 v6;
  } from = {calls->roster->cards[calls->roster->rank].address},
    to = {calls->roster->cards[peer].address};
  const bool alike = from.any.ss_family == to.any.ss_family &&
                     address_is_loopback(&from.any) == address_is_loopback(&to.any);
  if (alike && to.any.ss_family == AF_INET6) {
    to.v6.sin6_scope_id = from.v6.sin6_scope_id; /* a link-local address needs our interface */
  }
  const struct call draft = {.watch.fd = socket_dial(&to.any, alike ? &from.any : NULL),
                             .peer = peer,
                             .purpose = purpose,
                             .attempt = attempt,
                             .deadline = deadline};
  if (!start(calls, draft)) {
    fail_dial(calls, purpose, peer, NULL, errno);
  }
}

static bool drop_oldest_stranger(struct calls *calls) {
  struct call *oldest = NULL;
  for (struct call *call = calls->newest; call; call = call->next) {
    oldest = call->watch.fd >= 0 && call->peer == UNKNOWN ? call : oldest;
  }
  if (oldest) {
    drop(oldest, "too many connections are waiting", false);
  }
  return oldest != NULL;
}

static void answer(struct watch *listener) {
  struct calls *calls = (struct calls *)listener;
  struct call draft = {.peer = UNKNOWN, .deadline = loop_now(calls->loop) + ANSWER_PATIENCE};
  draft.watch.fd = socket_accept(listener->fd, &draft.remote);
  calls->shortage = 0;
  if (start(calls, draft)) {
    if (++calls->strangers > STRANGER_LIMIT + PURPOSE_COUNT * calls->roster->size) {
      drop_oldest_stranger(calls);
    }
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
    const int number = errno;
    if (!drop_oldest_stranger(calls)) {
      calls->shortage = number;
      calls_check(calls);
      log_line(calls->roster->settings, calls->paused_until ? FLOCC_LOG_DEBUG : FLOCC_LOG_WARN,
               calls->roster->rank, "%s", error_last()->text);
      loop_watch(calls->loop, listener, 0);
      calls->paused_until = loop_now(calls->loop) + LISTEN_PAUSE;
    }
  }
}

flocc_status calls_check(const struct calls *calls) {
  return calls->shortage ? error_system(calls->shortage, "cannot accept a connection") : FLOCC_OK;
}

struct calls *calls_open(struct loop *loop, const struct roster *roster, int listener,
                         const struct calls_owner owners[PURPOSE_COUNT]) {
  struct calls *calls = calloc(1, sizeof *calls + (size_t)roster->size * sizeof *calls->lines);
  if (!calls) {
    fd_close(&listener);
    return NULL;
  }
  calls->listener = (struct watch){.fd = listener, .ready = answer};
  calls->loop = loop;
  calls->roster = roster;
  memcpy(calls->owners, owners, sizeof calls->owners);
  return calls;
}

void calls_close(struct calls *calls) {
  if (calls) {
    calls_stop(calls);
    calls_tick(calls);
    free(calls);
  }
}

void calls_tick(struct calls *calls) {
  const int64_t now = loop_now(calls->loop);
  if (calls->listener.fd >= 0 && loop_due(calls->loop, now, calls->paused_until)) {
    loop_watch(calls->loop, &calls->listener, EPOLLIN);
  }
  for (struct call *call = calls->newest; call; call = call->next) {
    if (call->watch.fd >= 0 && loop_due(calls->loop, now, call->deadline)) {
      drop(call,
           call->attempt ? "no answer in time: packets are dropped, or that rank is stopped or at "
                           "its RLIMIT_NOFILE (ulimit -n)"
                         : "no answer in time",
           false);
    }
  }
  for (struct call **place = &calls->newest; *place;) {
    struct call *call = *place;
    if (call->watch.fd >= 0) {
      place = &call->next;
    } else {
      *place = call->next;
      free(call);
    }
  }
}

void calls_dial(struct calls *calls, enum purpose purpose, int peer, int64_t patience) {
  if (calls->lines[peer][purpose] == LINE_IDLE) {
    const int64_t now = loop_now(calls->loop);
    const int64_t deadline = deadline_after(now, patience);
    loop_due(calls->loop, now, deadline);
    set_line(calls, purpose, peer, LINE_DIALING);
    dial(calls, purpose, peer, deadline, 1);
  }
}

int calls_dialing(const struct calls *calls, enum purpose purpose) {
  return calls->dialing[purpose];
}

bool calls_await(struct calls *calls, enum purpose purpose, int peer) {
  if (calls->lines[peer][purpose] == LINE_IDLE && has_call(calls, purpose, peer)) {
    set_line(calls, purpose, peer, LINE_DIALING);
  }
  return calls->lines[peer][purpose] != LINE_IDLE;
}

void calls_bar(struct calls *calls, int peer) {
  for (enum purpose purpose = 0; purpose < PURPOSE_COUNT; purpose++) {
    set_line(calls, purpose, peer, LINE_SETTLED);
  }
  for (struct call *call = calls->newest; call; call = call->next) {
    if (call->peer == peer) {
      hang_up(call);
    }
  }
}

void calls_stop(struct calls *calls) {
  loop_close_watch(calls->loop, &calls->listener);
  for (struct call *call = calls->newest; call; call = call->next) {
    hang_up(call);
  }
}
