/* One way of meeting, and what all of them share. */
#pragma once

#include <errno.h>

#include "runtime/bootstrap/meeting.h"
#include "runtime/bootstrap/plan.h"

/* How often a wait looks for deaths that no descriptor reports. */
#define WATCH_INTERVAL (100 * MILLISECOND)
/* How long a rank whose time is up waits for rank 0 to say who is missing. */
#define VERDICT_PATIENCE SECOND
/* How long something must stay wrong to count, as another job may be passing through. */
#define GRACE (3 * SECOND)

/* An opener sets *channel as soon as there is something to close, and then meets the other ranks
 * and fills in the identity's key and route. The plan outlives the channel. */
struct channel {
  /* As meeting_allgather; never called after a failure. */
  flocc_status (*gather)(struct channel *channel, flocc_status mine, const void *send, void *recv,
                         size_t bytes);
  /* The failure's status is FLOCC_OK if the meeting went well. */
  void (*close)(struct channel *channel, const struct failure *failure);
};

/* The built-in rendezvous, on rank 0 and on the others. */
flocc_status hub_open(const struct plan *plan, struct identity *identity, struct channel **channel);
flocc_status guest_open(const struct plan *plan, struct identity *identity,
                        struct channel **channel);

/* A directory, Redis or the caller's store. */
flocc_status session_open(const struct plan *plan, struct identity *identity,
                          struct channel **channel);
flocc_status caller_allgather_open(const struct plan *plan, struct identity *identity,
                                   struct channel **channel);
flocc_status pmix_open(const struct plan *plan, struct identity *identity,
                       struct channel **channel);

/* How long rank 0 stays after a failure, to tell ranks that are still starting. */
int64_t linger_time(flocc_status status);
/* How long to sleep between looks at something that gives no signal, in a wait begun at `start`. */
int64_t nap_time(const struct plan *plan, int64_t start);
void nap_until(int64_t time);

/* The sentences that every way of meeting has in common. */
flocc_status report_missing(const struct plan *plan, const bool *missing, bool joined);
flocc_status report_silent_hub(const struct plan *plan, const char *why);
flocc_status report_death(int rank);
flocc_status report_duplicate(int rank);
flocc_status report_sizes(int rank, int size, int hub_size);
/* error_last() as the other ranks should hear it. */
struct failure failure_of_rank(int rank);
/* Makes a failure that came from elsewhere the last error, whatever bytes it holds. */
flocc_status failure_adopt(const struct failure *failure);

static inline flocc_status report_no_memory(void) {
  return error_system(ENOMEM, "cannot allocate memory to meet the other ranks");
}
