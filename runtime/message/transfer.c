/* The life of a transfer in either direction. */
#include "runtime/base/dtype.h"
#include "runtime/message/state.h"

bool transfer_begin(struct channel *channel, struct transfer *transfer, enum transfer_state state) {
  transfer_reset(channel, transfer);
  if (channel->cancelled) {
    transfer->state = TRANSFER_CANCELLED;
    return false;
  }
  if (transfer->traffic == TRAFFIC_COLLECTIVE) {
    channel_enter_call(channel, &transfer->signature);
  }
  transfer_activate(transfer, state,
                    transfer->peer == FLOCC_ANY_SOURCE
                        ? NULL
                        : peer_of(channel->messenger, channel->members[transfer->peer]));
  return true;
}

void transfer_unlist(struct transfer *transfer) {
  if (transfer->serial == 0) {
    return;
  }
  if (transfer->state == TRANSFER_POSTED) {
    receive_unpost(transfer);
  } else {
    transfer->serial = 0;
    table_remove(&transfer->remote->transfers, &transfer->entry);
  }
}

void transfer_end(struct transfer *transfer, enum transfer_state state) {
  transfer_unlist(transfer);
  list_remove(&transfer->active);
  if (transfer->state == TRANSFER_READING) {
    list_remove(&transfer->reading);
  }
  transfer->state = state;
}

void transfer_settle(struct transfer *transfer) {
  if ((transfer->state == TRANSFER_SENDING || transfer->state == TRANSFER_RECEIVING) &&
      transfer->moved == transfer->bytes && transfer->in_link == 0) {
    transfer_end(transfer, TRANSFER_DONE);
  }
}

void transfer_cancel(struct transfer *transfer) {
  struct peer *peer = transfer->remote;
  staging_cancel(transfer);
  transfer_end(transfer, TRANSFER_CANCELLED);
  if (peer && peer->filling == transfer) {
    peer->filling = NULL;
    peer->link->ops->discard(peer->link, peer->rank);
  }
  for (size_t i = 0; peer && i < LENGTH(transfer->packets); i++) {
    if (transfer->in_link >> i & 1) {
      peer->link->ops->withdraw(peer->link, &transfer->packets[i].send);
    }
  }
}

bool transfer_outgrows_cache(const struct transfer *transfer) {
  if (transfer->bytes <= FRAME_PAYLOAD_LIMIT) {
    return false;
  }
  const struct channel *channel = transfer->channel;
  const struct host *host = channel->messenger->parts.host;
  const struct caches *caches = &host->machine.caches;
  const size_t share = caches->shared / size_min((size_t)host->size, size_max(caches->sharers, 1));
  size_t bytes = 0;
  for (struct node *node = channel->active.next; node != &channel->active && bytes < share;
       node = node->next) {
    bytes += CONTAINER(node, struct transfer, active)->bytes;
  }
  return bytes >= share;
}

bool transfer_retract(struct transfer *transfer) {
  if (transfer->state != TRANSFER_POSTED) {
    return false;
  }
  transfer_end(transfer, TRANSFER_DONE);
  transfer_make_null(transfer);
  return true;
}

static struct call_text elements_text(size_t bytes, uint64_t shape) {
  const flocc_dtype dtype = shape < DTYPE_COUNT ? (flocc_dtype)shape : FLOCC_U8;
  struct call_text elements = {""};
  text_append(elements.text, sizeof elements.text, "%zu x %s", bytes / dtype_size(dtype),
              shape < DTYPE_COUNT ? flocc_dtype_name(dtype) : "unknown");
  return elements;
}

static void explain_mismatch(const struct transfer *transfer) {
  const int rank = transfer->channel->rank;
  const struct signature *other = &transfer->refused.signature;
  if (transfer->traffic == TRAFFIC_USER) {
    error_set(FLOCC_ERR_MISMATCH, "rank %d sent %s with tag %d, but rank %d receives at most %s",
              transfer->peer, elements_text(transfer->refused.bytes, other->shape).text,
              transfer->tag, rank, elements_text(transfer->bytes, transfer->signature.shape).text);
  } else if (!signature_equal(&transfer->signature, other)) {
    signature_mismatch(rank, &transfer->signature, transfer->peer, other);
  } else {
    error_set(FLOCC_ERR_MISMATCH, "in %s, rank %d sent %zu bytes where rank %d expects %zu",
              signature_text(other).text, transfer->peer, transfer->refused.bytes, rank,
              transfer->bytes);
  }
}

__attribute__((cold)) static enum step fail(struct transfer *transfer) {
  const struct failure why = *error_last();
  transfer_cancel(transfer);
  error_restore(&why);
  return STEP_FAILED;
}

/* Failures that a link's callback finds are acted on here, where the link may be called. */
static enum step step_pending(struct transfer *transfer) {
  const struct channel *channel = transfer->channel;
  const struct peer *peer = transfer->remote;
  if (transfer->traffic == TRAFFIC_COLLECTIVE && channel->mismatch_rank >= 0) {
    signature_mismatch(channel->rank, &channel->call, channel->mismatch_rank, &channel->mismatch);
    return fail(transfer);
  }
  return peer && peer->failure && peer_check(peer) != FLOCC_OK ? fail(transfer) : STEP_AGAIN;
}

enum step transfer_step(struct transfer *transfer) {
  switch (transfer->state) {
    case TRANSFER_DONE:
      return STEP_DONE;
    case TRANSFER_MISMATCHED:
      explain_mismatch(transfer);
      return STEP_FAILED;
    case TRANSFER_NO_MEMORY:
      error_set(FLOCC_ERR_NO_MEMORY, "no memory to keep %zu bytes that rank %d sends to itself",
                transfer->bytes, transfer->peer);
      return STEP_FAILED;
    case TRANSFER_CANCELLED:
      error_set(FLOCC_ERR_ABORTED, "the communicator has failed or was destroyed");
      return STEP_FAILED;
    default:
      return step_pending(transfer);
  }
}
