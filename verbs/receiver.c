/* Turns the segments in a peer's rings back into frames, and lends bulk rings. */
#include <string.h>

#include "runtime/base/copy.h"
#include "verbs/state.h"

/* A ring that nobody has, or else the one that has gone unused for longest. */
static struct loan *best_loan(struct verbs *verbs) {
  struct loan *oldest = NULL;
  for (struct loan *loan = verbs->loans; loan < verbs->loans + verbs->loan_count; loan++) {
    if (loan->borrower == NULL) {
      return loan;
    }
    if (!loan->recalled && (oldest == NULL || loan->last_use < oldest->last_use)) {
      oldest = loan;
    }
  }
  if (verbs->loan_count < LOAN_LIMIT &&
      memory_pin_bulk(verbs, &verbs->loans[verbs->loan_count].memory)) {
    return &verbs->loans[verbs->loan_count++];
  }
  return oldest;
}

/* Nobody waits for a loan: without one, a large frame trickles through the eager ring. */
static void expect_large_frame(struct peer *peer) {
  struct loan *loan = peer->in.loan != NULL ? peer->in.loan : best_loan(peer->verbs);
  if (loan == NULL) {
    return;
  }
  if (loan->borrower == NULL) {
    loan->borrower = peer;
    peer->in.loan = loan;
    peer->out.owes_lend = true;
  }
  if (loan->borrower == peer) {
    loan->last_use = ++peer->verbs->large_frames;
  } else {
    loan->recalled = true;
    loan->borrower->out.owes_recall = true;
    peer_wake(loan->borrower);
  }
}

void receiver_end_loan(struct peer *peer) {
  if (peer->in.loan != NULL) {
    peer->in.loan->borrower = NULL;
    peer->in.loan->recalled = false;
    peer->in.loan = NULL;
  }
}

static bool begin_frame(struct peer *peer, const char *header) {
  struct inbound *in = &peer->in;
  const struct link_sink *sink = &peer->verbs->backend.link.sink;
  memcpy(&in->frame, header, sizeof in->frame);
  if (in->frame.bytes > FRAME_PAYLOAD_LIMIT) {
    return false;
  }
  if (frame_is_large(&in->frame)) {
    expect_large_frame(peer);
  }
  in->missing = in->frame.bytes;
  in->destination = sink->place(sink->context, peer->rank, &in->frame);
  return true;
}

static bool take_segment(struct peer *peer, enum message kind, size_t bytes) {
  struct inbound *in = &peer->in;
  struct ring *ring = &in->rings[kind];
  if ((kind == MESSAGE_BULK && in->loan == NULL) || bytes > ring_capacity(kind) - ring->offset) {
    return false;
  }
  const char *data = (kind == MESSAGE_BULK ? in->loan->memory : in->eager).start + ring->offset;
  ring_advance(ring, kind, bytes);
  in->uncredited++;
  if (in->missing == 0) {
    if (bytes < sizeof in->frame || !begin_frame(peer, data)) {
      return false;
    }
    data += sizeof in->frame;
    bytes -= sizeof in->frame;
  }
  if (bytes > in->missing) {
    return false;
  }
  if (in->destination != NULL) {
    copy_payload(in->destination, data, bytes);
    in->destination += bytes;
  }
  in->missing -= bytes;
  if (in->missing == 0) {
    const struct link_sink *sink = &peer->verbs->backend.link.sink;
    sink->arrived(sink->context, peer->rank, &in->frame);
  }
  return true;
}

/* False if the message breaks the protocol. */
static bool take_message(struct peer *peer, enum message message, uint32_t value) {
  struct outbound *out = &peer->out;
  switch (message) {
    case MESSAGE_EAGER:
    case MESSAGE_BULK:
      return take_segment(peer, message, value);
    case MESSAGE_CREDIT:
      return sender_credit(peer, value);
    case MESSAGE_LEND:
      memcpy(&out->remote[MESSAGE_BULK], peer->in.eager.start + MAILBOX_OFFSET,
             sizeof *out->remote);
      out->has_bulk = true;
      return true;
    case MESSAGE_RECALL:
      out->has_bulk = false;
      out->owes_return = true;
      return true;
    case MESSAGE_RETURN:
      if (peer->in.loan == NULL || out->owes_lend) {
        return false;
      }
      receiver_end_loan(peer);
      return true;
  }
  return false;
}

bool receiver_consume(struct peer *peer) {
  struct inbound *in = &peer->in;
  const uint32_t before = in->consumed;
  while (in->consumed != in->reaped && !in->garbled) {
    const uint32_t word = in->messages[in->consumed++ % QUEUE_DEPTH];
    if (!take_message(peer, (enum message)(word >> VALUE_BITS), word & ((1U << VALUE_BITS) - 1))) {
      in->garbled = true;
      peer_fail(peer, FLOCC_ERR_PEER_LOST, "the peer sent a malformed or oversized frame");
    }
  }
  return in->consumed != before;
}

bool receiver_owes_credit(const struct peer *peer) {
  const struct inbound *in = &peer->in;
  return in->uncredited >= WINDOW / CREDIT_FRACTION ||
         in->rings[MESSAGE_EAGER].used >= EAGER_BYTES / CREDIT_FRACTION ||
         in->rings[MESSAGE_BULK].used >= BULK_BYTES / CREDIT_FRACTION;
}
