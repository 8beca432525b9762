/* A chunk is cut into slices, and each slice has a leader in every domain. A reduction combines a
 * slice level by level, up to its leader on the top level. That member, or in other collectives the
 * one that supplies the slice, is its origin. A slice for a single member is read at its origin.
 * One for all is spread: in each domain without the origin, the leader fetches it for the rest.
 *
 * Members are named by position here. Where the call has blocks, slice s is of position s's. */
#include "shm/stages.h"

#include "shm/phases.h"

enum { EVERYONE = -1 };

static enum collective kind_of(const struct group *group) { return group->run.call->kind; }

static bool scans(const struct group *group) {
  return kind_of(group) == COLLECTIVE_SCAN || kind_of(group) == COLLECTIVE_EXSCAN;
}

static bool combines(const struct group *group) {
  return collective_reduces(kind_of(group)) && !scans(group);
}

/* Each member supplies one slice, its own. */
static bool gathers(const struct group *group) {
  return kind_of(group) == COLLECTIVE_ALLGATHER || kind_of(group) == COLLECTIVE_GATHER;
}

static int root_of(const struct group *group) {
  return group->flow.levels->positions[group->run.call->root];
}

static int origin_of(const struct group *group, int slice) {
  const bool rooted =
      kind_of(group) == COLLECTIVE_BROADCAST || kind_of(group) == COLLECTIVE_SCATTER;
  return rooted ? root_of(group) : slice;
}

static int target_of(const struct group *group, int slice) {
  switch (kind_of(group)) {
    case COLLECTIVE_REDUCE:
    case COLLECTIVE_GATHER:
      return root_of(group);
    case COLLECTIVE_REDUCE_SCATTER:
    case COLLECTIVE_ALLTOALL:
    case COLLECTIVE_SCATTER:
      return slice;
    default:
      return EVERYONE;
  }
}

static int spread_number(const struct flow *flow, int level) {
  return 2 * flow->levels->top - level;
}

static struct domain own_domain(const struct flow *flow, int level) {
  return domain_of(flow->levels, level, flow->position);
}

/* The slice's place in a buffer that has all of them. */
static struct span span_among(const struct group *group, const struct flow_stage *stage,
                              const struct blocks *blocks, int slice) {
  const struct flow *flow = &group->flow;
  const size_t size = group->run.slice_size;
  struct span whole = {0, group->run.call->bytes};
  size_t start = stage->chunk * size;
  if (slices_are_adjacent(kind_of(group))) {
    const int number = flow->shuffle == 1 ? slice : slice * flow->shuffle % flow->slices;
    start = start * (size_t)flow->slices + (size_t)number * size;
  } else {
    const int member = flow->levels->members[slice];
    whole = (struct span){block_offset(blocks, member), block_bytes(blocks, member)};
  }
  return (struct span){whole.offset + start,
                       whole.bytes > start ? size_min(whole.bytes - start, size) : 0};
}

/* The chunk's place in a buffer that is this member's block alone. */
static struct span span_alone(const struct group *group, const struct flow_stage *stage) {
  const size_t size = group->run.slice_size;
  const size_t start = stage->chunk * size;
  const size_t whole = group->run.call->own_bytes;
  return (struct span){start, whole > start ? size_min(whole - start, size) : 0};
}

static struct span input_span(const struct group *group, const struct flow_stage *stage,
                              int slice) {
  return gathers(group) ? span_alone(group, stage)
                        : span_among(group, stage, &group->run.call->send_blocks, slice);
}

static struct span output_span(const struct group *group, const struct flow_stage *stage,
                               int slice) {
  if (kind_of(group) != COLLECTIVE_SCATTER && kind_of(group) != COLLECTIVE_REDUCE_SCATTER) {
    return span_among(group, stage, &group->run.call->recv_blocks, slice);
  }
  const struct span span = span_alone(group, stage);
  const size_t width = reducer_output_width(&group->run.call->reducer);
  return (struct span){span.offset * width, span.bytes * width};
}

/* Below the top, combining leaves partial results, which may be wider. */
static size_t width_of(const struct group *group, int number) {
  const struct reducer *reducer = &group->run.call->reducer;
  const bool partial = number > 0 && (number < group->flow.levels->top || reducer->unfinished);
  return partial ? reducer->partial_size / reducer->element_size : 1;
}

/* Where that stage of that member keeps the slice of the current chunk. */
static char *place_of(const struct group *group, const struct flow_stage *stage, int position,
                      int number, int slice) {
  const struct flow *flow = &group->flow;
  const int level = number <= flow->levels->top ? number : spread_number(flow, number);
  const int index =
      number == 0 && gathers(group) ? 0 : slice / domain_of(flow->levels, level, position).size;
  return bounce_of(group, flow->levels->members[position], flow->round) +
         stage->chunk % flow->depth * flow->chunk_bytes + flow->offsets[number] +
         (size_t)index * group->run.slice_size * width_of(group, number);
}

/* What a member has offered of its input, or NULL after a failure. */
static const struct member *offer_of(struct group *group, int position) {
  const int member = group->flow.levels->members[position];
  if (expose_accept_member(group, member) != FLOCC_OK) {
    group->run.state = RUN_BROKEN;
    return NULL;
  }
  return &group->members[member];
}

/* The slice as that stage of that member has left it; NULL until then. */
static const char *source_of(struct group *group, struct flow_stage *stage, int position,
                             int number, int slice) {
  const int member = group->flow.levels->members[position];
  const char *input = NULL;
  if (number == 0 && member == group->index) {
    input = group->run.call->send;
  } else if (number == 0 && group->run.exposed) {
    const struct member *owner = offer_of(group, position);
    if (!owner) {
      return NULL;
    }
    input = owner->send;
  }
  if (input) {
    stages_meet(stage, member);
    return input + input_span(group, stage, slice).offset;
  }
  return flow_reached(group, stage, position, number, 0)
             ? place_of(group, stage, position, number, slice)
             : NULL;
}

/* Whether the slice's leaders in the domains that make up this member's on `level` have spread it.
 */
static bool leaders_reached(struct group *group, struct flow_stage *stage, int level, int slice,
                            bool with_own, uint64_t lag) {
  const struct flow *flow = &group->flow;
  const struct domain whole = own_domain(flow, level);
  for (int first = whole.first; first < domain_end(whole);) {
    const struct domain part = domain_of(flow->levels, level - 1, first);
    if ((with_own || !domain_holds(part, flow->position)) &&
        !flow_reached(group, stage, domain_leader(part, slice), spread_number(flow, level - 1),
                      lag)) {
      return false;
    }
    first = domain_end(part);
  }
  return true;
}

/* Whether all who read the slice at its origin, which is this member, have done so. */
static bool origin_is_read(struct group *group, struct flow_stage *stage, int slice, uint64_t lag) {
  const struct flow *flow = &group->flow;
  const int target = target_of(group, slice);
  if (target != EVERYONE) {
    return flow_reached(group, stage, target, spread_number(flow, 0), lag);
  }
  for (int level = flow->levels->top; level > 0; level--) {
    if (!leaders_reached(group, stage, level, slice, level == 1 && combines(group), lag)) {
      return false;
    }
  }
  return true;
}

static bool input_is_read(struct group *group, struct flow_stage *stage, int slice, uint64_t lag) {
  const struct flow *flow = &group->flow;
  if (combines(group)) {
    return flow_reached(group, stage, domain_leader(own_domain(flow, 1), slice), 1, lag);
  }
  if (!scans(group)) {
    return origin_is_read(group, stage, slice, lag);
  }
  for (int reader = flow->position + 1; reader < group->size; reader++) {
    if (!flow_reached(group, stage, reader, spread_number(flow, 0), lag)) {
      return false;
    }
  }
  return true;
}

/* What of its input's slice this member supplies to others. */
static struct span supplied(const struct group *group, const struct flow_stage *stage, int slice) {
  const struct flow *flow = &group->flow;
  const int reader = combines(group) ? domain_leader(own_domain(flow, 1), slice)
                     : scans(group)  ? group->size - 1
                                     : target_of(group, slice);
  return reader == flow->position ? (struct span){0} : input_span(group, stage, slice);
}

static bool stage_input(struct group *group, struct flow_stage *stage, int slice) {
  const struct span span = supplied(group, stage, slice);
  if (span.bytes == 0) {
    return true;
  }
  stage->busy = true;
  if (!input_is_read(group, stage, slice, group->flow.depth)) {
    return false;
  }
  copy_in(group, place_of(group, stage, group->flow.position, 0, slice),
          group->run.call->send + span.offset, span.bytes);
  return true;
}

static bool await_readers(struct group *group, struct flow_stage *stage, int slice) {
  if (supplied(group, stage, slice).bytes == 0) {
    return true;
  }
  stage->busy = true;
  return input_is_read(group, stage, slice, 0);
}

/* Lists what stage `number` has made of the slice in each domain of its level, from position
 * `first` up to `end`. Returns how many, or 0 until all are there. */
static int list_sources(struct group *group, struct flow_stage *stage, int number, int first,
                        int end, int slice, size_t bytes, const void **sources) {
  const struct levels *levels = group->flow.levels;
  uint8_t members[HOST_RANK_LIMIT];
  int count = 0;
  for (; first < end; count++) {
    const struct domain part = domain_of(levels, number, first);
    const int leader = domain_leader(part, slice);
    members[count] = levels->members[leader];
    sources[count] = source_of(group, stage, leader, number, slice);
    if (!sources[count]) {
      return 0;
    }
    first = domain_end(part);
  }
  for (int i = 0; i < count; i++) {
    group_count_read(group, members[i], bytes);
  }
  return count;
}

static bool combine(struct group *group, struct flow_stage *stage, int slice) {
  const struct flow *flow = &group->flow;
  const int level = stage->level;
  const size_t bytes = input_span(group, stage, slice).bytes * width_of(group, level - 1);
  if (bytes == 0) {
    return true;
  }
  stage->busy = true;
  const bool last = level == flow->levels->top;
  if (last ? !origin_is_read(group, stage, slice, flow->depth)
           : !flow_reached(group, stage, domain_leader(own_domain(flow, level + 1), slice),
                           level + 1, flow->depth)) {
    return false;
  }
  const struct domain domain = own_domain(flow, level);
  const void *sources[HOST_RANK_LIMIT];
  const int count = list_sources(group, stage, level - 1, domain.first, domain_end(domain), slice,
                                 bytes, sources);
  if (count > 0) {
    const bool ends = last && !group->run.call->reducer.unfinished;
    const enum reduce_stage step =
        level == 1 ? (ends ? REDUCE_WHOLE : REDUCE_FIRST) : (ends ? REDUCE_LAST : REDUCE_MIDDLE);
    workers_reduce(&group->workers, &group->run.call->reducer, step,
                   place_of(group, stage, flow->position, level, slice), NULL, sources, count,
                   bytes);
  }
  return count > 0;
}

static bool scan(struct group *group, struct flow_stage *stage, int slice) {
  const struct span span = output_span(group, stage, slice);
  const int end = group->index + (kind_of(group) == COLLECTIVE_SCAN);
  if (span.bytes == 0 || end == 0) {
    return true;
  }
  stage->busy = true;
  const void *sources[HOST_RANK_LIMIT];
  const int count = list_sources(group, stage, 0, 0, end, slice, span.bytes, sources);
  if (count > 0) {
    reduce_out(group, REDUCE_WHOLE, group->run.call->recv + span.offset, NULL, sources, count,
               span.bytes);
  }
  return count > 0;
}

/* Copies the slice from that stage of that member. */
static bool fetch(struct group *group, struct flow_stage *stage, int position, int number,
                  int slice, char *to, size_t bytes) {
  const int member = group->flow.levels->members[position];
  if (number == 0 && group->run.exposed && member != group->index) {
    const struct member *owner = offer_of(group, position);
    if (!owner) {
      return false;
    }
    if (owner->foreign_send) {
      stages_meet(stage, member);
      group_count_read(group, member, bytes);
      expose_read(group, member, to, input_span(group, stage, slice).offset, bytes);
      return group->run.state == RUN_FLOWING;
    }
  }
  const char *from = source_of(group, stage, position, number, slice);
  if (!from || from == to) {
    return from != NULL;
  }
  group_count_read(group, member, bytes);
  if (stage->level == 0 && group->run.stream) {
    stream_out(group, to, from, bytes, (uintptr_t)from);
  } else {
    workers_copy(&group->workers, to, from, bytes);
  }
  return true;
}

/* On level 0, where each member leads every slice, this writes the output. */
static bool spread(struct group *group, struct flow_stage *stage, int slice) {
  const struct flow *flow = &group->flow;
  const int level = stage->level;
  const int origin = origin_of(group, slice);
  const struct span span = output_span(group, stage, slice);
  if (span.bytes == 0 || (level > 0 && domain_holds(own_domain(flow, level), origin))) {
    return true;
  }
  stage->busy = true;
  if (level > 0 && !leaders_reached(group, stage, level, slice, true, flow->depth)) {
    return false;
  }
  char *to = level > 0 ? place_of(group, stage, flow->position, stage->number, slice)
                       : group->run.call->recv + span.offset;
  const struct domain above = own_domain(flow, level + 1);
  if (target_of(group, slice) != EVERYONE || domain_holds(above, origin)) {
    const int number = combines(group) ? flow->levels->top : 0;
    return fetch(group, stage, origin, number, slice, to, span.bytes);
  }
  return fetch(group, stage, domain_leader(above, slice), stage->number - 1, slice, to, span.bytes);
}

/* An alltoall's output. Each member starts with another neighbour, so that they do not all read one
 * cache at once. */
static bool transpose(struct group *group, struct flow_stage *stage, int distance) {
  const int writer = (group->index + distance) % group->size;
  const struct span span = output_span(group, stage, writer);
  if (span.bytes == 0) {
    return true;
  }
  stage->busy = true;
  return fetch(group, stage, writer, 0, group->index, group->run.call->recv + span.offset,
               span.bytes);
}

size_t stages_lay_out(struct group *group, size_t slice_size) {
  struct flow *flow = &group->flow;
  const int top = flow->levels->top;
  const bool spreads = target_of(group, 0) == EVERYONE;
  size_t bytes = 0;
  for (int number = 0; number < spread_number(flow, 0); number++) {
    flow->offsets[number] = bytes;
    if (number == 0 || (number <= top ? combines(group) : spreads)) {
      const int level = number <= top ? number : spread_number(flow, number);
      const size_t slices = number == 0 && gathers(group)
                                ? 1
                                : divide_up((size_t)flow->slices, flow->levels->smallest[level]);
      bytes += round_up(slices * slice_size * width_of(group, number), CACHE_LINE);
    }
  }
  return bytes;
}

/* A stage for the slices that this member leads on the level. */
static struct flow_stage *add_stage(struct flow *flow, slice_fn *work, int number, int level) {
  const struct domain domain = own_domain(flow, level);
  const int first = flow->position - domain.first;
  struct flow_stage *stage = &flow->stages[flow->stage_count++];
  *stage = (struct flow_stage){.work = work,
                               .number = number,
                               .level = level,
                               .first = first,
                               .stride = domain.size,
                               .end = flow->slices,
                               .next = first};
  return stage;
}

static void keep_only(struct flow_stage *stage, int slice) {
  stage->first = stage->next = slice;
  stage->end = slice + 1;
}

static void add_supply(struct group *group, slice_fn *work, int number) {
  const enum collective kind = kind_of(group);
  if (is_root(group) || (kind != COLLECTIVE_BROADCAST && kind != COLLECTIVE_SCATTER)) {
    struct flow_stage *stage = add_stage(&group->flow, work, number, 0);
    if (gathers(group)) {
      keep_only(stage, group->flow.position);
    }
  }
}

static void add_output(struct group *group) {
  struct flow *flow = &group->flow;
  const int number = spread_number(flow, 0);
  switch (kind_of(group)) {
    case COLLECTIVE_SCAN:
    case COLLECTIVE_EXSCAN:
      add_stage(flow, scan, number, 0);
      break;
    case COLLECTIVE_ALLTOALL:
      add_stage(flow, transpose, number, 0);
      break;
    case COLLECTIVE_REDUCE_SCATTER:
    case COLLECTIVE_SCATTER:
      keep_only(add_stage(flow, spread, number, 0), flow->position);
      break;
    default:
      if (target_of(group, 0) == EVERYONE || is_root(group)) {
        add_stage(flow, spread, number, 0);
      }
  }
}

void stages_list(struct group *group) {
  struct flow *flow = &group->flow;
  const int top = flow->levels->top;
  flow->position = flow->levels->positions[group->index];
  flow->stage_count = 0;
  if (stages_send(&group->run)) {
    add_supply(group, stage_input, 0);
  }
  for (int level = 1; level <= top && combines(group); level++) {
    add_stage(flow, combine, level, level);
  }
  for (int level = top - 1; level > 0 && target_of(group, 0) == EVERYONE; level--) {
    add_stage(flow, spread, spread_number(flow, level), level);
  }
  add_output(group);
  if (!stages_send(&group->run)) {
    add_supply(group, await_readers, spread_number(flow, 0) + 1);
  }
}
