/* Queue pairs and completion queues. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "verbs/state.h"

enum {
  RETRIES = 6,        /* Soft-RoCE takes 7 to mean for ever */
  LEAST_TIMEOUT = 14, /* each try waits 4096 ns << timeout: 67 ms */
  USUAL_TIMEOUT = 18, /* 1.07 s */
  RNR_FOR_EVER = 7,   /* credits keep the receiver ready, so this is only a safety net */
  RNR_DELAY_640US = 12,
  HOP_LIMIT = 64,
  LOOKUP_TRIES = 4, /* the kernel gives a neighbour 1 s to answer */
  PAIRS_PER_CQ = 32,
  REAP_BATCH = 16
};

enum purpose { PURPOSE_RECEIVE, PURPOSE_WRITE, PURPOSE_PROBE };

/* All that a failed completion says about its request. Soft-RoCE reports those of a queue pair even
 * after it is destroyed, hence the attempt. */
union request_id {
  struct {
    int32_t rank;
    uint8_t attempt, lane, purpose, work;
  };
  uint64_t bits;
};

static uint64_t request_id(const struct peer *peer, const struct lane *lane, enum purpose purpose,
                           uint32_t work) {
  const union request_id id = {{peer->rank, (uint8_t)peer->attempt, (uint8_t)(lane - peer->lanes),
                                (uint8_t)purpose, (uint8_t)work}};
  return id.bits;
}

/* A completion queue has room for every request of its queue pairs, so it cannot overflow. */
static flocc_status add_cq(const struct verbs *verbs, struct rail *rail) {
  struct ibv_cq **cqs =
      (struct ibv_cq **)realloc((void *)rail->cqs, ((size_t)rail->cq_count + 1) * sizeof(void *));
  if (cqs == NULL) {
    return error_system(ENOMEM, "cannot list a completion queue");
  }
  rail->cqs = cqs;
  const int pairs = (int)size_min(PAIRS_PER_CQ, (size_t)verbs->parts.size);
  cqs[rail->cq_count] = verbs->library.ibv_create_cq(
      rail->context, pairs * (SEND_DEPTH + RECEIVE_DEPTH), NULL, rail->channel,
      verbs->parts.rank % rail->context->num_comp_vectors);
  if (cqs[rail->cq_count] == NULL) {
    return memory_refused(rail, errno, "create a completion queue");
  }
  rail->cq_count++;
  rail->cq_room = pairs;
  return FLOCC_OK;
}

/* No query gives a device's limit on inline data: it refuses what is too much. */
static flocc_status create_qp(const struct verbs *verbs, struct lane *lane) {
  struct rail *rail = lane->rail;
  struct ibv_cq *cq = rail->cqs[rail->cq_count - 1];
  for (uint32_t wish = INLINE_LIMIT;; wish /= 2) {
    struct ibv_qp_init_attr attributes = {.send_cq = cq,
                                          .recv_cq = cq,
                                          .cap = {.max_send_wr = SEND_DEPTH,
                                                  .max_recv_wr = RECEIVE_DEPTH,
                                                  .max_send_sge = 1,
                                                  .max_recv_sge = 1,
                                                  .max_inline_data = wish},
                                          .qp_type = IBV_QPT_RC,
                                          .sq_sig_all = 1};
    lane->qp = verbs->library.ibv_create_qp(rail->pd, &attributes);
    if (lane->qp != NULL) {
      lane->inline_limit = (uint32_t)size_min(attributes.cap.max_inline_data, INLINE_LIMIT);
      rail->cq_room--;
      return FLOCC_OK;
    }
    if (wish == 0) {
      return memory_refused(rail, errno, "create a queue pair");
    }
  }
}

/* Returns 0 or an errno value. */
static int modify(const struct peer *peer, const struct lane *lane, struct ibv_qp_attr *attributes,
                  int mask) {
  return peer->verbs->library.ibv_modify_qp(lane->qp, attributes, IBV_QP_STATE | mask);
}

static flocc_status explain(int number, const char *what) {
  return number == 0 ? FLOCC_OK : error_system(number, "cannot %s", what);
}

/* Writes name their own destination, so the one entry of a receive is never filled. */
static flocc_status post_receives(const struct peer *peer, const struct lane *lane,
                                  uint32_t count) {
  const struct memory *scrap = &peer->verbs->scrap;
  struct ibv_sge filler = memory_entry(scrap, lane, scrap->start, 1);
  struct ibv_recv_wr requests[RECEIVE_DEPTH];
  for (uint32_t i = 0; i < count; i++) {
    requests[i] = (struct ibv_recv_wr){.wr_id = request_id(peer, lane, PURPOSE_RECEIVE, 0),
                                       .next = i + 1 < count ? &requests[i + 1] : NULL,
                                       .sg_list = &filler,
                                       .num_sge = 1};
  }
  struct ibv_recv_wr *refused = NULL;
  return explain(ibv_post_recv(lane->qp, requests, &refused), "post receives");
}

flocc_status queue_create(struct peer *peer, struct lane *lane) {
  struct rail *rail = lane->rail;
  if (rail->cq_room == 0) {
    TRY(add_cq(peer->verbs, rail));
  }
  TRY(create_qp(peer->verbs, lane));
  struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT,
                                   .pkey_index = (uint16_t)rail->port.partition_index,
                                   .port_num = (uint8_t)rail->port.number,
                                   .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
  const int mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  TRY(explain(modify(peer, lane, &attributes, mask), "initialise a queue pair"));
  return post_receives(peer, lane, RECEIVE_DEPTH);
}

/* All tries together should fit in [net] liveness, though a device may wait 4 times as long. */
static uint8_t ack_timeout(int64_t liveness) {
  uint8_t timeout = USUAL_TIMEOUT;
  while (liveness != 0 && timeout > LEAST_TIMEOUT &&
         (INT64_C(4096) << timeout) * (RETRIES + 1) > liveness) {
    timeout--;
  }
  return timeout;
}

static struct ibv_ah_attr path_of(const struct lane *lane, const struct settings *settings) {
  const struct port *port = &lane->rail->port;
  const struct port_address *far = &lane->far.address;
  struct ibv_ah_attr path = {.dlid = far->lid,
                             .sl = (uint8_t)settings->verbs.service_level,
                             .port_num = (uint8_t)port->number};
  if (port->address.needs_grh || far->needs_grh) {
    path.is_global = 1;
    path.grh.sgid_index = (uint8_t)port->gid_index;
    path.grh.hop_limit = HOP_LIMIT;
    path.grh.traffic_class = (uint8_t)settings->verbs.traffic_class;
    memcpy(path.grh.dgid.raw, far->gid, sizeof path.grh.dgid.raw);
  }
  return path;
}

flocc_status queue_connect(struct peer *peer, struct lane *lane,
                           const struct pairing_message *greeting) {
  const struct settings *settings = peer->verbs->parts.settings;
  struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR,
                                   .path_mtu = lane_mtu(lane),
                                   .dest_qp_num = greeting->queue_pairs[lane - peer->lanes],
                                   .rq_psn = greeting->first_packet,
                                   .sq_psn = peer->first_packet,
                                   .ah_attr = path_of(lane, settings),
                                   .max_rd_atomic = 1,
                                   .max_dest_rd_atomic = 1,
                                   .min_rnr_timer = RNR_DELAY_640US,
                                   .timeout = ack_timeout(settings->net.liveness),
                                   .retry_cnt = RETRIES,
                                   .rnr_retry = RNR_FOR_EVER};
  const int number = modify(peer, lane, &attributes,
                            IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  /* The kernel looks up the neighbour before it calls the driver, so nothing has changed. */
  if (number == ETIMEDOUT && ++lane->lookups < LOOKUP_TRIES) {
    return FLOCC_OK;
  }
  TRY(explain(number, "find a path"));
  lane->routed = true;
  attributes.qp_state = IBV_QPS_RTS;
  return explain(modify(peer, lane, &attributes,
                        IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                            IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT),
                 "make a queue pair ready to send");
}

static void post(struct peer *peer, const struct lane *lane, struct ibv_send_wr *request,
                 struct ibv_sge *source) {
  request->sg_list = source;
  request->num_sge = 1;
  struct ibv_send_wr *refused = NULL;
  peer_check_lane(peer, lane, explain(ibv_post_send(lane->qp, request, &refused), "post a write"));
}

void queue_probe(struct peer *peer, struct lane *lane, const struct target *scrap) {
  const struct memory *own = &peer->verbs->scrap;
  struct ibv_sge source = memory_entry(own, lane, own->start, PROBE_BYTES);
  struct ibv_send_wr request = {.wr_id = request_id(peer, lane, PURPOSE_PROBE, 0),
                                .opcode = IBV_WR_RDMA_WRITE,
                                .wr.rdma = {scrap->address, scrap->keys[lane - peer->lanes]}};
  lane->probes++;
  post(peer, lane, &request, &source);
}

void queue_post(struct peer *peer, const struct lane *lane, struct ibv_send_wr request,
                struct ibv_sge source, struct work work) {
  const uint32_t index = peer->out.posted++ % SEND_DEPTH;
  peer->out.works[index] = work;
  request.wr_id = request_id(peer, lane, PURPOSE_WRITE, index);
  post(peer, lane, &request, &source);
}

void queue_replenish(struct peer *peer) {
  FOR_LANES(lane, peer) {
    if (lane->receives_used >= RECEIVE_BATCH) {
      peer_check_lane(peer, lane, post_receives(peer, lane, lane->receives_used));
      lane->receives_used = 0;
    }
  }
}

/* Lanes overtake each other. */
static void complete_write(struct peer *peer, struct work *work, bool acknowledged) {
  struct outbound *out = &peer->out;
  work->completed = true;
  work->acknowledged = acknowledged;
  if (work->slot != NO_SLOT) {
    peer->verbs->free_slots[peer->verbs->free_slot_count++] = work->slot;
    out->slots--;
  }
  while (out->completed != out->posted && out->works[out->completed % SEND_DEPTH].completed) {
    out->completed++;
  }
}

static void complete_receive(struct peer *peer, struct lane *lane, uint32_t immediate) {
  struct inbound *in = &peer->in;
  const uint32_t number = immediate_number(immediate);
  if (in->present >> number & 1) {
    receiver_reject(peer);
  }
  in->present |= UINT64_C(1) << number;
  in->messages[number] = immediate;
  lane->receives_used++;
}

static void complete_badly(struct peer *peer, const struct lane *lane, enum ibv_wc_status status) {
  if (peer_failed(peer)) {
    return;
  }
  const struct verbs *verbs = peer->verbs;
  const struct rail *rail = lane->rail;
  struct ibv_port_attr port;
  const bool active =
      ibverbs_query_port(&verbs->library, rail->context, rail->port.number, &port) == 0 &&
      port.state == IBV_PORT_ACTIVE;
  char cause[128] = "";
  text_append(cause, sizeof cause, "%s", verbs->library.ibv_wc_status_str(status));
  if (!active) {
    text_append(cause, sizeof cause, "; the port of rank %d is down", verbs->parts.rank);
  }
  peer_fail_lane(peer, lane, FLOCC_ERR_PEER_LOST, cause);
}

static void record_completion(struct verbs *verbs, const struct ibv_wc *completion) {
  const union request_id id = {.bits = completion->wr_id};
  struct peer *peer = verbs->peers[id.rank];
  struct lane *lane = &peer->lanes[id.lane];
  if (id.attempt != peer->attempt || !lane_is_live(peer, lane) || lane->qp == NULL) {
    return;
  }
  if (completion->status != IBV_WC_SUCCESS) {
    complete_badly(peer, lane, completion->status);
  } else if (id.purpose == PURPOSE_RECEIVE) {
    complete_receive(peer, lane, ntohl(completion->imm_data));
  } else if (id.purpose == PURPOSE_WRITE) {
    complete_write(peer, &peer->out.works[id.work], true);
  } else {
    lane->probes_acknowledged++;
  }
  peer_wake(peer);
}

/* Ends, because nothing is posted meanwhile. */
static bool reap_cq(struct verbs *verbs, const struct rail *rail, struct ibv_cq *cq) {
  bool reaped = false;
  int count = 0;
  do {
    struct ibv_wc completions[REAP_BATCH];
    count = ibv_poll_cq(cq, REAP_BATCH, completions);
    for (int i = 0; i < count; i++) {
      record_completion(verbs, &completions[i]);
      reaped = true;
    }
  } while (count == REAP_BATCH);
  if (count < 0) {
    peer_fail_all(verbs, rail, "the completion queue cannot be read");
  }
  return reaped;
}

bool queue_reap(struct verbs *verbs) {
  bool reaped = false;
  FOR_RAILS(rail, verbs) {
    for (int i = 0; i < rail->cq_count; i++) {
      reaped |= reap_cq(verbs, rail, rail->cqs[i]);
    }
  }
  return reaped;
}

static void destroy_lanes(struct peer *peer, unsigned lanes) {
  for (int i = 0; i < LANE_LIMIT; i++) {
    struct lane *lane = &peer->lanes[i];
    if ((lanes >> i & 1) && lane->qp != NULL) {
      /* Destroying drops the completions that have not been reaped, so first stop new ones. */
      modify(peer, lane, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, 0);
      queue_reap(peer->verbs);
      peer->verbs->library.ibv_destroy_qp(lane->qp);
      lane->qp = NULL;
    }
  }
}

void queue_prune(struct peer *peer) { destroy_lanes(peer, ~peer->live); }

void queue_destroy(struct peer *peer) {
  struct outbound *out = &peer->out;
  destroy_lanes(peer, ~0U);
  while (out->completed != out->posted) {
    complete_write(peer, &out->works[out->completed % SEND_DEPTH], false);
    peer->verbs->fresh = true; /* others may be waiting for its slots */
  }
}
