#include "runtime/topology/machine.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/bootstrap/handshake.h"

/* Asks sysfs, which also answers where a sandbox refuses the memory-policy calls. */
static int node_holding(const cpu_set_t *cpus) {
  unsigned node = 0;
  if (getcpu(NULL, &node) != 0) {
    return -1;
  }
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (CPU_ISSET(cpu, cpus)) {
      char path[64];
      snprintf(path, sizeof path, "/sys/devices/system/node/node%u/cpu%d", node, cpu);
      if (access(path, F_OK) != 0) {
        return -1;
      }
    }
  }
  return (int)node;
}

void machine_describe(struct card *card) {
  random_fill(card->challenge, sizeof card->challenge);
  card->process = process_self();
  if (sched_getaffinity(0, sizeof card->cpus, &card->cpus) != 0) {
    memset(&card->cpus, 0xff, sizeof card->cpus); /* the machine has over CPU_SETSIZE of them */
  }
  card->numa_node = node_holding(&card->cpus);
}

struct caches machine_caches(void) {
  const long second = sysconf(_SC_LEVEL2_CACHE_SIZE), third = sysconf(_SC_LEVEL3_CACHE_SIZE);
  /* Where the C library cannot tell, as on most Arm machines, assume a modest server. */
  return (struct caches){.core = second > 0 ? (size_t)second : 512 * KIB,
                         .shared = third > 0 ? (size_t)third : 8 * MIB};
}

static bool is_overbooked(const struct card *cards, int size, uint64_t kernel,
                          const cpu_set_t *cpus) {
  int confined = 0;
  for (int rank = 0; rank < size; rank++) {
    if (cards[rank].process.kernel == kernel) {
      cpu_set_t both;
      CPU_OR(&both, cpus, &cards[rank].cpus);
      confined += CPU_EQUAL(&both, cpus);
    }
  }
  return confined > CPU_COUNT(cpus);
}

bool machine_is_crowded(const struct card *cards, int size, int rank) {
  const uint64_t kernel = cards[rank].process.kernel;
  cpu_set_t all;
  CPU_ZERO(&all);
  for (int other = 0; other < size; other++) {
    if (cards[other].process.kernel == kernel) {
      if (is_overbooked(cards, size, kernel, &cards[other].cpus)) {
        return true;
      }
      CPU_OR(&all, &all, &cards[other].cpus);
    }
  }
  return is_overbooked(cards, size, kernel, &all);
}
