/* The control network, which spreads deaths, goodbyes and notes to every rank.
 *
 * For each power of two d, a rank keeps an edge to the first rank still present among those d to
 * 2d - 1 after it. That makes 2 log n edges a rank and paths of log n, and since the ranges cover
 * the ring, every rank has an edge to its successor however many have gone. */
#pragma once

#include "runtime/net/calls.h"
#include "runtime/net/gossip.h"

enum overlay_phase {
  OVERLAY_JOINING, /* making the first edges */
  OVERLAY_SERVING,
  OVERLAY_LEAVING, /* has said goodbye, and relays until a rank that stays has all that it knows */
  OVERLAY_CLOSING,
  OVERLAY_GONE
};

struct overlay {
  struct loop *loop;
  const struct roster *roster;
  struct calls *calls; /* set by the owner before the first tick */
  struct gossip gossip;
  enum overlay_phase phase;
  struct failure failure; /* why it could not join; it has then stopped trying */

  struct edge *edges;
  struct suspect **suspects; /* by rank: why it cannot be reached, or NULL */
  int suspect_count;
  bool released;
  int64_t heartbeat_interval, heartbeat_at, repair_at, leave_by;
};

/* The overlay must not move afterwards. False if memory is short; it can be closed either way. */
bool overlay_open(struct overlay *overlay, struct loop *loop, const struct roster *roster);
void overlay_close(struct overlay *overlay);
struct calls_owner overlay_as_owner(struct overlay *overlay);
/* Once in every round of the loop. */
void overlay_tick(struct overlay *overlay);

/* Has written the note to the edges, as far as they have room, when it returns. */
void overlay_tell(struct overlay *overlay, int addressee, const void *note, size_t bytes);
void overlay_leave(struct overlay *overlay);

/* How long a dial may take. 0: for ever. */
int64_t overlay_patience(const struct overlay *overlay);
