/* The collectives that only move data. */
#include "runtime/algorithms/collectives.h"
#include "runtime/algorithms/rows.h"

enum { PAIR_TAG = 1 };

void plan_broadcast(struct plan *plan, const struct piece *piece) {
  plan_spread_from_root(plan, plan->call->recv + piece->offset, piece->bytes);
}

void plan_allgather_packed(struct plan *plan, const struct piece *piece) {
  const struct rows rows = rows_exact(plan, piece);
  rows_collect(plan, &rows, plan->call->send, plan->call->own_bytes, piece->offset);
  rows_share(plan, &rows);
  rows_unpack(plan, &rows, piece);
}

/* A broadcast of one rank's piece, which that rank only reads. */
void plan_allgather_block(struct plan *plan, const struct piece *piece) {
  const struct call *call = plan->call;
  char *to = call->recv + block_offset(&call->recv_blocks, piece->root) + piece->offset;
  char *from = piece->root == plan->layout->rank ? (char *)call->send + piece->offset : to;
  plan_spread_from_root(plan, from, piece->bytes);
  plan_copy(plan, to, from, piece->bytes);
}

void plan_gather_packed(struct plan *plan, const struct piece *piece) {
  const struct rows rows = rows_padded(plan, piece->bytes);
  rows_collect(plan, &rows, plan->call->send, plan->call->own_bytes, piece->offset);
  plan_move(plan, &plan->gateways, SHAPE_TREE, true, &rows.cuts, rows.buffer);
  if (piece->root == plan->layout->rank) {
    rows_unpack(plan, &rows, piece);
  }
}

void plan_scatter_packed(struct plan *plan, const struct piece *piece) {
  const struct call *call = plan->call;
  const struct rows rows = rows_padded(plan, piece->bytes);
  struct piece own = *piece;
  if (piece->root == plan->layout->rank) {
    rows_pack(plan, &rows, piece);
    /* In place, the root's buffer may be read-only. */
    if (task_exchange(plan->task, piece->root).from == call->recv) {
      own.bytes = 0;
    }
  }
  plan_move(plan, &plan->gateways, SHAPE_TREE, false, &rows.cuts, rows.buffer);
  rows_deal(plan, &rows, &own);
}

/* Blocks that only one rank wants gain nothing from drivers, and go straight to it. */
void plan_pair(struct plan *plan, const struct piece *piece) {
  const int peer = piece->root;
  const struct exchange exchange = task_exchange(plan->task, peer);
  const size_t sent = overlap(exchange.sent, piece->offset, piece->bytes);
  const size_t received = overlap(exchange.received, piece->offset, piece->bytes);
  const char *from = sent ? exchange.from + piece->offset : NULL;
  char *to = received ? exchange.to + piece->offset : NULL;
  if (peer == plan->layout->rank) {
    plan_copy(plan, to, from, received);
    return;
  }
  /* The two ends number their jobs differently, but post them in the same order. */
  plan->job->tag = PAIR_TAG;
  char *landing = to == from ? plan_scratch(plan) : to;
  plan_receive(plan, peer, landing, received);
  plan_send(plan, peer, from, sent);
  plan_copy(plan, to, landing, received);
}
