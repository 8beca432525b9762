/* A connection of the overlay, which carries records both ways. */
#pragma once

#include "runtime/net/gossip.h"
#include "runtime/net/loop.h"

struct edge {
  struct watch watch; /* its fd is -1 once the edge has closed */
  struct overlay *overlay;
  struct edge *next;
  int peer;
  bool spoke; /* a record has come */
  int64_t heard_at;
  int64_t ends_at; /* NEVER until edge_end */
  bool mute;       /* nothing more can be written */

  char *output;
  size_t output_start, output_end, output_size;
  size_t input_start, input_end;
  char input[4 * (sizeof(struct record) + RECORD_PAYLOAD_LIMIT)];
};

void edge_put(struct edge *edge, const struct record *record, const void *payload);
/* Writes what the socket takes, and watches for the rest and for input. */
void edge_flush(struct edge *edge, struct loop *loop);
/* Puts nothing more. The edge closes when the peer has read it all and closed too, or at the time:
 * to close at once could reset the connection, and lose the last records. */
void edge_end(struct edge *edge, int64_t time);

/* Reads once. False if the connection has ended. */
bool edge_fill(struct edge *edge);
/* The next record that was read; its payload is valid until edge_fill. */
enum parsed edge_take(struct edge *edge, int size, struct record *record, const char **payload);
