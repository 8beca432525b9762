/* Phases that reduce, always over the members in rank order. */
#include "shm/phases.h"

void reduce_out(const struct group *group, enum reduce_stage stage, char *to, char *mirror,
                const void *const *sources, int n, size_t bytes) {
  const struct reducer *reducer = &group->run.call->reducer;
  if (!group->run.stream && !group->run.interleave) {
    workers_reduce(&group->workers, reducer, stage, to, mirror, sources, n, bytes);
    return;
  }
  struct reducer large = *reducer;
  large.stream = group->run.stream;
  large.interleave = group->run.interleave;
  workers_reduce(&group->workers, &large, stage, to, mirror, sources, n, bytes);
}

void reduce_alone(struct group *group) {
  const struct call *call = group->run.call;
  if (call->kind != COLLECTIVE_EXSCAN && call->own_bytes > 0) {
    const void *source =
        call->send + (sends_blocks(call->kind) ? block_offset(&call->send_blocks, 0) : 0);
    reduce_out(group, REDUCE_WHOLE, call->recv, NULL, &source, 1, call->own_bytes);
  }
}

void reduce_all(struct group *group) {
  const struct run *run = &group->run;
  const size_t bytes = chunk_of(run, run->end);
  const int n = contributors(group, run->call->kind, run->call->root);
  const void *sources[HOST_RANK_LIMIT];
  for (int m = 0; m < n; m++) {
    sources[m] = input_of(group, m, run->start, 0, bytes);
  }
  if (n > 0) {
    reduce_out(group, REDUCE_WHOLE, run->call->recv + run->start, NULL, sources, n, bytes);
  }
}

/* Reduces a member's own slice to wherever the collective needs it. */
static void deliver_own_slice(struct group *group, const void *const *sources, size_t bytes) {
  const int n = group->size;
  const struct run *run = &group->run;
  const struct call *call = run->call;
  if (call->kind == COLLECTIVE_REDUCE_SCATTER) {
    reduce_out(group, call->reducer.unfinished ? REDUCE_FIRST : REDUCE_WHOLE,
               call->recv + run->start * reducer_output_width(&call->reducer), NULL, sources, n,
               bytes);
  } else if (call->kind == COLLECTIVE_REDUCE && !is_root(group)) {
    workers_reduce(&group->workers, &call->reducer, REDUCE_WHOLE, bounce_out(group), NULL, sources,
                   n, bytes);
  } else {
    char *to = call->recv + slice_of(run, &run->recv_blocks, group->index).offset;
    if (run->offers & OFFER_RECV) { /* the others are about to read it: keep it in the cache */
      workers_reduce(&group->workers, &call->reducer, REDUCE_WHOLE, to, NULL, sources, n, bytes);
    } else {
      char *mirror = call->kind == COLLECTIVE_ALLREDUCE ? bounce_out(group) : NULL;
      reduce_out(group, REDUCE_WHOLE, to, mirror, sources, n, bytes);
    }
  }
}

void reduce_own_slice(struct group *group) {
  const struct run *run = &group->run;
  const struct span slice = slice_of(run, &run->send_blocks, group->index);
  if (slice.bytes == 0) {
    return;
  }
  const void *sources[HOST_RANK_LIMIT];
  for (int m = 0; m < group->size; m++) {
    sources[m] = input_of(group, m, slice.offset, slice_offset(run, m, group->index), slice.bytes);
  }
  deliver_own_slice(group, sources, slice.bytes);
}
