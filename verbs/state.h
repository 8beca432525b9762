/* The state of the RDMA link, and what its files call in each other.
 *
 * Reaping completions only records them and marks peers as due. The sink is called when a due peer
 * is served, so withdraw and arm can reap without calling it. */
#pragma once

#include "runtime/base/backend.h"
#include "runtime/base/send_queue.h"
#include "verbs/library.h"
#include "verbs/wire.h"

enum {
  BOUNCE_SLOTS = 64, /* of BULK_SEGMENT bytes each, shared by all peers */
  NO_SLOT = -1,
  LOAN_LIMIT = 32,
  SEND_DEPTH = 32, /* the writes in flight to a peer */
  INLINE_LIMIT = 256,
  PROBE_BYTES = 4 * KIB, /* a full packet at any MTU */
  PEER_WRITES = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE
};

struct rail {
  int index;
  struct port port;
  struct ibv_context *context; /* NULL while it is not open */
  struct ibv_pd *pd;
  struct ibv_comp_channel *channel;
  struct ibv_cq **cqs;
  int cq_count;
  int cq_room; /* the queue pairs that still fit the last */
};

/* Each rail that uses it has registered it. */
struct memory {
  char *start;
  size_t bytes;
  unsigned access;
  int64_t refused_until; /* locked memory was short */
  struct ibv_mr *mrs[RAIL_LIMIT];
};

/* A region of the link's user. */
struct registration {
  struct registration *next;
  struct memory memory;
};

/* A bulk ring of this rank's. */
struct loan {
  struct memory memory;
  struct peer *borrower;
  uint64_t last_use; /* on the clock of loan_uses */
  bool recalled;
};

/* A posted write. */
struct work {
  struct link_send *reads; /* whose payload the device reads in place, or NULL */
  bool last;               /* of that payload */
  bool completed, acknowledged;
  int slot;
};

/* The part of a peer's ring that a segment holds until it is credited. */
struct claim {
  enum message ring;
  uint32_t footprint;
};

struct outbound {
  struct send_queue sends;
  bool begun;                    /* the first send's header has been posted */
  size_t done;                   /* and this much of its payload */
  const struct memory *in_place; /* not NULL if the device reads that payload where it lies */
  int stripe;                    /* the lane of the last large segment */
  bool has_bulk;
  struct target remote[RING_KINDS];
  struct ring rings[RING_KINDS];
  uint32_t written, credited; /* segments */
  struct claim window[WINDOW];
  uint32_t posted, completed, retired; /* writes, each count without a gap */
  struct work works[SEND_DEPTH];
  int slots;                /* that those hold */
  bool lost;                /* one was not acknowledged, so the peer takes no later one */
  uint32_t release_at;      /* when this many have completed, no withdrawn payload is read */
  int64_t release_deadline; /* 0 if none is */
  bool owes_lend, owes_recall, owes_return;
};

struct inbound {
  struct memory eager;
  struct loan *loan;
  struct ring rings[RING_KINDS];
  uint32_t uncredited; /* segments */
  uint32_t consumed;   /* messages */
  uint64_t present;    /* a bit for each of `messages` that has come and is not consumed */
  uint32_t messages[RECEIVE_DEPTH];
  struct frame frame;
  size_t missing;    /* of its payload; 0 between frames */
  char *destination; /* of the next byte, or NULL */
  bool garbled;      /* no later message can be trusted */
};

enum stage {
  STAGE_OFFERING,   /* this end has listed its rails */
  STAGE_GREETING,   /* has named its queue pairs */
  STAGE_ROUTING,    /* looks up their paths */
  STAGE_CONNECTING, /* has said on which it can receive */
  STAGE_PROBING,    /* waits for a write on each to be acknowledged */
  STAGE_JUDGING,    /* has said how that went */
  STAGE_READY,
  STAGE_CLOSED
};

/* One of a connection's queue pairs. */
struct lane {
  struct rail *rail;
  struct ibv_qp *qp;
  struct rail_end far;
  uint32_t inline_limit;
  uint32_t receives_used; /* and not yet posted again */
  int lookups;            /* of its path, that timed out */
  bool routed;
  int probes, probes_acknowledged;
};

struct peer {
  struct verbs *verbs;
  int rank;
  enum stage stage;
  bool due;
  struct peer *next_due;
  unsigned live; /* a bit for each lane that is in use */
  int attempt;
  struct lane lanes[LANE_LIMIT];
  struct outbound out;
  struct inbound in;
  uint64_t copied_bytes; /* of payload, in either direction */

  int socket;
  bool readable, hung_up;
  bool objected; /* this end's last pairing message was fatal */
  uint32_t first_packet;
  int64_t probing_since;
  size_t heard; /* bytes of the next pairing message */
  struct pairing_message message;
  struct failure failure, lane_failure; /* the first of each */
};

struct verbs {
  struct backend backend;
  struct backend_parts parts;
  struct ibverbs library;
  struct rail_list list;
  struct rail rails[RAIL_LIMIT];

  struct peer **peers; /* by rank; NULL until attached */
  struct peer *due;
  bool fresh; /* something has happened since the due peers were last served */
  bool armed;
  int pairings;
  bool releasing; /* some peer may have a release_deadline */
  unsigned idle_polls;

  struct memory bounce; /* the slots, for payload that the device cannot read where it lies */
  struct memory scrap;  /* what probes read and write */
  int free_slot_count;
  int free_slots[BOUNCE_SLOTS];
  struct registration *registrations;
  uint64_t loan_uses;
  struct loan loans[LOAN_LIMIT];
};

#define FOR_RAILS(each, verbs)                                                               \
  for (__auto_type each = &(verbs)->rails[0]; (each) < (verbs)->rails + (verbs)->list.count; \
       (each)++)

/* Over the live ones. */
#define FOR_LANES(each, peer)                                                               \
  for (__auto_type each = &(peer)->lanes[0]; (each) < (peer)->lanes + LANE_LIMIT; (each)++) \
    if (lane_is_live(peer, each))

static inline bool lane_is_live(const struct peer *peer, const struct lane *lane) {
  return peer->live >> (lane - peer->lanes) & 1;
}

/* The one that the rank cannot do without. */
static inline struct rail *first_rail(struct verbs *verbs) {
  return &verbs->rails[__builtin_ctz(verbs->list.own)];
}

/* It carries all but the segments of large frames. */
static inline struct lane *first_lane(struct peer *peer) {
  return &peer->lanes[peer->live ? __builtin_ctz(peer->live) : 0];
}

static inline enum ibv_mtu lane_mtu(const struct lane *lane) {
  return (enum ibv_mtu)size_min(lane->rail->port.address.mtu, lane->far.address.mtu);
}

static inline bool peer_failed(const struct peer *peer) { return peer->failure.status != FLOCC_OK; }

/* Has the next poll serve the peer. */
static inline void peer_enlist(struct peer *peer) {
  if (!peer->due) {
    peer->due = true;
    peer->next_due = peer->verbs->due;
    peer->verbs->due = peer;
  }
}

/* The same, and that poll must come before any sleep. */
static inline void peer_wake(struct peer *peer) {
  peer_enlist(peer);
  peer->verbs->fresh = true;
}

/* link.c */
extern const struct link_ops verbs_link_ops;

/* peer.c */
void peer_attach(struct backend *backend, int rank, int socket, const struct backend_card *card);
void peer_detach(struct backend *backend, int rank, const struct failure *why);
/* Records the cause in a sentence that names both ends. The peer is closed when it is served. */
void peer_fail(struct peer *peer, flocc_status status, const char *cause);
/* The same, naming the lane's ends. While that lane is being set up, only it is given up. */
void peer_fail_lane(struct peer *peer, const struct lane *lane, flocc_status status,
                    const char *cause);
/* Does that with the last error, unless the status is FLOCC_OK. */
void peer_check_lane(struct peer *peer, const struct lane *lane, flocc_status status);
/* Those that use the rail. */
void peer_fail_all(struct verbs *verbs, const struct rail *rail, const char *cause);
/* Does all that can be done for the peer now, and says whether anything moved. */
bool peer_serve(struct peer *peer);
/* Gives back what the connection holds but its socket, and completes its sends as undelivered. */
void peer_release(struct peer *peer);

/* pairing.c */
void pairing_begin(struct peer *peer);
bool pairing_step(struct peer *peer);
/* On a ready connection: fails the peer if its socket says that it has gone. */
void pairing_listen(struct peer *peer);
/* Sends the peer this end's state. */
void pairing_tell(struct peer *peer);

/* device.c */
/* Does nothing if it is open. */
flocc_status device_open(struct verbs *verbs, struct rail *rail);
/* Once it has no queue pair, and has registered nothing for any peer. */
void device_close(struct verbs *verbs, struct rail *rail);
/* For an epoll event that is not about a peer. */
void device_take_events(struct verbs *verbs, int subject);
/* Asks for an event at the next completion. */
bool device_arm(const struct rail *rail);

/* queue.c */
flocc_status queue_create(struct peer *peer, struct lane *lane);
/* Sets `routed`, unless the lookup of the path timed out and is worth another try. */
flocc_status queue_connect(struct peer *peer, struct lane *lane,
                           const struct pairing_message *greeting);
/* Writes a full packet, and counts it in `probes`. */
void queue_probe(struct peer *peer, struct lane *lane, const struct target *scrap);
/* The send queue must have room. Fails the peer if the device refuses.
 *
 * Every request has exactly one scatter entry, which is not empty. Broadcom's driver in rdma-core
 * 37 to 46 pads each inline entry to 16 bytes, a card may refuse a request with none, and some read
 * a length of 0 as 2 GiB. */
void queue_post(struct peer *peer, const struct lane *lane, struct ibv_send_wr request,
                struct ibv_sge source, struct work work);
/* Posts again the receives that have been used. */
void queue_replenish(struct peer *peer);
/* Records all completions, and says whether there were any. */
bool queue_reap(struct verbs *verbs);
/* Destroys the queue pairs of the lanes that are not live. */
void queue_prune(struct peer *peer);
/* Afterwards the device touches no memory for the peer; what had arrived can still be consumed. */
void queue_destroy(struct peer *peer);

/* memory.c */
/* How many quarters of its limit the process may have locked with what only makes it faster. The
 * rest is for what cannot do without: connections, and later flocc_inits. */
enum need { NEED_LOW = 2, NEED_HIGH = 3 };
bool memory_can_spare(size_t bytes, enum need need);
flocc_status memory_open(struct verbs *verbs);
void memory_close(struct verbs *verbs);
/* The error for a request that pins memory and failed with an errno value. */
flocc_status memory_refused(const struct rail *rail, int number, const char *what);
/* Memory of the link's own, not yet registered. A failure sets errno. */
bool memory_map(struct memory *memory, size_t bytes, unsigned access);
void memory_unmap(const struct verbs *verbs, struct memory *memory);
/* Registers what the link cannot do without, unless the rail has it already. */
flocc_status memory_pin(const struct verbs *verbs, struct memory *memory, const struct rail *rail);
/* Registers what only makes the link faster, for all lanes. False if locked memory is short. */
bool memory_try_pin(const struct peer *peer, struct memory *memory, enum need need);
/* With any rail. */
bool memory_is_pinned(const struct memory *memory);
void memory_unpin(const struct verbs *verbs, struct memory *memory, const struct rail *rail);
/* memory_try_pin for a region, which stays registered until it is forgotten; or NULL. */
const struct memory *memory_register(const struct peer *peer, struct region region,
                                     unsigned access);
void memory_forget(struct verbs *verbs, const char *start);
/* How the peer writes to memory that is registered for all its lanes. */
struct target memory_target(const struct peer *peer, const struct memory *memory);

static inline struct ibv_sge memory_entry(const struct memory *memory, const struct lane *lane,
                                          const void *start, size_t bytes) {
  return (struct ibv_sge){(uintptr_t)start, (uint32_t)bytes, memory->mrs[lane->rail->index]->lkey};
}

/* sender.c */
void sender_queue(struct peer *peer, struct link_send *send);
/* Posts what credits and queues allow. */
bool sender_transmit(struct peer *peer);
/* Completes the sends that the device has finished reading. */
bool sender_retire(struct peer *peer);
/* False if that many segments were never sent. */
bool sender_credit(struct peer *peer, uint32_t segments);
void sender_withdraw(struct peer *peer, struct link_send *send);
/* Whether the device reads no withdrawn payload for the peer. Fails it once that is overdue. */
bool sender_released(struct peer *peer);
/* Completes all sends as undelivered, once the queue pair is gone. */
bool sender_abandon(struct peer *peer);

/* receiver.c */
/* Hands what has arrived to the sink. */
bool receiver_consume(struct peer *peer);
/* The peer has broken the protocol. */
void receiver_reject(struct peer *peer);
bool receiver_owes_credit(const struct peer *peer);
/* Takes back the peer's bulk ring, which it can no longer write. */
void receiver_end_loan(struct peer *peer);
