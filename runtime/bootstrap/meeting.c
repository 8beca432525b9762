#include "runtime/bootstrap/meeting.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "runtime/base/log.h"
#include "runtime/bootstrap/channel.h"

enum { LARGE_JOB = 512 };

struct meeting {
  struct plan plan;
  struct channel *channel; /* NULL in a job of one */
  struct failure failure;
};

static flocc_status open_channel(const struct plan *plan, struct identity *identity,
                                 struct channel **channel) {
  const enum scheme scheme = plan->url.scheme;
  if (plan->rank == 0 && !plan->has_secret &&
      (scheme == SCHEME_TCP || (scheme == SCHEME_REDIS && !*plan->url.password))) {
    log_line(plan->settings, FLOCC_LOG_INFO, plan->rank,
             "FLOCC_SECRET is not set, so whoever can reach %s can join this job", plan->url.text);
  }
  if (scheme == SCHEME_TCP || scheme == SCHEME_UNIX) {
    return (plan->rank == 0 ? hub_open : guest_open)(plan, identity, channel);
  }
  if (scheme == SCHEME_PMIX) {
    return pmix_open(plan, identity, channel);
  }
  return (plan->options.allgather ? caller_allgather_open : session_open)(plan, identity, channel);
}

/* Rank 0 of the built-in rendezvous holds a connection to every rank, and so does any rank after a
 * shrink or a large alltoall. The usual soft limit of 1,024 descriptors would stop such a job. */
static void allow_descriptors(const struct plan *plan) {
  struct rlimit limit;
  const rlim_t needed = 2 * (rlim_t)plan->size + LARGE_JOB;
  if (plan->size >= LARGE_JOB && getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < needed) {
    limit.rlim_cur = needed < limit.rlim_max ? needed : limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    log_line(plan->settings, FLOCC_LOG_INFO, plan->rank,
             "set the soft RLIMIT_NOFILE to %llu for %d ranks", (unsigned long long)limit.rlim_cur,
             plan->size);
  }
}

static flocc_status meet(struct meeting *meeting, struct identity *identity) {
  const struct plan *plan = &meeting->plan;
  identity->rank = plan->rank;
  identity->size = plan->size;
  if (plan->size == 1) {
    random_fill(identity->key, sizeof identity->key);
    return FLOCC_OK;
  }
  allow_descriptors(plan);
  return open_channel(plan, identity, &meeting->channel);
}

flocc_status meeting_open(const struct meeting_options *options, const struct settings *settings,
                          struct identity *identity, struct meeting **meeting) {
  *meeting = NULL;
  *identity = (struct identity){.rank = -1};
  struct meeting *opened = calloc(1, sizeof *opened);
  if (!opened) {
    return report_no_memory();
  }
  flocc_status status = plan_make(options, settings, &opened->plan);
  if (status == FLOCC_OK) {
    status = meet(opened, identity);
  }
  if (status == FLOCC_OK) {
    *meeting = opened;
  } else {
    opened->failure = *error_last();
    meeting_close(opened);
  }
  return status;
}

flocc_status meeting_allgather(struct meeting *meeting, flocc_status mine, const void *send,
                               void *recv, size_t bytes) {
  if (meeting->failure.status != FLOCC_OK) {
    return error_restore(&meeting->failure);
  }
  flocc_status status = mine;
  if (meeting->channel) {
    status = meeting->channel->gather(meeting->channel, mine, send, recv, bytes);
  } else if (mine == FLOCC_OK && bytes > 0) {
    memmove(recv, send, bytes);
  }
  if (status != FLOCC_OK) {
    meeting->failure = *error_last();
  }
  return status;
}

void meeting_close(struct meeting *meeting) {
  if (meeting && meeting->channel) {
    const struct failure callers = *error_last();
    meeting->channel->close(meeting->channel, &meeting->failure);
    error_restore(&callers);
  }
  free(meeting);
}
