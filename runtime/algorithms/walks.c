#include "runtime/algorithms/task.h"

static bool is_rooted(enum collective kind) {
  return kind == COLLECTIVE_REDUCE || kind == COLLECTIVE_BROADCAST || kind == COLLECTIVE_GATHER ||
         kind == COLLECTIVE_SCATTER;
}

static struct piece piece_of(const struct task *task, size_t bytes, int root) {
  const size_t slab = task->method.slab;
  return (struct piece){.offset = task->offset,
                        .bytes = overlap(bytes, task->offset, slab),
                        .root = root,
                        .turn = task->offset / slab};
}

bool walk_slabs(struct task *task, struct piece *piece) {
  const struct call *call = task->call;
  *piece = piece_of(task, call->bytes, is_rooted(call->kind) ? call->root : NO_RANK);
  task->offset += piece->bytes;
  return piece->bytes > 0;
}

bool walk_blocks(struct task *task, struct piece *piece) {
  const struct layout *layout = task->layout;
  const int64_t visits = (int64_t)layout->sites * layout->widest_site;
  for (; task->offset < task->call->bytes; task->offset += task->method.slab, task->visit = 0) {
    while (task->visit < visits) {
      const int site = (int)(task->visit % layout->sites);
      const int index = (int)(task->visit++ / layout->sites);
      const int position = layout->site_start[site] + index;
      if (position >= layout->site_start[site + 1]) {
        continue;
      }
      const int rank = layout->ranks[position];
      *piece = piece_of(task, block_bytes(shared_blocks(task->call), rank), rank);
      piece->turn += (size_t)index;
      if (piece->bytes > 0) {
        return true;
      }
    }
  }
  return false;
}

struct exchange task_exchange(const struct task *task, int peer) {
  const struct call *call = task->call;
  const bool all = call->kind == COLLECTIVE_ALLTOALL;
  const bool at_root = task->layout->rank == call->root;
  struct exchange exchange = {.from = call->send, .to = call->recv};
  if (all || (call->kind == COLLECTIVE_SCATTER && at_root)) {
    exchange.sent = block_bytes(&call->send_blocks, peer);
    exchange.from = exchange.sent ? call->send + block_offset(&call->send_blocks, peer) : NULL;
  } else if (call->kind == COLLECTIVE_GATHER && peer == call->root) {
    exchange.sent = call->own_bytes;
  }
  if (all || (call->kind == COLLECTIVE_GATHER && at_root)) {
    exchange.received = block_bytes(&call->recv_blocks, peer);
    exchange.to = exchange.received ? call->recv + block_offset(&call->recv_blocks, peer) : NULL;
  } else if (call->kind == COLLECTIVE_SCATTER && peer == call->root) {
    exchange.received = call->own_bytes;
  }
  return exchange;
}

/* In visit v, ranks whose sum is v meet: they meet each other, which in-place calls need. */
bool walk_pairs(struct task *task, struct piece *piece) {
  const int size = task->layout->size;
  for (; task->visit < size; task->visit++, task->offset = 0) {
    const int peer = (int)((task->visit + size - task->layout->rank) % size);
    const struct exchange exchange = task_exchange(task, peer);
    *piece = piece_of(task, size_max(exchange.sent, exchange.received), peer);
    if (piece->bytes > 0) {
      task->offset += piece->bytes;
      return true;
    }
  }
  return false;
}
