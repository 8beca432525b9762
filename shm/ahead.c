#include "shm/ahead.h"

#include <inttypes.h>

#include "shm/phases.h"

/* What one member may have to read and combine. More is done sooner in slices. */
#define COMBINE_LIMIT (64 * KIB)
/* Claiming a larger payload's lines gains little, and would delay a member whose wait is short. */
#define IDLE_CLAIM_LIMIT (8 * KIB)
enum { LEAD_CYCLES = 512 };

/* Elsewhere, data goes straight from each sender to each receiver. */
static bool uses_tree(const struct group *group, const struct call *call) {
  return group->size > FLAT_LIMIT && (call->kind == COLLECTIVE_BROADCAST ||
                                      (call->kind == COLLECTIVE_REDUCE && !call->reducer.ordered));
}

static size_t payload_bytes(const struct group *group, const struct call *call) {
  if (call->kind == COLLECTIVE_REDUCE && uses_tree(group, call)) {
    return call->bytes / call->reducer.element_size * call->reducer.partial_size;
  }
  return call->bytes * (call->kind == COLLECTIVE_SCATTER ? (size_t)group->size : 1);
}

bool ahead_suits(const struct group *group, const struct call *call) {
  const enum collective kind = signature_collective(&call->signature);
  if (kind == COLLECTIVE_REDUCE) {
    const size_t sources = uses_tree(group, call) ? FAN_IN : (size_t)group->size;
    return payload_bytes(group, call) <= COMBINE_LIMIT / sources;
  }
  return (kind == COLLECTIVE_BROADCAST || kind == COLLECTIVE_SCATTER ||
          kind == COLLECTIVE_GATHER) &&
         payload_bytes(group, call) <= AHEAD_CALL_BYTES;
}

static struct ahead_entry *entry_of(const struct group *group, int member, int index) {
  return &group->members[member].control->ahead->entries[index];
}

static struct signature entry_signature(const struct ahead_entry *entry) {
  return (struct signature){atomic_load(&entry->number), atomic_load(&entry->count),
                            atomic_load(&entry->shape)};
}

static bool is_tiny(size_t bytes) { return bytes <= sizeof(((struct ahead_entry *)0)->tiny); }

/* __builtin_prefetch would only read, short of -mprfchw. CPUs that lack this one ignore it. */
static void prefetch_to_write(const char *line) { __asm__ volatile("prefetchw %0" ::"m"(*line)); }

/* One word, so that ahead_compare can tell whether the entries that it has read were replaced. */
static void publish_length(const struct group *group) {
  const struct ahead *ahead = &group->ahead;
  atomic_store_explicit(&group->control->ahead_length,
                        ahead->window * (AHEAD_CALLS + 1) + (uint64_t)ahead->length,
                        memory_order_release);
}

/* False if a round must come first. */
static bool log_call(struct group *group, const struct call *call, size_t bytes, bool on_tree) {
  struct ahead *ahead = &group->ahead;
  if (ahead->window != group->round) {
    ahead->window = group->round;
    ahead->length = 0;
    ahead->start = ahead->bytes = 0;
    publish_length(group);
  }
  const size_t start =
      ahead->start + (is_tiny(ahead->bytes) ? 0 : round_up(ahead->bytes, CACHE_LINE));
  if (ahead->length == AHEAD_CALLS || start + bytes > AHEAD_WINDOW_BYTES) {
    return false;
  }
  const struct signature *signature = &call->signature;
  ahead->history =
      hash_mix(hash_mix(ahead->history + signature->number, signature->count), signature->shape);
  ahead->start = start;
  ahead->bytes = bytes;
  ahead->arrived = 0;
  ahead->has_idled = false;
  ahead->same_root = ahead->length > 0 && ahead->root == call->root;
  ahead->root = call->root;
  ahead->on_tree = on_tree;
  struct ahead_entry *entry = entry_of(group, group->index, ahead->length++);
  atomic_store_explicit(&entry->number, signature->number, memory_order_release);
  atomic_store_explicit(&entry->count, signature->count, memory_order_release);
  atomic_store_explicit(&entry->shape, signature->shape, memory_order_release);
  publish_length(group);
  return true;
}

static bool start(struct group *group, const struct call *call, size_t bytes, bool on_tree) {
  struct run *run = &group->run;
  run->call = call;
  run->offers = 0;
  run->state = RUN_AHEAD;
  group->stages_run++;
  if (log_call(group, call, bytes, on_tree)) {
    return true;
  }
  run->folds = false;
  run->state = RUN_RENEWING;
  group->prefetch = 0;
  round_enter(group, &call->signature);
  return false;
}

void ahead_start(struct group *group, const struct call *call) {
  start(group, call, payload_bytes(group, call), uses_tree(group, call));
}

/* Takes back from their last readers the lines that a next call like this one would write, so that
 * it need not wait for them. For more than a few, that pays only in a member that is idle. */
static void claim_next_lines(const struct group *group, bool idle) {
  const struct ahead *ahead = &group->ahead;
  const struct control_block *control = group->control;
  if (ahead->length == AHEAD_CALLS) {
    return;
  }
  prefetch_to_write((const char *)entry_of(group, group->index, ahead->length));
  const bool whole = idle && !is_tiny(ahead->bytes) && ahead->bytes <= IDLE_CLAIM_LIMIT;
  const size_t bytes = whole ? ahead->bytes : worth_prefetching(ahead->bytes);
  const size_t start = ahead->start + round_up(bytes, CACHE_LINE);
  const char *payloads = start + bytes <= sizeof control->ahead->payload
                             ? control->ahead->payload
                             : control->attachments[ATTACHMENT_AHEAD].address;
  for (size_t at = start; payloads && at < size_min(start + bytes, AHEAD_WINDOW_BYTES);
       at += CACHE_LINE) {
    prefetch_to_write(payloads + at);
  }
}

/* Where the member keeps the running call's payload; NULL after a failure. */
static char *payload_of(struct group *group, int member) {
  const struct ahead *ahead = &group->ahead;
  struct control_block *control = group->members[member].control;
  if (is_tiny(ahead->bytes)) {
    return entry_of(group, member, ahead->length - 1)->tiny;
  }
  if (ahead->start + ahead->bytes <= sizeof control->ahead->payload) {
    return control->ahead->payload + ahead->start;
  }
  if (member == group->index &&
      control_attach(group->host, control, ATTACHMENT_AHEAD, AHEAD_WINDOW_BYTES) != FLOCC_OK) {
    return NULL;
  }
  char *extent = arena_at(group->host->arena, atomic_load(&control->attached[ATTACHMENT_AHEAD]));
  return extent ? extent + ahead->start : NULL;
}

/* A member's neighbours in a call. Data flows from the root to the leaves, or the other way. */
struct route {
  int inner; /* the next on the way to the root; -1 there */
  int outer_count;
  uint8_t outer[HOST_RANK_LIMIT];
};

static void find_direct_route(const struct group *group, int root, struct route *route) {
  const int others = root == group->index ? group->size - 1 : 0;
  route->inner = root == group->index ? -1 : root;
  route->outer_count = others;
  for (int i = 0; i < others; i++) {
    route->outer[i] = (uint8_t)(i + (i >= root));
  }
}

static void find_tree_route(const struct group *group, int root, struct route *route) {
  route->outer_count = 0;
  const struct tree *tree = &group->tree;
  route->inner = is_root(group) ? -1 : tree_toward(tree, &group->levels, group->index, root);
  for (int i = -1; i < tree->child_count; i++) {
    const int neighbour = i < 0 ? tree->parent : tree->children[i];
    if (neighbour >= 0 && neighbour != route->inner) {
      route->outer[route->outer_count++] = (uint8_t)neighbour;
    }
  }
}

static bool has_stamped(const struct group *group, int member) {
  const struct ahead_entry *entry = entry_of(group, member, group->ahead.length - 1);
  if (atomic_load_explicit(&entry->stamp, memory_order_acquire) != group->ahead.history) {
    return false;
  }
  const struct signature signature = entry_signature(entry);
  return signature_equal(&signature, &group->run.call->signature);
}

static void stamp(const struct group *group) {
  atomic_store_explicit(&entry_of(group, group->index, group->ahead.length - 1)->stamp,
                        group->ahead.history, FLAG_STORE_ORDER);
  bell_fence();
}

static void copy_block(char *to, const char *from, size_t bytes) {
  if (to != from) {
    copy_short(to, from, bytes);
  }
}

/* A receiver that has caught up with a run of calls from one root keeps taking from it the line
 * that it is about to write, so it lets the root get a few calls ahead. Otherwise it may be the
 * next root.
 */
static void idle_once(struct group *group) {
  struct ahead *ahead = &group->ahead;
  if (ahead->has_idled) {
    return;
  }
  ahead->has_idled = true;
  if (ahead->same_root) {
    for (const uint64_t start = __builtin_ia32_rdtsc();
         __builtin_ia32_rdtsc() - start < LEAD_CYCLES;) {
      __builtin_ia32_pause();
    }
  } else {
    claim_next_lines(group, true);
  }
}

/* Broadcast and scatter. */
static enum step step_outwards(struct group *group, const struct route *route) {
  const struct call *call = group->run.call;
  const char *from = call->send;
  if (route->inner >= 0) {
    if (!has_stamped(group, route->inner)) {
      idle_once(group);
      return STEP_AGAIN;
    }
    from = payload_of(group, route->inner);
    if (!from) {
      return STEP_FAILED;
    }
    group_count_read(group, route->inner, call->bytes);
  }
  if (route->outer_count > 0) {
    char *own = payload_of(group, group->index);
    if (!own) {
      return STEP_FAILED;
    }
    if (group->ahead.bytes >= 2 * KIB && this_cpu.slow_movsb) {
      group->kernels->copy_cached(own, from, group->ahead.bytes, (uintptr_t)from);
    } else {
      copy_block(own, from, group->ahead.bytes);
    }
    stamp(group);
    for (int i = 0; i < route->outer_count; i++) {
      bell_ring(group->members[route->outer[i]].bell);
    }
    claim_next_lines(group, false);
    from = route->inner >= 0 ? own : from;
  }
  const bool scatters = call->kind == COLLECTIVE_SCATTER && call->bytes > 0;
  copy_block(call->recv, scatters ? from + (size_t)group->index * call->bytes : from, call->bytes);
  return STEP_DONE;
}

/* At the root, with the data of all members in rank order. */
static void collect(struct group *group, const void *const *sources) {
  const struct call *call = group->run.call;
  if (call->kind == COLLECTIVE_REDUCE) {
    reduce(&call->reducer, REDUCE_WHOLE, call->recv, NULL, sources, group->size, call->bytes);
    return;
  }
  for (int m = 0; m < group->size; m++) {
    copy_block(call->recv + (size_t)m * call->bytes, sources[m], call->bytes);
  }
}

/* Adds this member's data to that of its outer neighbours. */
static flocc_status combine(struct group *group, const struct route *route) {
  const struct call *call = group->run.call;
  const bool on_tree = group->ahead.on_tree;
  const void *sources[HOST_RANK_LIMIT];
  for (int i = 0; i < route->outer_count; i++) {
    const int member = route->outer[i];
    const char *payload = payload_of(group, member);
    if (!payload) {
      return error_last()->status;
    }
    sources[on_tree ? i + 1 : member] = payload;
    group_count_read(group, member, group->ahead.bytes);
  }
  if (!on_tree && is_root(group)) {
    sources[group->index] = call->send;
    collect(group, sources);
    return FLOCC_OK;
  }
  char *own = payload_of(group, group->index);
  if (!own) {
    return error_last()->status;
  }
  if (!on_tree) {
    copy_payload(own, call->send, call->bytes);
    return FLOCC_OK;
  }
  sources[0] = call->send;
  reduce(&call->reducer, REDUCE_FIRST, own, NULL, sources, 1, call->bytes);
  sources[0] = own;
  if (route->outer_count > 0) {
    reduce(&call->reducer, is_root(group) ? REDUCE_LAST : REDUCE_MIDDLE,
           is_root(group) ? call->recv : own, NULL, sources, route->outer_count + 1,
           group->ahead.bytes);
  }
  return FLOCC_OK;
}

/* Reduce and gather. */
static enum step step_inwards(struct group *group, const struct route *route) {
  struct ahead *ahead = &group->ahead;
  for (; ahead->arrived < route->outer_count; ahead->arrived++) {
    if (!has_stamped(group, route->outer[ahead->arrived])) {
      return STEP_AGAIN;
    }
  }
  if (ahead->bytes > 0 && combine(group, route) != FLOCC_OK) {
    return STEP_FAILED;
  }
  if (route->inner >= 0) {
    stamp(group);
    bell_ring(group->members[route->inner].bell);
    claim_next_lines(group, false);
  }
  return STEP_DONE;
}

enum step ahead_step(struct group *group) {
  struct route route;
  (group->ahead.on_tree ? find_tree_route : find_direct_route)(group, group->run.call->root,
                                                               &route);
  const enum collective kind = group->run.call->kind;
  return kind == COLLECTIVE_BROADCAST || kind == COLLECTIVE_SCATTER ? step_outwards(group, &route)
                                                                    : step_inwards(group, &route);
}

__attribute__((flatten)) enum step ahead_spread(struct group *group, const struct call *call,
                                                size_t bytes) {
  if (!start(group, call, bytes, false)) {
    return STEP_AGAIN;
  }
  struct route route;
  find_direct_route(group, call->root, &route);
  const enum step step = step_outwards(group, &route);
  if (step == STEP_DONE) {
    group->run.state = RUN_IDLE;
  }
  return step;
}

flocc_status ahead_compare(const struct group *group, int member, const struct signature *current,
                           bool met) {
  const bool in_round = current != NULL;
  const uint64_t window = group->round - in_round;
  const int length = group->ahead.window == window ? group->ahead.length : 0;

  /* In this order: if its log then ends before a call that it has passed, it never logged that. */
  const struct control_block *control = group->members[member].control;
  const struct signature entered = control_rank_state(control).entered;
  const uint64_t word = atomic_load(&control->ahead_length);
  const int logged = word / (AHEAD_CALLS + 1) == window ? (int)(word % (AHEAD_CALLS + 1)) : 0;

  /* Each one's calls are those that it has logged, and then the one that it is in. */
  for (int i = 0; i <= length && i <= logged; i++) {
    if (i == length && (!in_round || i == logged)) {
      break;
    }
    const struct signature own =
        i < length ? entry_signature(entry_of(group, group->index, i)) : *current;
    const struct signature other =
        i < logged ? entry_signature(entry_of(group, member, i)) : entered;
    if (!signature_equal(&own, &other) && (i < logged || met || other.number >= own.number)) {
      const bool moved_on = atomic_load(&control->ahead_length) / (AHEAD_CALLS + 1) > window;
      return moved_on ? FLOCC_OK
                      : signature_mismatch(group->members[group->index].rank, &own,
                                           group->members[member].rank, &other);
    }
  }
  return FLOCC_OK;
}

flocc_status ahead_compare_all(const struct group *group) {
  const struct run *run = &group->run;
  const bool in_round = run->state != RUN_IDLE && run->state != RUN_AHEAD;
  for (int m = 0; group->ahead.enabled && m < group->size; m++) {
    if (m != group->index) {
      TRY(ahead_compare(group, m, in_round ? &run->call->signature : NULL, false));
    }
  }
  return FLOCC_OK;
}

flocc_status ahead_compare_ends(const struct group *group) {
  const struct rank_state own = control_rank_state(group->control);
  for (int m = 0; group->ahead.enabled && m < group->size; m++) {
    const struct rank_state other = control_rank_state(group->members[m].control);
    if (other.left && other.completed != own.completed && !group_failure(group)) {
      const bool leads = own.completed > other.completed;
      const struct signature *last = leads ? &own.entered : &other.entered;
      return error_set(FLOCC_ERR_MISMATCH,
                       "call %" PRIu64
                       " differs: rank %d called %s, but rank %d destroyed the communicator "
                       "without making that call",
                       last->number, group->members[leads ? group->index : m].rank,
                       signature_text(last).text, group->members[leads ? m : group->index].rank);
    }
  }
  return FLOCC_OK;
}
