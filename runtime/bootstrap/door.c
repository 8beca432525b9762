#include "runtime/bootstrap/door.h"

#include <stdlib.h>

#include "runtime/base/fork.h"
#include "runtime/base/log.h"
#include "runtime/bootstrap/sockets.h"

#define TURN (250 * MILLISECOND)
#define RETRY_INTERVAL (10 * MILLISECOND)
/* When room is short, a visitor this old makes way. A rank that is turned out comes back. */
#define VISITOR_PATIENCE (250 * MILLISECOND)
enum { SPARE_VISITORS = 128 };

static flocc_status ask_holder(struct door *door, const struct sockaddr_storage *address) {
  struct handshake handshake;
  TRY(venue_knock(door->plan, address, &door->badge, TURN, clock_now() + 2 * TURN, &handshake));
  fd_close(&handshake.fd);
  const int64_t now = clock_now();
  door->resting = now + RETRY_INTERVAL;
  if (handshake.state == HANDSHAKE_DONE) {
    struct badge holder;
    handshake_greeting(&handshake, &holder, sizeof holder);
    door->blocked = NEVER;
    return badge_is_of_job(&holder, door->plan) ? report_duplicate(0) : FLOCC_OK;
  }
  door->blocked = now < door->blocked ? now : door->blocked;
  if (now - door->blocked < GRACE) {
    return FLOCC_OK;
  }
  return error_set(FLOCC_ERR_CONFIG,
                   "cannot serve %s: the address is already in use (%s); choose another with "
                   "FLOCC_RENDEZVOUS",
                   door->plan->url.text, handshake_problem(&handshake));
}

static flocc_status claim(struct door *door) {
  int number = EADDRNOTAVAIL;
  for (int i = 0; i < door->addresses.count; i++) {
    door->listener = socket_listen(&door->addresses.list[i]);
    if (door->listener >= 0) {
      door->opened = clock_now();
      door->blocked = NEVER;
      return FLOCC_OK;
    }
    number = errno;
    if (number == EADDRINUSE) {
      return ask_holder(door, &door->addresses.list[i]);
    }
  }
  if (number == EADDRNOTAVAIL) {
    return error_set(FLOCC_ERR_CONFIG,
                     "cannot serve %s: %s is not on rank 0's host; set FLOCC_RENDEZVOUS to an "
                     "address that is",
                     door->plan->url.text, address_text(&door->addresses.list[0]).text);
  }
  return error_system(number, "cannot serve %s", door->plan->url.text);
}

int door_poll_limit(const struct plan *plan) { return 1 + plan->size + SPARE_VISITORS; }

flocc_status door_open(struct door *door, const struct plan *plan) {
  *door = (struct door){.plan = plan,
                        .badge = badge_make(plan),
                        .listener = -1,
                        .blocked = NEVER,
                        .capacity = door_poll_limit(plan) - 1};
  door->visitors = calloc((size_t)door->capacity, sizeof *door->visitors);
  if (!door->visitors) {
    return report_no_memory();
  }
  TRY(venue_addresses(plan, &door->addresses));
  return claim(door);
}

int door_polls(const struct door *door, struct pollfd *polls, int64_t *wake) {
  const bool resting = door->listener < 0 || clock_now() < door->resting;
  if (resting && door->resting < *wake) {
    *wake = door->resting;
  }
  polls[0] = (struct pollfd){.fd = resting ? -1 : door->listener, .events = POLLIN};
  for (int i = 0; i < door->count; i++) {
    const struct handshake *handshake = &door->visitors[i].handshake;
    polls[1 + i] = (struct pollfd){.fd = handshake->fd, .events = handshake_events(handshake)};
  }
  return 1 + door->count;
}

/* Leaves the visitor's descriptor at -1 once it is dealt with. */
static flocc_status serve(struct door *door, struct handshake *handshake, admit_fn admit,
                          void *context) {
  if (handshake_step(handshake) == HANDSHAKE_AGAIN) {
    return FLOCC_OK;
  }
  struct badge badge;
  handshake_greeting(handshake, &badge, sizeof badge);
  if (handshake->state != HANDSHAKE_DONE) {
    log_line(door->plan->settings, FLOCC_LOG_DEBUG, 0, "dropped a connection to %s: %s",
             door->plan->url.text, handshake_problem(handshake));
  } else if (badge_is_of_job(&badge, door->plan)) {
    const int fd = handshake->fd;
    handshake->fd = -1;
    return admit(context, fd, &badge);
  } else if (badge.rank == 0) {
    door->wanted = true;
  }
  fd_close(&handshake->fd);
  return FLOCC_OK;
}

static void forget_departed(struct door *door) {
  int kept = 0;
  for (int i = 0; i < door->count; i++) {
    if (door->visitors[i].handshake.fd >= 0) {
      door->visitors[kept++] = door->visitors[i];
    }
  }
  door->count = kept;
}

static void make_room(struct door *door) {
  const int64_t now = clock_now();
  if (now - door->visitors[0].arrival < VISITOR_PATIENCE) {
    door->resting = now + RETRY_INTERVAL;
  } else {
    fd_close(&door->visitors[0].handshake.fd);
    forget_departed(door);
  }
}

static flocc_status let_in(struct door *door) {
  if (door->count == door->capacity) {
    make_room(door);
  }
  while (door->count < door->capacity) {
    int fd = socket_accept(door->listener, NULL);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
      if (door->count == 0) {
        return error_system(errno, "cannot accept %d ranks at %s", door->plan->size,
                            door->plan->url.text);
      }
      make_room(door);
    }
    if (fd < 0) {
      break;
    }
    if (!venue_trusts(door->plan, fd)) {
      fd_close(&fd);
      break;
    }
    struct visitor *visitor = &door->visitors[door->count++];
    visitor->arrival = clock_now();
    handshake_start(&visitor->handshake, fd, HANDSHAKE_ACCEPTOR, door->plan->secret, &door->badge,
                    sizeof door->badge);
  }
  return FLOCC_OK;
}

flocc_status door_step(struct door *door, const struct pollfd *polls, admit_fn admit,
                       void *context) {
  flocc_status status = FLOCC_OK;
  for (int i = 0; i < door->count && status == FLOCC_OK; i++) {
    if (polls[1 + i].revents) {
      status = serve(door, &door->visitors[i].handshake, admit, context);
    }
  }
  forget_departed(door);
  TRY(status);

  const int64_t now = clock_now();
  if (door->listener < 0) {
    return now < door->resting ? FLOCC_OK : claim(door);
  }
  if (door->wanted && now - door->opened >= TURN) {
    fd_close(&door->listener);
    door->wanted = false;
    door->resting = now + 5 * RETRY_INTERVAL;
    return FLOCC_OK;
  }
  return polls[0].revents ? let_in(door) : FLOCC_OK;
}

void door_close(struct door *door) {
  fd_close(&door->listener);
  for (; door->count > 0; door->count--) {
    fd_close(&door->visitors[door->count - 1].handshake.fd);
  }
  free(door->visitors);
  door->visitors = NULL;
}
