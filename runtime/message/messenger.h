/* Matches sends with receives, over the host's link and the network's. The caller serialises all
 * calls with the world's lock. */
#pragma once

#include "runtime/base/link.h"
#include "runtime/base/signature.h"
#include "runtime/base/step.h"
#include "runtime/message/table.h"
#include "shm/host.h"
#include "shm/kernels/reduce.h"

struct messenger;

struct messenger_parts {
  const struct settings *settings;
  int rank, size;
  struct host *host;
  struct link *network; /* NULL on one host; not owned */
  /* The arena buffer that holds the bytes, or an empty region. */
  struct region (*find_region)(void *context, const void *start, size_t bytes);
  void *context;
  const struct kernels *kernels;
};

flocc_status messenger_open(const struct messenger_parts *parts, struct messenger **messenger);
/* NULL is allowed. Frames that the network link completes when it closes must no longer matter, so
 * the link is closed first. */
void messenger_close(struct messenger *messenger);
/* Moves what it can, and says whether anything moved. */
bool messenger_poll(struct messenger *messenger);
/* Before sleeping on the rank's bell: false if there is work already. */
bool messenger_arm(struct messenger *messenger);

/* One communicator's traffic. Messages that come before the channel is opened wait for it. */
struct channel;

/* members[r] is rank r's rank in the flocc_init; it outlives the channel. If sent_bytes is not
 * NULL, sent_bytes[r] grows by the payload sent to rank r. */
flocc_status channel_open(struct messenger *messenger, uint64_t id, const int *members, int size,
                          int rank, uint64_t *sent_bytes, struct channel **channel);
/* Fails all transfers, now and later, and touches their buffers no more. TRAFFIC_SHRINK goes on. */
void channel_cancel(struct channel *channel);
/* Whether the rank is on this host. */
bool channel_is_local(const struct channel *channel, int rank);
/* Whether all that was sent to the rank has reached its host, or never will. */
bool channel_flushed(struct channel *channel, int rank);
/* The link's failure, once the connection to the rank has been broken for the grace period. That
 * lets the event of a death, which explains more, come first. */
flocc_status channel_check(struct channel *channel, int rank);
/* Cancels it first. NULL is allowed. */
void channel_close(struct channel *channel);

/* Traffic classes never match each other. In TRAFFIC_COLLECTIVE, a channel's unfinished transfers
 * all have one signature, and every message is received by the call that sent it. A message that
 * contradicts this fails those transfers with FLOCC_ERR_MISMATCH, whatever its tag. TRAFFIC_USER's
 * signature is only a dtype, in `shape`. */
enum traffic { TRAFFIC_USER, TRAFFIC_COLLECTIVE, TRAFFIC_CREATION, TRAFFIC_SHRINK };

static inline bool traffic_has_transfers(enum traffic traffic) {
  return traffic <= TRAFFIC_COLLECTIVE;
}

enum transfer_state {
  TRANSFER_POSTED,          /* a receive without a message */
  TRANSFER_AWAITING_CTS,    /* a send whose payload waits for the receive */
  TRANSFER_SENDING,         /* done once the link has let go of all of it */
  TRANSFER_RECEIVING,       /* matched */
  TRANSFER_READING,         /* matched with an offer, and in the messenger's list of those */
  TRANSFER_AWAITING_INTACT, /* it has read all of an offer */
  TRANSFER_DONE,
  TRANSFER_MISMATCHED, /* a receive that refused its message */
  TRANSFER_NO_MEMORY,
  TRANSFER_CANCELLED
};

/* A frame on its way out. */
struct packet {
  struct link_send send;
  struct transfer *transfer; /* NULL for the messenger's own */
};

/* The caller fills in the first part, and keeps it in place until it has ended or the channel is
 * cancelled. It may then be filled in and used again. */
struct transfer {
  enum traffic traffic;
  int peer, tag; /* a receive may use FLOCC_ANY_SOURCE and FLOCC_ANY_TAG, and then learns both */
  void *buffer;
  size_t bytes; /* a receive's capacity, and then the message's length */
  /* Travels with the message. A receive fails with FLOCC_ERR_MISMATCH, before it takes any byte, if
   * the signatures differ or the message is too long. */
  struct signature signature;
  bool direct; /* TRAFFIC_COLLECTIVE: over RDMA, even a small one is not copied; see staging.h */

  /* The messenger's own; callers may read `state` and `moved`. */
  enum transfer_state state;
  unsigned in_link; /* a bit for each of `packets` that the link holds */
  size_t moved;     /* bytes given to the link, read by the peer, or received */
  struct channel *channel;
  struct peer *remote; /* NULL while the source is open */
  struct node active;  /* in the channel, until it ends */
  struct entry entry;  /* POSTED: among the channel's receives; else among the peer's transfers */
  uint64_t serial;     /* orders receives, and is the transfer id; 0 while `entry` is in no table */
  struct region region;
  struct target target; /* where the receiver lets the payload be written, if it does */
  bool streaming;       /* a receive writes past the cache */
  struct node reading;  /* READING: in the messenger */
  const char *offered;  /* READING: the sender's buffer, or NULL if that is not in the arena */
  uint64_t foreign;     /* then its address in the sender's process */
  union {
    struct packet packets[2]; /* two, so that the link has the next data frame at hand */
    struct {
      struct signature signature;
      size_t bytes;
    } refused;
  };
};

/* Makes it a finished transfer of nothing. */
static inline void transfer_make_null(struct transfer *transfer) {
  transfer->state = TRANSFER_DONE;
  transfer->peer = FLOCC_NULL_PEER;
  transfer->tag = FLOCC_ANY_TAG;
  transfer->bytes = transfer->moved = 0;
}

/* A send ends once its buffer may be reused. Tags are >= 0. */
void channel_send(struct channel *channel, struct transfer *transfer);
/* A send to this rank that ends at once: if need be, it is copied whatever its size. */
void channel_send_copy(struct channel *channel, struct transfer *transfer);
void channel_receive(struct channel *channel, struct transfer *transfer);
/* Only looks: messenger_poll does the moving. After STEP_FAILED the buffer is not touched again. */
enum step transfer_step(struct transfer *transfer);

/* Describes the message that a receive of TRAFFIC_USER would take, if it has come; message->count
 * is in bytes. */
bool channel_probe(const struct channel *channel, int rank, int tag, flocc_message *message,
                   flocc_dtype *dtype);
/* Ends a receive that has no message yet by transfer_make_null. False if it has one. */
bool transfer_retract(struct transfer *transfer);

/* The other classes carry control messages, so that no rank can hold up another: one of at most
 * FRAME_PAYLOAD_LIMIT is copied at both ends, and is received only once it is whole. */
flocc_status channel_send_control(struct channel *channel, enum traffic traffic, int rank, int tag,
                                  const void *payload, size_t bytes);
/* Whether the link has let go of all control messages to the rank, so that they arrive without more
 * polls. */
bool channel_control_sent(const struct channel *channel, int rank);
/* The rank's oldest control message with the tag, or NULL. It stays, aligned, until it is dropped
 * or the channel is cancelled. */
const void *channel_peek_control(const struct channel *channel, enum traffic traffic, int rank,
                                 int tag, size_t *bytes);
void channel_drop_control(struct channel *channel, enum traffic traffic, int rank, int tag);
/* Takes the oldest control message of TRAFFIC_SHRINK with the tag, if there is one. *bytes is the
 * capacity, and then its length; what does not fit is cut. */
bool channel_receive_control(struct channel *channel, int tag, int *rank, void *payload,
                             size_t *bytes);
