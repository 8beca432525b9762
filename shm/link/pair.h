/* Short frames to and from one peer, past the link's queue and its sink. They keep their place in
 * the order of all frames. Calls are serialised with the link's, and are not made from its sink. */
#pragma once

#include "runtime/base/send_queue.h"
#include "shm/kernels/reduce.h"
#include "shm/link/doorbell.h"
#include "shm/link/ring.h"

struct pair {
  struct ring_shape shape;
  struct bell *bell; /* the peer's */
  struct swaps swaps;

  struct ring_end in;
  uint64_t swept_cells;  /* in.cells at the last sweep */
  uint64_t polled_cells; /* in.cells at the last poll */
  struct frame frame;    /* the one coming in */
  bool streaming;        /* set by the sink's `place` to write that frame past the cache */
  bool satisfied;        /* set by the sink's `arrived` to leave the next frames for a later poll */
  char *destination;     /* of its payload; NULL to drop the rest */

  struct ring_end out;
  struct doorbell doorbell; /* this rank's, at the peer */
  struct send_queue sends;
  bool pushing;

  bool broken, reported;
  struct failure *why; /* NULL if there was no memory for it */
  int index, rank;
};

/* Where the next piece to go out begins, if that is read from memory in order; else 0. */
static inline uintptr_t next_long_piece(const struct pair *pair) {
  const struct link_send *send = pair->sends.first;
  if (!send || send->frame.bytes != FRAME_PAYLOAD_LIMIT || pair->out.writer.interleaves) {
    return 0;
  }
  return (uintptr_t)send->payload + (pair->out.left ? send->frame.bytes - pair->out.left : 0);
}

/* Streaming stores leave a core's reads from memory idle, so those fetch what it sends next. */
static inline void pair_copy_out(const struct pair *pair, bool streaming, char *to,
                                 const char *from, size_t bytes) {
  const uintptr_t next = streaming ? next_long_piece(pair) : 0;
  if (next) {
    pair->in.kernels->copy_stream(to, from, bytes, next);
  } else if (streaming) {
    piece_stream(pair->in.kernels, to, from, bytes);
  } else {
    ring_copy_out(&pair->in, to, from, bytes);
  }
}

/* After a cell is published. */
static inline void pair_announce(const struct pair *pair) {
  doorbell_ring(pair->doorbell);
  bell_ring(pair->bell);
}

/* After a piece is read. */
static inline void pair_free(struct pair *pair) {
  if (ring_free(&pair->in, &pair->shape)) {
    bell_fence();
    bell_ring(pair->bell);
  }
}

/* For a short frame; if not, it has to go by the link's send. */
ALWAYS_INLINE bool pair_has_room(struct pair *pair, size_t bytes) {
  return pair->out.ring && !pair->sends.first && !pair->broken &&
         ring_fits_short(&pair->out, &pair->shape, bytes);
}

/* After pair_has_room. */
ALWAYS_INLINE void pair_put(struct pair *pair, const struct short_frame *frame) {
  ring_put_short(&pair->out, &pair->shape, frame);
  pair_announce(pair);
  ring_claim_ahead(&pair->out, &pair->shape);
}

/* Shows the next frame, looking for it `spins` more times, and meanwhile prepares for a reply.
 * False if there is none, or the link's poll has to take it. `more`: another frame is expected too.
 */
ALWAYS_INLINE bool pair_peek(const struct pair *pair, int spins, bool more,
                             struct short_frame *frame) {
  if (!pair->in.ring || pair->in.left > 0 || pair->broken) {
    return false;
  }
  if (more) {
    __builtin_prefetch(cell_ahead(&pair->in, &pair->shape, 1));
  }
  for (size_t claimed = 0; !ring_ready(&pair->in, &pair->shape);) {
    if (spins-- == 0) {
      return false;
    }
    const size_t before = claimed;
    claimed = ring_claim_data(&pair->out, &pair->shape, claimed);
    if (claimed == before) {
      __builtin_ia32_pause();
    }
  }
  return ring_peek_short(&pair->in, &pair->shape, frame);
}

/* Copies out the payload of the frame that pair_peek showed, and passes it. */
ALWAYS_INLINE void pair_take(struct pair *pair, const struct short_frame *frame, void *to) {
  ring_copy_out(&pair->in, to, frame->payload, frame->bytes);
  ring_pass_short(&pair->in, &pair->shape, frame);
  pair_free(pair);
}
