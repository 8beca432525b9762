/* The side of a session of the ranks other than 0. */
#include <string.h>

#include "runtime/bootstrap/session.h"

/* What a rank remembers about the summons that it is answering. */
struct standing {
  bool deaf;                /* this process has left the session, in an earlier flocc_init */
  bool hub_seen_alive;      /* else rank 0's death may be that of an earlier run */
  struct failure objection; /* why this rank did not enter */
};

static bool is_self(const struct session *session, const struct entry *entry) {
  return memcmp(entry->token, session->self.token, sizeof entry->token) == 0;
}

static flocc_status complain(struct session *session, const struct failure *complaint) {
  return session_put(session, session_key(session, "complaint"), complaint, sizeof *complaint);
}

/* Sets *fresh if the verdict has been written since this rank last looked. */
static flocc_status read_verdict(struct session *session, bool *fresh) {
  const int32_t serial = session->verdict.serial;
  TRY(session_get(session, session_key(session, "verdict"), &session->verdict,
                  sizeof session->verdict, 0, fresh));
  *fresh = session->verdict.serial != serial;
  return FLOCC_OK;
}

static flocc_status hear_verdict(struct session *session) {
  bool fresh = false;
  TRY(read_verdict(session, &fresh));
  return fresh ? failure_adopt(&session->verdict.failure) : FLOCC_OK;
}

/* Speaks for rank 0, to the ranks that cannot see its process. */
static flocc_status announce_hub_death(struct session *session) {
  TRY(hear_verdict(session));
  report_death(0);
  const struct verdict verdict = {.failure = *error_last(), .serial = -1};
  TRY(session_put(session, session_key(session, "verdict"), &verdict, sizeof verdict));
  return report_death(0);
}

/* Asks rank 0 who is missing when the deadline passes, and extends it for the answer. */
static flocc_status mind_deadline(struct session *session, int64_t *deadline, bool *asked) {
  if (clock_now() < *deadline) {
    return FLOCC_OK;
  }
  if (*asked) {
    return report_silent_hub(session->plan, session->round > 0
                                                ? "it entered flocc_init but then fell silent"
                                                : "it never arrived, or has fallen silent");
  }
  *asked = true;
  *deadline = clock_now() + VERDICT_PATIENCE;
  return complain(session, &(struct failure){.status = FLOCC_ERR_TIMEOUT});
}

/* The next rank that this one can watch and rank 0 perhaps cannot, or 0. */
static int neighbour(const struct session *session) {
  const struct plan *plan = session->plan;
  for (int step = 1; step < plan->size; step++) {
    const int rank = (plan->rank + step) % plan->size;
    if (process_pid(&session->entries[rank].process, &session->self.process) != 0) {
      return rank;
    }
  }
  return 0;
}

static flocc_status await_result(struct session *session, void *recv, size_t bytes) {
  const int64_t start = clock_now();
  int64_t deadline = plan_deadline(session->plan);
  const int watched = neighbour(session);
  bool asked = false, hub_dead = false, neighbour_dead = false;
  for (;;) {
    /* The result is looked for after the deaths: a rank that has read the last one may exit. */
    const int64_t until = clock_now() + nap_time(session->plan, start);
    bool found = false;
    TRY(session_get(session, session_key(session, "%d.all", session->round), recv, bytes, until,
                    &found));
    if (found) {
      return FLOCC_OK;
    }
    TRY(hub_dead ? announce_hub_death(session) : hear_verdict(session));
    if (neighbour_dead && !asked) {
      report_death(watched);
      struct failure earlier;
      TRY(session_get(session, session_key(session, "complaint"), &earlier, sizeof earlier, 0,
                      &found));
      TRY(found ? FLOCC_OK : complain(session, error_last()));
    }
    TRY(mind_deadline(session, &deadline, &asked));
    nap_until(until);
    hub_dead = session_presence(session, &session->entries[0]) == PRESENCE_DEAD;
    neighbour_dead =
        watched != 0 && session_presence(session, &session->entries[watched]) == PRESENCE_DEAD;
  }
}

flocc_status member_gather(struct channel *channel, flocc_status mine, const void *send, void *recv,
                           size_t bytes) {
  struct session *session = (struct session *)channel;
  const struct plan *plan = session->plan;
  if (mine != FLOCC_OK) {
    const struct failure own = *error_last(), complaint = failure_of_rank(plan->rank);
    complain(session, &complaint);
    return error_restore(&own);
  }
  TRY(session_put(session, session_key(session, "%d.%d", session->round, plan->rank), send, bytes));
  TRY(await_result(session, recv, bytes * (size_t)plan->size));
  session->round++;
  return FLOCC_OK;
}

/* Harmless if the session is stale, and ends it with that reason if it is not. */
static flocc_status object(struct session *session, struct standing *standing) {
  session->entered = false;
  standing->objection = *error_last();
  return complain(session, &standing->objection);
}

static flocc_status answer(struct session *session, const struct summons *summons,
                           struct standing *standing) {
  const struct plan *plan = session->plan;
  session_follow(session, summons);
  session->entered = false;
  session->verdict.serial = 0;
  *standing = (struct standing){.hub_seen_alive =
                                    session_presence(session, &summons->hub) == PRESENCE_ALIVE};
  bool failed = false, taken = false, left = false;
  TRY(read_verdict(session, &failed));
  const struct key key = session_key(session, "0.%d", plan->rank);
  struct entry earlier;
  TRY(session_get(session, key, &earlier, sizeof earlier, 0, &taken));
  if (taken && memcmp(&earlier.process, &session->self.process, sizeof earlier.process) == 0) {
    TRY(session_get(session, session_key(session, "left.%d", plan->rank), NULL, 0, 0, &left));
  }
  if (left) {
    standing->deaf = true;
    return FLOCC_OK;
  }
  if (summons->size != plan->size) {
    report_sizes(plan->rank, plan->size, (int)summons->size);
    return object(session, standing);
  }
  if (taken) {
    report_duplicate(plan->rank);
    return object(session, standing);
  }
  session->entered = true;
  return session_put(session, key, &session->self, sizeof session->self);
}

static flocc_status check_call(struct session *session, struct standing *standing, int64_t until) {
  struct summons summons;
  bool found = false;
  TRY(session_get(session, CALL_KEY, &summons, sizeof summons, *session->name ? 0 : until, &found));
  return found && memcmp(&summons, &session->summons, sizeof summons) != 0
             ? answer(session, &summons, standing)
             : FLOCC_OK;
}

/* Two ranks that enter at the same moment both find the key absent; the loser sees it here. */
static flocc_status check_entry(struct session *session, struct standing *standing, int64_t until,
                                bool *joined) {
  const int rank = session->plan->rank;
  struct entry *entry = &session->entries[rank];
  bool complete = false, present = true;
  TRY(session_get(session, session_key(session, "0.all"), session->entries,
                  sizeof *entry * (size_t)session->plan->size, until, &complete));
  if (!complete) {
    TRY(session_get(session, session_key(session, "0.%d", rank), entry, sizeof *entry, 0,
                    &present));
  }
  if (present && !is_self(session, entry)) {
    report_duplicate(rank);
    return object(session, standing);
  }
  *joined = complete;
  return FLOCC_OK;
}

static flocc_status report_no_call(const struct session *session) {
  return report_silent_hub(session->plan,
                           session->saw_foreign
                               ? "what is there was signed with another secret (FLOCC_SECRET)"
                               : "it never arrived");
}

static flocc_status seek_session(struct session *session, struct standing *standing) {
  const int64_t start = clock_now();
  int64_t deadline = plan_deadline(session->plan);
  for (bool asked = false, joined = false;;) {
    const int64_t until = clock_now() + nap_time(session->plan, start);
    const bool hub_dead = session->entered && standing->hub_seen_alive &&
                          session_presence(session, &session->summons.hub) == PRESENCE_DEAD;
    TRY(*session->name && !standing->deaf ? hear_verdict(session) : FLOCC_OK);
    TRY(check_call(session, standing, until));
    TRY(session->entered ? check_entry(session, standing, until, &joined) : FLOCC_OK);
    if (joined) {
      return FLOCC_OK;
    }
    if (hub_dead && session_presence(session, &session->summons.hub) == PRESENCE_DEAD) {
      return announce_hub_death(session);
    }
    if (!*session->name && clock_now() >= deadline) {
      return report_no_call(session);
    }
    TRY(mind_deadline(session, &deadline, &asked));
    nap_until(until);
  }
}

flocc_status member_join(struct session *session) {
  struct standing standing = {0};
  const flocc_status status = seek_session(session, &standing);
  session->round++;
  if (status == FLOCC_ERR_TIMEOUT && standing.objection.status != FLOCC_OK) {
    return error_set(status, "%s; unless the keys there are from an earlier run, %s",
                     error_last()->text, standing.objection.text);
  }
  return status;
}

void member_leave(struct session *session, const struct failure *failure) {
  if (session->entered && (session->store->sweep || failure->status != FLOCC_OK)) {
    session_put(session, session_key(session, "left.%d", session->plan->rank), NULL, 0);
  }
}
