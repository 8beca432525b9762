#include "runtime/net/transports.h"

#include "io_uring/batch.h"
#include "io_uring/tcp.h"
#include "runtime/net/net.h"
#include "verbs/verbs.h"

static const char *const obstacle_texts[OBSTACLE_COUNT] = {
    [OBSTACLE_NONE] = "both ranks have an RDMA port",
    [OBSTACLE_HERE] = "",
    [OBSTACLE_THERE] = "that rank has no RDMA port",
    [OBSTACLE_CLUSTER] = "that rank is in another cluster",
    [OBSTACLE_FABRIC] = "the two RDMA ports are on different fabrics",
    [OBSTACLE_HANDSHAKE] = "the RDMA handshake with that rank failed",
};

static flocc_status open_verbs(struct transports *transports, const struct backend_parts *parts,
                               struct backend_card *card) {
  const enum transport setting = parts->settings->net.transport;
  char *reason = transports->reasons[OBSTACLE_HERE];
  if (setting == TRANSPORT_IO_URING || setting == TRANSPORT_SOCKET) {
    text_append(reason, ERROR_TEXT_SIZE, "[net] transport = %s",
                setting == TRANSPORT_SOCKET ? "socket" : "io_uring");
    return FLOCC_OK;
  }
  const flocc_status status = verbs_open(parts, card, &transports->verbs);
  if (status == FLOCC_OK) {
    return FLOCC_OK;
  }
  *card = (struct backend_card){{0}};
  transports->verbs = NULL;
  if (setting == TRANSPORT_VERBS) {
    return error_set(status, "[net] transport = verbs cannot work: %s", error_last()->text);
  }
  text_append(reason, ERROR_TEXT_SIZE, "no RDMA: %s", error_last()->text);
  return FLOCC_OK;
}

static flocc_status open_tcp(struct transports *transports, const struct backend_parts *parts) {
  const enum transport setting = parts->settings->net.transport;
  if (setting != TRANSPORT_SOCKET) {
    transports->tcp_transport = TRANSPORT_IO_URING;
    if (tcp_open(parts, TRANSPORT_IO_URING, &transports->tcp) == FLOCC_OK) {
      return FLOCC_OK;
    }
    if (setting == TRANSPORT_IO_URING) {
      return error_set(
          FLOCC_ERR_UNSUPPORTED,
          "[net] transport = io_uring cannot work: %s; allow it, or set auto or socket",
          error_last()->text);
    }
    for (int obstacle = OBSTACLE_HERE; obstacle < OBSTACLE_COUNT; obstacle++) {
      text_append(transports->reasons[obstacle], ERROR_TEXT_SIZE, "; %s", error_last()->text);
    }
  }
  transports->tcp_transport = TRANSPORT_SOCKET;
  return tcp_open(parts, TRANSPORT_SOCKET, &transports->tcp);
}

flocc_status transports_open(struct transports *transports, const struct backend_parts *parts,
                             struct backend_card *verbs_card) {
  for (int obstacle = 0; obstacle < OBSTACLE_COUNT; obstacle++) {
    text_append(transports->reasons[obstacle], ERROR_TEXT_SIZE, "%s", obstacle_texts[obstacle]);
  }
  const struct failure before = *error_last(); /* a transport that is not needed is no failure */
  TRY(open_verbs(transports, parts, verbs_card));
  TRY(open_tcp(transports, parts));
  error_restore(&before);
  return FLOCC_OK;
}

void transports_close(struct transports *transports) {
  if (transports->verbs) {
    transports->verbs->link.ops->close(&transports->verbs->link);
  }
  if (transports->tcp) {
    transports->tcp->link.ops->close(&transports->tcp->link);
  }
}

static bool has_port(const struct card *card) {
  return verbs_compatible(&card->verbs, &card->verbs);
}

enum obstacle transports_obstacle(const struct roster *roster, int peer) {
  const struct card *mine = &roster->cards[roster->rank];
  const struct card *theirs = &roster->cards[peer];
  if (!has_port(mine)) {
    return OBSTACLE_HERE;
  }
  if (mine->cluster != theirs->cluster) {
    return OBSTACLE_CLUSTER;
  }
  if (!has_port(theirs)) {
    return OBSTACLE_THERE;
  }
  return verbs_compatible(&mine->verbs, &theirs->verbs) ? OBSTACLE_NONE : OBSTACLE_FABRIC;
}

flocc_status transports_check(const struct transports *transports, const struct roster *roster) {
  for (int peer = 0; roster->settings->net.transport == TRANSPORT_VERBS && peer < roster->size;
       peer++) {
    const enum obstacle obstacle = transports_obstacle(roster, peer);
    if (roster->hosts[peer] != roster->hosts[roster->rank] && obstacle != OBSTACLE_NONE &&
        obstacle != OBSTACLE_CLUSTER) {
      return error_set(FLOCC_ERR_UNSUPPORTED,
                       "[net] transport = verbs cannot work between ranks %d and %d: %s",
                       roster->rank, peer, transports->reasons[obstacle]);
    }
  }
  return FLOCC_OK;
}

flocc_status net_try_io_uring(void) {
  struct ring *ring = NULL;
  TRY(ring_open(&ring));
  ring_close(ring);
  return FLOCC_OK;
}
