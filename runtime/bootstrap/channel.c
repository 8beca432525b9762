#include "runtime/bootstrap/channel.h"

#include <ctype.h>
#include <string.h>

enum { LISTED_RUN_LIMIT = 32 };

int64_t linger_time(flocc_status status) {
  if (status == FLOCC_OK || status == FLOCC_ERR_TIMEOUT) {
    return 0;
  }
  return status == FLOCC_ERR_PEER_LOST ? 400 * MILLISECOND : 2 * SECOND;
}

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
  const int64_t raised = value < least ? least : value;
  return raised > most ? most : raised;
}

/* Sleeping adds about a quarter to a wait. The more ranks look at one store, the longer each of
 * them sleeps, or rank 0 would queue behind them for every key. */
int64_t nap_time(const struct plan *plan, int64_t start) {
  const int64_t lookers = plan->rank == 0 ? 1 : plan->size;
  const int64_t longest = clamp(lookers * 400 * MICROSECOND, 10 * MILLISECOND, 4 * WATCH_INTERVAL);
  const int64_t shortest = clamp(lookers * lookers * 200, 200 * MICROSECOND, longest);
  return clamp((clock_now() - start) / 4, shortest, longest);
}

void nap_until(int64_t time) {
  const struct timespec until = {time / SECOND, time % SECOND};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

/* "rank 3", or "ranks 1, 2, 5-9". */
static void list_ranks(char *text, size_t size, const bool *listed, int ranks) {
  int count = 0;
  for (int rank = 0; rank < ranks; rank++) {
    count += listed[rank];
  }
  text_append(text, size, count == 1 ? "rank" : "ranks");
  int runs = 0;
  for (int rank = 0; rank < ranks && runs < LISTED_RUN_LIMIT; rank++) {
    if (!listed[rank]) {
      continue;
    }
    text_append(text, size, runs++ ? ", %d" : " %d", rank);
    const int first = rank;
    if (rank + 2 < ranks && listed[rank + 1] && listed[rank + 2]) {
      while (rank + 1 < ranks && listed[rank + 1]) {
        rank++;
      }
      text_append(text, size, "-%d", rank);
    }
    count -= rank - first + 1;
  }
  if (count > 0) {
    text_append(text, size, " and %d more", count);
  }
}

static const char *place(const struct plan *plan) {
  return plan->url.scheme == SCHEME_NONE ? "the caller's store" : plan->url.text;
}

flocc_status report_missing(const struct plan *plan, const bool *missing, bool joined) {
  char ranks[ERROR_TEXT_SIZE] = "";
  list_ranks(ranks, sizeof ranks, missing, plan->size);
  return error_set(FLOCC_ERR_TIMEOUT, "flocc_init timed out waiting for %s, which %s %s", ranks,
                   joined ? "entered flocc_init but then fell silent at" : "never arrived at",
                   place(plan));
}

flocc_status report_silent_hub(const struct plan *plan, const char *why) {
  return error_set(FLOCC_ERR_TIMEOUT, "flocc_init timed out waiting for rank 0 at %s: %s",
                   place(plan), why);
}

flocc_status report_death(int rank) {
  return error_set(FLOCC_ERR_PEER_LOST, "rank %d died or left during flocc_init", rank);
}

flocc_status report_duplicate(int rank) {
  return error_set(FLOCC_ERR_CONFIG,
                   "duplicate rank: two workers claim to be rank %d; give each its own rank, and "
                   "each job its own name (FLOCC_JOB)",
                   rank);
}

flocc_status report_sizes(int rank, int size, int hub_size) {
  return error_set(FLOCC_ERR_CONFIG,
                   "the ranks disagree about the job's size: rank 0 says %d, rank %d says %d",
                   hub_size, rank, size);
}

struct failure failure_of_rank(int rank) {
  struct failure failure = {.status = error_last()->status};
  text_append(failure.text, sizeof failure.text, "rank %d failed: %s", rank, error_last()->text);
  return failure;
}

flocc_status failure_adopt(const struct failure *failure) {
  struct failure clean = {.status = FLOCC_ERR_SYSTEM};
  if (failure->status > FLOCC_OK && failure->status <= FLOCC_ERR_UNSUPPORTED) {
    clean.status = failure->status;
  }
  for (size_t i = 0; i + 1 < sizeof clean.text && failure->text[i]; i++) {
    clean.text[i] = failure->text[i];
    if (iscntrl((unsigned char)clean.text[i])) {
      clean.text[i] = '?';
    }
  }
  return error_restore(&clean);
}
