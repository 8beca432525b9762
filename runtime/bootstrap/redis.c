/* A store in Redis: one hash for each job. A rank attends by subscribing to a channel of its own,
 * which the server forgets when the connection ends. */
#include <stdlib.h>
#include <string.h>

#include "runtime/bootstrap/redis_client.h"
#include "runtime/bootstrap/sockets.h"
#include "runtime/bootstrap/store.h"

enum { EXPIRY_SECONDS = 24 * 60 * 60 }; /* for the keys of a job that crashed and never came back */

struct redis {
  struct store store;
  struct redis_client client, subscriber;
  char hash[STORE_PREFIX_SIZE];
};

static flocc_status redis_set(struct store *store, const char *key, const void *value,
                              size_t bytes) {
  struct redis *redis = (struct redis *)store;
  TRY(redis_client_run(&redis->client, 0, "HSET %s %s %b", redis->hash, key, value, bytes));
  return redis_client_run(&redis->client, 0, "EXPIRE %s %d", redis->hash, EXPIRY_SECONDS);
}

static flocc_status redis_get(struct store *store, const char *key, void *value, size_t capacity,
                              size_t *bytes, int wait_ms) {
  (void)wait_ms;
  struct redis *redis = (struct redis *)store;
  TRY(redis_client_run(&redis->client, capacity, "HGET %s %s", redis->hash, key));
  const redisReply *reply = redis->client.reply;
  *bytes = reply->type == REDIS_REPLY_STRING ? reply->len : STORE_ABSENT;
  if (*bytes == capacity) {
    memcpy(value, reply->str, capacity);
  }
  return FLOCC_OK;
}

static void redis_sweep(struct store *store, key_filter doomed, const void *context) {
  struct redis *redis = (struct redis *)store;
  struct redis_client *client = &redis->client;
  flocc_status status = redis_client_run(client, 0, "HKEYS %s", redis->hash);
  if (status != FLOCC_OK || client->reply->type != REDIS_REPLY_ARRAY) {
    return;
  }
  redisReply *keys = client->reply;
  client->reply = NULL;
  for (size_t i = 0; i < keys->elements && status == FLOCC_OK; i++) {
    const redisReply *key = keys->element[i];
    if (key->type == REDIS_REPLY_STRING && doomed(context, key->str)) {
      status = redis_client_run(client, 0, "HDEL %s %s", redis->hash, key->str);
    }
  }
  client->hiredis.free_reply(keys);
}

static bool redis_attend(struct store *store, const char *name) {
  struct redis *redis = (struct redis *)store;
  return redis_client_open(&redis->subscriber, redis->client.plan) == FLOCC_OK &&
         redis_client_run(&redis->subscriber, 0, "SUBSCRIBE %s%s", redis->hash, name) == FLOCC_OK &&
         store->presence(store, name) == PRESENCE_ALIVE; /* a proxy may not count subscribers */
}

static enum presence redis_presence(struct store *store, const char *name) {
  struct redis *redis = (struct redis *)store;
  if (redis_client_run(&redis->client, 0, "PUBSUB NUMSUB %s%s", redis->hash, name) != FLOCC_OK) {
    return PRESENCE_UNKNOWN;
  }
  const redisReply *reply = redis->client.reply;
  if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 2) {
    return PRESENCE_UNKNOWN;
  }
  return reply->element[1]->integer > 0 ? PRESENCE_ALIVE : PRESENCE_DEAD;
}

static void redis_close(struct store *store) {
  struct redis *redis = (struct redis *)store;
  redis_client_close(&redis->subscriber);
  redis_client_close(&redis->client);
  free(redis);
}

flocc_status redis_open(const struct plan *plan, struct store **store) {
  struct redis *redis = calloc(1, sizeof *redis);
  if (!redis) {
    return report_no_memory();
  }
  redis->store = (struct store){.set = redis_set,
                                .get = redis_get,
                                .close = redis_close,
                                .sweep = redis_sweep,
                                .attend = redis_attend,
                                .presence = redis_presence};
  store_prefix(plan, redis->hash);
  *store = &redis->store;
  TRY(redis_client_open(&redis->client, plan));
  redis->store.route = socket_address(redis->client.fd);
  address_set_port(&redis->store.route, 0);
  return FLOCC_OK;
}
