#include "runtime/bootstrap/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/base/numbers.h"

static uint64_t hash_text(uint64_t hash, const char *text) {
  for (; *text; text++) {
    hash = hash_mix(hash, (uint8_t)*text);
  }
  return hash;
}

struct process process_self(void) {
  char boot[64] = "", name[256] = "";
  gethostname(name, sizeof name - 1);
  const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
  const bool booted = fd >= 0 && read(fd, boot, sizeof boot - 1) > 0;
  if (fd >= 0) {
    close(fd);
  }
  struct process self = {.kernel = hash_text(0, booted ? boot : name), .pid = getpid()};
  struct stat space;
  if (booted && stat("/proc/self/ns/pid", &space) == 0) {
    /* Virtual machines resumed from one snapshot share a boot id, but seldom a name. */
    self.space = hash_text(hash_mix(self.kernel, space.st_ino), name);
  }
  return self;
}

int process_pid(const struct process *process, const struct process *self) {
  return self->space != 0 && process->space == self->space ? (int)process->pid : 0;
}

int process_open(int pid) { return (int)syscall(SYS_pidfd_open, pid, 0); }

enum presence process_presence(const struct process *process, const struct process *self) {
  const int pid = process_pid(process, self);
  if (pid <= 0) {
    return PRESENCE_UNKNOWN;
  }
  struct pollfd ending = {.fd = process_open(pid), .events = POLLIN};
  if (ending.fd < 0) {
    return errno == ESRCH ? PRESENCE_DEAD : PRESENCE_UNKNOWN;
  }
  const bool ended = poll(&ending, 1, 0) > 0;
  close(ending.fd);
  return ended ? PRESENCE_DEAD : PRESENCE_ALIVE;
}
