/* Finding a job's arenas and ranks in /proc. */
#pragma once

#include <flocc.h>
#include <sys/types.h>

enum { ARENA_LIMIT = 1024 };

/* Each is open for reading. */
struct arenas {
  int count;
  int fds[ARENA_LIMIT];
  ino_t inodes[ARENA_LIMIT];
};

/* Those that the process or its descendants hold. Finding none is an error that says why. */
flocc_status arenas_find(int pid, struct arenas *arenas);
void arenas_close(struct arenas *arenas);

enum life { LIFE_UNKNOWN, LIFE_RUNNING, LIFE_STOPPED, LIFE_DEAD };

/* How the process of a rank of that arena is. *pid comes in as the rank sees it in its namespace,
 * and goes out as this process sees it, if it does. */
enum life process_life(ino_t arena, uint64_t pid_namespace, int *pid);
