/* A rank's search for rank 0. */
#include <string.h>

#include "runtime/base/log.h"
#include "runtime/bootstrap/dial.h"
#include "runtime/bootstrap/errors.h"
#include "runtime/bootstrap/join.h"
#include "runtime/bootstrap/sockets.h"

#define DIAL_PATIENCE (3 * SECOND)
#define WARNING_TIME (60 * SECOND)

struct search {
  struct endpoint *endpoint;
  struct store *store;
  int64_t start, deadline;
  int64_t next_check, next_lookup, next_warning;
  int64_t refused_at; /* since when every answer was a refusal, or NEVER */
  int64_t found_at;   /* when this run's id was first read */
  int64_t live_at;    /* when its writer last showed that it runs */
  struct unique_id id;
  struct addresses addresses;
  struct dial dial;
};

static void set_problem(struct search *search, const char *problem) {
  *search->dial.problem = '\0';
  text_append(search->dial.problem, sizeof search->dial.problem, "%s", problem);
}

/* A name may appear only as its host starts. */
static flocc_status look_up_name(struct search *search) {
  if (clock_now() < search->next_lookup) {
    return FLOCC_OK;
  }
  const flocc_status status =
      rendezvous_addresses(&search->endpoint->rendezvous, &search->addresses);
  search->next_lookup = clock_now() + SECOND;
  if (status == FLOCC_ERR_CONFIG) {
    set_problem(search, error_last()->text);
    return FLOCC_OK;
  }
  return status;
}

static void take_id(struct search *search, const struct unique_id *id) {
  const struct rendezvous *rendezvous = &search->endpoint->rendezvous;
  if (search->addresses.count == 0 || memcmp(id->seed, search->id.seed, sizeof id->seed) != 0) {
    search->found_at = clock_now();
    unique_id_key(rendezvous, id, search->endpoint->identity.key);
    unique_id_addresses(rendezvous, id, &search->addresses);
  } else if (id->serial != search->id.serial) {
    search->live_at = clock_now();
  }
  search->id = *id;
}

static flocc_status read_store(struct search *search) {
  struct unique_id id;
  bool found = false;
  TRY(search->store->get(search->store, &id, &found));
  if (found && unique_id_check(&search->endpoint->rendezvous, &id) == FLOCC_OK) {
    take_id(search, &id);
  } else {
    search->addresses.count = 0;
    set_problem(search, found ? "what is there was written with another secret"
                              : "it has not written its address there");
  }
  return FLOCC_OK;
}

static flocc_status receive_id(struct search *search) {
  if (search->addresses.count > 0) {
    search->live_at = clock_now(); /* it was in this very flocc_init */
    return FLOCC_OK;
  }
  struct unique_id id = unique_id_make(&search->endpoint->rendezvous);
  TRY(search->store->broadcast(search->store, &id));
  take_id(search, &id);
  search->deadline = search->dial.deadline = rendezvous_deadline(&search->endpoint->rendezvous);
  return id.port ? FLOCC_OK
                 : error_set(FLOCC_ERR_SYSTEM, "rank 0 cannot listen; its own error says why");
}

/* Leaves the endpoint's parent open if rank 0 has admitted this rank. */
static flocc_status try_addresses(struct search *search) {
  struct oob *root = &search->endpoint->parent;
  search->dial.patience = DIAL_PATIENCE + (clock_now() - search->start) / 16;
  const struct dial before = search->dial;
  TRY(dial_any(&search->dial, &search->addresses));
  const int64_t now = clock_now();
  search->refused_at = search->dial.refused ? time_min(search->refused_at, now) : NEVER;
  *root = (struct oob){.fd = search->dial.fd};
  if (root->fd < 0) {
    if (now >= search->deadline && *before.problem) { /* this try was cut short */
      set_problem(search, before.problem);
    }
    return FLOCC_OK;
  }
  struct message admitted;
  const flocc_status status =
      oob_expect(root, MESSAGE_ADMITTED, time_max(search->deadline, now + SECOND), &admitted);
  if (status != FLOCC_ERR_PEER_LOST || root->heard_failure) {
    return status;
  }
  oob_close(root);
  set_problem(search, "it is still in an earlier flocc_init");
  return FLOCC_OK;
}

static flocc_status check_ended(const struct rendezvous *rendezvous, int64_t deadline) {
  if (rendezvous_rank_ended(rendezvous, 0)) {
    return report_ended(rendezvous, "");
  }
  /* Near the deadline, others leave because they too have waited in vain for rank 0. */
  return deadline - clock_now() < SECOND
             ? FLOCC_OK
             : report_ended(rendezvous, ", while this rank was still waiting for rank 0");
}

static flocc_status report_search(const struct search *search, flocc_status status,
                                  const char *what) {
  const struct rendezvous *rendezvous = &search->endpoint->rendezvous;
  error_set(status, "%s rank 0 at %s: %s", what, rendezvous->url.text, search->dial.problem);
  return report_advice(rendezvous);
}

static flocc_status check_hope(struct search *search) {
  const struct rendezvous *rendezvous = &search->endpoint->rendezvous;
  const int64_t now = clock_now();
  if (!search->store && now - REFUSAL_PATIENCE >= search->refused_at) {
    return error_set(FLOCC_ERR_CONFIG, "cannot join %s: %s; check FLOCC_RENDEZVOUS and the secret",
                     rendezvous->url.text, search->dial.problem);
  }
  if (search->live_at - search->found_at >= unique_id_patience(rendezvous)) {
    return report_search(search, FLOCC_ERR_SYSTEM, "cannot connect to the address written by");
  }
  if (now >= search->next_check) {
    search->next_check = now + 2 * CHECK_INTERVAL;
    TRY(check_ended(rendezvous, search->deadline));
  }
  if (now >= search->deadline) {
    return report_search(search, FLOCC_ERR_TIMEOUT, "flocc_init timed out waiting for");
  }
  if (now >= search->next_warning) {
    search->next_warning = NEVER;
    report_search(search, FLOCC_ERR_TIMEOUT, "flocc_init is still waiting for");
    log_line(rendezvous->settings, FLOCC_LOG_WARN, rendezvous->rank, "%s", error_last()->text);
  }
  return FLOCC_OK;
}

flocc_status join_find_root(struct endpoint *endpoint, struct store *store, int64_t deadline) {
  const struct rendezvous *rendezvous = &endpoint->rendezvous;
  const int64_t start = clock_now();
  struct search search = {.endpoint = endpoint,
                          .store = store,
                          .start = start,
                          .deadline = deadline,
                          .next_check = start + CHECK_INTERVAL,
                          .next_warning = start + WARNING_TIME,
                          .refused_at = NEVER,
                          .dial = {.key = store ? endpoint->identity.key : rendezvous->secret.hash,
                                   .greeting = endpoint->greeting,
                                   .one_user = rendezvous_is_for_one_user(rendezvous),
                                   .interrupt = -1,
                                   .deadline = deadline}};
  for (;;) {
    if (store) {
      TRY(store->get ? read_store(&search) : receive_id(&search));
    } else {
      TRY(look_up_name(&search));
    }
    if (search.addresses.count > 0) {
      TRY(try_addresses(&search));
    }
    if (endpoint->parent.fd >= 0) {
      break;
    }
    TRY(check_hope(&search));
    clock_sleep(rendezvous_pause(rendezvous, start));
  }
  if (!store) {
    key_derive(endpoint->identity.key, rendezvous->secret.hash, search.dial.answer.nonce,
               sizeof search.dial.answer.nonce);
    endpoint->identity.routes.own = socket_address(endpoint->parent.fd);
    address_set_port(&endpoint->identity.routes.own, 0);
  }
  return FLOCC_OK;
}
