/* The model's ranks and its clock. */
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/algorithms/layout.h"
#include "runtime/config/load.h"
#include "tests/simulation/model_state.h"

struct model model;

struct event {
  double time;
  uint64_t number; /* orders those of one time */
  event_fn *happen;
  void *subject;
};

static struct {
  struct event *events;
  size_t count, capacity;
  uint64_t numbers;
} heap;

static struct layout shared_layout;

void model_fail(const char *why) {
  fprintf(stderr, "model: %s\n", why);
  abort();
}

static void must(flocc_status status) {
  if (status != FLOCC_OK) {
    model_fail(error_last()->text);
  }
}

void *model_allocate(void *old, size_t bytes) {
  void *memory = old ? realloc(old, bytes) : calloc(1, bytes);
  if (!memory) {
    model_fail("out of memory");
  }
  return memory;
}

/* Each rank's own tables would take the square of the ranks in time and memory. */
// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
flocc_status __real_layout_build(const struct network_parts *parts, struct layout *layout);
void __real_layout_free(struct layout *layout);

flocc_status __wrap_layout_build(const struct network_parts *parts, struct layout *layout) {
  if (!shared_layout.ranks) {
    TRY(__real_layout_build(parts, &shared_layout));
  }
  *layout = shared_layout;
  layout_locate(layout, parts->rank);
  return FLOCC_OK;
}

void __wrap_layout_free(struct layout *layout) {
  (void)layout;
  __real_layout_free(&shared_layout);
}
// NOLINTEND(bugprone-reserved-identifier)

static bool precedes(const struct event *a, const struct event *b) {
  return a->time != b->time ? a->time < b->time : a->number < b->number;
}

void model_schedule(double time, event_fn *happen, void *subject) {
  if (heap.count == heap.capacity) {
    heap.capacity = 2 * heap.capacity + 1;
    heap.events = model_allocate(heap.events, heap.capacity * sizeof *heap.events);
  }
  const struct event event = {time, heap.numbers++, happen, subject};
  size_t at = heap.count++;
  for (; at > 0 && precedes(&event, &heap.events[(at - 1) / 2]); at = (at - 1) / 2) {
    heap.events[at] = heap.events[(at - 1) / 2];
  }
  heap.events[at] = event;
}

static struct event take_first_event(void) {
  const struct event first = heap.events[0];
  const struct event last = heap.events[--heap.count];
  size_t at = 0;
  for (size_t child = 1; child < heap.count; at = child, child = 2 * at + 1) {
    child += child + 1 < heap.count && precedes(&heap.events[child + 1], &heap.events[child]);
    if (precedes(&last, &heap.events[child])) {
      break;
    }
    heap.events[at] = heap.events[child];
  }
  heap.events[at] = last;
  return first;
}

/* A rank sees frames only between its steps, however long those take. */
static void take_step(void *subject, double time) {
  struct channel *rank = model.current = subject;
  rank->now = time;
  model_poll(rank);
  if (rank->may_advance) {
    rank->may_advance = false;
    const enum step step = network_step(rank->network);
    if (step == STEP_FAILED) {
      model_fail(error_last()->text);
    }
    rank->done = step == STEP_DONE;
  }
  rank->scheduled = false;
  if (rank->may_advance) {
    model_wake(rank, time);
  }
}

void model_wake(struct channel *rank, double time) {
  if (!rank->scheduled && !rank->done) {
    rank->scheduled = true;
    model_schedule(later(time, rank->now), take_step, rank);
  }
}

static char *reserve_addresses(size_t bytes) {
  char *start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    model_fail("out of address space");
  }
  return start;
}

static void start_rank(struct channel *rank, struct network_parts parts, const struct call *call) {
  static struct host plain_machine;
  rank->group.host = &plain_machine;
  rank->group.size = model.setup->ranks_each;
  rank->call = *call;
  parts.rank = rank->rank;
  parts.group = &rank->group;
  parts.channel = rank;
  must(network_open(&parts, &rank->network));
  must(network_start(rank->network, &rank->call));
  rank->may_advance = true;
  model_wake(rank, 0);
}

static void end_host(struct model_host *host) {
  struct model_result *result = &model.result;
  for (struct channel *rank = host->ranks; rank < host->ranks + model.setup->running; rank++) {
    if (!rank->done) {
      model_fail("the call hangs");
    }
    result->seconds = fmax(result->seconds, rank->now);
    result->busy_seconds = fmax(result->busy_seconds, rank->busy);
    result->senders += rank->has_sent;
    network_close(rank->network);
    for (struct connection *next = NULL; rank->connections; rank->connections = next) {
      next = rank->connections->next;
      free(rank->connections);
    }
  }
  result->host_bytes = size_max(result->host_bytes, host->bytes);
  result->host_connections = size_max(result->host_connections, host->connections);
  free(host->ranks);
}

static void run_call(const struct call *call) {
  const struct model_setup *setup = model.setup;
  const int size = setup->hosts * setup->ranks_each;
  static struct settings settings;
  must(settings_load(NULL, &settings));
  int *members = model_allocate(NULL, 3 * (size_t)size * sizeof *members);
  int *host_of = members + size;
  const struct network_parts parts = {.settings = &settings,
                                      .size = size,
                                      .members = members,
                                      .hosts = host_of,
                                      .clusters = host_of + size};
  for (int r = 0; r < size; r++) {
    members[r] = r;
    host_of[r] = setup->interleaved ? r % setup->hosts : r / setup->ranks_each;
  }

  struct model_host *hosts = model_allocate(NULL, (size_t)setup->hosts * sizeof *hosts);
  for (int h = 0; h < setup->hosts; h++) {
    hosts[h].ranks = model_allocate(NULL, (size_t)setup->running * sizeof(struct channel));
    for (int index = 0; index < setup->running; index++) {
      struct channel *rank = &hosts[h].ranks[index];
      rank->rank = setup->interleaved ? index * setup->hosts + h : h * setup->ranks_each + index;
      rank->host = &hosts[h];
      model.ranks[rank->rank] = rank;
      start_rank(rank, parts, call);
    }
  }
  while (heap.count > 0) {
    const struct event event = take_first_event();
    event.happen(event.subject, event.time);
  }
  for (int h = 0; h < setup->hosts; h++) {
    end_host(&hosts[h]);
  }
  free(hosts);
  free(members);
}

struct model_result model_run(const struct model_setup *setup) {
  const size_t size = (size_t)setup->hosts * (size_t)setup->ranks_each;
  const size_t buffer = setup->bytes * (setup->kind >= COLLECTIVE_ALLGATHER ? size : 1);
  char *space = reserve_addresses(STAGING_SPACE + 2 * buffer);
  const struct model_costs free_of_charge = {.link_rate = INFINITY, .rank_rate = INFINITY};
  model = (struct model){.setup = setup,
                         .costs = setup->costs ? *setup->costs : free_of_charge,
                         .result.smallest_message = SIZE_MAX,
                         .ranks = model_allocate(NULL, size * sizeof(struct channel *)),
                         .staging = space};
  model.costs.link_rate *= (double)setup->running / setup->ranks_each;

  const struct signature signature = {.number = 1};
  char *send = space + STAGING_SPACE;
  struct call call = call_regular(setup->kind, &signature, send, send + buffer, setup->bytes);
  if (collective_reduces(setup->kind)) {
    call.reducer = model_reducer();
  }
  run_call(&call);
  free((void *)model.ranks);
  munmap(space, STAGING_SPACE + 2 * buffer);
  malloc_trim(0); /* or the next run would touch other parts of the same memory */
  return model.result;
}
