#include "shm/headroom.h"

#include <limits.h>
#include <numa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/numbers.h"

#define SPARE (16 * MIB) /* for page tables, and for the program to report the error */

struct hierarchy {
  const char *marker; /* precedes the path in /proc/self/cgroup */
  const char *mount, *limit_file, *anonymous_key, *shared_key;
};

/* The number after `key` at the start of a line, or `absent`. */
static size_t read_number(const char *folder, const char *name, const char *key, size_t absent) {
  char line[PATH_MAX + 64];
  snprintf(line, sizeof line, "%s/%s", folder, name);
  FILE *file = fopen(line, "re");
  if (!file) {
    return absent;
  }
  size_t number = absent;
  while (fgets(line, sizeof line, file)) {
    if (strncmp(line, key, strlen(key)) == 0) {
      char *end = NULL;
      const size_t parsed = strtoull(line + strlen(key), &end, 10);
      number = end == line + strlen(key) ? absent : parsed;
      break;
    }
  }
  fclose(file);
  return number;
}

/* A limit on any ancestor counts. The page cache is left out of the usage, as it can be dropped. */
static flocc_status check_cgroup(const struct hierarchy *hierarchy, const char *path,
                                 size_t bytes) {
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%s%.*s", hierarchy->mount, (int)strcspn(path, "\n"), path);
  for (; strlen(folder) >= strlen(hierarchy->mount); *strrchr(folder, '/') = '\0') {
    const size_t limit = read_number(folder, hierarchy->limit_file, "", SIZE_MAX);
    if (limit > SIZE_MAX / 4) {
      continue;
    }
    const size_t used = read_number(folder, "memory.stat", hierarchy->anonymous_key, 0) +
                        read_number(folder, "memory.stat", hierarchy->shared_key, 0);
    if (used + bytes + SPARE > limit) {
      return error_set(FLOCC_ERR_NO_MEMORY,
                       "cannot reserve %zu MiB of shared memory: the cgroup's %s is %zu MiB, of "
                       "which %zu MiB are in use; raise it",
                       bytes / MIB, hierarchy->limit_file, limit / MIB, used / MIB);
    }
  }
  return FLOCC_OK;
}

static flocc_status check_node(int node, size_t bytes) {
  static const char *const spare[] = {"MemFree", "Active(file)", "Inactive(file)", "SReclaimable"};
  char folder[64];
  snprintf(folder, sizeof folder, "/sys/devices/system/node/node%d", node);
  size_t available = 0;
  for (size_t i = 0; i < LENGTH(spare); i++) {
    char key[64];
    snprintf(key, sizeof key, "Node %d %s:", node, spare[i]);
    available += read_number(folder, "meminfo", key, UINT32_MAX) * KIB;
  }
  if (bytes + SPARE > available) {
    return error_set(FLOCC_ERR_NO_MEMORY,
                     "cannot reserve %zu MiB of shared memory: NUMA node %d has %zu MiB available; "
                     "set [shm] numa_policy = prefer to use other nodes too",
                     bytes / MIB, node, available / MIB);
  }
  return FLOCC_OK;
}

flocc_status headroom_check(size_t bytes, const struct placement *placement) {
  static const struct hierarchy hierarchies[] = {
      {"0::", "/sys/fs/cgroup", "memory.max", "anon ", "shmem "},
      {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss ", "total_shmem "},
  };
  const size_t available = read_number("/proc", "meminfo", "MemAvailable:", SIZE_MAX / KIB) * KIB;
  if (bytes + SPARE > available) {
    return error_set(FLOCC_ERR_NO_MEMORY,
                     "cannot reserve %zu MiB of shared memory: MemAvailable is %zu MiB",
                     bytes / MIB, available / MIB);
  }
  if (placement->policy == NUMA_POLICY_BIND && placement->numa_node >= 0 && numa_max_node() > 0) {
    TRY(check_node(placement->numa_node, bytes));
  }
  FILE *file = fopen("/proc/self/cgroup", "re");
  if (!file) {
    return FLOCC_OK;
  }
  flocc_status status = FLOCC_OK;
  char line[PATH_MAX / 2];
  while (status == FLOCC_OK && fgets(line, sizeof line, file)) {
    for (size_t i = 0; i < LENGTH(hierarchies) && status == FLOCC_OK; i++) {
      const char *marker = strstr(line, hierarchies[i].marker);
      if (marker) {
        status = check_cgroup(&hierarchies[i], marker + strlen(hierarchies[i].marker), bytes);
      }
    }
  }
  fclose(file);
  return status;
}
