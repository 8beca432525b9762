/* What the messenger puts in a frame's words. Those that a small message leaves 0 come last, since
 * the shared-memory link does not send them. */
#pragma once

#include <string.h>

#include "runtime/message/messenger.h"

enum frame_kind {
  FRAME_EAGER = 1, /* an envelope and the whole payload */
  FRAME_RTS,       /* request to send: an envelope and an id; the payload stays with the sender */
  FRAME_CTS,       /* clear to send: the id of an RTS that has met its receive, and a target */
  FRAME_DATA,      /* an id, an offset, and the payload from there */
  FRAME_CREDIT,    /* nothing but the credit that every frame carries */
  /* Only within a host: see single_copy.c. */
  FRAME_OFFER,  /* an RTS that also says where its payload lies */
  FRAME_READ,   /* an offer's id, and how much of it has been read */
  FRAME_INTACT, /* the id of an offer whose send was still running when all had been read */
  /* Only between hosts: see staging.c. */
  FRAME_REVOKE, /* the id of a cancelled receive, whose target must not be written any more */
  FRAME_REVOKED /* the answer, which follows the last write */
};

enum {
  WORD_ADDRESS, /* from the low bits: kind 8, traffic class 4, source 20, tag 32 */
  WORD_CHANNEL,
  WORD_FLOW, /* credit given back 32, transfer id 32 */
  WORD_SHAPE,
  WORD_NUMBER, /* or an offer's place: a user's message has no number */
  WORD_COUNT,
  WORD_EXTENT,             /* an RTS's length, or a data frame's offset */
  WORD_TARGET = WORD_SHAPE /* in a CTS, this and the next two */
};

/* All about a message but its payload. */
struct envelope {
  uint64_t channel;
  enum traffic traffic;
  int source, tag;      /* the source is a rank of the channel */
  uint32_t transfer_id; /* not 0 exactly for an RTS */
  size_t bytes;
  struct signature signature;
  uint64_t offset; /* not 0 exactly for an offer */
};

static inline enum frame_kind frame_kind(const struct frame *frame) {
  return (enum frame_kind)(frame->words[WORD_ADDRESS] & 255);
}

static inline uint32_t frame_credit(const struct frame *frame) {
  return (uint32_t)frame->words[WORD_FLOW];
}

static inline uint32_t frame_transfer_id(const struct frame *frame) {
  return (uint32_t)(frame->words[WORD_FLOW] >> 32);
}

static inline struct frame frame_plain(enum frame_kind kind, uint32_t id) {
  return (struct frame){.words = {[WORD_ADDRESS] = kind, [WORD_FLOW] = (uint64_t)id << 32}};
}

static inline struct frame frame_cts(uint32_t id, const struct target *target) {
  struct frame frame = frame_plain(FRAME_CTS, id);
  if (target->address) {
    memcpy(&frame.words[WORD_TARGET], target, sizeof *target);
  }
  return frame;
}

static inline uint64_t address_word(enum frame_kind kind, enum traffic traffic, int source,
                                    int tag) {
  return kind | (uint64_t)traffic << 8 | (uint64_t)source << 12 | (uint64_t)tag << 32;
}

static inline struct frame frame_of(const struct envelope *envelope) {
  const bool rts = envelope->transfer_id != 0;
  struct frame frame = frame_plain(envelope->offset ? FRAME_OFFER
                                   : rts            ? FRAME_RTS
                                                    : FRAME_EAGER,
                                   envelope->transfer_id);
  frame.words[WORD_ADDRESS] =
      address_word(frame_kind(&frame), envelope->traffic, envelope->source, envelope->tag);
  frame.words[WORD_CHANNEL] = envelope->channel;
  frame.words[WORD_SHAPE] = envelope->signature.shape;
  frame.words[WORD_NUMBER] = envelope->offset ? envelope->offset : envelope->signature.number;
  frame.words[WORD_COUNT] = envelope->signature.count;
  frame.words[WORD_EXTENT] = rts ? envelope->bytes : 0;
  frame.bytes = rts ? 0 : envelope->bytes;
  return frame;
}

/* For an eager frame, an RTS or an offer. False if no messenger would have sent it. */
static inline bool envelope_of(const struct frame *frame, struct envelope *envelope) {
  const uint64_t *words = frame->words;
  const bool rts = frame_kind(frame) != FRAME_EAGER;
  const bool offer = frame_kind(frame) == FRAME_OFFER;
  *envelope = (struct envelope){
      .channel = words[WORD_CHANNEL],
      .traffic = (enum traffic)(words[WORD_ADDRESS] >> 8 & 15),
      .source = (int)(words[WORD_ADDRESS] >> 12 & (RANK_LIMIT - 1)),
      .tag = (int32_t)(words[WORD_ADDRESS] >> 32),
      .transfer_id = frame_transfer_id(frame),
      .bytes = rts ? words[WORD_EXTENT] : frame->bytes,
      .signature = {offer ? 0 : words[WORD_NUMBER], words[WORD_COUNT], words[WORD_SHAPE]},
      .offset = offer ? words[WORD_NUMBER] : 0,
  };
  return envelope->tag >= 0 && rts == (envelope->transfer_id != 0) &&
         (rts ? traffic_has_transfers(envelope->traffic) : envelope->traffic <= TRAFFIC_SHRINK);
}
