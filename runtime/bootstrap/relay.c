#include "runtime/bootstrap/relay.h"

#include <stdlib.h>
#include <string.h>

/* What each rank says first. */
struct introduction {
  int32_t rank, size;
  uint8_t job[JOB_ID_SIZE];
  uint8_t seed[32];
  uint8_t proof[HANDSHAKE_KEY_SIZE]; /* of the secret */
};

static flocc_status share_failure(struct relay *relay, flocc_status mine, int failed_rank) {
  const struct failure own = *error_last(), told = failure_of_rank(relay->plan->rank);
  struct failure *all = calloc((size_t)relay->plan->size, sizeof *all);
  flocc_status status = all ? relay->allgather(relay, &told, all, sizeof told) : report_no_memory();
  if (all && status == FLOCC_OK) {
    status = failure_adopt(&all[failed_rank]);
  }
  free(all);
  return mine != FLOCC_OK ? error_restore(&own) : status;
}

/* Each part is followed by a byte that says whether its rank has failed. */
static flocc_status relay_gather(struct channel *channel, flocc_status mine, const void *send,
                                 void *recv, size_t bytes) {
  struct relay *relay = (struct relay *)channel;
  const size_t size = (size_t)relay->plan->size, stride = bytes + 1;
  const struct failure own = *error_last();
  char *parts = calloc(size + 1, stride);
  if (!parts) {
    return report_no_memory();
  }
  char *part = parts + size * stride;
  part[bytes] = (char)(mine != FLOCC_OK);
  if (mine == FLOCC_OK && bytes > 0) {
    memcpy(part, send, bytes);
  }
  flocc_status status = relay->allgather(relay, part, parts, stride);
  if (mine != FLOCC_OK) {
    error_restore(&own); /* the caller's allgather may have used flocc */
  }
  for (size_t rank = 0; status == FLOCC_OK && rank < size; rank++) {
    if (parts[rank * stride + bytes]) {
      status = share_failure(relay, mine, (int)rank);
    } else if (mine == FLOCC_OK && bytes > 0) {
      memcpy((char *)recv + rank * bytes, parts + rank * stride, bytes);
    }
  }
  free(parts);
  return mine != FLOCC_OK ? mine : status;
}

static void prove(const struct plan *plan, const struct introduction *introduction,
                  uint8_t proof[HANDSHAKE_KEY_SIZE]) {
  key_derive(proof, plan->secret, introduction, offsetof(struct introduction, proof));
}

static flocc_status check_introduction(const struct plan *plan, const struct introduction *all,
                                       int rank) {
  const struct introduction *theirs = &all[rank];
  if (theirs->size != all[0].size) {
    return report_sizes(rank, theirs->size, all[0].size);
  }
  if (theirs->rank >= 0 && theirs->rank < rank) {
    return report_duplicate(theirs->rank);
  }
  if (theirs->rank != rank) {
    return error_set(FLOCC_ERR_CONFIG,
                     "duplicate or misplaced rank: the allgather has rank %d in place of rank %d",
                     theirs->rank, rank);
  }
  uint8_t proof[HANDSHAKE_KEY_SIZE];
  prove(plan, theirs, proof);
  const bool same_job = memcmp(theirs->job, plan->job, sizeof plan->job) == 0;
  if (!same_job || memcmp(proof, theirs->proof, sizeof proof) != 0) {
    return error_set(FLOCC_ERR_CONFIG, "rank %d has another %s than this rank", rank,
                     same_job ? "secret (FLOCC_SECRET)" : "job name (FLOCC_JOB)");
  }
  return FLOCC_OK;
}

flocc_status relay_join(struct relay *relay, struct identity *identity) {
  const struct plan *plan = relay->plan;
  relay->channel.gather = relay_gather;
  struct introduction mine = {.rank = plan->rank, .size = plan->size};
  memcpy(mine.job, plan->job, sizeof mine.job);
  random_fill(mine.seed, sizeof mine.seed);
  prove(plan, &mine, mine.proof);
  struct introduction *all = calloc((size_t)plan->size, sizeof *all);
  if (!all) {
    return report_no_memory();
  }
  flocc_status status = relay->allgather(relay, &mine, all, sizeof mine);
  for (int rank = 0; rank < plan->size && status == FLOCC_OK; rank++) {
    status = check_introduction(plan, all, rank);
  }
  key_derive(identity->key, plan->secret, &all[0], sizeof all[0]);
  free(all);
  return status;
}

static flocc_status ask_caller(struct relay *relay, const void *send, void *recv, size_t bytes) {
  const struct meeting_options *options = &relay->plan->options;
  const int code = options->allgather(options->context, send, recv, bytes);
  return code == 0 ? FLOCC_OK
                   : error_set(FLOCC_ERR_SYSTEM, "the caller's allgather returned %d", code);
}

static void caller_close(struct channel *channel, const struct failure *failure) {
  (void)failure;
  free(channel);
}

flocc_status caller_allgather_open(const struct plan *plan, struct identity *identity,
                                   struct channel **channel) {
  struct relay *relay = malloc(sizeof *relay);
  if (!relay) {
    return report_no_memory();
  }
  *relay = (struct relay){.channel.close = caller_close, .plan = plan, .allgather = ask_caller};
  *channel = &relay->channel;
  return relay_join(relay, identity);
}
