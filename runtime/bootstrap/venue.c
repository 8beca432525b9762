#include "runtime/bootstrap/venue.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/fork.h"
#include "runtime/bootstrap/own_name.h"
#include "runtime/bootstrap/sockets.h"

struct badge badge_make(const struct plan *plan) {
  struct badge badge = {.rank = plan->rank, .size = plan->size, .pid = getpid()};
  memcpy(badge.job, plan->job, sizeof badge.job);
  random_fill(badge.seed, sizeof badge.seed);
  return badge;
}

bool badge_is_of_job(const struct badge *badge, const struct plan *plan) {
  return memcmp(badge->job, plan->job, sizeof badge->job) == 0;
}

static struct sockaddr_storage name_under(const struct plan *plan, const char *suffix) {
  char name[2 * UNIX_NAME_LIMIT] = "";
  text_append(name, sizeof name, "%s/%s", plan->url.path, suffix);
  struct sockaddr_storage address = {0};
  address_abstract(&address, name);
  return address;
}

flocc_status venue_addresses(const struct plan *plan, struct addresses *addresses) {
  if (plan->url.scheme == SCHEME_TCP) {
    TRY(url_resolve(&plan->url, addresses));
    return own_name_replace(plan, addresses);
  }
  char job[2 * JOB_ID_SIZE + 1];
  sodium_bin2hex(job, sizeof job, plan->job, sizeof plan->job);
  *addresses = (struct addresses){.count = 1, .list = {name_under(plan, job)}};
  return FLOCC_OK;
}

bool venue_trusts(const struct plan *plan, int fd) {
  return plan->has_secret || plan->url.scheme != SCHEME_UNIX || socket_is_of_this_user(fd);
}

flocc_status venue_knock(const struct plan *plan, const struct sockaddr_storage *address,
                         const struct badge *badge, int64_t patience, int64_t deadline,
                         struct handshake *handshake) {
  const int fd = socket_dial(address, NULL);
  if (fd < 0) {
    *handshake = (struct handshake){.fd = -1, .state = HANDSHAKE_BROKEN, .error = errno};
    return errno == EMFILE || errno == ENFILE || errno == ENOMEM
               ? error_system(errno, "cannot connect to %s", plan->url.text)
               : FLOCC_OK;
  }
  handshake_start(handshake, fd, HANDSHAKE_DIALER, plan->secret, badge, sizeof *badge);
  if (!venue_trusts(plan, fd)) {
    handshake->state = HANDSHAKE_DENIED;
  }
  const int64_t bored = clock_now() + patience;
  while (handshake_step(handshake) == HANDSHAKE_AGAIN) {
    /* Once this side has answered, rank 0 may count it in, and would take its leaving for death. */
    const int64_t until = handshake->received == 0 && bored < deadline ? bored : deadline;
    if (!socket_wait(fd, handshake_events(handshake), until)) {
      break;
    }
  }
  if (handshake->state != HANDSHAKE_DONE) {
    fd_close(&handshake->fd);
  }
  return FLOCC_OK;
}

bool venue_rank_ended(const struct plan *plan, int rank) {
  if (!plan->supervised) {
    return false;
  }
  char suffix[32];
  snprintf(suffix, sizeof suffix, "ended/%d", rank);
  const struct sockaddr_storage address = name_under(plan, suffix);
  int fd = socket_dial(&address, NULL);
  const bool ended = fd >= 0 ? socket_is_of_this_user(fd) : errno == EAGAIN; /* a full backlog */
  fd_close(&fd);
  return ended;
}
