#include "runtime/report/processes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/report/record.h"
#include "shm/arena.h"

static struct kernel_text status_of(int pid, const char *key) {
  return kernel_text(key, "/proc/%d/status", pid);
}

/* 0 after the last. */
static int next_pid(DIR *proc) {
  for (const struct dirent *entry; proc && (entry = readdir(proc));) {
    if (leading_integer(entry->d_name, 0) > 0) {
      return (int)leading_integer(entry->d_name, 0);
    }
  }
  return 0;
}

static DIR *open_descriptors(int pid) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/fd", pid);
  return opendir(path);
}

/* The name of the next descriptor that is an arena, or NULL. */
static const char *next_arena(DIR *descriptors, ino_t *inode) {
  static const char wanted[] = "/memfd:" ARENA_NAME " (deleted)";
  for (const struct dirent *entry; (entry = readdir(descriptors));) {
    char target[sizeof wanted + 1] = "";
    struct stat file;
    if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
        strcmp(target, wanted) == 0 && fstatat(dirfd(descriptors), entry->d_name, &file, 0) == 0) {
      *inode = file.st_ino;
      return entry->d_name;
    }
  }
  return NULL;
}

static bool is_known(const struct arenas *arenas, ino_t inode) {
  for (int i = 0; i < arenas->count; i++) {
    if (arenas->inodes[i] == inode) {
      return true;
    }
  }
  return false;
}

/* Returns 0 or an errno value. */
static int add_arenas_of(int pid, struct arenas *arenas) {
  DIR *descriptors = open_descriptors(pid);
  if (!descriptors) {
    return errno;
  }
  int cause = 0;
  ino_t inode = 0;
  for (const char *name; arenas->count < ARENA_LIMIT && (name = next_arena(descriptors, &inode));) {
    if (is_known(arenas, inode)) {
      continue;
    }
    const int fd = openat(dirfd(descriptors), name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) {
      cause = errno;
      continue;
    }
    arenas->fds[arenas->count] = fd;
    arenas->inodes[arenas->count++] = inode;
  }
  closedir(descriptors);
  return cause;
}

static bool descends_from(int pid, int ancestor) {
  enum { DEPTH_LIMIT = 256 }; /* pids that are reused meanwhile could form a loop */
  for (int depth = 0; pid > 0 && pid != ancestor && depth < DEPTH_LIMIT; depth++) {
    pid = (int)leading_integer(status_of(pid, "PPid:").text, 0);
  }
  return pid == ancestor;
}

flocc_status arenas_find(int pid, struct arenas *arenas) {
  arenas->count = 0;
  if (!status_of(pid, "State:").text[0]) {
    return error_set(FLOCC_ERR_ARGUMENT, "there is no process %d", pid);
  }
  int cause = add_arenas_of(pid, arenas);
  DIR *proc = opendir("/proc");
  for (int other; (other = next_pid(proc));) {
    const int failed = other != pid && descends_from(other, pid) ? add_arenas_of(other, arenas) : 0;
    cause = failed && failed != ENOENT ? failed : cause;
  }
  if (proc) {
    closedir(proc);
  }
  if (cause == EMFILE || (arenas->count == 0 && cause != 0)) {
    arenas_close(arenas);
    return error_system(cause, "cannot look into process %d%s", pid,
                        cause == EACCES ? ", which must be this user's" : "");
  }
  if (arenas->count == 0) {
    return error_set(FLOCC_ERR_ARGUMENT,
                     "neither process %d nor any that it started has a flocc communicator; a rank "
                     "has none until flocc_init has met the others",
                     pid);
  }
  return FLOCC_OK;
}

void arenas_close(struct arenas *arenas) {
  while (arenas->count > 0) {
    close(arenas->fds[--arenas->count]);
  }
}

/* 0 if it cannot be seen. */
static uint64_t namespace_of(const char *process) {
  char path[48];
  snprintf(path, sizeof path, "/proc/%s/ns/pid", process);
  struct stat file;
  return stat(path, &file) == 0 ? file.st_ino : 0;
}

/* The pid here of a process in another namespace: 0 if it is gone, -1 if that one is hidden. */
static int translate_pid(uint64_t pid_namespace, int inner_pid) {
  int found = -1;
  DIR *proc = opendir("/proc");
  for (int pid; found <= 0 && (pid = next_pid(proc));) {
    if (namespace_of(number_text((char[NUMBER_TEXT_SIZE]){0}, pid)) == pid_namespace) {
      const struct kernel_text pids = status_of(pid, "NSpid:");
      const char *innermost = strrchr(pids.text, '\t');
      found = innermost && leading_integer(innermost, 0) == inner_pid ? pid : 0;
    }
  }
  if (proc) {
    closedir(proc);
  }
  return found;
}

/* False for a process that has merely taken over a dead rank's pid. */
static bool may_hold(int pid, ino_t arena) {
  DIR *descriptors = open_descriptors(pid);
  if (!descriptors) {
    return errno != ENOENT;
  }
  bool holds = false;
  for (ino_t inode = 0; !holds && next_arena(descriptors, &inode);) {
    holds = inode == arena;
  }
  closedir(descriptors);
  return holds;
}

enum life process_life(ino_t arena, uint64_t pid_namespace, int *pid) {
  if (pid_namespace != 0 && pid_namespace != namespace_of("self")) {
    const int translated = translate_pid(pid_namespace, *pid);
    if (translated <= 0) {
      return translated == 0 ? LIFE_DEAD : LIFE_UNKNOWN;
    }
    *pid = translated;
  }
  const char state = status_of(*pid, "State:").text[0];
  if (!state || state == 'Z' || state == 'X' || !may_hold(*pid, arena)) {
    return LIFE_DEAD;
  }
  return state == 'T' || state == 't' ? LIFE_STOPPED : LIFE_RUNNING;
}
