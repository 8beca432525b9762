/* A meeting through a store, which may still hold the keys of earlier meetings of the job.
 *
 * Rank 0 draws a random seed and puts it under the fixed key "call". All other keys begin with a
 * session name made from that seed, so rank 0 never reads a stale one:
 *
 *   NAME.ROUND.RANK  a rank's part      NAME.complaint  why a rank cannot go on, for rank 0
 *   NAME.ROUND.all   all parts          NAME.verdict    why the meeting failed, for all ranks
 *   NAME.left.RANK   the rank will read no more
 *
 * Another rank cannot tell whether a call is stale. It answers whichever it finds, starts over when
 * the call changes, and believes a result of round 0 only if that holds its own random token. Every
 * value is signed with the secret; one with a wrong signature counts as absent. */
#pragma once

#include "runtime/bootstrap/store.h"

/* A rank's part in round 0. */
struct entry {
  uint8_t token[16];
  struct process process;
  int64_t attends; /* the store can tell whether it is alive */
};

struct summons {
  uint8_t seed[32];
  int64_t size;
  struct entry hub;
};

/* Rank 0 rewrites it while it lingers, so a rank that comes late can tell it from an old one. */
struct verdict {
  struct failure failure;
  int32_t serial;
};

struct key {
  char text[STORE_KEY_SIZE];
};

struct session {
  struct channel channel;
  const struct plan *plan;
  struct store *store;
  struct entry self;
  struct summons summons;
  char name[17]; /* empty until there is a summons */
  int round;
  bool entered;          /* the store has this rank's entry */
  bool saw_foreign;      /* a value had the wrong signature */
  struct entry *entries; /* by rank; zeroed while unknown */
  bool *missing;         /* by rank, on rank 0 */
  struct verdict verdict;
};

#define CALL_KEY ((struct key){"call"})
__attribute__((format(printf, 2, 3))) struct key session_key(const struct session *session,
                                                             const char *format, ...);
/* Makes that summons the session's. */
void session_follow(struct session *session, const struct summons *summons);
flocc_status session_put(struct session *session, struct key key, const void *value, size_t bytes);
/* Leaves the value alone unless *found. The store may wait for the key until `until`. */
flocc_status session_get(struct session *session, struct key key, void *value, size_t bytes,
                         int64_t until, bool *found);
enum presence session_presence(const struct session *session, const struct entry *entry);

/* The two sides. join is round 0. */
flocc_status chair_join(struct session *session);
flocc_status chair_gather(struct channel *channel, flocc_status mine, const void *send, void *recv,
                          size_t bytes);
void chair_leave(struct session *session, const struct failure *failure);
flocc_status member_join(struct session *session);
flocc_status member_gather(struct channel *channel, flocc_status mine, const void *send, void *recv,
                           size_t bytes);
void member_leave(struct session *session, const struct failure *failure);
