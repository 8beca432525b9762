/* Rank 0's side of a session: it collects the parts, and gives the verdict on any failure. */
#include <string.h>

#include "runtime/bootstrap/session.h"

/* How long rank 0 waits for the others to read the last result, before it leaves the keys be. */
#define FAREWELL_PATIENCE (2 * SECOND)

static bool same_seed(const struct summons *a, const struct summons *b) {
  return memcmp(a->seed, b->seed, sizeof a->seed) == 0;
}

static void await_all(struct session *session) {
  for (int rank = 1; rank < session->plan->size; rank++) {
    session->missing[rank] = true;
  }
}

/* Stops at the first part that is missing unless `thorough`. */
static flocc_status fetch_parts(struct session *session, char *recv, size_t bytes, bool thorough,
                                int64_t until, bool *complete) {
  *complete = true;
  for (int rank = 1; rank < session->plan->size && (*complete || thorough); rank++) {
    if (session->missing[rank]) {
      bool found = false;
      TRY(session_get(session, session_key(session, "%d.%d", session->round, rank),
                      bytes ? recv + rank * bytes : NULL, bytes, *complete ? until : 0, &found));
      session->missing[rank] = !found;
      *complete &= found;
    }
  }
  return FLOCC_OK;
}

/* A complaint without a sentence says that a rank's time is up. */
static flocc_status hear_complaint(struct session *session, bool *time_up) {
  struct failure complaint;
  bool found = false;
  TRY(session_get(session, session_key(session, "complaint"), &complaint, sizeof complaint, 0,
                  &found));
  *time_up |= found;
  return found && *complaint.text ? failure_adopt(&complaint) : FLOCC_OK;
}

static flocc_status check_call(struct session *session) {
  struct session rival = *session;
  struct summons summons;
  bool found = false;
  TRY(session_get(session, CALL_KEY, &summons, sizeof summons, 0, &found));
  if (!found) {
    return session_put(session, CALL_KEY, &session->summons, sizeof session->summons);
  }
  if (same_seed(&summons, &session->summons)) {
    return FLOCC_OK;
  }
  session_follow(&rival, &summons);
  report_duplicate(0);
  TRY(session_put(&rival, session_key(&rival, "complaint"), error_last(), sizeof(struct failure)));
  return FLOCC_ERR_CONFIG;
}

static flocc_status watch(struct session *session) {
  for (int rank = 1; rank < session->plan->size; rank++) {
    if (session_presence(session, &session->entries[rank]) == PRESENCE_DEAD) {
      bool time_up = false; /* it may have said why it left */
      TRY(hear_complaint(session, &time_up));
      return report_death(rank);
    }
  }
  return session->round == 0 ? check_call(session) : FLOCC_OK;
}

static flocc_status collect(struct session *session, void *recv, size_t bytes) {
  const int64_t start = clock_now(), deadline = plan_deadline(session->plan);
  await_all(session);
  bool time_up = false;
  for (int64_t next_watch = start + WATCH_INTERVAL;;) {
    const int64_t now = clock_now(), until = now + nap_time(session->plan, start);
    const bool last = time_up || now >= deadline, watching = now >= next_watch;
    bool complete = false;
    TRY(fetch_parts(session, recv, bytes, last || watching, until, &complete));
    TRY(hear_complaint(session, &time_up));
    if (complete) {
      return FLOCC_OK;
    }
    if (last) {
      return report_missing(session->plan, session->missing, session->round > 0);
    }
    if (watching) {
      TRY(watch(session));
      next_watch = clock_now() + WATCH_INTERVAL;
    }
    nap_until(until);
  }
}

flocc_status chair_gather(struct channel *channel, flocc_status mine, const void *send, void *recv,
                          size_t bytes) {
  struct session *session = (struct session *)channel;
  if (mine != FLOCC_OK) {
    session->verdict.failure = failure_of_rank(0);
    return mine;
  }
  if (bytes > 0) {
    memmove(recv, send, bytes);
  }
  TRY(collect(session, recv, bytes));
  return session_put(session, session_key(session, "%d.all", session->round++), recv,
                     bytes * (size_t)session->plan->size);
}

static bool is_of_session(const void *context, const char *key) {
  const struct session *session = context;
  return strncmp(key, session->name, strlen(session->name)) == 0;
}

static bool is_call(const void *context, const char *key) {
  (void)context;
  return strcmp(key, CALL_KEY.text) == 0;
}

static bool is_stale(const void *context, const char *key) {
  return !is_call(context, key) && !is_of_session(context, key);
}

static void sweep(struct session *session, key_filter doomed) {
  if (session->store->sweep) {
    session->store->sweep(session->store, doomed, session);
  }
}

flocc_status chair_join(struct session *session) {
  struct summons summons = {.size = session->plan->size, .hub = session->self};
  random_fill(summons.seed, sizeof summons.seed);
  session_follow(session, &summons);
  TRY(session_put(session, CALL_KEY, &summons, sizeof summons));
  TRY(chair_gather(&session->channel, FLOCC_OK, &session->self, session->entries,
                   sizeof session->self));
  sweep(session, is_stale); /* only now has every rank turned its back on the older sessions */
  return FLOCC_OK;
}

/* Counts the ranks that may still read the session, and how many of them have entered it. */
static flocc_status count_readers(struct session *session, int *readers, int *entered) {
  *readers = *entered = 0;
  for (int rank = 1; rank < session->plan->size; rank++) {
    struct entry *entry = &session->entries[rank];
    bool found = false;
    if (session->missing[rank]) {
      TRY(session_get(session, session_key(session, "left.%d", rank), NULL, 0, 0, &found));
      session->missing[rank] = !found && session_presence(session, entry) != PRESENCE_DEAD;
    }
    if (session->missing[rank] && entry->process.pid == 0) {
      TRY(session_get(session, session_key(session, "0.%d", rank), entry, sizeof *entry, 0,
                      &found));
    }
    *readers += session->missing[rank];
    *entered += session->missing[rank] && entry->process.pid != 0;
  }
  return FLOCC_OK;
}

/* Sets *alone once no rank needs the session's keys any more. */
static flocc_status see_off(struct session *session, bool *alone) {
  const flocc_status status = session->verdict.failure.status;
  const int64_t start = clock_now(), linger = linger_time(status);
  const int64_t patience = status == FLOCC_OK ? FAREWELL_PATIENCE : 4 * WATCH_INTERVAL;
  await_all(session);
  for (;;) {
    if (status != FLOCC_OK) {
      session->verdict.serial++;
      TRY(session_put(session, session_key(session, "verdict"), &session->verdict,
                      sizeof session->verdict));
    }
    int readers = 0, entered = 0;
    TRY(count_readers(session, &readers, &entered));
    const int64_t waited = clock_now() - start;
    /* A duplicate, or a rank beyond the size, reads the verdict without being counted. */
    const bool uncounted = status == FLOCC_ERR_CONFIG && session->round <= 1 && waited < SECOND;
    *alone = entered == 0;
    if (!uncounted && (readers == 0 || (waited >= linger && (*alone || waited >= patience)))) {
      return FLOCC_OK;
    }
    nap_until(clock_now() + nap_time(session->plan, start));
  }
}

void chair_leave(struct session *session, const struct failure *failure) {
  if (session->verdict.failure.status == FLOCC_OK) {
    session->verdict.failure = *failure;
  }
  if (failure->status == FLOCC_OK && !session->store->sweep) {
    return;
  }
  bool alone = false, found = false;
  if (see_off(session, &alone) != FLOCC_OK || !alone) {
    return;
  }
  struct summons summons;
  if (session_get(session, CALL_KEY, &summons, sizeof summons, 0, &found) == FLOCC_OK && found &&
      same_seed(&summons, &session->summons)) {
    sweep(session, is_call);
  }
  sweep(session, is_of_session);
}
