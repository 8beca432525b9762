#include "tests/config/rounds.h"

#include "runtime/comm/comm.h"

uint64_t rounds_so_far(const flocc_comm *comm) { return comm->group.round; }

void assume_fast_snoops(flocc_comm *comm) {
  comm->world->host.machine = (struct machine){.caches = {MIB, 32 * MIB, 2}};
  comm->group.node_count = 1;
}
