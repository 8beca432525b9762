/* The optional thread that advances requests while the rank computes. */
#pragma once

#include "runtime/comm/world.h"

flocc_status progress_thread_start(struct world *world);
void progress_thread_stop(struct world *world);
/* Without the lock, in a world that has the thread, around a caller's wait. That advances all
 * requests, and two threads would only take the lock, the core or the cached chunks from each
 * other. `releases_one`: a request that the world still counts has ended. */
void progress_thread_relieve(struct world *world);
void progress_thread_resume(struct world *world, bool releases_one);
/* With the world's lock: there is new work for it, if the world has one. */
void progress_thread_nudge(struct world *world);
