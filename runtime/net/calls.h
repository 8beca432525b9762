/* Dials and accepts connections between ranks, and has both ends prove the job's key.
 *
 * Two ranks have at most one connection for each purpose, ever. When both dial at once, the lower
 * rank picks the first call that it sees succeed, and says so with one byte. */
#pragma once

#include "runtime/net/loop.h"
#include "runtime/net/roster.h"

enum purpose { PURPOSE_OVERLAY, PURPOSE_LINK, PURPOSE_COUNT };

struct calls_owner {
  void *context;
  /* The owner takes the socket. Either side may have dialled. */
  void (*connected)(void *context, int peer, int socket);
  /* A dial has failed: FLOCC_ERR_PEER_LOST, unless the fault is this process's own. */
  void (*failed)(void *context, int peer, const struct failure *why);
};

struct calls;

/* Takes the listening socket. NULL, with errno set, if it cannot. */
struct calls *calls_open(struct loop *loop, const struct roster *roster, int listener,
                         const struct calls_owner owners[PURPOSE_COUNT]);
/* NULL is allowed. Only between rounds of the loop. */
void calls_close(struct calls *calls);
/* An error that names the limit, while a caller cannot be accepted. */
flocc_status calls_check(const struct calls *calls);
/* Once in every round of the loop. */
void calls_tick(struct calls *calls);

/* Does nothing if the connection exists or is being dialled. The owner may hear at once. */
void calls_dial(struct calls *calls, enum purpose purpose, int peer, int64_t patience);
int calls_dialing(const struct calls *calls, enum purpose purpose);
/* Whether a connection was made or is on its way; its owner is then sure to hear, or has. */
bool calls_await(struct calls *calls, enum purpose purpose, int peer);
/* Ends the calls with a peer, and refuses its later ones. The owners hear nothing. */
void calls_bar(struct calls *calls, int peer);
/* Stops listening, and ends all calls. */
void calls_stop(struct calls *calls);
