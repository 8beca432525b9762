/* The effective settings of one flocc_init. runtime/config holds their table and fills them in. */
#pragma once

#include <flocc.h>
#include <stdbool.h>

#include "runtime/base/signature.h"

enum isa { ISA_AUTO, ISA_AVX512, ISA_AVX2, ISA_SCALAR };
enum transport { TRANSPORT_AUTO, TRANSPORT_VERBS, TRANSPORT_IO_URING, TRANSPORT_SOCKET };
enum numa_policy { NUMA_POLICY_BIND, NUMA_POLICY_PREFER, NUMA_POLICY_OFF };
enum waiting { WAITING_AUTO, WAITING_SPIN, WAITING_YIELD, WAITING_SLEEP };

enum algorithm {
  ALGORITHM_AUTO,
  /* On a host. */
  ALGORITHM_EXCHANGE, /* ranks stage their data; in a reduction, every rank reduces all of it */
  ALGORITHM_SLICES,   /* allreduce and reduce: each rank reduces one slice */
  ALGORITHM_DIRECT,   /* ranks read their peers' buffers where they lie */
  /* Between hosts. */
  ALGORITHM_LATENCY,  /* fewest rounds */
  ALGORITHM_BANDWIDTH /* fewest bytes */
};

enum { RULE_LIMIT = 128, SETTING_TEXT_SIZE = 256, SETTING_PATH_SIZE = 4096 };

/* Ranges are inclusive. Bytes are struct call's `bytes`, ranks the communicator's size. */
struct rule {
  enum collective collective;
  size_t min_bytes, max_bytes;
  int min_ranks, max_ranks;
  enum algorithm algorithm;
  size_t chunk_size; /* 0: the default */
};

/* Inclusive; both 0 leave the choice to the kernel. */
struct port_range {
  uint16_t first, last;
};

/* Durations are in nanoseconds, sizes in bytes; an empty string is unset. */
struct settings {
  struct {
    int64_t timeout; /* 0: none */
    bool reproducible;
    bool quorum;
    bool run_ahead;
    bool progress_thread;
    enum waiting waiting;
    int64_t spin_time;  /* how long a wait stays awake before it sleeps; -1: auto */
    size_t early_bytes; /* how much of one peer's early messages a rank buffers */
  } runtime;
  struct {
    bool enable;
    enum isa isa;
    enum numa_policy numa_policy;
    size_t staging_size; /* for each rank and communicator */
    size_t chunk_size;   /* 0: from the cache size */
    bool huge_pages;
    bool single_copy; /* process_vm_readv */
  } shm;
  struct {
    enum transport transport;
    char interface[SETTING_TEXT_SIZE]; /* a name or an address */
    char cluster[SETTING_TEXT_SIZE];
    char secret_file[SETTING_PATH_SIZE];
    bool open_rendezvous;
    struct port_range ports;
    int64_t liveness; /* 0: none */
    size_t chunk_size;
    bool zero_copy;
  } net;
  struct {
    char device[SETTING_TEXT_SIZE]; /* a list of "mlx5_0" or "mlx5_0:1" */
    int gid_index;                  /* -1: by type */
    int traffic_class, service_level;
    int partition_key; /* -1: the first of the port's table */
  } verbs;
  struct {
    int level; /* 0 for off, or a flocc_log_level */
    bool counters;
    char trace[SETTING_PATH_SIZE]; /* a directory */
    size_t trace_size;
    flocc_log_fn function;
    void *context;
  } log;
  struct {
    bool stats;
    int join_after; /* -1: when that pays */
  } mpi;            /* for the preload library, which reads them from flocc_report_machine */
  int rule_count;
  struct rule rules[RULE_LIMIT];
};

/* The first rule for the call among those for a host or those for the network, or NULL. */
static inline const struct rule *settings_rule(const struct settings *settings,
                                               enum collective collective, size_t bytes, int ranks,
                                               bool network) {
  for (int i = 0; i < settings->rule_count; i++) {
    const struct rule *rule = &settings->rules[i];
    if (rule->collective == collective && (rule->algorithm >= ALGORITHM_LATENCY) == network &&
        rule->min_bytes <= bytes && bytes <= rule->max_bytes && rule->min_ranks <= ranks &&
        ranks <= rule->max_ranks) {
      return rule;
    }
  }
  return NULL;
}
