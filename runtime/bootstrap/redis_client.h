/* A connection to Redis. hiredis speaks the protocol, but the socket is ours: its own has no
 * deadline, is not close-on-exec, and raises SIGPIPE. */
#pragma once

#include <hiredis/hiredis.h>

#include "runtime/bootstrap/plan.h"

struct redis_client {
  const struct plan *plan;
  int fd;
  redisReader *reader;
  redisReply *reply; /* to the last command */
  struct {
    __typeof__(redisvFormatCommand) *format;
    __typeof__(redisFreeCommand) *free_command;
    __typeof__(redisReaderCreate) *create_reader;
    __typeof__(redisReaderFree) *free_reader;
    __typeof__(redisReaderFeed) *feed;
    __typeof__(redisReaderGetReply) *get_reply;
    __typeof__(freeReplyObject) *free_reply;
  } hiredis;
};

/* Connects, logs in and selects the database. redis_client_close is due even if this fails. */
flocc_status redis_client_open(struct redis_client *client, const struct plan *plan);
/* The format is hiredis's. An error from the server is FLOCC_ERR_CONFIG, and leaves the connection
 * usable. A reply much longer than `expected_bytes` is refused. */
flocc_status redis_client_run(struct redis_client *client, size_t expected_bytes,
                              const char *format, ...);
/* Also for a client that is all zeroes. */
void redis_client_close(struct redis_client *client);
