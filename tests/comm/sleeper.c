#include "tests/comm/sleeper.h"

#include "runtime/comm/comm.h"
#include "runtime/progress/thread.h"

static uint32_t ticket;

void sleeper_begin(flocc_comm *comm) {
  progress_thread_relieve(comm->world);
  ticket = bell_arm(world_bell(comm->world));
}

bool sleeper_end(flocc_comm *comm) {
  const bool woken = atomic_load(&world_bell(comm->world)->state) != ticket;
  progress_thread_resume(comm->world, false);
  return woken;
}
