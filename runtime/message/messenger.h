/* Matches sends with receives, over the host's link and the network's. The caller serialises all
 * calls with the world's lock. */
#pragma once

#include "runtime/base/link.h"
#include "runtime/base/signature.h"
#include "runtime/base/step.h"
#include "shm/host.h"

struct messenger;

struct messenger_parts {
  const struct settings *settings;
  int rank, size;
  struct host *host;
  struct link *network; /* NULL on one host; not owned */
  /* The arena buffer that holds the bytes, or an empty region. */
  struct region (*find_region)(void *context, const void *start, size_t bytes);
  void *context;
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
/* Fails every transfer outside LANE_SHRINK; their buffers are not touched again. */
void channel_cancel(struct channel *channel);
/* Whether all that was sent to the rank has reached its host, or never will. */
bool channel_flushed(struct channel *channel, int rank);
/* NULL is allowed. */
void channel_close(struct channel *channel);

enum lane { LANE_USER, LANE_COLLECTIVE, LANE_SHRINK };

/* The caller fills in the first part, zeroes the rest, and keeps it in place until it has ended. */
struct transfer {
  enum lane lane;
  int peer, tag; /* a receive may use FLOCC_ANY_SOURCE and FLOCC_ANY_TAG, and then learns both */
  void *buffer;
  size_t bytes; /* a receive's capacity, and then the message's length */
  /* Travels with the message. A receive fails with FLOCC_ERR_MISMATCH, before it takes any byte, if
   * the signatures differ or the message is too long. */
  struct signature signature;
};

/* A send ends once its buffer may be reused. */
void channel_send(struct channel *channel, struct transfer *transfer);
void channel_receive(struct channel *channel, struct transfer *transfer);
/* Only looks: messenger_poll does the moving. */
enum step transfer_step(struct transfer *transfer);
