/* A key-value store that holds one job's keys apart from all others. */
#pragma once

#include "runtime/bootstrap/channel.h"
#include "runtime/bootstrap/process.h"

enum { STORE_KEY_SIZE = 64, STORE_PREFIX_SIZE = 48 };
#define STORE_ABSENT SIZE_MAX

typedef bool (*key_filter)(const void *context, const char *key);

struct store {
  /* Replaces the value in one step. */
  flocc_status (*set)(struct store *store, const char *key, const void *value, size_t bytes);
  /* Sets *bytes to the value's length, or STORE_ABSENT; the value is copied if that is `capacity`.
   * May wait up to wait_ms for the key. */
  flocc_status (*get)(struct store *store, const char *key, void *value, size_t capacity,
                      size_t *bytes, int wait_ms);
  void (*close)(struct store *store);
  /* The rest may be NULL. Removes the job's keys that the filter picks, as far as it can. */
  void (*sweep)(struct store *store, key_filter doomed, const void *context);
  /* Keeps the name alive until this store is closed or the process dies; false if it cannot. */
  bool (*attend)(struct store *store, const char *name);
  enum presence (*presence)(struct store *store, const char *name);
  struct sockaddr_storage route; /* as in struct identity */
};

/* Each sets *store as soon as there is something to close. */
flocc_status directory_open(const struct plan *plan, struct store **store);
flocc_status redis_open(const struct plan *plan, struct store **store);
flocc_status caller_store_open(const struct plan *plan, struct store **store);

/* "flocc-", the job's hash, and a dot. */
void store_prefix(const struct plan *plan, char prefix[STORE_PREFIX_SIZE]);
