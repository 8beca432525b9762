/* The reductions that may combine ranks in any order. */
#include "runtime/algorithms/collectives.h"
#include "runtime/algorithms/rows.h"
#include "runtime/algorithms/sum.h"

void plan_allreduce(struct plan *plan, const struct piece *piece) {
  char *result = plan->call->recv + piece->offset;
  struct sum sum = sum_of_site(plan, plan->call->send + piece->offset, piece->bytes);
  if (plan->task->method.bandwidth) {
    const struct cuts shares = {
        .kind = CUT_EVENLY, .bytes = piece->bytes, .unit = plan->call->reducer.element_size};
    sum_along(plan, &sum, &plan->gateways, SHAPE_CIRCULANT, &shares, result);
    plan_move(plan, &plan->gateways, SHAPE_CIRCULANT, true, &shares, result);
  } else {
    const struct cuts whole = uncut(piece->bytes);
    sum_along(plan, &sum, &plan->gateways, SHAPE_DOUBLING, &whole, result);
  }
  plan_spread(plan, result, piece->bytes);
}

static void reduce_to_root(struct plan *plan, const struct piece *piece, const char *input) {
  char *result = piece->root == plan->layout->rank ? plan->call->recv + piece->offset : NULL;
  const struct cuts whole = uncut(piece->bytes);
  struct sum sum = sum_of_site(plan, input + piece->offset, piece->bytes);
  sum_along(plan, &sum, &plan->gateways, team_fan(plan, &plan->gateways), &whole, result);
}

void plan_reduce(struct plan *plan, const struct piece *piece) {
  reduce_to_root(plan, piece, plan->call->send);
}

void plan_reduce_scatter_block(struct plan *plan, const struct piece *piece) {
  const struct call *call = plan->call;
  reduce_to_root(plan, piece, call->send + block_offset(&call->send_blocks, piece->root));
}

void plan_reduce_scatter_packed(struct plan *plan, const struct piece *piece) {
  const struct method *method = &plan->task->method;
  const struct rows rows = rows_exact(plan, piece);
  const struct cuts whole = uncut(rows.cuts.bytes);
  rows_pack(plan, &rows, piece);
  if (method->serial) {
    sum_serially(plan, rows.buffer, rows.buffer, whole.bytes);
    const size_t bytes = overlap(plan->call->own_bytes, piece->offset, piece->bytes);
    if (bytes > 0) {
      plan_copy(plan, plan->call->recv + piece->offset,
                row_at(&rows, plan->layout->positions[plan->layout->rank]), bytes);
    }
    return;
  }
  struct sum sum = sum_of_site(plan, rows.buffer, whole.bytes);
  sum_along(plan, &sum, &plan->gateways, method->bandwidth ? SHAPE_CIRCULANT : SHAPE_DOUBLING,
            method->bandwidth ? &rows.cuts : &whole, rows.buffer);
  rows_deal(plan, &rows, piece);
}
