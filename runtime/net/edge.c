#include "runtime/net/edge.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

static void silence(struct edge *edge) {
  edge->mute = true;
  edge->output_start = edge->output_end = 0;
  shutdown(edge->watch.fd, SHUT_WR);
}

void edge_put(struct edge *edge, const struct record *record, const void *payload) {
  if (edge->watch.fd < 0 || edge->mute || edge->ends_at != NEVER) {
    return;
  }
  const size_t end = edge->output_end + sizeof *record + record->bytes;
  if (end > edge->output_size) {
    char *grown = realloc(edge->output, 2 * end);
    if (!grown) { /* a gap in the records would be worse than to be taken for dead */
      silence(edge);
      return;
    }
    edge->output = grown;
    edge->output_size = 2 * end;
  }
  memcpy(edge->output + edge->output_end, record, sizeof *record);
  if (record->bytes) {
    memcpy(edge->output + end - record->bytes, payload, record->bytes);
  }
  edge->output_end = end;
}

void edge_flush(struct edge *edge, struct loop *loop) {
  if (edge->watch.fd < 0) {
    return;
  }
  if (edge->output_end > 0) {
    const ssize_t sent = send(edge->watch.fd, edge->output + edge->output_start,
                              edge->output_end - edge->output_start, MSG_NOSIGNAL);
    if (sent >= 0) {
      edge->output_start += (size_t)sent;
    } else if (errno != EAGAIN) {
      silence(edge); /* reading will find the end, after whatever the peer said last */
    }
  }
  if (edge->output_start == edge->output_end) {
    edge->output_start = edge->output_end = 0;
    if (edge->ends_at != NEVER && !edge->mute) {
      silence(edge);
    }
  }
  loop_watch(loop, &edge->watch, edge->output_end > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void edge_end(struct edge *edge, int64_t time) {
  edge->ends_at = time < edge->ends_at ? time : edge->ends_at;
}

bool edge_fill(struct edge *edge) {
  edge->input_end -= edge->input_start;
  memmove(edge->input, edge->input + edge->input_start, edge->input_end);
  edge->input_start = 0;
  const ssize_t got =
      recv(edge->watch.fd, edge->input + edge->input_end, sizeof edge->input - edge->input_end, 0);
  edge->input_end += got > 0 ? (size_t)got : 0;
  return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}

enum parsed edge_take(struct edge *edge, int size, struct record *record, const char **payload) {
  const char *start = edge->input + edge->input_start;
  const enum parsed parsed = record_parse(start, edge->input_end - edge->input_start, size, record);
  if (parsed == PARSED_RECORD) {
    *payload = start + sizeof *record;
    edge->input_start += sizeof *record + record->bytes;
  }
  return parsed;
}
