#include "runtime/config/table.h"

#include "runtime/base/clock.h"
#include "runtime/base/numbers.h"

#define NAMED(group, name) \
  .section = #group, .key = #name, .offset = offsetof(struct settings, group.name)
#define FLAG .type = SETTING_FLAG
#define CHOICE(...) .type = SETTING_CHOICE, .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define INTEGER(low, high) .type = SETTING_INTEGER, .min = (low), .max = (high)
#define SIZE(low, high) .type = SETTING_SIZE, .min = (low), .max = (high)
#define DURATION(low, high) .type = SETTING_DURATION, .min = (low), .max = (high)
#define TEXT(size) .type = SETTING_TEXT, .max = (size)-1, .initial = ""
#define PATH TEXT(SETTING_PATH_SIZE), .path = true
#define RULES(name, kind)                                                                        \
  .section = "rules", .key = #name, .type = SETTING_RULES, .collective = (kind), .shared = true, \
  .initial = "none", .help = "Which algorithm " #name " uses, by size and rank count."

#define GIB (1024 * MIB)
#define DAY (86400 * SECOND)

/* A name here is public for ever. docs/configuration.md repeats each row, and a test compares. */
static const struct setting table[] = {
    {NAMED(runtime, timeout), DURATION(MILLISECOND, 36500 * DAY), .special = "none",
     .initial = "10min", .help = "How long flocc_init or an operation may go without progress."},
    {NAMED(runtime, reproducible), FLAG, .initial = "false", .shared = true,
     .help = "Reduce in rank order, so that results do not depend on size, algorithm or layout."},
    {NAMED(runtime, quorum), FLAG, .initial = "true", .shared = true,
     .help = "A shrink must outnumber the ranks that it leaves out and that may still be running."},
    {NAMED(runtime, run_ahead), FLAG, .initial = "false", .shared = true,
     .help = "On one host, let a rank that only sends in a small rooted call return before the "
             "others have entered."},
    {NAMED(runtime, progress_thread), FLAG, .initial = "false",
     .help = "Advance non-blocking operations on a thread, while the caller computes."},
    {NAMED(runtime, waiting), CHOICE("auto", "spin", "yield", "sleep"), .initial = "auto",
     .help = "How a rank waits. auto spins if each rank has a core, else yields, and then sleeps."},
    {NAMED(runtime, spin_time), DURATION(0, DAY), .special = "auto", .special_value = -1,
     .initial = "auto",
     .help = "How long a wait stays awake before it sleeps, with waiting = auto. auto is 20ms if "
             "each rank has a core, else 2ms."},
    {NAMED(runtime, early_bytes), SIZE(64 * KIB, GIB), .initial = "4MiB", .shared = true,
     .help = "How much a rank buffers of one peer's messages that precede their receive."},

    {NAMED(shm, enable), FLAG, .initial = "true", .shared = true,
     .help = "Use shared memory on a host. Without it, all ranks talk over the network."},
    {NAMED(shm, isa), CHOICE("auto", "avx512", "avx2", "scalar"), .initial = "auto",
     .help = "The instruction set of the reductions. All give the same bits."},
    {NAMED(shm, numa_policy), CHOICE("bind", "prefer", "off"), .initial = "bind",
     .help = "Whether a rank's part of the arena must, should or need not lie on its NUMA node."},
    {NAMED(shm, staging_size), SIZE(MIB, GIB), .initial = "2MiB", .shared = true,
     .help = "The arena memory through which a rank passes large collectives, per communicator. "
             "Lent threads can raise it."},
    {NAMED(shm, chunk_size), SIZE(KIB, GIB), .special = "auto", .initial = "auto", .shared = true,
     .help = "How much is staged at a time, unless threads are lent. auto follows the cache size."},
    {NAMED(shm, huge_pages), FLAG, .initial = "true",
     .help = "Ask the kernel for huge pages in the arena."},
    {NAMED(shm, single_copy), FLAG, .initial = "true",
     .help = "Let large messages and the direct algorithm read a peer's own memory "
             "(process_vm_readv)."},

    {NAMED(net, transport), CHOICE("auto", "verbs", "io_uring", "socket"), .initial = "auto",
     .shared = true, .help = "The link between hosts. auto takes the first of these that works."},
    {NAMED(net, interface), TEXT(SETTING_TEXT_SIZE),
     .help = "The interface name or address at which peers reach this rank."},
    {NAMED(net, cluster), TEXT(SETTING_TEXT_SIZE),
     .help = "A label. Ranks use RDMA within a cluster, and TCP between clusters."},
    {NAMED(net, secret_file), PATH,
     .help = "A file that holds the job's secret, in place of FLOCC_SECRET."},
    {NAMED(net, open_rendezvous), FLAG, .initial = "false",
     .help = "Meet without a secret, so that whoever can reach the rendezvous can join the job."},
    {NAMED(net, ports), .type = SETTING_PORTS, .special = "auto", .initial = "auto",
     .help =
         "The TCP ports on which ranks listen, as in 24001-24100. auto leaves it to the kernel."},
    {NAMED(net, liveness), DURATION(10 * MILLISECOND, 36500 * DAY), .special = "none",
     .initial = "30s", .help = "How long another host may be silent before its ranks are lost."},
    {NAMED(net, chunk_size), SIZE(KIB, MIB), .initial = "256KiB", .shared = true,
     .help = "The unit in which collectives are pipelined between hosts."},
    {NAMED(net, zero_copy), FLAG, .initial = "false",
     .help = "Send large messages over TCP without copying them into the kernel."},

    {NAMED(verbs, device), TEXT(SETTING_TEXT_SIZE),
     .help = "The RDMA devices or ports that may be used, as in mlx5_0:1, mlx5_1."},
    {NAMED(verbs, gid_index), INTEGER(0, 255), .special = "auto", .special_value = -1,
     .initial = "auto", .help = "The entry of the port's GID table. auto chooses by type."},
    {NAMED(verbs, traffic_class), INTEGER(0, 255), .initial = "0",
     .help =
         "The traffic class of RDMA packets: on RoCE v2, four times the DSCP plus the ECN bits."},
    {NAMED(verbs, service_level), INTEGER(0, 15), .initial = "0",
     .help = "The InfiniBand service level, or on RoCE the VLAN priority."},
    {NAMED(verbs, partition_key), INTEGER(1, 0xffff), .hexadecimal = true, .special = "auto",
     .special_value = -1, .initial = "auto",
     .help = "The InfiniBand partition, as in 0x8001. auto takes the first of the port's table."},

    {NAMED(log, level), CHOICE("off", "error", "warn", "info", "debug"), .initial = "warn",
     .help = "Which lines go to the log callback, or else to stderr."},
    {NAMED(log, counters), FLAG, .initial = "false",
     .help = "Count calls, bytes and waiting for flocc_report_comm."},
    {NAMED(log, trace), PATH,
     .help = "A directory in which each rank writes a trace for Perfetto."},
    {NAMED(log, trace_size), SIZE(4 * KIB, 1024 * GIB), .initial = "256MiB",
     .help = "The size at which a rank's trace stops growing."},

    {NAMED(mpi, stats), FLAG, .initial = "false",
     .help = "With libflocc_mpi.so preloaded, print at MPI_Finalize how many calls of each "
             "collective flocc took, and why it left the others."},
    {NAMED(mpi, join_after), INTEGER(0, 1000000000), .special = "auto", .special_value = -1,
     .initial = "auto", .shared = true,
     .help = "With libflocc_mpi.so preloaded, how many collectives MPI serves on a new "
             "communicator before flocc takes over. auto waits until that pays."},

    {RULES(allreduce, COLLECTIVE_ALLREDUCE)},
    {RULES(reduce, COLLECTIVE_REDUCE)},
    {RULES(broadcast, COLLECTIVE_BROADCAST)},
    {RULES(scan, COLLECTIVE_SCAN)},
    {RULES(exscan, COLLECTIVE_EXSCAN)},
    {RULES(allgather, COLLECTIVE_ALLGATHER)},
    {RULES(reduce_scatter, COLLECTIVE_REDUCE_SCATTER)},
    {RULES(alltoall, COLLECTIVE_ALLTOALL)},
    {RULES(gather, COLLECTIVE_GATHER)},
    {RULES(scatter, COLLECTIVE_SCATTER)},
};
_Static_assert(LENGTH(table) == SETTING_COUNT, "SETTING_COUNT counts the table");

const struct setting *setting_table(void) { return table; }
