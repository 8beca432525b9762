#include "runtime/comm/world.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/base/fork.h"
#include "runtime/comm/buffers.h"

flocc_status world_create(const struct settings *settings, int rank, int size,
                          struct world **world) {
  struct world *made = calloc(1, sizeof *made);
  *world = made;
  if (!made) {
    return error_system(ENOMEM, "cannot allocate the job's record");
  }
  made->rank = rank;
  made->size = size;
  made->settings = *settings;
  made->generation = fork_generation;
  made->references = 1;
  lock_init(&made->lock);
  made->liveness = calloc((size_t)size, sizeof *made->liveness);
  if (!made->liveness) {
    return error_system(ENOMEM, "cannot allocate the records of %d ranks", size);
  }
  TRY(kernels_select(settings->shm.isa, &made->kernels));
  made->short_kernels = kernels_for_short_sums(settings->shm.isa, made->kernels);
  return FLOCC_OK;
}

flocc_status world_open_messenger(struct world *world, struct link *network) {
  world->network_link = network;
  TRY(trace_open(&world->settings, world->rank, &world->trace));
  TRY(buffers_open(world));
  const struct messenger_parts parts = {.settings = &world->settings,
                                        .rank = world->rank,
                                        .size = world->size,
                                        .host = &world->host,
                                        .network = network,
                                        .find_region = buffers_find,
                                        .context = world,
                                        .kernels = world->kernels};
  return messenger_open(&parts, &world->messenger);
}

void world_free(struct world *world) {
  buffers_close(world);
  net_close(world->net);
  messenger_close(world->messenger);
  request_pool_free(&world->pool);
  if (world->trace) {
    trace_close(world->trace);
  }
  host_close(&world->host);
  free((void *)world->liveness);
  topology_close(&world->topology);
  lock_destroy(&world->lock);
  free(world);
}

void world_update_liveness(struct world *world) {
  bool dead[HOST_RANK_LIMIT];
  host_find_dead(&world->host, dead);
  for (int index = 0; index < world->host.size; index++) {
    const struct host_peer *peer = &world->host.peers[index];
    if (dead[index]) {
      atomic_store(&world->liveness[peer->rank], LIVENESS_DEAD);
    } else if (atomic_load(&peer->shared->finished)) {
      atomic_store(&world->liveness[peer->rank], LIVENESS_FINISHED);
    }
  }
}

enum liveness world_liveness(const struct world *world, int rank) {
  enum liveness liveness = (enum liveness)atomic_load(&world->liveness[rank]);
  if (liveness == LIVENESS_ALIVE && world->net) {
    liveness = event_log_liveness(service_lock(net_service(world->net)), rank);
    service_unlock(net_service(world->net));
  }
  return liveness;
}
