/* The kernel answers a shortage of shared memory by killing a process, not with an error, so the
 * arena asks first. */
#pragma once

#include "shm/arena.h"

/* FLOCC_ERR_NO_MEMORY, naming the limit, unless the machine, this cgroup and the NUMA node that the
 * memory is bound to can all spare the bytes. */
flocc_status headroom_check(size_t bytes, const struct placement *placement);
