/* The NUMA level. On every node each cell has one relay. It sums the node's inputs before they
 * leave, and fetches the result once for the whole node. With k nodes, an allreduce of N bytes
 * moves 2(k-1)N between them, however many ranks there are. */
#include "shm/phases.h"

/* Cell c's relay on a node of m members is the one at place c % m, and keeps it in lane c / m. */
static int relay_of(const struct group *group, int node, int cell) {
  return node_member(&group->nodes, node, cell % node_size(&group->nodes, node));
}

static size_t relay_lane(const struct group *group, int node, int cell) {
  return (size_t)(cell / node_size(&group->nodes, node));
}

static size_t as_partials(const struct reducer *reducer, size_t bytes) {
  return bytes / reducer->element_size * reducer->partial_size;
}

void put_cells(struct group *group) {
  const struct run *run = &group->run;
  const int node = group->members[group->index].node;
  for (int c = 0; c < group->size && stages_send(run); c++) {
    const struct span cell = cell_of(run, &run->send_blocks, c);
    if (cell.bytes > 0 && relay_of(group, node, c) != group->index) {
      copy_payload(outbox(group) + (size_t)c * run->lane, run->call->send + cell.offset,
                   cell.bytes);
    }
  }
}

void reduce_on_node(struct group *group) {
  const struct run *run = &group->run;
  const struct reducer *reducer = &run->call->reducer;
  const struct member *self = &group->members[group->index];
  const int mates = node_size(&group->nodes, self->node);
  const void *sources[HOST_RANK_LIMIT];
  for (int c = self->place; c < group->size; c += mates) {
    const struct span cell = cell_of(run, &run->send_blocks, c);
    if (cell.bytes == 0) {
      continue;
    }
    for (int place = 0; place < mates; place++) {
      sources[place] = input_of(group, node_member(&group->nodes, self->node, place), cell.offset,
                                (size_t)c * run->lane, cell.bytes);
    }
    char *to = outbox(group) + relay_lane(group, self->node, c) * as_partials(reducer, run->lane);
    reduce(reducer, REDUCE_FIRST, to, NULL, sources, mates, cell.bytes);
  }
}

/* Several nodes with relays are never a pair, so from here on a member may read its own box. */

void reduce_across_nodes(struct group *group) {
  const struct run *run = &group->run;
  const struct reducer *reducer = &run->call->reducer;
  const size_t bytes = as_partials(reducer, cell_of(run, &run->send_blocks, group->index).bytes);
  if (bytes == 0) {
    return;
  }
  const void *sources[HOST_RANK_LIMIT];
  for (int node = 0; node < group->nodes.count; node++) {
    const int relay = relay_of(group, node, group->index);
    sources[node] = inbox(group, relay) +
                    relay_lane(group, node, group->index) * as_partials(reducer, run->lane);
    group_count_read(group, relay, bytes);
  }
  deliver_own_cell(group, REDUCE_LAST, sources, group->nodes.count, bytes);
}

void relay_cells(struct group *group) {
  const struct run *run = &group->run;
  const struct member *self = &group->members[group->index];
  for (int c = self->place; c < group->size; c += node_size(&group->nodes, self->node)) {
    const struct span cell = cell_of(run, &run->recv_blocks, c);
    if (cell.bytes > 0) {
      fetch_cell(group, c, outbox(group) + relay_lane(group, self->node, c) * run->lane, cell,
                 false);
    }
  }
}

void take_relayed(struct group *group) {
  const struct run *run = &group->run;
  const int node = group->members[group->index].node;
  for (int c = 0; c < group->size; c++) {
    const struct span cell = cell_of(run, &run->recv_blocks, c);
    if (cell.bytes == 0) {
      continue;
    }
    char *to = run->call->recv + cell.offset;
    if (c == group->index) { /* others may be reading it, if it is in place already */
      fetch_cell(group, c, to, cell, true);
    } else {
      const char *box = inbox(group, relay_of(group, node, c));
      copy_out(group, to, box + relay_lane(group, node, c) * run->lane, cell.bytes);
    }
  }
}
