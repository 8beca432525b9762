#include <stdlib.h>

#include "runtime/message/state.h"
#include "shm/link/pair.h"

/* Above this, a second copy of an unexpected message costs more than a round trip. A collective's
 * messages are seldom unexpected, so any that fits a frame goes at once. */
#define USER_EAGER_LIMIT (256 * KIB)

static struct envelope envelope_for(const struct transfer *transfer) {
  return (struct envelope){.channel = transfer->channel->entry.key,
                           .traffic = transfer->traffic,
                           .source = transfer->channel->rank,
                           .tag = transfer->tag,
                           .bytes = transfer->bytes,
                           .signature = transfer->signature};
}

static bool may_go_eagerly(const struct peer *peer, const struct transfer *transfer,
                           size_t credit_used) {
  return transfer->bytes <=
             (transfer->traffic == TRAFFIC_USER ? USER_EAGER_LIMIT : FRAME_PAYLOAD_LIMIT) &&
         credit_used + eager_cost(transfer->bytes) <= peer->messenger->early_bytes;
}

static uint32_t take_id(struct transfer *transfer) {
  struct peer *peer = transfer->remote;
  do {
    peer->last_id++;
  } while (peer->last_id == 0 || peer_transfer(peer, peer->last_id));
  transfer->serial = peer->last_id;
  table_add(&peer->transfers, &transfer->entry, transfer->serial);
  return peer->last_id;
}

static void send_to_self(struct transfer *transfer, bool copy) {
  struct peer *self = transfer->remote;
  struct envelope envelope = envelope_for(transfer);
  struct transfer *receive =
      receive_find(transfer->channel, self, transfer->traffic, transfer->tag);
  if (receive) {
    if (receive_match(receive, self, &envelope)) {
      receive_copy(receive, transfer->buffer);
    }
    transfer_end(transfer, TRANSFER_DONE);
    bell_ring(self->messenger->bell);
    return;
  }
  if (!copy && !may_go_eagerly(self, transfer, self->held)) {
    envelope.transfer_id = take_id(transfer);
  }
  struct unexpected *message = unexpected_create(self, &envelope);
  if (!message) {
    transfer_end(transfer, TRANSFER_NO_MEMORY);
    return;
  }
  if (!envelope.transfer_id) {
    copy_bytes(message->payload, transfer->buffer, transfer->bytes);
    transfer_end(transfer, TRANSFER_DONE);
  }
  unexpected_file(transfer->channel, message);
  bell_ring(self->messenger->bell); /* for a probe */
}

static void send_to_peer(struct transfer *transfer) {
  struct peer *peer = transfer->remote;
  const struct messenger_parts *parts = &peer->messenger->parts;
  if (peer->link == parts->network && parts->find_region && transfer->bytes >= PAGE) {
    transfer->region = parts->find_region(parts->context, transfer->buffer, transfer->bytes);
  }
  if (peer->pair) {
    peer->pair->out.long_message = transfer->bytes > FRAME_PAYLOAD_LIMIT;
    peer->pair->out.writer.interleaves =
        parts->host->machine.cpu.interleaves && transfer_outgrows_cache(transfer);
  }
  struct envelope envelope = envelope_for(transfer);
  if (may_go_eagerly(peer, transfer, peer->spent) && !staging_suits(transfer)) {
    peer->spent += eager_cost(transfer->bytes);
    transfer->state = TRANSFER_SENDING;
    transfer->moved = transfer->bytes;
  } else {
    envelope.transfer_id = take_id(transfer);
    if (peer->pair && transfer->traffic == TRAFFIC_USER && transfer->bytes > USER_EAGER_LIMIT) {
      envelope.offset = single_copy_offer(transfer);
    }
  }
  transfer_send_frame(transfer, frame_of(&envelope), transfer->buffer);
}

static void start(struct channel *channel, struct transfer *transfer, bool copy) {
  /* A rank whose sends all end at once has no other occasion to collect its credit. */
  const struct peer *peer = channel->messenger->peers[channel->members[transfer->peer]];
  if (transfer->traffic == TRAFFIC_USER && peer && may_go_eagerly(peer, transfer, 0) &&
      !may_go_eagerly(peer, transfer, peer->spent)) {
    messenger_poll(channel->messenger);
  }
  if (!transfer_begin(channel, transfer, TRANSFER_AWAITING_CTS) || transfer->remote->failure) {
    return;
  }
  if (channel->sent_bytes) {
    channel->sent_bytes[transfer->peer] += transfer->bytes;
  }
  if (transfer->remote->link) {
    send_to_peer(transfer);
  } else {
    send_to_self(transfer, copy);
  }
}

void channel_send(struct channel *channel, struct transfer *transfer) {
  start(channel, transfer, false);
}

void channel_send_copy(struct channel *channel, struct transfer *transfer) {
  start(channel, transfer, true);
}

void send_data(struct transfer *transfer) {
  const unsigned all = (1U << LENGTH(transfer->packets)) - 1;
  while (transfer->state == TRANSFER_SENDING && transfer->moved < transfer->bytes &&
         transfer->in_link != all && !transfer->remote->failure) {
    const size_t offset = transfer->moved;
    struct frame frame = frame_plain(FRAME_DATA, (uint32_t)transfer->serial);
    frame.words[WORD_EXTENT] = offset;
    frame.bytes = size_min(transfer->bytes - offset, FRAME_PAYLOAD_LIMIT);
    transfer->moved += frame.bytes;
    transfer_send_frame(transfer, frame, (const char *)transfer->buffer + offset);
  }
}

bool send_alone(struct peer *peer, struct frame frame, const void *payload) {
  struct packet *packet = malloc(sizeof *packet + frame.bytes);
  if (!packet) {
    return false;
  }
  packet->transfer = NULL;
  packet->send.frame = frame;
  copy_bytes(packet + 1, payload, frame.bytes);
  peer->controls_in_link++;
  peer_send(peer, packet, packet + 1);
  return true; /* NOLINT(clang-analyzer-unix.Malloc): the sink's `sent` frees it */
}

flocc_status channel_send_control(struct channel *channel, enum traffic traffic, int rank, int tag,
                                  const void *payload, size_t bytes) {
  struct peer *peer = peer_of(channel->messenger, channel->members[rank]);
  const struct envelope envelope = {channel->entry.key, traffic, channel->rank, tag,
                                    .bytes = bytes};
  return peer->failure || !peer->link || send_alone(peer, frame_of(&envelope), payload)
             ? FLOCC_OK
             : error_restore(&channel->messenger->no_memory);
}

bool channel_control_sent(const struct channel *channel, int rank) {
  const struct peer *peer = channel->messenger->peers[channel->members[rank]];
  return !peer || peer->controls_in_link == 0;
}
