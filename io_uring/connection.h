/* One peer's socket, from attach until it has closed. */
#pragma once

#include "io_uring/reader.h"
#include "io_uring/writer.h"

struct connection {
  const struct link_sink *sink;
  int socket; /* -1 once closed */
  int epoll;
  bool watches_output;
  bool full;       /* the last send found no room */
  int write_error; /* an errno value; what the peer sent before is still read */
  bool listed;
  struct connection *next; /* in the link's list of those with sends */
  struct reader reader;
  struct writer writer;
  char ends[128]; /* both addresses */
};

/* Takes the socket. Its peer, sink and epoll are set. False, after `closed`, if that fails. */
bool connection_open(struct connection *connection, int socket, bool zero_copy);
/* Fails the sends, and tells the sink unless `why` is NULL. Does nothing the second time. */
void connection_close(struct connection *connection, const struct failure *why);

static inline bool connection_has_sends(const struct connection *connection) {
  return connection->writer.waiting.first || connection->writer.written.first ||
         (connection->socket >= 0 && writer_has_loans(&connection->writer));
}
/* Completes the sends that need no more writing, and says whether there were any. */
bool connection_settle(struct connection *connection);
/* Each takes the result of a transfer, and says whether anything moved. */
bool connection_wrote(struct connection *connection, const struct io *io);
bool connection_read(struct connection *connection, const struct io *io);

/* Has the epoll report room for output too. False if the sends need not wait for that. */
bool connection_arm(struct connection *connection);
void connection_withdraw(struct connection *connection, struct link_send *send);
bool connection_flushed(struct connection *connection);
