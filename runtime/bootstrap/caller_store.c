/* The store of flocc_options_set_store. */
#include <stdlib.h>

#include "runtime/bootstrap/store.h"

struct caller_store {
  struct store store;
  const struct plan *plan;
};

struct full_key {
  char text[STORE_PREFIX_SIZE + STORE_KEY_SIZE];
};

static struct full_key full_key(const struct plan *plan, const char *key) {
  struct full_key full;
  store_prefix(plan, full.text);
  text_append(full.text, sizeof full.text, "%s", key);
  return full;
}

static flocc_status report(const char *call, const struct full_key *key, int code) {
  return code == 0 ? FLOCC_OK
                   : error_set(FLOCC_ERR_SYSTEM, "the caller's store returned %d for %s(\"%s\")",
                               code, call, key->text);
}

static flocc_status caller_set(struct store *store, const char *key, const void *value,
                               size_t bytes) {
  const struct plan *plan = ((struct caller_store *)store)->plan;
  const struct full_key full = full_key(plan, key);
  return report("set", &full,
                plan->options.store_set(plan->options.context, full.text, value, bytes));
}

static flocc_status caller_get(struct store *store, const char *key, void *value, size_t capacity,
                               size_t *bytes, int wait_ms) {
  const struct plan *plan = ((struct caller_store *)store)->plan;
  const struct full_key full = full_key(plan, key);
  const int code =
      plan->options.store_get(plan->options.context, full.text, value, capacity, bytes, wait_ms);
  if (code == FLOCC_ERR_TIMEOUT) {
    *bytes = STORE_ABSENT;
    return FLOCC_OK;
  }
  return report("get", &full, code);
}

static void caller_close(struct store *store) { free(store); }

flocc_status caller_store_open(const struct plan *plan, struct store **store) {
  struct caller_store *caller = malloc(sizeof *caller);
  if (!caller) {
    return report_no_memory();
  }
  *caller = (struct caller_store){
      .store = {.set = caller_set, .get = caller_get, .close = caller_close}, .plan = plan};
  *store = &caller->store;
  return FLOCC_OK;
}
