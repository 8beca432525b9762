#include "tests/config/rounds.h"

#include "runtime/comm/comm.h"

uint64_t rounds_so_far(const flocc_comm *comm) { return comm->group.round; }
