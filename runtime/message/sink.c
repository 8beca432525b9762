/* What the links report. Nothing in a frame is trusted. */
#include <stdlib.h>

#include "runtime/base/clock.h"
#include "runtime/message/state.h"
#include "shm/link/pair.h"

static void *place_message(struct peer *peer, const struct frame *frame) {
  struct envelope envelope;
  if (!envelope_of(frame, &envelope)) {
    peer_reject(peer, "a malformed message");
    return NULL;
  }
  const struct channel *channel = channel_find(peer->messenger, envelope.channel);
  if (channel_admits(channel, peer, &envelope)) {
    struct transfer *transfer = channel && !envelope.transfer_id
                                    ? receive_find(channel, peer, envelope.traffic, envelope.tag)
                                    : NULL;
    if (!transfer) {
      peer->buffering = unexpected_create(peer, &envelope);
      return peer->buffering ? peer->buffering->payload : NULL;
    }
    if (receive_match(transfer, peer, &envelope)) {
      peer->filling = transfer;
    }
  }
  if (!envelope.transfer_id && traffic_has_transfers(envelope.traffic)) {
    peer_repay(peer, eager_cost(envelope.bytes));
  }
  return peer->filling ? peer->filling->buffer : NULL;
}

/* Here and below, an unknown id is that of a cancelled transfer. */
static void *place_data(struct peer *peer, const struct frame *frame) {
  struct transfer *transfer = peer_transfer(peer, receive_key(frame_transfer_id(frame)));
  if (!transfer) {
    return NULL;
  }
  if (transfer->state != TRANSFER_RECEIVING || frame->words[WORD_EXTENT] != transfer->moved ||
      frame->bytes == 0 || frame->bytes > transfer->bytes - transfer->moved) {
    peer_reject(peer, "a data frame that does not continue its message");
    return NULL;
  }
  peer->filling = transfer;
  if (peer->pair) {
    peer->pair->streaming = transfer->streaming;
  }
  return (char *)transfer->buffer + transfer->moved;
}

static void take_cts(struct peer *peer, const struct frame *frame) {
  struct transfer *transfer = peer_transfer(peer, frame_transfer_id(frame));
  if (transfer && transfer->state != TRANSFER_AWAITING_CTS) {
    peer_reject(peer, "two answers to one request to send");
  } else if (transfer) {
    staging_expose(transfer);
    memcpy(&transfer->target, &frame->words[WORD_TARGET], sizeof transfer->target);
    transfer->state = TRANSFER_SENDING;
    transfer_settle(transfer);
    send_data(transfer);
  }
}

/* The rest of the payload goes the ordinary way, and is dropped. */
static void take_revoke(struct peer *peer, uint32_t id) {
  struct transfer *transfer = peer_transfer(peer, id);
  if (transfer) {
    transfer->target.address = 0;
  }
  if (!send_alone(peer, frame_plain(FRAME_REVOKED, id), NULL)) {
    peer_break(peer, &peer->messenger->no_memory, 0);
  }
}

static bool may_send(const struct peer *peer, enum frame_kind kind) {
  const bool revokes = kind == FRAME_REVOKE || kind == FRAME_REVOKED;
  return (kind >= FRAME_EAGER && kind <= (peer->pair ? FRAME_INTACT : FRAME_CREDIT)) ||
         (revokes && peer->link->ops->expose);
}

static void *place(void *context, int rank, const struct frame *frame) {
  struct peer *peer = peer_of(context, rank);
  if (peer->failure) {
    return NULL;
  }
  const enum frame_kind kind = frame_kind(frame);
  const bool has_payload = kind == FRAME_EAGER || kind == FRAME_DATA;
  if (!may_send(peer, kind) || frame->bytes > (has_payload ? FRAME_PAYLOAD_LIMIT : 0) ||
      frame_credit(frame) > peer->spent) {
    peer_reject(peer, "a malformed frame");
    return NULL;
  }
  peer->spent -= frame_credit(frame);
  switch (kind) {
    case FRAME_EAGER:
    case FRAME_RTS:
    case FRAME_OFFER:
      return place_message(peer, frame);
    case FRAME_DATA:
      return place_data(peer, frame);
    case FRAME_CTS:
      take_cts(peer, frame);
      return NULL;
    case FRAME_REVOKE:
      take_revoke(peer, frame_transfer_id(frame));
      return NULL;
    case FRAME_REVOKED:
      staging_revoked(peer, frame_transfer_id(frame));
      return NULL;
    case FRAME_READ:
      single_copy_take_read(peer, frame);
      return NULL;
    case FRAME_INTACT:
      single_copy_take_intact(peer, frame);
      return NULL;
    default:
      return NULL;
  }
}

/* While it is, a poll must take all that has come, since its end may be reported next. */
static bool is_awaited(const struct peer *peer) {
  return peer->named_posts > 0 || peer->messenger->open_posts > 0 || peer->transfers.count > 0;
}

static void arrived(void *context, int rank, const struct frame *frame) {
  struct peer *peer = peer_of(context, rank);
  struct transfer *transfer = peer->filling;
  struct unexpected *message = peer->buffering;
  peer->filling = NULL;
  peer->buffering = NULL;
  if (transfer) {
    transfer->moved += frame->bytes;
    transfer_settle(transfer);
    /* A peer that is a step ahead has sent more already. Buffering that now would copy it a third
     * time, and keep this rank from the sends that the peer is waiting for. */
    if (peer->pair) {
      peer->pair->satisfied = !is_awaited(peer);
    }
  } else if (message) {
    channel_deliver(message);
  }
}

static void sent(void *context, struct link_send *send, bool delivered) {
  struct packet *packet = (struct packet *)send;
  struct transfer *transfer = packet->transfer;
  if (transfer) {
    transfer->in_link &= ~(1U << (packet - transfer->packets));
    if (delivered) { /* else `closed` follows, and fails it */
      transfer_settle(transfer);
      send_data(transfer);
    }
    return;
  }
  struct peer *peer = peer_of(context, send->peer);
  if (packet != &peer->credit) {
    peer->controls_in_link--;
    free(packet);
  } else if (delivered) {
    peer->credit_in_link = false;
    peer_repay(peer, 0);
  }
}

static void closed(void *context, int rank, const struct failure *why) {
  struct peer *peer = peer_of(context, rank);
  peer_break(peer, why, peer->link == peer->messenger->local ? 0 : GRACE_PERIOD);
  peer->filling = NULL;
  staging_revoked(peer, 0);
}

struct link_sink messenger_sink(struct messenger *messenger) {
  return (struct link_sink){messenger, place, arrived, sent, closed};
}
