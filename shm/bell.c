#include "shm/bell.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/base/clock.h"

void bell_sleep(struct bell *bell, uint32_t ticket, int64_t nanoseconds) {
  const struct timespec timeout = {nanoseconds / SECOND, nanoseconds % SECOND};
  syscall(SYS_futex, &bell->state, FUTEX_WAIT, ticket, &timeout, NULL, 0);
}

void bell_wake(struct bell *bell, uint32_t ticket) {
  /* Whoever loses this race leaves the system call to the winner. */
  if (atomic_compare_exchange_strong(&bell->state, &ticket, ticket + 1)) {
    syscall(SYS_futex, &bell->state, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
  }
}
