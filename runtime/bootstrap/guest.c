/* The built-in rendezvous on the ranks other than 0. */
#include <poll.h>
#include <stdlib.h>

#include "runtime/base/fork.h"
#include "runtime/bootstrap/frame.h"
#include "runtime/bootstrap/sockets.h"
#include "runtime/bootstrap/venue.h"

/* For an address that swallows packets, before the host's next one is tried. */
#define DIAL_PATIENCE (3 * SECOND)

struct guest {
  struct channel channel;
  const struct plan *plan;
  int fd;
  bool postponed; /* rank 0 sent FRAME_LATER */
};

/* The search for rank 0, which may start later than this rank. */
struct search {
  int64_t start, deadline;
  int64_t watch;   /* when to ask next which ranks have ended */
  int64_t resolve; /* when to resolve the host next; its name may appear only as it starts */
  int64_t refused; /* since when every answer was a refusal, or NEVER */
  struct addresses addresses;
  struct badge mine, hub;
  char problem[ERROR_TEXT_SIZE];
};

static flocc_status await_result(struct guest *guest, void *data, size_t bytes, int64_t deadline) {
  struct inbox inbox = {0};
  for (bool asked = false;;) {
    switch (frame_receive(guest->fd, &inbox, data, bytes)) {
      case FRAME_DATA:
        return FLOCC_OK;
      case FRAME_FAILURE:
        return failure_adopt(&inbox.failure);
      case FRAME_CLOSED:
        return report_death(0);
      case FRAME_AGAIN:
        break;
      case FRAME_LATER:
        guest->postponed = true;
        return report_silent_hub(guest->plan, "it is still in an earlier flocc_init");
      default:
        return error_set(FLOCC_ERR_MISMATCH, "rank 0 does not follow this flocc's protocol");
    }
    if (!socket_wait(guest->fd, POLLIN, deadline)) {
      if (asked) {
        report_silent_hub(guest->plan, "it entered flocc_init but then fell silent");
        /* Should rank 0 wake up, it must not take this rank's leaving for the cause. */
        frame_post(guest->fd, FRAME_FAILURE, error_last(), sizeof(struct failure));
        return FLOCC_ERR_TIMEOUT;
      }
      frame_post(guest->fd, FRAME_TIME_UP, NULL, 0);
      asked = true;
      deadline = clock_now() + VERDICT_PATIENCE;
    }
  }
}

static flocc_status guest_gather(struct channel *channel, flocc_status mine, const void *send,
                                 void *recv, size_t bytes) {
  struct guest *guest = (struct guest *)channel;
  if (mine != FLOCC_OK) {
    const struct failure failure = failure_of_rank(guest->plan->rank);
    frame_post(guest->fd, FRAME_FAILURE, &failure, sizeof failure);
    return mine;
  }
  const int64_t deadline = plan_deadline(guest->plan);
  for (size_t sent = 0; !frame_send(guest->fd, FRAME_DATA, send, bytes, &sent);) {
    if (!socket_wait(guest->fd, POLLOUT, deadline)) {
      return report_silent_hub(guest->plan, "it has stopped reading");
    }
  }
  return await_result(guest, recv, bytes * (size_t)guest->plan->size, deadline);
}

static void guest_close(struct channel *channel, const struct failure *failure) {
  (void)failure;
  struct guest *guest = (struct guest *)channel;
  fd_close(&guest->fd);
  free(guest);
}

static void note_problem(struct search *search, const char *where, const char *problem) {
  search->problem[0] = '\0';
  text_append(search->problem, sizeof search->problem, "%s%s%s", where, *where ? ": " : "",
              problem);
}

static flocc_status refresh_addresses(const struct plan *plan, struct search *search) {
  if (clock_now() < search->resolve) {
    return FLOCC_OK;
  }
  const flocc_status status = venue_addresses(plan, &search->addresses);
  search->resolve = clock_now() + SECOND;
  if (status != FLOCC_ERR_CONFIG) {
    return status;
  }
  note_problem(search, "", error_last()->text);
  return FLOCC_OK;
}

/* Leaves guest->fd open if this job's rank 0 answered. */
static flocc_status try_addresses(struct guest *guest, struct search *search) {
  bool refused = false;
  for (int i = 0; i < search->addresses.count; i++) {
    const struct sockaddr_storage *address = &search->addresses.list[i];
    struct handshake handshake;
    TRY(venue_knock(guest->plan, address, &search->mine, DIAL_PATIENCE, search->deadline,
                    &handshake));
    handshake_greeting(&handshake, &search->hub, sizeof search->hub);
    if (handshake.state == HANDSHAKE_DONE && badge_is_of_job(&search->hub, guest->plan)) {
      guest->fd = handshake.fd;
      return FLOCC_OK;
    }
    fd_close(&handshake.fd);
    if (handshake.state == HANDSHAKE_DONE) {
      note_problem(search, "", "a job with another name (FLOCC_JOB) meets there");
    } else if (!refused && (handshake.state != HANDSHAKE_AGAIN || clock_now() < search->deadline ||
                            !*search->problem)) {
      note_problem(search, address->ss_family == AF_UNIX ? "" : address_text(address).text,
                   handshake_problem(&handshake));
    }
    refused |= handshake.state > HANDSHAKE_BROKEN;
  }
  if (!refused || search->refused == NEVER) {
    search->refused = refused ? clock_now() : NEVER;
  }
  return FLOCC_OK;
}

/* Names all of them: which one ended first, and so ended the others, is not known. */
static flocc_status check_ended(const struct plan *plan, int64_t deadline) {
  const bool hub_ended = venue_rank_ended(plan, 0);
  if (!hub_ended && deadline - clock_now() < VERDICT_PATIENCE) {
    return FLOCC_OK; /* by now others leave because they too have waited in vain for rank 0 */
  }
  char ended[ERROR_TEXT_SIZE / 2] = "";
  for (int rank = 0; rank < plan->size; rank++) {
    if (venue_rank_ended(plan, rank)) {
      text_append(ended, sizeof ended, *ended ? ", rank %d" : "rank %d", rank);
    }
  }
  return *ended ? error_set(FLOCC_ERR_PEER_LOST, "%s died or left during flocc_init%s", ended,
                            hub_ended ? "" : ", while this rank was still waiting for rank 0")
                : FLOCC_OK;
}

static flocc_status check_hope(const struct plan *plan, struct search *search) {
  const int64_t now = clock_now();
  if (search->refused != NEVER && now - search->refused >= GRACE) {
    return error_set(FLOCC_ERR_CONFIG,
                     "cannot join %s: %s; check FLOCC_RENDEZVOUS and FLOCC_SECRET", plan->url.text,
                     search->problem);
  }
  if (now >= search->watch) {
    search->watch = now + 2 * WATCH_INTERVAL;
    TRY(check_ended(plan, search->deadline));
  }
  return now >= search->deadline ? report_silent_hub(plan, search->problem) : FLOCC_OK;
}

static flocc_status take_seat(struct guest *guest, const struct search *search,
                              struct identity *identity) {
  const struct plan *plan = guest->plan;
  if (search->hub.size != plan->size) {
    return report_sizes(plan->rank, plan->size, search->hub.size);
  }
  struct sockaddr_storage hub_route;
  TRY(await_result(guest, &hub_route, sizeof hub_route, search->deadline));
  key_derive(identity->key, plan->secret, &search->hub, sizeof search->hub);
  if (plan->url.scheme == SCHEME_TCP) {
    /* A rank that came over loopback is on rank 0's host, where others may have come otherwise. */
    const struct sockaddr_storage own = socket_address(guest->fd);
    identity->route = address_is_loopback(&own) ? hub_route : own;
    address_set_port(&identity->route, 0);
  }
  return FLOCC_OK;
}

flocc_status guest_open(const struct plan *plan, struct identity *identity,
                        struct channel **channel) {
  struct guest *guest = malloc(sizeof *guest);
  if (!guest) {
    return report_no_memory();
  }
  *guest = (struct guest){.channel = {guest_gather, guest_close}, .plan = plan, .fd = -1};
  *channel = &guest->channel;
  struct search search = {.start = clock_now(),
                          .deadline = plan_deadline(plan),
                          .watch = clock_now() + WATCH_INTERVAL,
                          .refused = NEVER,
                          .mine = badge_make(plan)};
  for (;;) {
    TRY(refresh_addresses(plan, &search));
    TRY(try_addresses(guest, &search));
    if (guest->fd >= 0) {
      const flocc_status status = take_seat(guest, &search, identity);
      if (!guest->postponed) {
        return status;
      }
      guest->postponed = false;
      fd_close(&guest->fd);
    }
    TRY(check_hope(plan, &search));
    nap_until(clock_now() + nap_time(plan, search.start));
  }
}
