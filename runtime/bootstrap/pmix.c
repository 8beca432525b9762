/* An allgather from the launcher's PMIx server: put, fence, get. */
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/numbers.h"
#include "runtime/bootstrap/library.h"
#include "runtime/bootstrap/pmix_abi.h"
#include "runtime/bootstrap/relay.h"

struct pmix {
  struct relay relay;
  struct pmix_functions functions;
  bool borrowed; /* this meeting has a reference to PMIx to give back */
  struct pmix_proc self;
  int rounds;   /* of this meeting */
  int serial;   /* the keys of this process so far */
  char key[32]; /* of this round */
};

/* Outlives a wait that timed out, since libpmix may still call back. */
struct fence {
  sem_t done;
  int status;
  _Atomic int references;
};

static struct pmix_info directive(const char *key) {
  struct pmix_info info = {.value = {.type = PMIX_BOOL, .data.flag = true}};
  snprintf(info.key, sizeof info.key, "%s", key);
  return info;
}

static flocc_status check(const struct pmix *pmix, const char *call, int status) {
  return status == PMIX_SUCCESS
             ? FLOCC_OK
             : error_set(FLOCC_ERR_SYSTEM,
                         "%s failed with %s; to meet without PMIx, set FLOCC_RENDEZVOUS", call,
                         pmix->functions.error_string(status));
}

/* Copies the rank's value of this round if it has `bytes`; with 0, only looks whether it exists. */
static int fetch(const struct pmix *pmix, int rank, const char *how, void *into, size_t bytes) {
  struct pmix_proc owner = pmix->self;
  owner.rank = (uint32_t)rank;
  const struct pmix_info info = directive(how ? how : "");
  struct pmix_value *value = NULL;
  int status = pmix->functions.get(&owner, pmix->key, how ? &info : NULL, how ? 1 : 0, &value);
  if (status != PMIX_SUCCESS || value->type != PMIX_BYTE_OBJECT) {
    free(value);
    return status != PMIX_SUCCESS ? status : PMIX_ERROR;
  }
  if (bytes > 0 && value->data.object.size == bytes) {
    memcpy(into, value->data.object.bytes, bytes);
  } else if (bytes > 0) {
    status = PMIX_ERROR;
  }
  free(value->data.object.bytes);
  free(value);
  return status;
}

/* libpmix caches what it has read, so no key may be used twice, not even by a later flocc_init. */
static void choose_key(struct pmix *pmix) {
  do {
    snprintf(pmix->key, sizeof pmix->key, "flocc.%d", pmix->serial++);
  } while (pmix->rounds == 0 &&
           fetch(pmix, pmix->relay.plan->rank, "pmix.optional", NULL, 0) == PMIX_SUCCESS);
}

static void fence_release(struct fence *fence) {
  if (atomic_fetch_sub(&fence->references, 1) == 1) {
    sem_destroy(&fence->done);
    free(fence);
  }
}

static void fence_finish(int status, void *context) {
  struct fence *fence = context;
  fence->status = status;
  sem_post(&fence->done);
  fence_release(fence);
}

static bool fence_wait(struct fence *fence, int64_t deadline) {
  const struct timespec until = {deadline / SECOND, deadline % SECOND};
  while (sem_clockwait(&fence->done, CLOCK_MONOTONIC, &until) != 0) {
    if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

/* The server knows about its own host only, so ranks elsewhere count as missing too. */
static flocc_status report_absent(const struct pmix *pmix) {
  const struct plan *plan = pmix->relay.plan;
  bool *missing = calloc((size_t)plan->size, sizeof *missing);
  if (!missing) {
    return report_no_memory();
  }
  for (int rank = 0; rank < plan->size; rank++) {
    missing[rank] = fetch(pmix, rank, "pmix.immediate", NULL, 0) != PMIX_SUCCESS;
  }
  report_missing(plan, missing, pmix->rounds > 0);
  free(missing);
  return error_set(FLOCC_ERR_TIMEOUT, "%s, as far as this host can tell", error_last()->text);
}

static flocc_status fence_all(const struct pmix *pmix) {
  struct fence *fence = malloc(sizeof *fence);
  if (!fence) {
    return report_no_memory();
  }
  sem_init(&fence->done, 0, 0);
  atomic_init(&fence->references, 2);
  const struct pmix_info collect = directive("pmix.collect");
  const int started = pmix->functions.fence_nb(NULL, 0, &collect, 1, fence_finish, fence);
  if (started != PMIX_SUCCESS) {
    free(fence); /* there will be no callback */
    return started == PMIX_OPERATION_SUCCEEDED ? FLOCC_OK : check(pmix, "PMIx_Fence", started);
  }
  const flocc_status status = fence_wait(fence, plan_deadline(pmix->relay.plan))
                                  ? check(pmix, "PMIx_Fence", fence->status)
                                  : report_absent(pmix);
  fence_release(fence);
  return status;
}

static flocc_status pmix_allgather(struct relay *relay, const void *send, void *recv,
                                   size_t bytes) {
  struct pmix *pmix = (struct pmix *)relay;
  choose_key(pmix);
  struct pmix_value value = {.type = PMIX_BYTE_OBJECT, .data.object = {(char *)send, bytes}};
  TRY(check(pmix, "PMIx_Put", pmix->functions.put(PMIX_GLOBAL, pmix->key, &value)));
  TRY(check(pmix, "PMIx_Commit", pmix->functions.commit()));
  TRY(fence_all(pmix));
  for (int rank = 0; rank < relay->plan->size; rank++) {
    TRY(check(pmix, "PMIx_Get", fetch(pmix, rank, NULL, (char *)recv + rank * bytes, bytes)));
  }
  pmix->rounds++;
  return FLOCC_OK;
}

static void pmix_close(struct channel *channel, const struct failure *failure) {
  (void)failure;
  struct pmix *pmix = (struct pmix *)channel;
  if (pmix->borrowed) {
    pmix->functions.finalize(NULL, 0);
  }
  free(pmix);
}

static flocc_status load(struct pmix_functions *functions) {
  const struct symbol symbols[] = {
      {"PMIx_Init", &functions->init},         {"PMIx_Initialized", &functions->initialized},
      {"PMIx_Finalize", &functions->finalize}, {"PMIx_Put", &functions->put},
      {"PMIx_Commit", &functions->commit},     {"PMIx_Fence_nb", &functions->fence_nb},
      {"PMIx_Get", &functions->get},           {"PMIx_Error_string", &functions->error_string},
  };
  return library_load(PMIX_SONAME, "pmix://", symbols, LENGTH(symbols));
}

struct parting {
  pid_t pid;
  int (*finalize)(const struct pmix_info *info, size_t count);
};

static void part(int status, void *context) {
  (void)status;
  struct parting *parting = context;
  if (parting->pid == getpid()) {
    parting->finalize(NULL, 0);
  }
  free(parting);
}

/* A client that finalizes and starts again reads stale values, so the first reference is kept until
 * the process exits. */
static flocc_status initialise(struct pmix *pmix) {
  const bool running = pmix->functions.initialized();
  TRY(check(pmix, "PMIx_Init", pmix->functions.init(&pmix->self, NULL, 0)));
  struct parting *parting = running ? NULL : malloc(sizeof *parting);
  if (parting) {
    *parting = (struct parting){getpid(), pmix->functions.finalize};
  }
  if (!parting || on_exit(part, parting) != 0) {
    pmix->borrowed = true;
    free(parting);
  }
  return FLOCC_OK;
}

flocc_status pmix_open(const struct plan *plan, struct identity *identity,
                       struct channel **channel) {
  struct pmix *pmix = calloc(1, sizeof *pmix);
  if (!pmix) {
    return report_no_memory();
  }
  pmix->relay =
      (struct relay){.channel.close = pmix_close, .plan = plan, .allgather = pmix_allgather};
  *channel = &pmix->relay.channel;
  TRY(load(&pmix->functions));
  TRY(initialise(pmix));
  return relay_join(&pmix->relay, identity);
}
