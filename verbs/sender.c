/* Cuts a peer's frames into segments and writes them as credits allow. */
#include <arpa/inet.h>
#include <poll.h>
#include <string.h>

#include "runtime/base/clock.h"
#include "verbs/state.h"

#define RELEASE_PATIENCE (2 * SECOND)

/* A smaller payload is copied sooner than its acknowledgement would come. */
enum { LEAST_IN_PLACE = 16 * KIB, LEAST_STRIPE = 32 * KIB };

struct piece {
  const void *start;
  size_t bytes;
};

/* One message. One of the pieces may be empty. */
struct write {
  enum message message;
  uint32_t value;
  struct lane *lane;
  const struct target *target;
  size_t offset;
  struct piece header, payload;
  struct work work; /* if it `reads`, there is no header */
};

static void finish(struct peer *peer, struct link_send *send, bool delivered) {
  send_complete(send, &peer->verbs->backend.link.sink, delivered);
}

/* Copies the pieces, as one, and returns their length. */
static uint32_t join(const struct write *write, char *start) {
  char *end = start;
  if (write->header.bytes > 0) {
    end = mempcpy(end, write->header.start, write->header.bytes);
  }
  if (write->payload.bytes > 0) {
    end = mempcpy(end, write->payload.start, write->payload.bytes);
  }
  return (uint32_t)(end - start);
}

/* A peer that is dead or congested keeps its slots for seconds, so it must leave some to others. */
static bool may_take_slot(const struct peer *peer) {
  return peer->verbs->free_slot_count > peer->out.slots;
}

static struct ibv_sge bounce(struct peer *peer, struct write *write) {
  struct verbs *verbs = peer->verbs;
  peer->out.slots++;
  write->work.slot = verbs->free_slots[--verbs->free_slot_count];
  char *slot = verbs->bounce.start + (size_t)write->work.slot * BULK_SEGMENT;
  return memory_entry(&verbs->bounce, write->lane, slot, join(write, slot));
}

/* A message that has no data of its own. */
static struct write bare_message(struct peer *peer, enum message message, uint32_t value) {
  return (struct write){.message = message,
                        .value = value,
                        .lane = first_lane(peer),
                        .target = &peer->out.remote[MESSAGE_EAGER],
                        .offset = FILLER_OFFSET,
                        .payload = {"", 1}};
}

/* False if it has to wait for room in the send queue or for a slot. */
static bool post(struct peer *peer, struct write *write) {
  struct outbound *out = &peer->out;
  if (out->posted - out->retired == SEND_DEPTH || peer_failed(peer)) {
    return false;
  }
  const struct lane *lane = write->lane;
  const struct target *target = write->target;
  struct ibv_send_wr request = {
      .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
      .imm_data = htonl(immediate_of(write->message, out->posted, write->value)),
      .wr.rdma = {target->address + write->offset, target->keys[lane - peer->lanes]}};
  write->work.slot = NO_SLOT;
  char inline_data[INLINE_LIMIT];
  struct ibv_sge source;
  if (write->work.reads != NULL) {
    source = memory_entry(out->in_place, lane, write->payload.start, write->payload.bytes);
  } else if (write->header.bytes + write->payload.bytes <= lane->inline_limit) {
    source = (struct ibv_sge){(uintptr_t)inline_data, join(write, inline_data), 0};
    request.send_flags = IBV_SEND_INLINE;
  } else if (may_take_slot(peer)) {
    source = bounce(peer, write);
  } else {
    peer_enlist(peer); /* any peer's completion may free one */
    return false;
  }
  queue_post(peer, lane, request, source, write->work);
  return true;
}

/* Posts a message about a loan if it is owed. False if it still is. */
static bool pay(struct peer *peer, bool *owed, enum message message) {
  if (*owed) {
    struct target lent;
    struct write write = bare_message(peer, message, 0);
    if (message == MESSAGE_LEND) {
      lent = memory_target(peer, &peer->in.loan->memory);
      write.offset = MAILBOX_OFFSET;
      write.payload = (struct piece){&lent, sizeof lent};
    }
    *owed = !post(peer, &write);
  }
  return !*owed;
}

static void post_debts(struct peer *peer) {
  struct inbound *in = &peer->in;
  struct outbound *out = &peer->out;
  if (receiver_owes_credit(peer)) {
    struct write credit = bare_message(peer, MESSAGE_CREDIT, in->uncredited);
    if (post(peer, &credit)) {
      in->uncredited = in->rings[MESSAGE_EAGER].used = in->rings[MESSAGE_BULK].used = 0;
    }
  }
  if (pay(peer, &out->owes_lend, MESSAGE_LEND)) {
    pay(peer, &out->owes_recall, MESSAGE_RECALL);
  }
  pay(peer, &out->owes_return, MESSAGE_RETURN);
}

static void choose_source(struct peer *peer, const struct link_send *send) {
  const bool worthwhile =
      send->region.bytes > 0 && (send->frame.bytes >= LEAST_IN_PLACE || send->target.address != 0);
  peer->out.in_place = worthwhile ? memory_register(peer, send->region, 0) : NULL;
}

static struct lane *next_stripe(struct peer *peer) {
  const unsigned later = peer->live >> peer->out.stripe >> 1;
  return later ? &peer->lanes[peer->out.stripe + 1 + __builtin_ctz(later)] : first_lane(peer);
}

static enum message next_message(const struct outbound *out) {
  const struct link_send *send = out->sends.first;
  if (send->target.address != 0) {
    return out->begun ? MESSAGE_DIRECT : MESSAGE_HEADER;
  }
  return out->has_bulk && !frame_is_small(&send->frame) ? MESSAGE_BULK : MESSAGE_EAGER;
}

/* The most that the write may carry, with any header. */
static size_t segment_limit(const struct peer *peer, const struct write *write) {
  const struct outbound *out = &peer->out;
  if (write->header.bytes > 0 && (out->in_place || write->message == MESSAGE_HEADER)) {
    return write->header.bytes;
  }
  if (write->message != MESSAGE_DIRECT) {
    return size_min(write->message == MESSAGE_BULK ? BULK_SEGMENT : EAGER_SEGMENT,
                    ring_capacity(write->message) - write->offset);
  }
  const size_t share =
      divide_up(out->sends.first->frame.bytes, (size_t)__builtin_popcount(peer->live));
  return out->in_place ? size_max(round_up(share, PAGE), LEAST_STRIPE) : BULK_SEGMENT;
}

static struct write next_segment(struct peer *peer) {
  const struct outbound *out = &peer->out;
  struct link_send *send = out->sends.first;
  struct write write = {.message = next_message(out)};
  const bool direct = write.message == MESSAGE_DIRECT;
  write.target = direct ? &send->target : &out->remote[ring_of(write.message)];
  write.offset = direct ? out->done : out->rings[ring_of(write.message)].offset;
  if (!out->begun) {
    write.header = (struct piece){&send->frame, sizeof send->frame};
  }
  const size_t left = send->frame.bytes - out->done;
  const size_t bytes = size_min(left, segment_limit(peer, &write) - write.header.bytes);
  if (bytes > 0) {
    write.payload = (struct piece){(const char *)send->payload + out->done, bytes};
    write.work.reads = out->in_place ? send : NULL;
  }
  write.lane = bytes > EAGER_SEGMENT ? next_stripe(peer) : first_lane(peer);
  write.work.last = bytes == left;
  write.value = (uint32_t)(write.header.bytes + bytes);
  return write;
}

static bool post_segment(struct peer *peer) {
  struct outbound *out = &peer->out;
  struct link_send *send = out->sends.first;
  if (!out->begun) {
    choose_source(peer, send);
  }
  struct write write = next_segment(peer);
  const enum message kind = ring_of(write.message);
  struct ring *ring = &out->rings[kind];
  const size_t footprint = write.message == MESSAGE_DIRECT ? 0 : ring_footprint(write.value);
  if (ring->used + footprint > ring_capacity(kind) || !post(peer, &write)) {
    return false;
  }
  ring_advance(ring, kind, footprint);
  out->window[out->written++ % WINDOW] = (struct claim){kind, (uint32_t)footprint};
  if (write.payload.bytes > EAGER_SEGMENT) {
    out->stripe = (int)(write.lane - peer->lanes);
  }
  peer->copied_bytes += write.work.reads == NULL ? write.payload.bytes : 0;
  out->begun = !write.work.last;
  out->done = write.work.last ? 0 : out->done + write.payload.bytes;
  if (write.work.last) {
    send_queue_pop(&out->sends);
    if (write.work.reads == NULL) {
      finish(peer, send, !peer_failed(peer));
    }
  }
  return true;
}

bool sender_transmit(struct peer *peer) {
  struct outbound *out = &peer->out;
  const uint32_t before = out->posted;
  post_debts(peer);
  if (out->posted == 0 && out->sends.first != NULL) {
    struct write agreed = bare_message(peer, MESSAGE_AGREED, peer->live);
    if (!post(peer, &agreed)) {
      return false;
    }
  }
  while (out->sends.first != NULL && out->written - out->credited < WINDOW && post_segment(peer)) {
  }
  return out->posted != before;
}

void sender_queue(struct peer *peer, struct link_send *send) {
  send_queue_push(&peer->out.sends, send);
  peer_wake(peer);
}

bool sender_credit(struct peer *peer, uint32_t segments) {
  struct outbound *out = &peer->out;
  if (segments > out->written - out->credited) {
    return false;
  }
  for (; segments > 0; segments--) {
    const struct claim claim = out->window[out->credited++ % WINDOW];
    out->rings[claim.ring].used -= claim.footprint;
  }
  return true;
}

bool sender_retire(struct peer *peer) {
  struct outbound *out = &peer->out;
  const uint32_t before = out->retired;
  while (out->retired != out->completed) {
    const struct work work = out->works[out->retired++ % SEND_DEPTH];
    out->lost |= !work.acknowledged;
    if (work.reads != NULL && work.last) {
      finish(peer, work.reads, !out->lost);
    }
  }
  return out->retired != before;
}

bool sender_abandon(struct peer *peer) {
  const bool retired = sender_retire(peer);
  return send_queue_fail(&peer->out.sends, &peer->verbs->backend.link.sink) || retired;
}

/* A posted write cannot be taken back. Its acknowledgement needs only the peer's device, not its
 * process, and so comes at once unless the connection is as good as lost. */
bool sender_released(struct peer *peer) {
  struct outbound *out = &peer->out;
  if (out->release_deadline != 0 && (int32_t)(out->completed - out->release_at) < 0) {
    struct pollfd socket = {.fd = peer->socket, .events = POLLRDHUP};
    if (!peer_failed(peer) && poll(&socket, 1, 0) <= 0 && clock_now() < out->release_deadline) {
      return false;
    }
    peer_fail(peer, FLOCC_ERR_PEER_LOST, "writes are not being acknowledged");
    queue_destroy(peer);
  }
  out->release_deadline = 0;
  return true;
}

/* Has the writes that read the send complete without it. */
static void disown_writes(struct peer *peer, const struct link_send *send) {
  struct outbound *out = &peer->out;
  for (uint32_t i = out->retired; i != out->posted; i++) {
    if (out->works[i % SEND_DEPTH].reads == send) {
      out->works[i % SEND_DEPTH].reads = NULL;
      out->release_at = out->posted;
      out->release_deadline = clock_now() + RELEASE_PATIENCE;
      peer->verbs->releasing = true;
    }
  }
}

void sender_withdraw(struct peer *peer, struct link_send *send) {
  struct outbound *out = &peer->out;
  disown_writes(peer, send);
  out->in_place = send == out->sends.first ? NULL : out->in_place;
  const bool copied = !peer_failed(peer) && send_queue_keep_copy(&out->sends, send);
  if (!copied && send_queue_remove(&out->sends, send)) {
    peer_fail(peer, FLOCC_ERR_NO_MEMORY, "there is no memory for the rest of a cancelled message");
  }
  finish(peer, send, !peer_failed(peer));
}
