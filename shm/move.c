/* Phases that only move bytes. */
#include "shm/phases.h"

void do_nothing(struct group *group) { (void)group; }

static void copy_input(struct group *group, int member, char *to, size_t offset, size_t staged,
                       size_t bytes) {
  if (group->run.exposed && group->members[member].foreign_send) {
    group_count_read(group, member, bytes);
    expose_read(group, member, to, offset, bytes);
  } else {
    copy_out(group, member, to, input_of(group, member, offset, staged, bytes), bytes);
  }
}

void copy_alone(struct group *group) {
  const struct call *call = group->run.call;
  const size_t bytes =
      call->kind == COLLECTIVE_ALLTOALL ? block_bytes(&call->send_blocks, 0) : call->own_bytes;
  if (bytes > 0) {
    copy_out(
        group, 0,
        call->recv + (call->kind == COLLECTIVE_SCATTER ? 0 : block_offset(&call->recv_blocks, 0)),
        call->send + (sends_blocks(call->kind) ? block_offset(&call->send_blocks, 0) : 0), bytes);
  }
}

static bool goes_one_way(enum collective kind) {
  return kind == COLLECTIVE_BROADCAST || kind == COLLECTIVE_GATHER || kind == COLLECTIVE_SCATTER ||
         kind == COLLECTIVE_SCAN || kind == COLLECTIVE_EXSCAN;
}

/* A pair's swapping of buffers spares a writer nothing unless it has been reading too. */
static void stage(struct group *group, char *to, const char *from, size_t bytes) {
  const bool may_stream = group->size == 2 && group->run.bounce == BOUNCE_STAGING &&
                          goes_one_way(group->run.call->kind) && !workers_ready(&group->workers);
  if (!may_stream || !piece_try_stream(&group->writer, group->kernels, to, from, bytes)) {
    copy_in(group, to, from, bytes);
  }
}

void put_block(struct group *group) {
  const struct run *run = &group->run;
  const size_t bytes = chunk_of(run, run->call->own_bytes);
  if (bytes > 0 && stages_send(run) && has_readers(group, run->call->kind, run->call->root)) {
    stage(group, bounce_out(group), run->call->send + run->start, bytes);
  }
}

void take_broadcast(struct group *group) {
  const struct run *run = &group->run;
  if (!is_root(group)) {
    copy_input(group, run->call->root, run->call->recv + run->start, run->start, 0,
               chunk_of(run, run->end));
  }
}

/* Copies the member's slice of an allgather, or of an allreduce's result, which it has put in its
 * bounce buffer or exposed. */
static void fetch_slice(struct group *group, int member, struct span slice) {
  const struct run *run = &group->run;
  if (slice.bytes == 0) {
    return;
  }
  char *to = run->call->recv + slice.offset;
  if (!collective_reduces(run->call->kind)) {
    copy_input(group, member, to, run->start, 0, slice.bytes);
  } else {
    const char *exposed = run->exposed ? group->members[member].recv : NULL;
    group_count_read(group, member, slice.bytes);
    copy_out(group, member, to, exposed ? exposed + slice.offset : bounce_in(group, member),
             slice.bytes);
  }
}

void take_blocks(struct group *group) {
  const struct run *run = &group->run;
  const enum collective kind = run->call->kind;
  if ((kind == COLLECTIVE_GATHER || kind == COLLECTIVE_REDUCE) && !is_root(group)) {
    return;
  }
  for (int distance = 1; distance < group->size; distance++) {
    const int member = member_after(group, distance);
    fetch_slice(group, member, slice_of(run, &run->recv_blocks, member));
  }
}

void put_slices(struct group *group) {
  const struct run *run = &group->run;
  if (!stages_send(run) || (run->call->kind == COLLECTIVE_SCATTER && !is_root(group))) {
    return;
  }
  char *bounce = bounce_out(group);
  for (int distance = 1; distance < group->size; distance++) {
    const int reader = member_after(group, distance);
    const struct span slice = slice_of(run, &run->send_blocks, reader);
    if (slice.bytes > 0) {
      stage(group, bounce + slice_offset(run, group->index, reader), run->call->send + slice.offset,
            slice.bytes);
    }
  }
}

/* An exposed sender has equal blocks, so this member's own layout also describes the sender's. */
static void take_slice(struct group *group, int writer, struct span into) {
  const struct run *run = &group->run;
  if (into.bytes > 0) {
    const bool known = writer == group->index || !run->call->uneven;
    copy_input(group, writer, run->call->recv + into.offset,
               known ? block_offset(&run->send_blocks, group->index) + run->start : 0,
               slice_offset(run, writer, group->index), into.bytes);
  }
}

static void take_scattered(struct group *group) {
  const struct run *run = &group->run;
  take_slice(group, run->call->root,
             (struct span){run->start, chunk_of(run, run->call->own_bytes)});
}

void copy_own(struct group *group) {
  const struct run *run = &group->run;
  const enum collective kind = run->call->kind;
  if (kind == COLLECTIVE_SCATTER && is_root(group)) {
    take_scattered(group);
  } else if (kind == COLLECTIVE_ALLTOALL) {
    take_slice(group, group->index, slice_of(run, &run->recv_blocks, group->index));
  } else if (kind == COLLECTIVE_ALLGATHER || (kind == COLLECTIVE_GATHER && is_root(group))) {
    fetch_slice(group, group->index, slice_of(run, &run->recv_blocks, group->index));
  }
}

void take_slices(struct group *group) {
  const struct run *run = &group->run;
  if (run->call->kind == COLLECTIVE_SCATTER) {
    if (!is_root(group)) {
      take_scattered(group);
    }
    return;
  }
  for (int distance = 1; distance < group->size; distance++) {
    const int writer = member_after(group, distance);
    take_slice(group, writer, slice_of(run, &run->recv_blocks, writer));
  }
}
