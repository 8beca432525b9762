#include <stdlib.h>

#include "runtime/message/state.h"
#include "shm/link/link.h"

static struct channel *channel_create(struct messenger *messenger, uint64_t id) {
  struct channel *channel = calloc(1, sizeof *channel);
  if (!channel) {
    return NULL;
  }
  channel->messenger = messenger;
  channel->clash_rank = -1;
  list_init(&channel->active);
  table_init(&channel->posted);
  table_init(&channel->earlies);
  for (int lane = 0; lane < LANE_COUNT; lane++) {
    list_init(&channel->lanes[lane]);
  }
  table_add(&messenger->channels, &channel->entry, id);
  list_append(&messenger->channel_list, &channel->in_messenger);
  return channel;
}

static bool was_closed(const struct messenger *messenger, uint64_t id) {
  for (size_t i = 0; i < size_min(messenger->closed_count, CLOSED_MEMORY); i++) {
    if (messenger->closed[i] == id) {
      return true;
    }
  }
  return false;
}

bool channel_admits(const struct channel *channel, struct peer *peer,
                    const struct envelope *envelope) {
  if (!channel) {
    return !was_closed(peer->messenger, envelope->channel);
  }
  if (channel->members &&
      (envelope->source >= channel->size || channel->members[envelope->source] != peer->rank)) {
    peer_reject(peer, "a message under another rank's number");
    return false;
  }
  return !channel->cancelled || envelope->lane == LANE_SHRINK;
}

static void drop_earlies(struct channel *channel, bool all) {
  for (int lane = 0; lane < LANE_COUNT; lane++) {
    struct node *list = &channel->lanes[lane];
    for (struct node *node = list->next, *next; node != list; node = next) {
      next = node->next;
      struct early *early = CONTAINER(node, struct early, in_lane);
      if (all || !channel_admits(channel, early->peer, &early->envelope)) {
        early_unfile(channel, early);
        early_destroy(early);
      }
    }
  }
}

flocc_status channel_open(struct messenger *messenger, uint64_t id, const int *members, int size,
                          int rank, uint64_t *sent_bytes, struct channel **channel) {
  struct channel *self = channel_find(messenger, id);
  if (!self && !(self = channel_create(messenger, id))) {
    return error_set(FLOCC_ERR_NO_MEMORY, "no memory for a communicator's messages");
  }
  self->members = members;
  self->size = size;
  self->rank = rank;
  self->sent_bytes = sent_bytes;
  drop_earlies(self, false);
  *channel = self;
  return FLOCC_OK;
}

void channel_cancel(struct channel *channel) {
  channel->cancelled = true;
  while (!list_empty(&channel->active)) {
    transfer_cancel(CONTAINER(channel->active.next, struct transfer, active));
  }
  drop_earlies(channel, false);
}

void channel_close(struct channel *channel) {
  if (!channel) {
    return;
  }
  struct messenger *messenger = channel->messenger;
  drop_earlies(channel, true);
  channel_cancel(channel);
  messenger->closed[messenger->closed_count++ % CLOSED_MEMORY] = channel->entry.key;
  table_remove(&messenger->channels, &channel->entry);
  list_remove(&channel->in_messenger);
  table_free(&channel->posted);
  table_free(&channel->earlies);
  free(channel);
}

bool channel_is_local(const struct channel *channel, int rank) {
  return shm_link_reaches(channel->messenger->local, channel->members[rank]);
}

bool channel_flushed(struct channel *channel, int rank) {
  const struct peer *peer = channel->messenger->peers[channel->members[rank]];
  return !peer || !peer->link || peer->failure || peer->link->ops->flushed(peer->link, peer->rank);
}

flocc_status channel_check(struct channel *channel, int rank) {
  const struct peer *peer = channel->messenger->peers[channel->members[rank]];
  return peer ? peer_check(peer) : FLOCC_OK;
}

void channel_clash(struct channel *channel, const struct envelope *envelope) {
  if (channel->clash_rank < 0) {
    channel->clash_rank = envelope->source;
    channel->clash = envelope->signature;
  }
}

static bool awaits(const struct channel *channel, const struct peer *peer) {
  for (struct node *node = channel->active.next; node != &channel->active; node = node->next) {
    const struct transfer *transfer = CONTAINER(node, struct transfer, active);
    if (transfer->lane == LANE_COLLECTIVE && transfer->state == TRANSFER_POSTED &&
        transfer->remote == peer) {
      return true;
    }
  }
  return false;
}

/* A peer may be one call ahead, but only after it has sent all that this call awaits from it. */
static void compare_with_call(struct channel *channel, const struct early *early) {
  const struct signature *signature = &early->envelope.signature;
  if (channel->call.number != 0 && !signature_equal(signature, &channel->call) &&
      (signature->number <= channel->call.number || awaits(channel, early->peer))) {
    channel_clash(channel, &early->envelope);
  }
}

void channel_enter_call(struct channel *channel, const struct signature *signature) {
  if (channel->clash_rank >= 0 || signature_equal(signature, &channel->call)) {
    return;
  }
  channel->call = *signature;
  const struct node *list = &channel->lanes[LANE_COLLECTIVE];
  for (struct node *node = list->next; node != list; node = node->next) {
    compare_with_call(channel, CONTAINER(node, struct early, in_lane));
  }
}

void channel_deliver(struct early *early) {
  struct peer *peer = early->peer;
  struct channel *channel = channel_find(peer->messenger, early->envelope.channel);
  if (!channel_admits(channel, peer, &early->envelope)) {
    early_destroy(early);
    return;
  }
  if (!channel && !(channel = channel_create(peer->messenger, early->envelope.channel))) {
    peer_break(peer, &peer->messenger->no_memory, 0);
    early_destroy(early);
    return;
  }
  struct transfer *transfer = receive_find(channel, peer, &early->envelope);
  if (transfer) {
    receive_early(transfer, early);
    return;
  }
  early_file(channel, early);
  if (early->envelope.lane == LANE_COLLECTIVE) {
    compare_with_call(channel, early);
  }
}
