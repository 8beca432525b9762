/* The built-in rendezvous on rank 0. It keeps a connection to each rank for the length of the
 * meeting, so it sees a death at once, and it tells all ranks of any failure. */
#include <stdlib.h>
#include <string.h>

#include "runtime/base/fork.h"
#include "runtime/bootstrap/door.h"
#include "runtime/bootstrap/frame.h"
#include "runtime/bootstrap/sockets.h"

struct guest {
  int fd;
  int64_t pid;
  size_t sent;
  struct inbox inbox;
};

struct hub {
  struct channel channel;
  const struct plan *plan;
  struct door door;
  bool joined;
  struct sockaddr_storage route;
  struct failure verdict; /* once the meeting has failed */
  int awaited;            /* how many are missing */
  bool *missing;          /* by rank: it has yet to join, to send its part, or to take the result */
  struct guest *guests;   /* by rank */
  struct pollfd *polls;
  int *polled; /* the rank of each entry of polls */
};

static void await_all(struct hub *hub) {
  hub->awaited = hub->plan->size - 1;
  for (int rank = 1; rank < hub->plan->size; rank++) {
    hub->missing[rank] = true;
  }
}

static void tick_off(struct hub *hub, int rank) {
  hub->awaited -= hub->missing[rank];
  hub->missing[rank] = false;
}

/* poll() refuses more entries than RLIMIT_NOFILE, so only open connections get one. */
static int list_guests(struct hub *hub, short events) {
  int count = 0;
  for (int rank = 1; rank < hub->plan->size; rank++) {
    if (hub->guests[rank].fd >= 0 && (events == POLLIN || hub->missing[rank])) {
      hub->polled[count] = rank;
      hub->polls[count++] = (struct pollfd){.fd = hub->guests[rank].fd, .events = events};
    }
  }
  return count;
}

static flocc_status hear(struct hub *hub, int rank, char *recv, size_t bytes) {
  struct guest *guest = &hub->guests[rank];
  const bool due = hub->missing[rank];
  switch (frame_receive(guest->fd, &guest->inbox, due && bytes ? recv + rank * bytes : NULL,
                        due ? bytes : SIZE_MAX)) {
    case FRAME_AGAIN:
      return FLOCC_OK;
    case FRAME_DATA:
      tick_off(hub, rank);
      return FLOCC_OK;
    case FRAME_FAILURE:
      return failure_adopt(&guest->inbox.failure);
    case FRAME_TIME_UP:
      return hub->awaited > 0 ? report_missing(hub->plan, hub->missing, hub->joined) : FLOCC_OK;
    case FRAME_CLOSED:
      return report_death(rank);
    default:
      return error_set(FLOCC_ERR_MISMATCH, "rank %d does not follow this flocc's protocol", rank);
  }
}

static flocc_status hear_polled(struct hub *hub, int count, void *recv, size_t bytes) {
  for (int i = 0; i < count; i++) {
    if (hub->polls[i].revents) {
      TRY(hear(hub, hub->polled[i], recv, bytes));
    }
  }
  return FLOCC_OK;
}

static flocc_status collect(struct hub *hub, void *recv, size_t bytes, int64_t deadline) {
  const int count = list_guests(hub, POLLIN);
  for (await_all(hub); hub->awaited > 0;) {
    const int wait = deadline_ms(deadline, 1000);
    if (poll(hub->polls, (nfds_t)count, wait) > 0) {
      TRY(hear_polled(hub, count, recv, bytes));
    } else if (wait == 0) {
      return report_missing(hub->plan, hub->missing, true);
    }
  }
  return FLOCC_OK;
}

static flocc_status deliver(struct hub *hub, const void *data, size_t bytes, int64_t deadline) {
  for (await_all(hub);;) {
    for (int rank = 1; rank < hub->plan->size; rank++) {
      struct guest *guest = &hub->guests[rank];
      if (hub->missing[rank] && frame_send(guest->fd, FRAME_DATA, data, bytes, &guest->sent)) {
        tick_off(hub, rank);
      }
    }
    if (hub->awaited == 0) {
      return FLOCC_OK;
    }
    const int wait = deadline_ms(deadline, 1000);
    if (wait == 0) {
      return report_missing(hub->plan, hub->missing, true);
    }
    poll(hub->polls, (nfds_t)list_guests(hub, POLLOUT), wait);
  }
}

static bool is_guest_rank(const struct hub *hub, int rank) {
  return rank > 0 && rank < hub->plan->size;
}

static flocc_status admit(void *context, int fd, const struct badge *badge) {
  struct hub *hub = context;
  if (badge->size != hub->plan->size || !is_guest_rank(hub, badge->rank)) {
    fd_close(&fd); /* it draws the same conclusion from rank 0's badge */
    return badge->rank == 0 ? report_duplicate(0)
                            : report_sizes(badge->rank, badge->size, hub->plan->size);
  }
  if (!hub->missing[badge->rank]) {
    report_duplicate(badge->rank);
    frame_post(fd, FRAME_FAILURE, error_last(), sizeof(struct failure));
    fd_close(&fd);
    return error_last()->status;
  }
  hub->guests[badge->rank] = (struct guest){.fd = fd, .pid = badge->pid};
  tick_off(hub, badge->rank);
  if (hub->plan->url.scheme == SCHEME_TCP &&
      (hub->route.ss_family == AF_UNSPEC || address_is_loopback(&hub->route))) {
    hub->route = socket_address(fd);
    address_set_port(&hub->route, 0);
  }
  return FLOCC_OK;
}

static flocc_status turn_away(void *context, int fd, const struct badge *badge) {
  struct hub *hub = context;
  const bool known = is_guest_rank(hub, badge->rank);
  if (known && !hub->missing[badge->rank] && hub->guests[badge->rank].pid == badge->pid) {
    frame_post(fd, FRAME_LATER, NULL, 0); /* it has heard, and is in its next flocc_init */
  } else {
    frame_post(fd, FRAME_FAILURE, &hub->verdict, sizeof hub->verdict);
  }
  if (known && hub->missing[badge->rank]) {
    hub->guests[badge->rank].pid = badge->pid;
    tick_off(hub, badge->rank);
  }
  fd_close(&fd);
  return FLOCC_OK;
}

static flocc_status attend_door(struct hub *hub, int64_t wake, admit_fn on_arrival) {
  const int count = list_guests(hub, POLLIN);
  const int total = count + door_polls(&hub->door, hub->polls + count, &wake);
  poll(hub->polls, (nfds_t)total, deadline_ms(wake, 1000));
  TRY(hear_polled(hub, count, NULL, 0));
  return door_step(&hub->door, hub->polls + count, on_arrival, hub);
}

/* Ticks off the missing ranks whose process has ended, and returns one of them, or 0. */
static int find_ended(struct hub *hub) {
  int ended = 0;
  for (int rank = hub->plan->size - 1; rank > 0; rank--) {
    if (hub->missing[rank] && venue_rank_ended(hub->plan, rank)) {
      tick_off(hub, rank);
      ended = rank;
    }
  }
  return ended;
}

static flocc_status join(struct hub *hub, int64_t deadline) {
  for (int64_t watch = clock_now() + WATCH_INTERVAL; hub->awaited > 0;) {
    if (clock_now() >= deadline) {
      return report_missing(hub->plan, hub->missing, false);
    }
    if (clock_now() >= watch) {
      const int ended = find_ended(hub);
      if (ended) {
        return report_death(ended);
      }
      watch = clock_now() + WATCH_INTERVAL;
    }
    TRY(attend_door(hub, watch < deadline ? watch : deadline, admit));
  }
  door_close(&hub->door);
  hub->joined = true;
  return deliver(hub, &hub->route, sizeof hub->route, deadline);
}

static flocc_status hub_gather(struct channel *channel, flocc_status mine, const void *send,
                               void *recv, size_t bytes) {
  struct hub *hub = (struct hub *)channel;
  if (mine != FLOCC_OK) {
    hub->verdict = failure_of_rank(0);
    return mine;
  }
  if (bytes > 0) {
    memmove(recv, send, bytes);
  }
  TRY(collect(hub, recv, bytes, plan_deadline(hub->plan)));
  return deliver(hub, recv, bytes * (size_t)hub->plan->size, plan_deadline(hub->plan));
}

static void dismiss_guests(struct hub *hub) {
  for (int rank = 1; rank < hub->plan->size; rank++) {
    struct guest *guest = &hub->guests[rank];
    if (guest->fd >= 0 && guest->sent == 0 && hub->verdict.status != FLOCC_OK) {
      frame_post(guest->fd, FRAME_FAILURE, &hub->verdict, sizeof hub->verdict);
    }
    fd_close(&guest->fd);
  }
}

static void linger(struct hub *hub) {
  const int64_t end = clock_now() + linger_time(hub->verdict.status);
  while (hub->door.listener >= 0 && hub->awaited > 0 && clock_now() < end &&
         attend_door(hub, clock_now() + WATCH_INTERVAL, turn_away) == FLOCC_OK) {
    find_ended(hub);
  }
}

static void hub_free(struct hub *hub) {
  free(hub->missing);
  free(hub->guests);
  free(hub->polls);
  free(hub->polled);
  free(hub);
}

static void hub_close(struct channel *channel, const struct failure *failure) {
  struct hub *hub = (struct hub *)channel;
  if (hub->verdict.status == FLOCC_OK) {
    hub->verdict = *failure;
  }
  dismiss_guests(hub);
  linger(hub);
  door_close(&hub->door);
  hub_free(hub);
}

static struct hub *hub_create(const struct plan *plan) {
  struct hub *hub = malloc(sizeof *hub);
  if (!hub) {
    return NULL;
  }
  const size_t size = (size_t)plan->size;
  *hub = (struct hub){.channel = {hub_gather, hub_close},
                      .plan = plan,
                      .missing = calloc(size, sizeof *hub->missing),
                      .guests = calloc(size, sizeof *hub->guests),
                      .polls = calloc(size + (size_t)door_poll_limit(plan), sizeof *hub->polls),
                      .polled = calloc(size, sizeof *hub->polled)};
  if (!hub->missing || !hub->guests || !hub->polls || !hub->polled) {
    hub_free(hub);
    return NULL;
  }
  for (size_t rank = 0; rank < size; rank++) {
    hub->guests[rank].fd = -1;
  }
  await_all(hub);
  return hub;
}

/* The missing ranks may have been knocking at another of this host's addresses. */
static flocc_status mention_guess(const struct hub *hub, flocc_status status) {
  if (status != FLOCC_ERR_TIMEOUT || hub->joined || !hub->door.addresses.guessed) {
    return status;
  }
  return error_set(status,
                   "%s; that name is loopback on rank 0's host, so it listened on %s: if others "
                   "know the host by another address, put that in FLOCC_RENDEZVOUS",
                   error_last()->text, address_text(&hub->door.addresses.list[0]).text);
}

flocc_status hub_open(const struct plan *plan, struct identity *identity,
                      struct channel **channel) {
  const int64_t deadline = plan_deadline(plan);
  struct hub *hub = hub_create(plan);
  if (!hub) {
    return report_no_memory();
  }
  *channel = &hub->channel;
  TRY(door_open(&hub->door, plan));
  TRY(mention_guess(hub, join(hub, deadline)));
  identity->route = hub->route;
  key_derive(identity->key, plan->secret, &hub->door.badge, sizeof hub->door.badge);
  return FLOCC_OK;
}
