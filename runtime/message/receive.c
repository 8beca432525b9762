#include "runtime/base/dtype.h"
#include "runtime/message/state.h"

struct transfer *receive_find_among_open(const struct channel *channel, const struct peer *peer,
                                         enum traffic traffic, int tag) {
  struct transfer *oldest = NULL;
  for (int pattern = 0; pattern < PATTERN_COUNT; pattern++) {
    struct transfer *transfer =
        receive_under(channel, pattern_key(traffic, peer->rank, tag, pattern));
    if (transfer && (!oldest || transfer->serial < oldest->serial)) {
      oldest = transfer;
    }
  }
  return oldest;
}

bool receive_match(struct transfer *transfer, struct peer *peer, const struct envelope *envelope) {
  transfer_unlist(transfer);
  transfer->state = TRANSFER_RECEIVING;
  transfer->remote = peer;
  transfer->peer = envelope->source;
  transfer->tag = envelope->tag;
  if (envelope->bytes > transfer->bytes ||
      !signature_equal(&envelope->signature, &transfer->signature)) {
    transfer->refused.signature = envelope->signature;
    transfer->refused.bytes = envelope->bytes;
    transfer_end(transfer, TRANSFER_MISMATCHED);
    return false;
  }
  transfer->bytes = envelope->bytes;
  return true;
}

void receive_copy(struct transfer *transfer, const void *payload) {
  copy_bytes(transfer->buffer, payload, transfer->bytes);
  transfer->moved = transfer->bytes;
  transfer_end(transfer, TRANSFER_DONE);
}

static void answer_rts(struct transfer *transfer, const struct envelope *envelope) {
  const uint32_t id = envelope->transfer_id;
  struct peer *peer = transfer->remote;
  if (peer->failure) {
    return;
  }
  if (peer->link) {
    transfer->streaming = peer->pair && transfer_outgrows_cache(transfer);
    transfer->serial = receive_key(id);
    table_add(&peer->transfers, &transfer->entry, transfer->serial);
    if (!envelope->offset || !single_copy_begin(transfer, envelope->offset)) {
      staging_expose(transfer);
      transfer_send_frame(transfer, frame_cts(id, &transfer->target), NULL);
    }
    return;
  }
  struct transfer *send = peer_transfer(peer, id);
  if (send) {
    receive_copy(transfer, send->buffer);
    transfer_end(send, TRANSFER_DONE);
    bell_ring(peer->messenger->bell);
  }
}

void receive_unexpected(struct transfer *transfer, struct unexpected *message) {
  if (receive_match(transfer, message->peer, &message->envelope)) {
    if (message->envelope.transfer_id) {
      answer_rts(transfer, &message->envelope);
    } else {
      receive_copy(transfer, message->payload);
    }
  }
  unexpected_destroy(message);
}

void channel_receive(struct channel *channel, struct transfer *transfer) {
  if (!transfer_begin(channel, transfer, TRANSFER_POSTED)) {
    return;
  }
  const int peer = transfer->remote ? channel->members[transfer->peer] : FLOCC_ANY_SOURCE;
  struct unexpected *message =
      unexpected_find(channel, transfer->traffic, peer, transfer->tag, false);
  if (message) {
    unexpected_unfile(channel, message);
    receive_unexpected(transfer, message);
    return;
  }
  receive_post(transfer, match_key(transfer->traffic, peer, transfer->tag));
  if (transfer->traffic == TRAFFIC_COLLECTIVE && peer != FLOCC_ANY_SOURCE) {
    /* A peer that has gone on to another call will not send what this one lacks. */
    message = unexpected_find(channel, TRAFFIC_COLLECTIVE, peer, FLOCC_ANY_TAG, true);
    if (message && !signature_equal(&message->envelope.signature, &transfer->signature)) {
      channel_record_mismatch(channel, &message->envelope);
    }
  }
}

bool channel_probe(const struct channel *channel, int rank, int tag, flocc_message *message,
                   flocc_dtype *dtype) {
  const int peer = rank == FLOCC_ANY_SOURCE ? rank : channel->members[rank];
  const struct unexpected *found = unexpected_find(channel, TRAFFIC_USER, peer, tag, false);
  if (found) {
    const struct envelope *envelope = &found->envelope;
    *message = (flocc_message){envelope->source, envelope->tag, envelope->bytes};
    /* No receive would accept an unknown dtype. */
    *dtype =
        envelope->signature.shape < DTYPE_COUNT ? (flocc_dtype)envelope->signature.shape : FLOCC_U8;
  }
  return found;
}

const void *channel_peek_control(const struct channel *channel, enum traffic traffic, int rank,
                                 int tag, size_t *bytes) {
  const struct unexpected *message =
      unexpected_find(channel, traffic, channel->members[rank], tag, false);
  if (!message) {
    return NULL;
  }
  *bytes = message->envelope.bytes;
  return message->payload;
}

void channel_drop_control(struct channel *channel, enum traffic traffic, int rank, int tag) {
  struct unexpected *message =
      unexpected_find(channel, traffic, channel->members[rank], tag, false);
  unexpected_unfile(channel, message);
  unexpected_destroy(message);
}

bool channel_receive_control(struct channel *channel, int tag, int *rank, void *payload,
                             size_t *bytes) {
  struct unexpected *message =
      unexpected_find(channel, TRAFFIC_SHRINK, FLOCC_ANY_SOURCE, tag, false);
  if (!message) {
    return false;
  }
  copy_bytes(payload, message->payload, size_min(*bytes, message->envelope.bytes));
  *rank = message->envelope.source;
  *bytes = message->envelope.bytes;
  unexpected_unfile(channel, message);
  unexpected_destroy(message);
  return true;
}
