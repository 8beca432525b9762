#include "runtime/bootstrap/redis_client.h"

#include <poll.h>
#include <string.h>

#include "runtime/base/fork.h"
#include "runtime/base/numbers.h"
#include "runtime/bootstrap/channel.h"
#include "runtime/bootstrap/library.h"
#include "runtime/bootstrap/sockets.h"

#define QUOTE(text) #text
#define EXPANDED(macro) QUOTE(macro)
/* The layout of a reply differs between versions, so it must be the one of the header. */
#define SONAME "libhiredis.so." EXPANDED(HIREDIS_SONAME)

/* A stale key may hold a longer value than the one that is expected. */
#define REPLY_SLACK (16 * MIB)

static flocc_status load(struct redis_client *client) {
  const struct symbol symbols[] = {
      {"redisvFormatCommand", &client->hiredis.format},
      {"redisFreeCommand", &client->hiredis.free_command},
      {"redisReaderCreate", &client->hiredis.create_reader},
      {"redisReaderFree", &client->hiredis.free_reader},
      {"redisReaderFeed", &client->hiredis.feed},
      {"redisReaderGetReply", &client->hiredis.get_reply},
      {"freeReplyObject", &client->hiredis.free_reply},
  };
  return library_load(SONAME, "redis://", symbols, LENGTH(symbols));
}

static flocc_status await(const struct redis_client *client, short events, int64_t deadline) {
  return socket_wait(client->fd, events, deadline)
             ? FLOCC_OK
             : error_set(FLOCC_ERR_TIMEOUT, "flocc_init timed out: %s does not answer",
                         client->plan->url.text);
}

static flocc_status report_broken(const struct redis_client *client, int number) {
  return error_system(number, "lost the connection to %s", client->plan->url.text);
}

static flocc_status send_all(const struct redis_client *client, const char *command, size_t bytes,
                             int64_t deadline) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t sent = send(client->fd, command + done, bytes - done, MSG_NOSIGNAL);
    if (sent >= 0) {
      done += (size_t)sent;
    } else if (errno == EAGAIN) {
      TRY(await(client, POLLOUT, deadline));
    } else {
      return report_broken(client, errno);
    }
  }
  return FLOCC_OK;
}

static flocc_status receive_reply(struct redis_client *client, size_t limit, int64_t deadline) {
  for (size_t total = 0; !client->reply;) {
    TRY(await(client, POLLIN, deadline));
    char buffer[16 * KIB];
    const ssize_t got = recv(client->fd, buffer, sizeof buffer, 0);
    if (got <= 0) {
      return report_broken(client, got < 0 ? errno : ECONNRESET);
    }
    total += (size_t)got;
    void *reply = NULL;
    if (total > limit || client->hiredis.feed(client->reader, buffer, (size_t)got) != REDIS_OK ||
        client->hiredis.get_reply(client->reader, &reply) != REDIS_OK) {
      return error_set(FLOCC_ERR_CONFIG, "what answers at %s is not Redis", client->plan->url.text);
    }
    client->reply = reply;
  }
  return FLOCC_OK;
}

static void drop_reply(struct redis_client *client) {
  if (client->reply) {
    client->hiredis.free_reply(client->reply);
    client->reply = NULL;
  }
}

static flocc_status exchange(struct redis_client *client, const char *command, size_t bytes,
                             size_t limit) {
  const int64_t deadline = plan_deadline(client->plan);
  TRY(send_all(client, command, bytes, deadline));
  return receive_reply(client, limit, deadline);
}

flocc_status redis_client_run(struct redis_client *client, size_t expected_bytes,
                              const char *format, ...) {
  char *command = NULL;
  va_list arguments;
  va_start(arguments, format);
  const int length = client->hiredis.format(&command, format, arguments);
  va_end(arguments);
  if (length < 0) {
    return report_no_memory();
  }
  drop_reply(client);
  const flocc_status status =
      exchange(client, command, (size_t)length, expected_bytes + REPLY_SLACK);
  client->hiredis.free_command(command);
  if (!client->reply) {
    fd_close(&client->fd); /* a late reply would be taken for the next one */
    return status;
  }
  if (client->reply->type != REDIS_REPLY_ERROR) {
    return FLOCC_OK;
  }
  return error_set(
      FLOCC_ERR_CONFIG, "%s refuses %.*s: %.200s%s", client->plan->url.text,
      (int)strcspn(format, " "), format, client->reply->str,
      strstr(client->reply->str, "NOAUTH") ? " Write redis://:PASSWORD@HOST:PORT" : "");
}

/* Returns 0 or an errno value. */
static int dial(struct redis_client *client, const struct sockaddr_storage *address) {
  client->fd = socket_dial(address, NULL);
  if (client->fd < 0) {
    return errno;
  }
  int number = ETIMEDOUT;
  socklen_t length = sizeof number;
  if (socket_wait(client->fd, POLLOUT, clock_now() + GRACE)) {
    getsockopt(client->fd, SOL_SOCKET, SO_ERROR, &number, &length);
  }
  if (number != 0) {
    fd_close(&client->fd);
  }
  return number;
}

/* The server may have been started along with the ranks. */
static flocc_status reach_server(struct redis_client *client) {
  const struct plan *plan = client->plan;
  struct addresses addresses;
  TRY(url_resolve(&plan->url, &addresses));
  const int64_t start = clock_now(), deadline = plan_deadline(plan);
  for (;;) {
    int number = EAFNOSUPPORT;
    for (int i = 0; i < addresses.count && number != 0; i++) {
      number = dial(client, &addresses.list[i]);
    }
    if (number == 0) {
      return FLOCC_OK;
    }
    if (number == EMFILE || clock_now() - start >= GRACE || clock_now() >= deadline) {
      return error_system(number, "cannot connect to %s", plan->url.text);
    }
    nap_until(clock_now() + nap_time(plan, start));
  }
}

flocc_status redis_client_open(struct redis_client *client, const struct plan *plan) {
  *client = (struct redis_client){.plan = plan, .fd = -1};
  TRY(load(client));
  client->reader = client->hiredis.create_reader();
  if (!client->reader) {
    return report_no_memory();
  }
  TRY(reach_server(client));
  const struct url *url = &plan->url;
  if (*url->user) {
    TRY(redis_client_run(client, 0, "AUTH %s %s", url->user, url->password));
  } else if (*url->password) {
    TRY(redis_client_run(client, 0, "AUTH %s", url->password));
  }
  return url->database ? redis_client_run(client, 0, "SELECT %d", url->database) : FLOCC_OK;
}

void redis_client_close(struct redis_client *client) {
  if (client->reader) {
    drop_reply(client);
    client->hiredis.free_reader(client->reader);
    fd_close(&client->fd);
  }
}
