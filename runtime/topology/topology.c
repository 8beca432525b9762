#include "runtime/topology/topology.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/base/fork.h"
#include "runtime/topology/machine.h"

static flocc_status list_peers(struct bootstrap *bootstrap, const struct identity *identity,
                               const struct rank_info *infos, struct host *host) {
  const int first = identity->hosts[identity->rank];
  int count = 1;
  for (int rank = first + 1; rank < identity->size; rank++) {
    count += identity->hosts[rank] == first;
  }
  host->peers = calloc((size_t)count, sizeof *host->peers);
  if (!host->peers) {
    return error_system(ENOMEM, "cannot allocate the table of this host's ranks");
  }
  for (int rank = first; host->size < count; rank++) {
    if (rank == identity->rank) {
      host->index = host->size;
    }
    if (identity->hosts[rank] == first) {
      host->peers[host->size++] = (struct host_peer){
          .rank = rank,
          .numa_node = (int)infos[rank].numa_node,
          .socket = (int)infos[rank].socket,
          .cache = (int)infos[rank].cache,
          .pid = process_pid(&infos[rank].process, &infos[identity->rank].process),
          .exit_fd = rank == identity->rank ? -1 : bootstrap_take_exit_pipe(bootstrap, rank)};
    }
  }
  return FLOCC_OK;
}

flocc_status topology_probe(struct bootstrap *bootstrap, const struct identity *identity,
                            struct topology *topology, struct host *host) {
  const struct rank_info mine = machine_describe_rank();
  const void *infos = NULL;
  TRY(bootstrap_allgather(bootstrap, FLOCC_OK, &mine, sizeof mine, &infos));
  *topology =
      (struct topology){identity->hosts, bootstrap_take_exit_pipe(bootstrap, identity->rank)};
  host->arena = arena_retain(identity->arena);
  TRY(list_peers(bootstrap, identity, infos, host));
  if (host->index == 0) {
    host->machine =
        (struct machine){machine_caches(), machine_is_oversubscribed(infos, identity), this_cpu};
  }
  return FLOCC_OK;
}

void topology_close(struct topology *topology) {
  if (topology->hosts) {
    fd_close(&topology->exit_writer);
  }
}
