#include "runtime/algorithms/sum.h"

#include "shm/workers.h"

void sum_prepare(struct execution *execution) {
  execution->reducer = execution->call->reducer;
  execution->reducer.stream = false;
  for (int stage = 0; stage < REDUCE_STAGES; stage++) {
    execution->partial_stages[stage] = execution->reducer.stages[REDUCE_MIDDLE];
  }
}

static void reduce_stage(const struct execution *execution, const struct action *action) {
  const void *sources[] = {action->from, action->with};
  workers_reduce(execution->workers, &execution->reducer, (enum reduce_stage)action->number,
                 action->to, NULL, sources, action->with ? 2 : 1, action->bytes);
}

static void plan_stage(struct plan *plan, enum reduce_stage stage, char *to, const char *from,
                       const char *with, size_t bytes) {
  if (bytes > 0) {
    plan_work(plan, reduce_stage,
              (struct action){
                  .number = (int)stage, .to = to, .from = from, .with = with, .bytes = bytes});
  }
}

static enum reduce_stage last_stage(const struct sum *sum) {
  return sum->widening > 1 ? REDUCE_LAST : REDUCE_WHOLE;
}

static struct sum sum_of(struct plan *plan, const char *input, size_t bytes) {
  struct sum sum = {.value = input, .bytes = bytes, .widening = plan->execution->method.widening};
  sum.incoming = plan_scratch(plan);
  sum.store = plan_scratch(plan);
  return sum;
}

struct sum sum_begin(struct plan *plan, const char *input, size_t bytes) {
  struct sum sum = sum_of(plan, input, bytes);
  if (sum.widening > 1) {
    plan_stage(plan, REDUCE_FIRST, sum.store, input, NULL, bytes);
    sum.value = sum.store;
  }
  return sum;
}

static void add_range(struct plan *plan, const struct sum *sum, bool on_left, struct range range,
                      char *result) {
  const size_t offset = range.offset * sum->widening;
  const char *own = sum->value + offset;
  const char *other = sum->incoming + offset;
  plan_stage(plan, result ? last_stage(sum) : REDUCE_MIDDLE,
             result ? result + range.offset : sum->store + offset, on_left ? other : own,
             on_left ? own : other, range.bytes * sum->widening);
}

void sum_add(struct plan *plan, struct sum *sum, bool on_left) {
  add_range(plan, sum, on_left, (struct range){.bytes = sum->bytes}, NULL);
  sum->value = sum->store;
}

void sum_finish(struct plan *plan, const struct sum *sum, const char *partials, char *result) {
  plan_stage(plan, last_stage(sum), result, partials, NULL, sum->bytes * sum->widening);
}

static struct sum sum_to_leader(struct plan *plan, const char *input, size_t bytes) {
  struct sum sum = sum_begin(plan, input, bytes);
  struct call *call =
      plan_enter(plan, COLLECTIVE_REDUCE, sum.value, sum.store, bytes * sum.widening);
  if (call) {
    call->reducer = plan->execution->reducer;
    call->reducer.stages = plan->execution->partial_stages;
    call->reducer.element_size = call->reducer.partial_size;
    sum.value = sum.store;
  }
  return sum;
}

static struct sum sum_to_owners(struct plan *plan, const char *input, size_t bytes) {
  struct sum sum = sum_of(plan, NULL, plan_slice(plan, bytes).bytes);
  struct call *call = plan_enter(plan, COLLECTIVE_REDUCE_SCATTER, input, sum.store, sum.bytes);
  call->send_blocks = plan_slice_blocks(plan, call, bytes);
  call->reducer = plan->execution->reducer;
  call->reducer.unfinished = true;
  sum.value = sum.store;
  return sum;
}

struct sum sum_of_domain(struct plan *plan, const char *input, size_t bytes) {
  struct sum sum = plan->execution->method.owners > 1 ? sum_to_owners(plan, input, bytes)
                                                      : sum_to_leader(plan, input, bytes);
  if (plan->host_leaders.size > 1) {
    const struct cuts whole = uncut(sum.bytes);
    sum_along(plan, &sum, &plan->host_leaders, team_fan(plan, &plan->host_leaders), &whole, NULL);
  }
  return sum;
}

/* Copies the move's blocks to `store`, unless they are there. */
static void store_blocks(struct plan *plan, const struct sum *sum, const struct team *team,
                         const struct cuts *cuts, struct move move) {
  const struct ranges ranges = cut_ranges(cuts, team, move);
  for (int r = 0; r < ranges.count; r++) {
    const size_t offset = ranges.each[r].offset * sum->widening;
    plan_copy(plan, sum->store + offset, sum->value + offset, ranges.each[r].bytes * sum->widening);
  }
}

void sum_along(struct plan *plan, struct sum *sum, const struct team *team, enum shape shape,
               const struct cuts *cuts, char *result) {
  const bool to_root = shape == SHAPE_TREE || shape == SHAPE_ROTATING_TREE;
  const bool staged = plan->execution->staged;
  const struct pattern pattern = team_pattern(plan, team, shape, to_root);
  const int rounds = pattern_rounds(&pattern);
  for (int i = 0; i < rounds; i++) {
    const struct round round = pattern_round(&pattern, i);
    if (staged) {
      store_blocks(plan, sum, team, cuts, round.send);
    }
    /* The last addend may land where its sum goes, which leaves one buffer less in the cache. */
    if (i == rounds - 1 && result && !staged && sum->widening == 1 && result != sum->value) {
      sum->incoming = result;
    }
    plan_round(plan, team, &round, cuts, staged ? sum->store : sum->value, sum->incoming,
               sum->widening);
    const struct ranges ranges = cut_ranges(cuts, team, round.receive);
    for (int r = 0; r < ranges.count; r++) {
      /* The lower member goes left, so that both ends of an exchange get the same bits. */
      add_range(plan, sum, round.receive.peer < team->me, ranges.each[r],
                i == rounds - 1 ? result : NULL);
    }
    /* In an odd team, the circulant's first round neither sends nor adds to the middle block. */
    if (shape == SHAPE_CIRCULANT && i == 0 && team->size % 2 == 1) {
      const struct move middle = {.first = (team->me + team->size / 2) % team->size, .count = 1};
      store_blocks(plan, sum, team, cuts, middle);
    }
    sum->value = ranges.count > 0 ? sum->store : sum->value;
  }
}

void sum_to_root(struct plan *plan, const struct fragment *fragment, const char *input) {
  char *result = fragment->root == plan->layout->rank ? plan->call->recv + fragment->offset : NULL;
  const struct cuts whole = uncut(fragment->bytes);
  struct sum sum = sum_of_domain(plan, input + fragment->offset, fragment->bytes);
  sum_along(plan, &sum, &plan->domain_leaders, team_fan(plan, &plan->domain_leaders), &whole,
            result);
}
