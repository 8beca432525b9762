#include "runtime/bootstrap/plan.h"

#include <ctype.h>
#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "runtime/bootstrap/launcher.h"

enum { SECRET_FILE_LIMIT = 4096 };

/* Trimmed, so that a file's final newline does not make it differ from the variable. */
static void take_secret(struct plan *plan, const char *text, size_t bytes) {
  for (; bytes > 0 && isspace((unsigned char)*text); bytes--) {
    text++;
  }
  while (bytes > 0 && isspace((unsigned char)text[bytes - 1])) {
    bytes--;
  }
  plan->has_secret = bytes > 0;
  crypto_hash_sha256(plan->secret, (const uint8_t *)text, bytes);
}

static flocc_status read_secret(struct plan *plan, const char *path) {
  char text[SECRET_FILE_LIMIT + 1];
  FILE *file = fopen(path, "re");
  const size_t bytes = file ? fread(text, 1, sizeof text, file) : 0;
  const int number = !file || ferror(file) ? errno : 0;
  if (file) {
    fclose(file);
  }
  if (number == EMFILE) {
    return error_system(number, "cannot read [net] secret_file %s", path);
  }
  if (number != 0) {
    return error_set(FLOCC_ERR_CONFIG, "cannot read [net] secret_file %s: %s", path,
                     strerror(number));
  }
  take_secret(plan, text, bytes);
  if (bytes > SECRET_FILE_LIMIT || !plan->has_secret) {
    return error_set(FLOCC_ERR_CONFIG, "[net] secret_file %s must hold from 1 to %d bytes", path,
                     SECRET_FILE_LIMIT);
  }
  return FLOCC_OK;
}

static const char *option_or_variable(const char *option, const char *name) {
  return option && *option ? option : variable(name);
}

static flocc_status find_secret(struct plan *plan) {
  const char *secret = option_or_variable(plan->options.secret, "FLOCC_SECRET");
  if (!secret && *plan->settings->net.secret_file) {
    return read_secret(plan, plan->settings->net.secret_file);
  }
  take_secret(plan, secret ? secret : "", secret ? strlen(secret) : 0);
  return FLOCC_OK;
}

static void name_job(struct plan *plan, const char *launch) {
  const char *job = option_or_variable(plan->options.job, "FLOCC_JOB");
  uint8_t hash[HANDSHAKE_KEY_SIZE] = {0};
  key_derive(hash, hash, launch, strlen(launch));
  key_derive(hash, hash, job ? job : "", job ? strlen(job) : 0);
  memcpy(plan->job, hash, sizeof plan->job);
}

static flocc_status find_rendezvous(struct plan *plan, const struct launch *launch) {
  const bool as_launched = plan->rank == launch->rank && plan->size == launch->size;
  const char *url = option_or_variable(plan->options.rendezvous, "FLOCC_RENDEZVOUS");
  struct advice advice = {0};
  if (!url) {
    TRY(launcher_advise(&advice));
  }
  TRY(url_parse(url ? url : advice.url, &plan->url));
  name_job(plan, advice.job);
  plan->supervised = url && plan->url.scheme == SCHEME_UNIX && as_launched;
  if (plan->url.scheme == SCHEME_PMIX && !launcher_serves_pmix(plan->rank, plan->size)) {
    return error_set(FLOCC_ERR_CONFIG,
                     "pmix:// needs a launcher that serves PMIx, and its ranks; set "
                     "FLOCC_RENDEZVOUS to tcp://HOST:PORT with rank 0's host");
  }
  return FLOCC_OK;
}

flocc_status plan_make(const struct meeting_options *options, const struct settings *settings,
                       struct plan *plan) {
  *plan = (struct plan){
      .settings = settings, .options = *options, .rank = options->rank, .size = options->size};
  struct launch launch = {0};
  const flocc_status launched = launcher_identify(&launch);
  if (plan->size == 0) {
    TRY(launched);
    plan->rank = launch.rank;
    plan->size = launch.size;
  }
  if (plan->size > RANK_LIMIT) {
    return error_set(FLOCC_ERR_CONFIG, "a job has at most %d ranks, not %d", RANK_LIMIT,
                     plan->size);
  }
  if (plan->size == 1) {
    return FLOCC_OK;
  }
  TRY(find_secret(plan));
  if (options->allgather || options->store_get) {
    name_job(plan, "");
    return FLOCC_OK;
  }
  return find_rendezvous(plan, &launch);
}
