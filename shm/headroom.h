/* The kernel answers a shortage of shared memory by killing a process, not with an error, so the
 * arena asks first. */
#pragma once

#include <flocc.h>

/* FLOCC_ERR_NO_MEMORY, naming the limit, unless the machine and this cgroup can spare the bytes. */
flocc_status headroom_check(size_t bytes);
