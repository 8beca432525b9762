#include "shm/schedule.h"

#include "runtime/base/selection.h"
#include "shm/phases.h"
#include "shm/stages.h"

#define PHASES(name, ...) static phase_fn *const name[] = {__VA_ARGS__, NULL}

PHASES(only_copy, copy_alone);
PHASES(only_reduce, reduce_alone);
PHASES(meet, do_nothing, do_nothing);
PHASES(fold, do_nothing, take_folded);
PHASES(exchange, put_block, reduce_all);
PHASES(broadcast, put_block, take_broadcast);
PHASES(gather, put_block, take_blocks);
PHASES(scatter, put_slices, take_slices);
PHASES(reduce_scatter, put_slices, reduce_own_slice);
PHASES(slices, put_slices, reduce_own_slice, take_blocks);

/* What a choice of phases asks of the bounce buffer and allows of the buffers. */
struct shape {
  phase_fn *const *phases;
  size_t slice_count; /* in a bounce buffer */
  unsigned offers;
};

/* A round is worth about this many bytes read from a peer: far more when it takes a turn of the
 * scheduler. And where snoops are fast, a pair's slices must outgrow L1 before they pay, since a
 * line comes from a peer's L1 at half the speed of its L2. */
static size_t round_cost(const struct group *group, enum collective kind) {
  const struct machine *machine = &group->host->machine;
  const bool near_pair =
      group->size == 2 && !machine->cpu.slow_snoops && kind == COLLECTIVE_ALLREDUCE;
  return selection_limits(kind)->exchanged * (machine->oversubscribed ? 16 : near_pair ? 5 : 1);
}

static size_t larger_buffer(const struct group *group, const struct call *call) {
  return call->bytes * (call->kind >= COLLECTIVE_ALLGATHER ? (size_t)group->size : 1);
}

/* Whether the inputs and outputs of the members that share a last-level cache fill it. */
static bool outgrows_cache(const struct group *group, const struct call *call) {
  const struct caches *caches = &group->host->machine.caches;
  const size_t sharing = size_min((size_t)group->size, size_max(caches->sharers, 1));
  return 2 * larger_buffer(group, call) * sharing >= caches->shared;
}

bool schedule_interleaves(const struct group *group, const struct call *call) {
  return group->host->machine.cpu.interleaves && outgrows_cache(group, call);
}

/* Whether the call goes by way of the levels' leaders. Only data that is combined, or that many
 * read, gains by that. Each level is one more wait, which a few ranks earn back only on a large
 * call, and ranks that take turns on the cores of one node never. */
static bool by_levels(const struct group *group, const struct call *call) {
  if (group->levels.top == 1 || (group->host->machine.oversubscribed && group->node_count == 1) ||
      (group->size <= FLAT_LIMIT &&
       larger_buffer(group, call) < selection_limits(call->kind)->flat)) {
    return false;
  }
  switch (call->kind) {
    case COLLECTIVE_ALLREDUCE:
    case COLLECTIVE_REDUCE:
    case COLLECTIVE_REDUCE_SCATTER:
      return !call->reducer.ordered;
    default:
      return call->kind == COLLECTIVE_BROADCAST || call->kind == COLLECTIVE_ALLGATHER;
  }
}

static size_t widening(const struct reducer *reducer) {
  return reducer->partial_size / reducer->element_size;
}

static size_t aligned_unit(const struct call *call) {
  const size_t element = collective_reduces(call->kind) ? call->reducer.element_size : 1;
  const size_t shared_factor = size_min(element & -element, CACHE_LINE);
  const size_t common_multiple = element / shared_factor * CACHE_LINE;
  return common_multiple <= USER_OP_SIZE_LIMIT ? common_multiple : element;
}

static bool fits_tree(const struct group *group, enum collective kind, size_t bytes,
                      enum algorithm algorithm) {
  return algorithm == ALGORITHM_AUTO && group->size > FLAT_LIMIT &&
         bytes <= size_min(selection_limits(kind)->folded, TREE_PAYLOAD);
}

static struct shape shape_reduction(const struct group *group, const struct call *call,
                                    enum algorithm algorithm, struct run *run) {
  const size_t n = (size_t)group->size;
  const struct reducer *reducer = &call->reducer;
  if (!reducer->ordered &&
      fits_tree(group, call->kind, call->bytes * widening(reducer), algorithm)) {
    run->folds = true;
    return (struct shape){fold, widening(reducer), 0};
  }
  const size_t cost = round_cost(group, call->kind);
  if (algorithm == ALGORITHM_AUTO
          ? call->bytes <= cost && call->bytes * (n - 1) <= cost && !by_levels(group, call)
          : algorithm == ALGORITHM_EXCHANGE) {
    return (struct shape){exchange, 1, 0};
  }
  run->end = round_up(divide_up(call->bytes, n), aligned_unit(call));
  run->limit = call->bytes;
  run->send_blocks = run->recv_blocks = (struct blocks){.scale = run->end};
  const bool all = call->kind == COLLECTIVE_ALLREDUCE;
  return (struct shape){slices, n - 1, all ? OFFER_SEND | OFFER_RECV : OFFER_SEND};
}

static struct shape shape_call(const struct group *group, const struct call *call,
                               enum algorithm algorithm, struct run *run) {
  const size_t n = (size_t)group->size;
  const unsigned any_send = OFFER_SEND | OFFER_FOREIGN_SEND;
  /* A reader finds its block in a peer's buffer only if blocks are equal. */
  const unsigned by_block = call->uneven ? 0 : any_send;
  switch (call->kind) {
    case COLLECTIVE_ALLREDUCE:
    case COLLECTIVE_REDUCE:
      return shape_reduction(group, call, algorithm, run);
    case COLLECTIVE_SCAN:
    case COLLECTIVE_EXSCAN:
      return (struct shape){exchange, 1, call->send == call->recv ? 0 : OFFER_SEND};
    case COLLECTIVE_BROADCAST:
      run->folds = fits_tree(group, call->kind, call->bytes, algorithm);
      return (struct shape){run->folds ? fold : broadcast, 1,
                            call->root == group->index ? any_send : 0};
    case COLLECTIVE_ALLGATHER:
      return (struct shape){gather, 1, any_send};
    case COLLECTIVE_GATHER:
      return (struct shape){gather, 1, call->root == group->index ? 0 : any_send};
    case COLLECTIVE_REDUCE_SCATTER:
      return (struct shape){reduce_scatter, n - 1, by_block & OFFER_SEND};
    case COLLECTIVE_ALLTOALL:
      return (struct shape){scatter, n - 1, call->send == call->recv ? 0 : by_block};
    default:
      return (struct shape){scatter, n - 1, call->root == group->index ? by_block : 0};
  }
}

/* What each lent thread should get of one copy or reduction. */
#define THREAD_SHARE (128 * KIB)
/* Of the bounce buffers that lent threads ask for, one of each member. */
#define LENT_BOUNCE_LIMIT (128 * MIB)

size_t schedule_bounce_bytes(const struct group *group, const struct call *call, size_t threads) {
  size_t bytes = round_down(group->host->settings->shm.staging_size / 2, PAGE);
  if (threads > 1 && !group->short_of_memory) {
    const size_t size = (size_t)group->size;
    const size_t whole = size == 2 ? call->bytes : 4 * larger_buffer(group, call);
    const size_t wanted = size_min(threads * THREAD_SHARE * (size - 1), whole);
    while (bytes < wanted && 2 * bytes * size <= LENT_BOUNCE_LIMIT) {
      bytes *= 2;
    }
  }
  return bytes;
}

static size_t bounce_room(const struct group *group) {
  return schedule_bounce_bytes(group, group->run.call, group->run.threads);
}

/* A round costs little beside copying 128 KiB, or twice that where snoops are slow. Less displaces
 * less of the caller's data from a core's cache, and data that lies in memory has nothing to lose.
 */
static size_t largest_slice(const struct group *group, const struct call *call) {
  const struct machine *machine = &group->host->machine;
  if (machine->cpu.slow_snoops || outgrows_cache(group, call)) {
    return 256 * KIB;
  }
  /* A pair's bounce buffers can stay close to L1, if the copy of a member's own block pushes them
   * out of it before the peer reads them. */
  if (group->size == 2 && group->node_count == 1 && !group->skips_own &&
      copies_own_block(call->kind)) {
    return round_up(divide_up(call->bytes, size_max(call->bytes / (16 * KIB), 1)), CACHE_LINE);
  }
  const bool overflows = 4 * larger_buffer(group, call) > machine->caches.core;
  return overflows ? 64 * KIB : 128 * KIB;
}

/* The most that a chunk should cover of one block, if it has `slice_count` slices: a bounce buffer
 * should stay in a core's cache beside the caller's data. */
static size_t preferred_slice_size(const struct group *group, size_t slice_count,
                                   size_t chunk_size) {
  const struct machine *machine = &group->host->machine;
  if (group->run.threads > 1) {
    return group->run.threads * THREAD_SHARE;
  }
  if (chunk_size > 0) {
    return chunk_size / slice_count;
  }
  if (machine->oversubscribed) {
    return SIZE_MAX;
  }
  const struct call *call = group->run.call;
  const size_t usual =
      size_min(size_max(machine->caches.core / 4 / slice_count, PAGE), largest_slice(group, call));
  if (call->kind != COLLECTIVE_BROADCAST || group->size > 2) {
    return usual;
  }
  /* In a pair's broadcast, two chunks let the copies overlap, and a new root writes only lines that
   * it read last. Where snoops are slow, the reader can instead wait until the data has left the
   * root's own cache. That pays if memcpy suffers most from them, or if the root goes on to its
   * next broadcast meanwhile. */
  const size_t half = round_up(call->bytes / 2, PAGE);
  const struct signature *last = &group->last_broadcast;
  const bool repeats =
      last->number + 1 == call->signature.number && last->shape == call->signature.shape;
  const bool waits = machine->cpu.slow_snoops && (machine->cpu.slow_movsb || repeats);
  const size_t longest = machine->caches.core / (machine->cpu.slow_movsb ? 1 : 4);
  return waits ? size_max(size_min(half, longest), repeats ? usual : 16 * KIB)
               : size_min(size_max(half, 32 * KIB), usual);
}

/* At most `most`, or else one unit, and so that the block's chunks come out even. */
static size_t even_slice_size(size_t block, size_t most, size_t unit) {
  most = size_max(round_down(most, unit), unit);
  return block <= most ? block : round_up(divide_up(block, divide_up(block, most)), unit);
}

/* A round waits for everyone. That is no loss if it is the call's only one, or if a few members
 * each need the data of all. */
static bool suits_rounds(const struct group *group, const struct call *call, struct shape shape,
                         bool fits_slot) {
  const bool reduces_all = shape.phases == exchange && call->kind <= COLLECTIVE_REDUCE;
  if (group->size == 2 || group->run.folds || reduces_all) {
    return true;
  }
  if (by_levels(group, call)) {
    return false;
  }
  const bool needs_all = call->kind == COLLECTIVE_ALLREDUCE || call->kind == COLLECTIVE_ALLGATHER ||
                         call->kind == COLLECTIVE_REDUCE_SCATTER ||
                         call->kind == COLLECTIVE_ALLTOALL;
  return fits_slot || (group->size <= FLAT_LIMIT && needs_all && !call->uneven);
}

/* A small buffer fills only some slices, and the first ones all have their leader on one node. A
 * step near the golden section of their number deals them out evenly over every level. */
static int choose_shuffle(int slices) {
  for (int step = slices * 618 / 1000;; step++) {
    int divisor = slices;
    for (int rest = step; rest > 0;) {
      const int next = divisor % rest;
      divisor = rest;
      rest = next;
    }
    if (divisor == 1) {
      return step;
    }
  }
}

/* Cuts the call for a flow on those levels; false if its rings do not fit the bounce buffer. */
static bool cut_flow(struct group *group, const struct levels *levels, uint64_t depth,
                     size_t chunk_size) {
  struct run *run = &group->run;
  struct flow *flow = &group->flow;
  const struct call *call = run->call;
  flow->levels = levels;
  flow->slices = group->size;
  if (call->kind == COLLECTIVE_SCAN || call->kind == COLLECTIVE_EXSCAN) {
    flow->slices = 1;
  } else if (call->kind == COLLECTIVE_BROADCAST) {
    flow->slices = levels->top > 1 ? FAN_IN : 1; /* more leaders would outrun the root */
  }
  const size_t unit = aligned_unit(call);
  const size_t block = slices_are_adjacent(call->kind)
                           ? round_up(divide_up(call->bytes, (size_t)flow->slices), unit)
                           : call->bytes;
  const size_t unit_bytes = stages_lay_out(group, unit);
  const size_t units = bounce_room(group) / unit_bytes;
  if (units < depth) {
    return false;
  }
  const size_t preferred = preferred_slice_size(group, divide_up(unit_bytes, unit), chunk_size);
  flow->depth = block <= size_min(preferred, units * unit) ? 1 : depth;
  run->slice_size = even_slice_size(block, size_min(preferred, units / flow->depth * unit), unit);
  flow->chunks = divide_up(block, run->slice_size);
  const bool sparse = call->kind <= COLLECTIVE_REDUCE && group->node_count > 1 &&
                      call->bytes <= (size_t)(flow->slices - 1) * run->slice_size;
  flow->shuffle = sparse ? choose_shuffle(flow->slices) : 1;
  flow->chunk_bytes = stages_lay_out(group, run->slice_size);
  return true;
}

static void schedule_flow(struct group *group, size_t chunk_size) {
  struct run *run = &group->run;
  const struct flow *flow = &group->flow;
  const struct levels *levels = by_levels(group, run->call) ? &group->levels : &group->flat_levels;
  if (!cut_flow(group, levels, 2, chunk_size)) {
    /* Only the largest user operators among the most ranks come here, and then this fits. */
    cut_flow(group, &group->flat_levels, 1, chunk_size);
  }
  run->phases = NULL;
  run->bounce = flow->depth * flow->chunk_bytes <= SLOT_PAYLOAD ? BOUNCE_SLOT : BOUNCE_STAGING;
}

/* A line that a peer has read must be won back when its owner next writes it, which costs more than
 * staging saves. So a buffer is exposed only if it will have left the caches by then. */
static bool worth_exposing(const struct group *group, const struct call *call) {
  return outgrows_cache(group, call) ||
         larger_buffer(group, call) >= 16 * group->host->machine.caches.core;
}

static uint64_t hash_numbers(uint64_t hash, const uint64_t *numbers, size_t count) {
  for (size_t i = 0; i < count; i++) {
    hash = hash_mix(hash, numbers[i]);
  }
  return hash;
}

uint64_t schedule_digest(const struct group *group) {
  const struct settings *settings = group->host->settings;
  const uint64_t numbers[] = {(uint64_t)group->control->size, group->bounce_bytes,
                              settings->shm.chunk_size, settings->runtime.reproducible,
                              settings->runtime.run_ahead};
  uint64_t digest = hash_numbers(0, numbers, LENGTH(numbers));
  digest = hash_bytes(digest, &group->host->machine, sizeof group->host->machine);
  for (int m = 0; m < group->size; m++) {
    const uint64_t place[] = {(uint64_t)group->members[m].rank, (uint64_t)group->members[m].node,
                              group->levels.positions[m]};
    digest = hash_numbers(digest, place, LENGTH(place));
    for (int level = 1; level < group->levels.top; level++) {
      digest = hash_mix(digest, domain_of(&group->levels, level, m).first);
    }
  }
  for (int i = 0; i < settings->rule_count; i++) {
    const struct rule *rule = &settings->rules[i];
    const uint64_t fields[] = {
        rule->collective,          rule->min_bytes, rule->max_bytes, (uint64_t)rule->min_ranks,
        (uint64_t)rule->max_ranks, rule->algorithm, rule->chunk_size};
    /* Only the order of one collective's rules matters. */
    int earlier = 0;
    for (int other = 0; other < i; other++) {
      earlier += settings->rules[other].collective == rule->collective;
    }
    digest += hash_numbers((uint64_t)earlier, fields, LENGTH(fields));
  }
  return digest | 1;
}

size_t schedule_small_limit(const struct group *group) {
  if (group->size == 1 || group->size > FLAT_LIMIT) {
    return 0;
  }
  size_t limit =
      size_min(round_cost(group, COLLECTIVE_ALLREDUCE) / (size_t)(group->size - 1), SLOT_PAYLOAD) +
      1;
  const struct settings *settings = group->host->settings;
  for (const struct rule *rule = settings->rules; rule < settings->rules + settings->rule_count;
       rule++) {
    if (rule->collective == COLLECTIVE_ALLREDUCE && rule->algorithm != ALGORITHM_EXCHANGE) {
      limit = size_min(limit, size_max(rule->min_bytes, 1));
    }
  }
  return limit;
}

/* One chunk of that many bytes a block, through the flag's own line. */
static void reset_run(struct run *run, const struct call *call, size_t bytes) {
  run->call = call; /* field by field, as in call_init */
  run->start = 0;
  run->slice_size = run->end = bytes;
  run->limit = SIZE_MAX;
  run->bounce = BOUNCE_TINY;
  run->offers = 0;
  run->exposed = run->stream = run->interleave = run->folds = false;
}

void schedule_meeting(struct group *group, const struct call *call) {
  reset_run(&group->run, call, 0);
  group->run.phases = meet;
}

unsigned schedule_run(struct group *group, const struct call *call, size_t threads) {
  struct run *run = &group->run;
  run->threads = threads;
  group->prefetch = 0;
  reset_run(run, call, call->bytes);
  if (call->bytes == 0) {
    run->phases = meet;
    return 0;
  }
  if (group->size == 1) {
    run->phases = collective_reduces(call->kind) ? only_reduce : only_copy;
    return 0;
  }
  run->send_blocks = call->send_blocks;
  run->recv_blocks = call->recv_blocks;

  const struct choice choice =
      selection_choice(group->host->settings, call, group->control->size, false);
  const enum algorithm algorithm = choice.algorithm;
  const size_t chunk_size = choice.chunk_size;
  const struct shape shape = shape_call(group, call, algorithm, run);
  run->phases = shape.phases;
  run->slice_size = run->end;
  const bool fits_slot = run->end <= SLOT_PAYLOAD && run->end * shape.slice_count <= SLOT_PAYLOAD;
  if (!suits_rounds(group, call, shape, fits_slot)) {
    schedule_flow(group, chunk_size);
  } else if (fits_slot) {
    run->bounce = run->end * shape.slice_count <= SLOT_INLINE ? BOUNCE_TINY : BOUNCE_SLOT;
    group->prefetch = worth_prefetching(run->end * shape.slice_count);
  } else {
    run->bounce = BOUNCE_STAGING;
    const size_t most = size_min(preferred_slice_size(group, shape.slice_count, chunk_size),
                                 bounce_room(group) / shape.slice_count);
    run->slice_size = even_slice_size(run->end, most, aligned_unit(call));
    /* Last chunk first. Programs write and read forwards, so the end of the input is what the cache
     * still has, and the start of the output what it should have afterwards. */
    run->start = round_down(run->end - 1, run->slice_size);
    if (call->kind == COLLECTIVE_BROADCAST) { /* all members schedule a call equally often */
      group->last_broadcast = call->signature;
    }
  }
  if (run->bounce != BOUNCE_STAGING) {
    return 0;
  }
  /* In place, the output's lines have just been read, so streaming them saves nothing. */
  const bool in_place = call->send == call->recv && call->kind != COLLECTIVE_BROADCAST;
  run->stream = !in_place && outgrows_cache(group, call);
  run->interleave = schedule_interleaves(group, call);

  /* process_vm_readv pins each page, and has measured slower than staging: only a rule picks it. */
  unsigned allowed = algorithm == ALGORITHM_DIRECT ? OFFER_SEND | OFFER_RECV | OFFER_FOREIGN_SEND
                     : worth_exposing(group, call) ? OFFER_SEND | OFFER_RECV
                                                   : 0;
  if (!run->phases) {
    allowed &= ~OFFER_RECV; /* a flow keeps results in its rings */
    run->exposed = allowed != 0;
  }
  return shape.offers & allowed;
}
