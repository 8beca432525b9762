/* Waiting for requests, and testing them. */
#include <stdlib.h>

#include "runtime/api/lifetime.h"
#include "runtime/progress/wait.h"

static flocc_status release(flocc_request *request, flocc_message *message) {
  flocc_comm *comm = request->comm;
  const flocc_status status = request_conclude(request, message);
  world_lock(comm->world);
  comm->world->requests--;
  if (request->pooled) {
    request_pool_give(&comm->world->pool, request);
  } else {
    free(request);
  }
  world_unlock(comm->world);
  comm_release(comm);
  return status;
}

/* The first request is not NULL. */
static size_t finish_leading(flocc_request *const *requests, size_t count,
                             flocc_message *messages) {
  const struct request_kind *kind = requests[0]->kind;
  return kind->finish_now ? kind->finish_now(requests, count, messages) : 0;
}

/* A message may be tested for as long as the caller likes. The search for a death goes on. */
static void restart_deadline(flocc_request *request) {
  if (!request->queued && request->stalled_since) {
    request->stalled_since = clock_now();
    request->asked = false;
  }
}

static flocc_status await(flocc_request *request, flocc_message *message) {
  TRY(comm_check(request->comm));
  restart_deadline(request);
  request_await_end(request, true);
  return release(request, message);
}

flocc_status flocc_wait(flocc_request *request, flocc_message *message) {
  if (!request) {
    return error_set(FLOCC_ERR_ARGUMENT, "flocc_wait: the request is NULL");
  }
  return finish_leading(&request, 1, message) ? FLOCC_OK : await(request, message);
}

flocc_status flocc_test(flocc_request *request, int *done, flocc_message *message) {
  if (!request || !done) {
    return error_set(FLOCC_ERR_ARGUMENT, "flocc_test: the request or done is NULL");
  }
  *done = 0;
  TRY(comm_check(request->comm));
  *done = request_test(request);
  return *done ? release(request, message) : FLOCC_OK;
}

flocc_status flocc_waitall(flocc_request *const *requests, size_t count, flocc_message *messages) {
  if (count > 0 && !requests) {
    return error_set(FLOCC_ERR_ARGUMENT, "flocc_waitall: requests is NULL, with a count of %zu",
                     count);
  }
  struct failure first;
  first.status = FLOCC_OK; /* its text is long, and seldom needed */
  int first_rank = -1;
  for (size_t i = 0; i < count; i++) {
    if (requests[i]) {
      i += finish_leading(requests + i, count - i, messages ? messages + i : NULL);
    }
    if (i == count || !requests[i]) {
      continue;
    }
    const int rank = requests[i]->comm->rank;
    if (await(requests[i], messages ? &messages[i] : NULL) != FLOCC_OK &&
        first.status == FLOCC_OK) {
      first = *error_last();
      first_rank = rank;
    }
  }
  if (first.status != FLOCC_OK) {
    error_restore(&first);
    error_on_rank(first_rank);
  }
  return first.status;
}

/* Sets *first to the place of the first request, or to count. */
static flocc_status check_any(const char *name, flocc_request *const *requests, size_t count,
                              size_t *first) {
  *first = count;
  if (count > 0 && !requests) {
    return error_set(FLOCC_ERR_ARGUMENT, "%s: requests is NULL, with a count of %zu", name, count);
  }
  for (size_t i = 0; i < count; i++) {
    if (requests[i] && *first == count) {
      TRY(comm_check(requests[i]->comm));
      *first = i;
    } else if (requests[i] && requests[i]->comm->world != requests[*first]->comm->world) {
      return error_set(FLOCC_ERR_ARGUMENT,
                       "%s: requests %zu and %zu stem from different calls of flocc_init", name,
                       *first, i);
    }
  }
  return FLOCC_OK;
}

static flocc_status release_entry(flocc_request **entry, flocc_message *message) {
  flocc_request *request = *entry;
  *entry = NULL;
  return release(request, message);
}

flocc_status flocc_waitany(flocc_request **requests, size_t count, size_t *index,
                           flocc_message *message) {
  if (!index) {
    return error_set(FLOCC_ERR_ARGUMENT, "flocc_waitany: index is NULL");
  }
  *index = count;
  size_t first = 0;
  TRY(check_any("flocc_waitany", requests, count, &first));
  if (first == count) {
    return FLOCC_OK;
  }
  for (size_t i = first; i < count; i++) {
    if (requests[i]) {
      restart_deadline(requests[i]);
    }
  }
  *index = first + request_await_any(requests + first, count - first);
  return release_entry(&requests[*index], message);
}

flocc_status flocc_testany(flocc_request **requests, size_t count, size_t *index, int *done,
                           flocc_message *message) {
  if (!index || !done) {
    return error_set(FLOCC_ERR_ARGUMENT, "flocc_testany: index or done is NULL");
  }
  *index = count;
  *done = 0;
  size_t first = 0;
  TRY(check_any("flocc_testany", requests, count, &first));
  if (first < count) {
    *index = first + request_test_any(requests + first, count - first);
  }
  *done = first == count || *index < count;
  return *index < count ? release_entry(&requests[*index], message) : FLOCC_OK;
}
