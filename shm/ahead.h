/* With [runtime] run_ahead, a small broadcast, scatter, reduce or gather has no round.
 *
 * Each member logs the call in its next entry, waits for the entries of those whose data it needs,
 * and stamps its own if it has data for others. A stamp is a hash of all calls logged so far, so it
 * is accepted only from a member that has made the very same ones.
 *
 * The calls between two rounds are a window. A member that ends a round knows that all have read
 * the window before it, and starts its log again. A call that finds the log full makes a round
 * first. Flags carry the hash too, so no round ends after calls that differed. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "runtime/base/call.h"
#include "runtime/base/numbers.h"
#include "runtime/base/step.h"

enum {
  AHEAD_CALLS = 128,              /* in a window */
  AHEAD_WINDOW_BYTES = 256 << 10, /* of one member's payloads in it */
  AHEAD_CALL_BYTES = 32 << 10
};

struct ahead_entry {
  alignas(CACHE_LINE) _Atomic uint64_t stamp;
  _Atomic uint64_t number, count, shape;
  char tiny[32];
};

/* In the control block. Payloads past these go to an extent that is reserved when it is needed. */
struct ahead_log {
  struct ahead_entry entries[AHEAD_CALLS];
  char payload[8 << 10];
};

struct ahead {
  bool enabled;
  uint64_t history;    /* the hash; 0 until a call has run ahead */
  uint64_t window;     /* the round after which the log began */
  int length;          /* of the log, with the running call */
  size_t start, bytes; /* of the latest call's payload */
  int arrived;         /* how far its wait has come */
  bool on_tree;
  bool has_idled; /* during that wait */
  bool same_root; /* as the call before it in the window */
  int root;
};

struct group;

/* The same on all members that make the same call. */
bool ahead_suits(const struct group *group, const struct call *call);
/* Logs the call, or enters the round that must come first. */
void ahead_start(struct group *group, const struct call *call);
enum step ahead_step(struct group *group);
/* shm_start and a first shm_step in half their instructions, for a broadcast or scatter of a flat
 * group that ahead_suits. `bytes` is all that its root sends. */
enum step ahead_spread(struct group *group, const struct call *call, size_t bytes);

/* FLOCC_ERR_MISMATCH if the member is known to differ from this one in a call of the window. That
 * is how a wait for a stamp that will never come ends. `current` is the call for which this member
 * has entered a round, or NULL; `met` says that the other is in that round too. */
flocc_status ahead_compare(const struct group *group, int member, const struct signature *current,
                           bool met);
/* The same for all members. */
flocc_status ahead_compare_all(const struct group *group);
/* Once this member has left: FLOCC_ERR_MISMATCH if another left after more calls, or fewer, and no
 * failure explains that. Of two that leave, at least one sees the other. */
flocc_status ahead_compare_ends(const struct group *group);
