/* What the messenger's files share; docs/internals/messages.md explains it. */
#pragma once

#include <string.h>

#include "runtime/message/staging.h"
#include "runtime/message/wire.h"

enum {
  TRAFFIC_COUNT = TRAFFIC_SHRINK + 1,
  PATTERN_COUNT = 4, /* a receive leaves open the source, the tag, both or neither */
  SIZE_CLASS_COUNT = 15,
  CLOSED_MEMORY = 1024
};

/* A rank of the flocc_init that this one has had to do with. */
struct peer {
  struct messenger *messenger;
  struct link *link; /* NULL for this rank itself */
  struct pair *pair; /* NULL unless that is the host's link */
  int rank;

  size_t spent; /* of the credit that the peer gives this rank */
  size_t held;  /* of the credit that this rank gives: for unexpected messages */
  size_t owed;  /* ... and free again, which the peer has not been told */
  size_t control_bytes, rts_count;
  struct packet credit;
  bool credit_in_link;
  size_t controls_in_link;

  struct table transfers; /* by id: those that began with an RTS, in both directions */
  uint32_t last_id;
  size_t named_posts; /* receives that are posted for it and one tag */

  /* Where the frame that is coming in goes. */
  struct transfer *filling;
  struct unexpected *buffering;

  struct failure *failure; /* not NULL once nothing more will come or go */
  int64_t fails_at;
};

/* A message that came before its receive. */
struct unexpected {
  struct node in_class;
  struct entry entries[PATTERN_COUNT]; /* under every key that a receive could ask for */
  struct peer *peer;
  struct envelope envelope;
  struct unexpected *next_spare;
  char payload[];
};

struct channel {
  struct entry entry; /* by id */
  struct node in_messenger;
  struct messenger *messenger;
  const int *members; /* NULL until it is opened */
  int rank, size;
  uint64_t *sent_bytes;
  bool cancelled;

  struct node active;
  struct table posted, unexpected;
  struct node classes[TRAFFIC_COUNT]; /* of the unexpected messages */
  uint64_t posts;
  size_t open_posts; /* posted with any source or any tag */

  /* TRAFFIC_COLLECTIVE: the latest call, and the first message that contradicted one. */
  struct signature call, mismatch;
  int mismatch_rank; /* -1: none */
};

struct messenger {
  struct messenger_parts parts;
  size_t early_bytes;
  struct link *local;
  struct bell *bell;
  struct peer **peers; /* by rank */
  struct peer starved; /* stands in for a peer that there was no memory for */
  struct failure no_memory;

  struct table channels;
  struct node channel_list;
  size_t open_posts;   /* of all channels */
  struct node reading; /* the receives that are copying an offer */
  struct unexpected *spares[SIZE_CLASS_COUNT];
  size_t spare_bytes;
  struct staging *staging; /* a list */

  /* The latest channels to close, whose stragglers would otherwise hold credit for ever. */
  size_t closed_count;
  uint64_t closed[CLOSED_MEMORY];
};

static inline void copy_bytes(void *to, const void *from, size_t bytes) {
  if (bytes > 0) {
    memcpy(to, from, bytes);
  }
}

/* `peer` is a rank of the flocc_init; it and the tag may be -1 for any. */
static inline uint64_t match_key(enum traffic traffic, int peer, int tag) {
  return (uint64_t)traffic << 56 | (uint64_t)(peer + 1) << 32 | (uint32_t)tag;
}

static inline uint64_t pattern_key(enum traffic traffic, int peer, int tag, int pattern) {
  return match_key(traffic, pattern & 1 ? FLOCC_ANY_SOURCE : peer,
                   pattern & 2 ? FLOCC_ANY_TAG : tag);
}

/* Transfer ids are numbered by their senders, so those of receives are kept apart. */
static inline uint64_t receive_key(uint32_t id) { return UINT64_C(1) << 32 | id; }

static inline struct transfer *peer_transfer(const struct peer *peer, uint64_t key) {
  struct entry *entry = table_first(&peer->transfers, key);
  return entry ? CONTAINER(entry, struct transfer, entry) : NULL;
}

/* peer.c */

struct peer *peer_create(struct messenger *messenger, int rank);
static inline struct peer *peer_of(struct messenger *messenger, int rank) {
  return messenger->peers[rank] ? messenger->peers[rank] : peer_create(messenger, rank);
}
void peer_destroy(struct peer *peer);
/* The first failure stays. It is reported after `delay` nanoseconds. */
void peer_break(struct peer *peer, const struct failure *why, int64_t delay);
/* Breaks with a peer that sent `what`. */
void peer_reject(struct peer *peer, const char *what);
flocc_status peer_check(const struct peer *peer);
/* Adds the credit that is owed to the packet's frame, and hands it to the link. */
void peer_send(struct peer *peer, struct packet *packet, const void *payload);
/* Owes the peer `cost` more, and says so in a frame of its own if that has become much. */
void peer_repay(struct peer *peer, size_t cost);

/* unexpected.c */

#define SMALLEST_CLASS ((size_t)64)
/* Part of the protocol, so it must not follow the size of the struct. */
enum { UNEXPECTED_OVERHEAD = 192 };

static inline size_t size_class(size_t bytes) {
  return bytes <= SMALLEST_CLASS ? 0 : (size_t)(64 - __builtin_clzl((bytes - 1) / SMALLEST_CLASS));
}

/* The credit that an eager message takes: the memory that it needs if it is unexpected. */
static inline size_t eager_cost(size_t bytes) {
  return UNEXPECTED_OVERHEAD +
         (bytes > FRAME_PAYLOAD_LIMIT ? bytes : SMALLEST_CLASS << size_class(bytes));
}

/* NULL, with the peer broken, if it is over a limit or there is no memory. */
struct unexpected *unexpected_create(struct peer *peer, const struct envelope *envelope);
void unexpected_destroy(struct unexpected *message);
void unexpected_file(struct channel *channel, struct unexpected *message);
/* The oldest or the newest message that a receive with this match_key would take, or NULL. */
static inline struct unexpected *unexpected_find(const struct channel *channel,
                                                 enum traffic traffic, int peer, int tag,
                                                 bool newest) {
  if (list_empty(&channel->classes[traffic])) {
    return NULL;
  }
  const uint64_t key = match_key(traffic, peer, tag);
  struct entry *entry =
      newest ? table_last(&channel->unexpected, key) : table_first(&channel->unexpected, key);
  const int pattern = (peer == FLOCC_ANY_SOURCE ? 1 : 0) | (tag == FLOCC_ANY_TAG ? 2 : 0);
  return entry ? CONTAINER(entry - pattern, struct unexpected, entries) : NULL;
}
void unexpected_unfile(struct channel *channel, struct unexpected *message);
/* Copies a filed eager message out, and destroys it. */
void unexpected_take(struct channel *channel, struct unexpected *message, void *buffer);
void spares_free(struct messenger *messenger);

/* channel.c */

static inline struct channel *channel_find(const struct messenger *messenger, uint64_t id) {
  return (struct channel *)table_first(&messenger->channels, id);
}
/* Whether the message is wanted. `channel` is NULL if none has its id. */
bool channel_admits(const struct channel *channel, struct peer *peer,
                    const struct envelope *envelope);
/* Takes over a whole message that found no receive when it began. */
void channel_deliver(struct unexpected *message);
/* A transfer of TRAFFIC_COLLECTIVE has begun. */
void channel_enter_call(struct channel *channel, const struct signature *signature);
void channel_record_mismatch(struct channel *channel, const struct envelope *envelope);

/* transfer.c */

static inline void transfer_reset(struct channel *channel, struct transfer *transfer) {
  transfer->channel = channel;
  transfer->in_link = 0;
  transfer->moved = 0;
  transfer->serial = 0;
  transfer->region = (struct region){0};
  transfer->target.address = 0;
}

static inline void transfer_activate(struct transfer *transfer, enum transfer_state state,
                                     struct peer *remote) {
  transfer->state = state;
  transfer->remote = remote;
  list_append(&transfer->channel->active, &transfer->active);
}

/* False if it has ended already, on a cancelled channel. */
bool transfer_begin(struct channel *channel, struct transfer *transfer, enum transfer_state state);
/* Inline, so that the frame is built in its packet. */
static inline void transfer_send_frame(struct transfer *transfer, struct frame frame,
                                       const void *payload) {
  const unsigned spare = transfer->in_link & 1;
  transfer->in_link |= 1U << spare;
  transfer->packets[spare].transfer = transfer;
  transfer->packets[spare].send.frame = frame;
  peer_send(transfer->remote, &transfer->packets[spare], payload);
}
void transfer_unlist(struct transfer *transfer);
/* The link holds none of its packets. */
void transfer_end(struct transfer *transfer, enum transfer_state state);
/* Ends it if all of it has moved. */
void transfer_settle(struct transfer *transfer);
/* Not from a link's callback. */
void transfer_cancel(struct transfer *transfer);

/* send.c */

/* Gives the link as many data frames as it may hold. */
void send_data(struct transfer *transfer);
/* Sends a copy of the frame and its payload, which belong to no transfer. False without memory. */
bool send_alone(struct peer *peer, struct frame frame, const void *payload);

/* receive.c */

static inline bool receive_is_open(const struct transfer *transfer) {
  return !transfer->remote || transfer->tag == FLOCC_ANY_TAG;
}

/* `change` is 1 or -1. */
static inline void count_post(const struct transfer *receive, int change) {
  if (receive_is_open(receive)) {
    receive->channel->open_posts += (size_t)change;
    receive->channel->messenger->open_posts += (size_t)change;
  } else {
    receive->remote->named_posts += (size_t)change;
  }
}

static inline void receive_post(struct transfer *transfer, uint64_t key) {
  struct channel *channel = transfer->channel;
  transfer->serial = ++channel->posts;
  count_post(transfer, 1);
  table_add(&channel->posted, &transfer->entry, key);
}

static inline void receive_unpost(struct transfer *transfer) {
  transfer->serial = 0;
  table_remove(&transfer->channel->posted, &transfer->entry);
  count_post(transfer, -1);
}

static inline struct transfer *receive_under(const struct channel *channel, uint64_t key) {
  struct entry *entry = table_first(&channel->posted, key);
  return entry ? CONTAINER(entry, struct transfer, entry) : NULL;
}

struct transfer *receive_find_among_open(const struct channel *channel, const struct peer *peer,
                                         enum traffic traffic, int tag);
/* The oldest posted receive that the message fits, or NULL. */
static inline struct transfer *receive_find(const struct channel *channel, const struct peer *peer,
                                            enum traffic traffic, int tag) {
  return channel->open_posts ? receive_find_among_open(channel, peer, traffic, tag)
                             : receive_under(channel, match_key(traffic, peer->rank, tag));
}
/* Binds the two. False if the receive refuses the message, and has ended. */
bool receive_match(struct transfer *transfer, struct peer *peer, const struct envelope *envelope);
/* Completes a matched receive from memory. */
void receive_copy(struct transfer *transfer, const void *payload);
/* Matches, and then copies the message or sends a CTS. Destroys it. */
void receive_unexpected(struct transfer *transfer, struct unexpected *message);

/* Whether it is large, and the buffers in use would not stay in the last cache if the ranks that
 * share that do alike. */
bool transfer_outgrows_cache(const struct transfer *transfer);

/* single_copy.c */

/* Where a large send's receiver may read it, for the envelope; 0 for an RTS. */
uint64_t single_copy_offer(const struct transfer *send);
/* For a matched receive that is among its peer's transfers. False if it has to send a CTS. */
bool single_copy_begin(struct transfer *transfer, uint64_t offset);
/* Copies a piece for each such receive, and says whether there was any. */
bool single_copy_poll(struct messenger *messenger);
/* FRAME_READ and FRAME_INTACT. */
void single_copy_take_read(struct peer *peer, const struct frame *frame);
void single_copy_take_intact(struct peer *peer, const struct frame *frame);

/* staging.c */

/* Whether the transfer is one that a card would move between staging buffers. */
static inline bool staging_suits(const struct transfer *transfer) {
  return transfer->traffic == TRAFFIC_COLLECTIVE &&
         transfer->bytes >= (transfer->direct ? 1 : STAGING_DIRECT_BYTES) &&
         link_is_direct(transfer->remote->link, transfer->remote->rank);
}
/* If the transfer's buffer is staging that the card can use, sets its region and target. */
void staging_expose(struct transfer *transfer);
/* Before a transfer is cancelled: keeps its staging from reuse while a card may touch it. */
void staging_cancel(const struct transfer *transfer);
/* The peer's card can no longer write for the transfer with this id, or for any if that is 0. */
void staging_revoked(const struct peer *peer, uint32_t id);
/* Takes back what the channel has not given back. */
void staging_reclaim(const struct channel *channel);
void staging_close(struct messenger *messenger);

/* sink.c */

struct link_sink messenger_sink(struct messenger *messenger);
