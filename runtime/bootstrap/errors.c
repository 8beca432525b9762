#include "runtime/bootstrap/errors.h"

#include <ctype.h>

enum { LISTED_RUN_LIMIT = 24 };

/* "flocc_init timed out waiting for ranks 1, 2, 5-9, which ..." */
static flocc_status report_ranks(const struct rendezvous *rendezvous, const bool *listed,
                                 const char *what) {
  const int size = rendezvous->size;
  int count = 0;
  for (int rank = 0; rank < size; rank++) {
    count += listed[rank];
  }
  char text[ERROR_TEXT_SIZE] = "";
  text_append(text, sizeof text, count == 1 ? "rank" : "ranks");
  for (int rank = 0, runs = 0; rank < size && runs < LISTED_RUN_LIMIT; rank++) {
    if (!listed[rank]) {
      continue;
    }
    text_append(text, sizeof text, runs++ ? ", %d" : " %d", rank);
    const int first = rank;
    if (rank + 2 < size && listed[rank + 1] && listed[rank + 2]) {
      while (rank + 1 < size && listed[rank + 1]) {
        rank++;
      }
      text_append(text, sizeof text, "-%d", rank);
    }
    count -= rank - first + 1;
  }
  if (count > 0) {
    text_append(text, sizeof text, " and %d more", count);
  }
  return error_set(FLOCC_ERR_TIMEOUT, "flocc_init timed out waiting for %s, which %s %s", text,
                   what, rendezvous->url.text);
}

flocc_status report_absent(const struct rendezvous *rendezvous, const bool *absent) {
  return report_ranks(rendezvous, absent, "never arrived at");
}

flocc_status report_stalled(const struct rendezvous *rendezvous, const bool *stalled) {
  return report_ranks(rendezvous, stalled, "entered flocc_init but then fell silent at");
}

flocc_status report_silence(int rank) {
  return error_set(FLOCC_ERR_TIMEOUT,
                   "flocc_init timed out waiting for rank %d, which entered flocc_init but then "
                   "fell silent; see whether it is stopped or cut off",
                   rank);
}

flocc_status report_death(int rank) {
  return error_set(FLOCC_ERR_PEER_LOST, "rank %d died or left during flocc_init", rank);
}

flocc_status report_ended(const struct rendezvous *rendezvous, const char *circumstance) {
  char ended[ERROR_TEXT_SIZE / 2] = "";
  for (int rank = 0; rank < rendezvous->size; rank++) {
    if (rendezvous_rank_ended(rendezvous, rank)) {
      text_append(ended, sizeof ended, *ended ? ", rank %d" : "rank %d", rank);
    }
  }
  return *ended ? error_set(FLOCC_ERR_PEER_LOST, "%s died or left during flocc_init%s", ended,
                            circumstance)
                : FLOCC_OK;
}

flocc_status report_duplicate(int rank) {
  return error_set(FLOCC_ERR_CONFIG,
                   "duplicate rank: two workers claim to be rank %d; give each its own rank, and "
                   "each job its own name (FLOCC_JOB)",
                   rank);
}

flocc_status report_sizes(int rank, int size, int root_size) {
  return error_set(FLOCC_ERR_CONFIG,
                   "the ranks disagree about the job's size: rank 0 says %d, rank %d says %d",
                   root_size, rank, size);
}

flocc_status report_garbled(int rank) {
  return error_set(FLOCC_ERR_MISMATCH, "rank %d does not follow this flocc's protocol", rank);
}

flocc_status report_advice(const struct rendezvous *rendezvous) {
  const char *advice = "can connect to rank 0's host; see any firewall, [net] ports and interface";
  if (rendezvous->url.scheme == SCHEME_TCP) {
    advice =
        "reach rank 0's host by that address, with no firewall before the port; "
        "FLOCC_RENDEZVOUS sets another";
  } else if (rendezvous->url.scheme == SCHEME_UNIX) {
    advice =
        "have one secret and one network namespace; ranks in separate containers need "
        "FLOCC_RENDEZVOUS=tcp://HOST:PORT";
  }
  return error_set(error_last()->status, "%s. Check that all ranks have started, and %s",
                   error_last()->text, advice);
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
