#include "runtime/bootstrap/session.h"

#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIGNATURE_SIZE = 32 };

void store_prefix(const struct plan *plan, char prefix[STORE_PREFIX_SIZE]) {
  char job[2 * JOB_ID_SIZE + 1];
  snprintf(prefix, STORE_PREFIX_SIZE, "flocc-%s.",
           sodium_bin2hex(job, sizeof job, plan->job, sizeof plan->job));
}

struct key session_key(const struct session *session, const char *format, ...) {
  struct key key;
  const size_t used = (size_t)snprintf(key.text, sizeof key.text, "%s.", session->name);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(key.text + used, sizeof key.text - used, format, arguments);
  va_end(arguments);
  return key;
}

void session_follow(struct session *session, const struct summons *summons) {
  session->summons = *summons;
  uint8_t hash[HANDSHAKE_KEY_SIZE]; /* file names are public, and the seed may be all the secret */
  key_derive(hash, summons->seed, "name", strlen("name"));
  sodium_bin2hex(session->name, sizeof session->name, hash, sizeof session->name / 2);
}

static void sign(const struct session *session, const struct key *key, const void *value,
                 size_t bytes, uint8_t signature[SIGNATURE_SIZE]) {
  uint8_t signer[HANDSHAKE_KEY_SIZE];
  key_derive(signer, session->plan->secret, key->text, strlen(key->text));
  crypto_generichash(signature, SIGNATURE_SIZE, value, bytes, signer, sizeof signer);
}

flocc_status session_put(struct session *session, struct key key, const void *value, size_t bytes) {
  uint8_t *record = malloc(bytes + SIGNATURE_SIZE);
  if (!record) {
    return report_no_memory();
  }
  if (bytes > 0) {
    memcpy(record, value, bytes);
  }
  sign(session, &key, value, bytes, record + bytes);
  const flocc_status status =
      session->store->set(session->store, key.text, record, bytes + SIGNATURE_SIZE);
  free(record);
  return status;
}

flocc_status session_get(struct session *session, struct key key, void *value, size_t bytes,
                         int64_t until, bool *found) {
  *found = false;
  uint8_t *record = malloc(bytes + SIGNATURE_SIZE);
  if (!record) {
    return report_no_memory();
  }
  size_t length = STORE_ABSENT;
  const flocc_status status = session->store->get(
      session->store, key.text, record, bytes + SIGNATURE_SIZE, &length, deadline_ms(until, 1000));
  if (status == FLOCC_OK && length == bytes + SIGNATURE_SIZE) {
    uint8_t expected[SIGNATURE_SIZE];
    sign(session, &key, record, bytes, expected);
    *found = crypto_verify_32(expected, record + bytes) == 0;
  }
  session->saw_foreign |= status == FLOCC_OK && length != STORE_ABSENT && !*found;
  if (*found && bytes > 0) {
    memcpy(value, record, bytes);
  }
  free(record);
  return status;
}

static struct key name_of(const struct entry *entry) {
  struct key name;
  sodium_bin2hex(name.text, sizeof name.text, entry->token, sizeof entry->token);
  return name;
}

enum presence session_presence(const struct session *session, const struct entry *entry) {
  struct store *store = session->store;
  const enum presence presence = process_presence(&entry->process, &session->self.process);
  return presence == PRESENCE_UNKNOWN && entry->attends && store->presence
             ? store->presence(store, name_of(entry).text)
             : presence;
}

static void session_close(struct channel *channel, const struct failure *failure) {
  struct session *session = (struct session *)channel;
  if (*session->name) {
    (session->plan->rank == 0 ? chair_leave : member_leave)(session, failure);
  }
  if (session->store) {
    session->store->close(session->store);
  }
  free(session->entries);
  free(session->missing);
  free(session);
}

static flocc_status open_store(const struct plan *plan, struct store **store) {
  if (plan->url.scheme == SCHEME_FILE) {
    return directory_open(plan, store);
  }
  return (plan->url.scheme == SCHEME_REDIS ? redis_open : caller_store_open)(plan, store);
}

flocc_status session_open(const struct plan *plan, struct identity *identity,
                          struct channel **channel) {
  struct session *session = malloc(sizeof *session);
  if (!session) {
    return report_no_memory();
  }
  *session =
      (struct session){.channel = {plan->rank == 0 ? chair_gather : member_gather, session_close},
                       .plan = plan,
                       .self.process = process_self(),
                       .entries = calloc((size_t)plan->size, sizeof *session->entries),
                       .missing = calloc((size_t)plan->size, sizeof *session->missing)};
  *channel = &session->channel;
  if (!session->entries || !session->missing) {
    return report_no_memory();
  }
  TRY(open_store(plan, &session->store));
  struct store *store = session->store;
  random_fill(session->self.token, sizeof session->self.token);
  session->self.attends = store->attend && store->attend(store, name_of(&session->self).text);

  TRY(plan->rank == 0 ? chair_join(session) : member_join(session));
  key_derive(identity->key, plan->secret, &session->summons, sizeof session->summons);
  identity->route = store->route;
  return FLOCC_OK;
}
