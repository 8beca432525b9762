#include "tests/simulation/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/algorithms/method.h"
#include "runtime/config/load.h"
#include "shm/group.h"

struct rank {
  struct host host;
  struct control_block *control;
  struct group group;
  struct messenger *messenger;
  struct network_parts parts;
  struct network *network;
  struct user_op user;
  struct call call;
  uint32_t ticket; /* of its bell, while it sleeps; else 0 */
};

struct ranks {
  struct ranks_setup setup;
  const struct kernels *kernels;
  struct rank each[];
};

static void must(flocc_status status) {
  if (status != FLOCC_OK) {
    fprintf(stderr, "simulation: %s\n", error_last()->text);
    abort();
  }
}

static void *zeroed(size_t count, size_t size) {
  void *memory = calloc(count, size);
  if (!memory) {
    perror("simulation");
    abort();
  }
  return memory;
}

void ranks_default_settings(struct settings *settings) { must(settings_load(NULL, settings)); }

static void open_host(struct ranks *ranks, struct arena *arena, struct group_entry *entries,
                      int count) {
  const struct ranks_setup *setup = &ranks->setup;
  for (int m = 0; m < count; m++) {
    for (int other = 0; other < count; other++) {
      entries[m].host_index +=
          setup->members[entries[other].rank] < setup->members[entries[m].rank];
    }
  }
  for (int m = 0; m < count; m++) {
    struct rank *rank = &ranks->each[entries[m].rank];
    rank->host =
        (struct host){.arena = arena_retain(arena),
                      .machine = {.caches = {.core = 512 * KIB, .shared = setup->shared_cache},
                                  .cpu = {.slow_movsb = entries[0].rank / 4 % 2,
                                          .slow_snoops = entries[0].rank / 2 % 2,
                                          .interleaves = count % 2}},
                      .index = entries[m].host_index,
                      .size = count,
                      .peers = zeroed((size_t)count, sizeof(struct host_peer))};
    for (int other = 0; other < count; other++) {
      rank->host.peers[entries[other].host_index] =
          (struct host_peer){.rank = setup->members[entries[other].rank],
                             .numa_node = -1,
                             .pid = getpid(),
                             .exit_fd = -1};
    }
    must(host_open(&rank->host, setup->settings, setup->size));
    must(control_reserve(&rank->host, &rank->control));
    rank->control->rank = entries[m].rank;
    rank->control->size = setup->size;
    entries[m].control = rank->control->extent.offset;
  }
  for (int m = 0; m < count; m++) {
    struct rank *rank = &ranks->each[entries[m].rank];
    must(host_connect(&rank->host));
    must(group_open(&rank->group, &rank->host, ranks->kernels, rank->control, entries, count));
  }
}

/* A host needs its arena's directory only until it has connected, so all can use one in turn. */
static void open_hosts(struct ranks *ranks) {
  const struct ranks_setup *setup = &ranks->setup;
  struct arena *arena = NULL;
  must(arena_create(&arena));
  for (int first = 0; first < setup->size; first++) {
    struct group_entry entries[HOST_RANK_LIMIT];
    int count = 0;
    for (int rank = first; !ranks->each[first].control && rank < setup->size; rank++) {
      if (setup->hosts[setup->members[rank]] == setup->hosts[setup->members[first]]) {
        entries[count++] = (struct group_entry){.rank = rank};
      }
    }
    open_host(ranks, arena, entries, count);
  }
  arena_release(arena);
}

struct ranks *ranks_open(const struct ranks_setup *setup) {
  struct ranks *ranks = zeroed(1, sizeof *ranks + (size_t)setup->size * sizeof(struct rank));
  ranks->setup = *setup;
  must(kernels_select(ISA_AUTO, &ranks->kernels));
  open_hosts(ranks);
  for (int r = 0; r < setup->size; r++) {
    struct rank *rank = &ranks->each[r];
    const struct messenger_parts parts = {.settings = setup->settings,
                                          .rank = setup->members[r],
                                          .size = setup->size,
                                          .host = &rank->host,
                                          .network = setup->links[setup->members[r]]};
    rank->parts = (struct network_parts){.settings = setup->settings,
                                         .rank = r,
                                         .size = setup->size,
                                         .members = setup->members,
                                         .hosts = setup->hosts,
                                         .clusters = setup->clusters,
                                         .group = &rank->group};
    must(messenger_open(&parts, &rank->messenger));
    must(channel_open(rank->messenger, 1, setup->members, setup->size, r, NULL,
                      &rank->parts.channel));
    must(network_open(&rank->parts, &rank->network));
  }
  return ranks;
}

void ranks_close(struct ranks *ranks) {
  for (int r = 0; r < ranks->setup.size; r++) {
    struct rank *rank = &ranks->each[r];
    struct link *link = ranks->setup.links[ranks->setup.members[r]];
    channel_close(rank->parts.channel);
    network_close(rank->network);
    link->ops->close(link);
    messenger_close(rank->messenger);
    group_close(&rank->group);
  }
  for (int r = 0; r < ranks->setup.size; r++) {
    control_retire(&ranks->each[r].host, ranks->each[r].control);
    host_close(&ranks->each[r].host);
  }
  free(ranks);
}

static void set_reducer(const struct ranks *ranks, struct rank *rank,
                        const struct rank_call *call) {
  struct reducer *reducer = &rank->call.reducer;
  reducer->ranks = ranks->setup.size;
  reducer->ordered = ranks->setup.settings->runtime.reproducible;
  if (call->user_function) {
    rank->user = (struct user_op){.function = call->user_function,
                                  .element_size = call->element_size,
                                  .commutative = call->commutative};
    reducer_user(reducer, &rank->user);
  } else {
    reducer_builtin(reducer, ranks->kernels, call->dtype, call->op);
  }
}

void rank_start(struct ranks *ranks, int r, const struct rank_call *call) {
  struct rank *rank = &ranks->each[r];
  const struct signature signature = {
      .number = rank->call.signature.number + 1,
      .count = call->bytes / call->element_size,
      .shape = signature_shape(call->kind, call->dtype, call->root, (uint32_t)call->op)};
  rank->call = call_regular(call->kind, &signature, call->send, call->recv, call->bytes);
  rank->call.root = call->root;
  if (call->uneven) {
    rank->call.uneven = true;
    rank->call.own_bytes = call->own_bytes;
    rank->call.send_blocks = (struct blocks){call->send_counts, call->send_displs, 1};
    rank->call.recv_blocks = (struct blocks){call->recv_counts, call->recv_displs, 1};
  }
  if (call->kind == COLLECTIVE_ALLREDUCE || call->kind == COLLECTIVE_REDUCE ||
      call->kind == COLLECTIVE_SCAN || call->kind == COLLECTIVE_EXSCAN ||
      call->kind == COLLECTIVE_REDUCE_SCATTER) {
    set_reducer(ranks, rank, call);
  }
  rank->ticket = 0;
  control_enter(rank->control, &signature);
  must(network_start(rank->network, &rank->call));
}

enum step rank_step(struct ranks *ranks, int r, bool *moved) {
  struct rank *rank = &ranks->each[r];
  struct bell *bell = host_bell(&rank->host, rank->host.index);
  const uint64_t before = network_progress(rank->network);
  const int arrived = rank->group.arrived;
  *moved = messenger_poll(rank->messenger);
  const enum step step = network_step(rank->network);
  *moved |= step != STEP_AGAIN || network_progress(rank->network) != before ||
            rank->group.arrived != arrived;
  rank->ticket = *moved ? 0 : bell_arm(bell);
  if (rank->ticket && !messenger_arm(rank->messenger)) {
    rank->ticket = 0;
  }
  return step;
}

bool rank_sleeps(const struct ranks *ranks, int r) {
  const struct rank *rank = &ranks->each[r];
  return rank->ticket && rank->ticket == host_bell(&rank->host, rank->host.index)->state;
}

void rank_cancel(struct ranks *ranks, int r) {
  channel_cancel(ranks->each[r].parts.channel);
  group_abandon(&ranks->each[r].group);
}

uint64_t rank_host_progress(const struct ranks *ranks, int r) {
  return group_progress(&ranks->each[r].group);
}

size_t rank_scratch(const struct ranks *ranks, int r) {
  const struct rank *rank = &ranks->each[r];
  struct layout layout;
  must(layout_build(&rank->parts, &layout));
  const struct method method = method_select(&layout, ranks->setup.settings, &rank->call);
  layout_free(&layout);
  return method.span;
}
