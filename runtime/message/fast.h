/* The fast path, for TRAFFIC_USER with another rank of this host. A message that travels in one
 * piece goes between the buffer and the ring with no queue or callback. Anything unusual, errors
 * included, is left untouched for the general path. Inline, so that a call has one stack frame. */
#pragma once

#include "runtime/message/state.h"
#include "shm/link/pair.h"

_Static_assert(WORD_SHAPE + 1 == (int)SHORT_WORDS, "a user's envelope must fit a short frame");

/* One direction of a call. */
struct user_message {
  void *buffer;
  size_t bytes; /* a receive's capacity, and then the message's length */
  flocc_dtype dtype;
  int rank, tag; /* a receive may use FLOCC_ANY_TAG, and then learns it */
};

ALWAYS_INLINE bool is_local_and_working(const struct channel *channel, const struct peer *peer) {
  return peer && peer->pair && !peer->failure && !channel->cancelled;
}

/* NULL unless it is a working peer on this host. */
ALWAYS_INLINE struct peer *local_peer(const struct channel *channel, int rank) {
  struct peer *peer = channel->messenger->peers[channel->members[rank]];
  return is_local_and_working(channel, peer) ? peer : NULL;
}

/* Does not count the bytes as sent. */
ALWAYS_INLINE bool channel_send_now(struct channel *channel, const struct user_message *message) {
  struct peer *peer = local_peer(channel, message->rank);
  if (!peer) {
    return false;
  }
  const size_t spent = peer->spent + eager_cost(message->bytes);
  const uint32_t credit = (uint32_t)peer->owed;
  const struct short_frame frame = {
      {[WORD_ADDRESS] = address_word(FRAME_EAGER, TRAFFIC_USER, channel->rank, message->tag),
       [WORD_CHANNEL] = channel->entry.key,
       [WORD_FLOW] = credit,
       [WORD_SHAPE] = message->dtype},
      message->buffer,
      message->bytes,
      NO_BUFFER};
  if (spent > channel->messenger->early_bytes || !pair_has_room(peer->pair, frame.bytes)) {
    return false;
  }
  peer->spent = spent;
  peer->owed -= credit;
  pair_put(peer->pair, &frame);
  return true;
}

/* The tag of the peer's next frame if that is a short message of this channel, else below 0. */
ALWAYS_INLINE int peek_tag(const struct channel *channel, const struct peer *peer, int rank,
                           int spins, struct short_frame *frame) {
  if (!pair_peek(peer->pair, spins, channel->posted.count > 1, frame) ||
      (uint32_t)frame->words[WORD_ADDRESS] != address_word(FRAME_EAGER, TRAFFIC_USER, rank, 0) ||
      frame->words[WORD_CHANNEL] != channel->entry.key || frame->words[WORD_FLOW] > UINT32_MAX ||
      frame->words[WORD_FLOW] > peer->spent) {
    return -1;
  }
  return (int32_t)(frame->words[WORD_ADDRESS] >> 32);
}

ALWAYS_INLINE void take_peeked(struct peer *peer, const struct short_frame *frame, void *buffer) {
  peer->spent -= frame->words[WORD_FLOW];
  peer->owed += eager_cost(frame->bytes);
  pair_take(peer->pair, frame, buffer);
  if (peer->owed > peer->messenger->early_bytes / 2) {
    peer_repay(peer, 0);
  }
}

/* Looks at the ring `spins` more times. */
ALWAYS_INLINE bool channel_receive_now(struct channel *channel, struct user_message *message,
                                       int spins) {
  struct peer *peer = local_peer(channel, message->rank);
  if (!peer || channel->posted.count > 0) {
    return false;
  }
  struct unexpected *early =
      unexpected_find(channel, TRAFFIC_USER, peer->rank, message->tag, false);
  if (early) {
    const struct envelope *envelope = &early->envelope;
    if (envelope->transfer_id || envelope->bytes > message->bytes ||
        !signature_equal(&envelope->signature, &(struct signature){.shape = message->dtype})) {
      return false;
    }
    message->tag = envelope->tag;
    message->bytes = envelope->bytes;
    unexpected_take(channel, early, message->buffer);
    return true;
  }
  struct short_frame frame;
  const int tag = peek_tag(channel, peer, message->rank, spins, &frame);
  if (tag < 0 || (tag != message->tag && message->tag != FLOCC_ANY_TAG) ||
      frame.words[WORD_SHAPE] != message->dtype || frame.bytes > message->bytes) {
    return false;
  }
  message->tag = tag;
  message->bytes = frame.bytes;
  take_peeked(peer, &frame, message->buffer);
  return true;
}

ALWAYS_INLINE void transfer_describe(struct transfer *transfer,
                                     const struct user_message *message) {
  transfer->traffic = TRAFFIC_USER;
  transfer->peer = message->rank;
  transfer->tag = message->tag;
  transfer->buffer = message->buffer;
  transfer->bytes = message->bytes;
  transfer->signature = (struct signature){.shape = message->dtype};
}

/* channel_receive, for a named rank and tag when no user's message is unexpected. */
ALWAYS_INLINE bool channel_post_now(struct channel *channel, const struct user_message *message,
                                    struct transfer *transfer) {
  struct peer *peer = local_peer(channel, message->rank);
  if (!peer || !list_empty(&channel->classes[TRAFFIC_USER])) {
    return false;
  }
  transfer_describe(transfer, message);
  transfer_reset(channel, transfer);
  transfer_activate(transfer, TRANSFER_POSTED, peer);
  receive_post(transfer, match_key(TRAFFIC_USER, peer->rank, message->tag));
  return true;
}

/* For a posted receive: gives its source's messages to their receives until it has its own. The
 * first message that has none, and all behind it, stay in the ring. */
ALWAYS_INLINE void transfer_receive_now(struct transfer *transfer, int spins) {
  struct channel *channel = transfer->channel;
  struct peer *peer = transfer->remote;
  const int rank = transfer->peer;
  while (transfer->state == TRANSFER_POSTED && is_local_and_working(channel, peer)) {
    struct short_frame frame;
    const int tag = peek_tag(channel, peer, rank, spins, &frame);
    struct transfer *receive = tag < 0 ? NULL : receive_find(channel, peer, TRAFFIC_USER, tag);
    if (!receive || frame.words[WORD_SHAPE] != receive->signature.shape ||
        frame.bytes > receive->bytes) {
      return;
    }
    receive_unpost(receive);
    list_remove(&receive->active);
    receive->state = TRANSFER_DONE;
    receive->peer = rank;
    receive->tag = tag;
    receive->bytes = receive->moved = frame.bytes;
    take_peeked(peer, &frame, receive->buffer);
    if (receive == transfer) {
      return;
    }
    bell_ring(channel->messenger->bell); /* its thread may be asleep */
  }
}

/* The next poll passes over each ring that the fast path has read since the last. Its messages
 * would become unexpected, and be copied once more. */
static inline void messenger_skip_busy_rings(struct messenger *messenger) {
  shm_link_skip_busy_rings(messenger->local);
}
