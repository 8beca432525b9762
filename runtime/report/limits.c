/* The system's limits that bear on flocc, whether each will bite, and how to lift it. */
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "runtime/report/machine.h"

static void report_limit(const struct reader *reader, const char *name, const char *value,
                         bool bites, const char *effect, const char *remedy) {
  RECORD(reader, "limit", TEXT("name", name), TEXT("value", value), FLAG("bites", bites),
         TEXT("effect", effect), TEXT("remedy", remedy));
}

static void report_resources(const struct reader *reader, bool rdma) {
  const struct {
    const char *name;
    int resource;
    rlim_t enough;
    const char *effect, *remedy;
  } resources[] = {
      {"RLIMIT_MEMLOCK", RLIMIT_MEMLOCK, rdma ? RLIM_INFINITY : 0,
       "RDMA cannot register more memory than this",
       "ulimit -l unlimited; for Docker, --ulimit memlock=-1; for systemd, LimitMEMLOCK=infinity"},
      {"RLIMIT_NOFILE", RLIMIT_NOFILE, 1024,
       "a rank needs a descriptor for each peer on its host, and for each that it reaches by TCP",
       "ulimit -n 65536"},
      {"RLIMIT_AS", RLIMIT_AS, RLIM_INFINITY, "each rank maps the arena of its whole host",
       "ulimit -v unlimited"},
      {"RLIMIT_FSIZE", RLIMIT_FSIZE, RLIM_INFINITY,
       "a host's arena is a file, and cannot grow past this", "ulimit -f unlimited"},
  };
  for (size_t i = 0; i < LENGTH(resources); i++) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(resources[i].resource, &limit);
    struct value_text value = {"unlimited"};
    if (limit.rlim_cur <= INT64_MAX && resources[i].resource == RLIMIT_NOFILE) {
      number_text(value.text, (int64_t)limit.rlim_cur);
    } else if (limit.rlim_cur <= INT64_MAX) {
      value = format_bytes((int64_t)limit.rlim_cur);
    }
    report_limit(reader, resources[i].name, value.text, limit.rlim_cur < resources[i].enough,
                 resources[i].effect, resources[i].remedy);
  }
}

static int64_t cgroup_bytes(const char *folder) {
  return leading_integer(kernel_text("", "/sys/fs/cgroup%s/memory.max", folder).text, INT64_MAX);
}

/* In thousandths of a CPU. The file holds "QUOTA PERIOD". */
static int64_t cgroup_cpus(const char *folder) {
  const struct kernel_text line = kernel_text("", "/sys/fs/cgroup%s/cpu.max", folder);
  const int64_t quota = leading_integer(line.text, 0);
  const int64_t period = leading_integer(line.text + strcspn(line.text, " "), 0);
  return quota > 0 && period > 0 ? quota * 1000 / period : INT64_MAX;
}

/* Over this process's cgroup (version 2) and those above it. */
static int64_t tightest(int64_t (*limit_of)(const char *folder)) {
  struct kernel_text folder = kernel_text("0::", "/proc/self/cgroup");
  int64_t least = limit_of(folder.text);
  for (char *slash; (slash = strrchr(folder.text, '/'));) {
    *slash = '\0';
    const int64_t limit = limit_of(folder.text);
    least = limit < least ? limit : least;
  }
  return least;
}

static void report_cgroup(const struct reader *reader, const struct settings *settings) {
  cpu_set_t allowed;
  const int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  const int64_t bytes = tightest(cgroup_bytes);
  if (bytes < INT64_MAX) {
    report_limit(reader, "cgroup memory.max", format_bytes(bytes).text,
                 (size_t)bytes < 16 * settings->shm.staging_size * (size_t)cpus,
                 "the arena counts against it",
                 "raise it (for Docker, --memory), or lower [shm] staging_size");
  }
  const int64_t quota = tightest(cgroup_cpus);
  if (quota < INT64_MAX) {
    char value[48];
    snprintf(value, sizeof value, "%d.%02d CPUs", (int)(quota / 1000), (int)(quota % 1000 / 10));
    report_limit(reader, "cgroup cpu.max", value,
                 quota < cpus * 1000 && settings->runtime.waiting != WAITING_SLEEP,
                 "ranks that spin use up the quota, and then all are paused",
                 "run no more ranks than that, or set [runtime] waiting = sleep");
  }
}

static bool wants_single_copy(const struct settings *settings) {
  bool direct = false;
  for (int i = 0; i < settings->rule_count; i++) {
    direct |= settings->rules[i].algorithm == ALGORITHM_DIRECT;
  }
  return direct && settings->shm.single_copy;
}

static void report_kernel_switches(const struct reader *reader, const struct settings *settings) {
  const struct kernel_text scope = kernel_text("", "/proc/sys/kernel/yama/ptrace_scope");
  if (scope.text[0]) {
    report_limit(reader, "kernel.yama.ptrace_scope", scope.text,
                 wants_single_copy(settings) && leading_integer(scope.text, 0) > 0,
                 "without CAP_SYS_PTRACE, the direct algorithm cannot read ordinary buffers",
                 "sysctl kernel.yama.ptrace_scope=0, or take buffers from flocc_alloc");
  }
  struct kernel_text modes = kernel_text("", "/sys/kernel/mm/transparent_hugepage/shmem_enabled");
  char *mode = strchr(modes.text, '[');
  if (mode++) {
    mode[strcspn(mode, "]")] = '\0';
    report_limit(reader, "transparent_hugepage/shmem_enabled", mode,
                 settings->shm.huge_pages && !strcmp(mode, "deny"),
                 "the arena gets no huge pages, which slows large messages a little",
                 "echo advise > /sys/kernel/mm/transparent_hugepage/shmem_enabled");
  }
}

void report_limits(const struct reader *reader, const struct settings *settings, bool rdma) {
  report_resources(reader, rdma);
  report_cgroup(reader, settings);
  report_kernel_switches(reader, settings);
}
