// Each setting of [runtime], [shm] and [rules] changes what a real job does. Those of [log] are in
// tests/observe, of [net] in tests/net and tests/bootstrap, and of [verbs] in tests/vm. The MPI
// preload's tests cover [mpi], and tests/comm covers runtime.run_ahead.
#include <numaif.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <atomic>
#include <catch2/catch.hpp>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "tests/config/scratch.h"
#include "tests/support/descriptors.h"
#include "tests/support/needs.h"

using namespace support;
namespace fs = std::filesystem;

// The library's system calls, counted on their way to the kernel.
static std::atomic<long> yields, huge_page_requests, bytes_read_from_peers;
extern "C" {
#include "shm/cgroup.h"
#include "tests/config/rounds.h"

decltype(sched_yield) __real_sched_yield;
decltype(madvise) __real_madvise;
decltype(process_vm_readv) __real_process_vm_readv;

int __wrap_sched_yield() {
  yields++;
  return __real_sched_yield();
}
int __wrap_madvise(void *address, size_t bytes, int advice) {
  constexpr int collapse = 25;
  huge_page_requests += advice == MADV_HUGEPAGE || advice == collapse;
  return __real_madvise(address, bytes, advice);
}
ssize_t __wrap_process_vm_readv(pid_t pid, const iovec *local, unsigned long locals,
                                const iovec *remote, unsigned long remotes, unsigned long flags) {
  bytes_read_from_peers += local->iov_len;
  return __real_process_vm_readv(pid, local, locals, remote, remotes, flags);
}
}

namespace {

constexpr long MiB = 1 << 20;

// What `measure` gives on rank 0 of a job with these variables.
long on_rank_0(const Environment &variables, const std::function<long(Rank &)> &measure,
               int size = 2) {
  Shared<long> result;
  const Outcome outcome = Job(size).env(variables).run([&](Rank &me) {
    const long measured = measure(me);
    if (me.rank == 0) *result = measured;
  });
  REQUIRE(outcome.problems() == "");
  return *result;
}

void allreduce(Rank &me, long bytes) {
  std::vector<char> data(bytes, 1);
  EXPECT_OK(flocc_allreduce(data.data(), data.data(), bytes, FLOCC_U8, FLOCC_SUM, me.comm));
  EXPECT(data == std::vector<char>(bytes, me.size));
}

long rounds(const Environment &variables, long bytes) {
  return on_rank_0(variables, [&](Rank &me) {
    allreduce(me, bytes);  // the first also agrees on staging memory
    const uint64_t before = rounds_so_far(me.comm);
    allreduce(me, bytes);
    return rounds_so_far(me.comm) - before;
  });
}

long sleeps_so_far() {
  rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace

TEST_CASE("an alltoallv's counts travel with its small blocks, and a large block adds few rounds") {
  const auto rounds_with = [](size_t largest, int size) {
    const auto measure = [&](Rank &me) {
      // Rank 0 sends rank 1 the large block, which lies last in both buffers.
      std::vector<size_t> sent(size, 3), expected(size, 3), displs(size);
      for (int rank = 0; rank < size; rank++) displs[rank] = 3 * rank;
      std::vector<size_t> from = displs, to = displs;
      if (me.rank == 0) sent[1] = largest, from[1] = 3 * size;
      if (me.rank == 1) expected[0] = largest, to[0] = 3 * size;
      const size_t bytes = 3 * size + (me.rank < 2 ? largest : 0);
      std::vector<char> send(bytes, 1 + me.rank), recv(bytes);
      const uint64_t before = rounds_so_far(me.comm);
      EXPECT_OK(flocc_alltoallv(send.data(), sent.data(), from.data(), recv.data(), expected.data(),
                                to.data(), FLOCC_U8, me.comm));
      for (int rank = 0; rank < size; rank++)
        EXPECT(std::string(&recv[to[rank]], expected[rank]) ==
               std::string(expected[rank], 1 + rank));
      return rounds_so_far(me.comm) - before;
    };
    return on_rank_0({}, measure, size);
  };
  CHECK(rounds_with(8192, 2) == 1);
  CHECK(rounds_with(8193, 2) > 1);
  CHECK(rounds_with(1152, 8) == 1);
  CHECK(rounds_with(1153, 8) == 2);
  CHECK(rounds_with(8 * MiB, 5) == 3);  // the counts, the staging memory, the flow
  CHECK(rounds_with(8 * MiB, 64) == 3);
}

TEST_CASE("runtime.timeout ends a wait, unless it is none") {
  Shared<std::atomic<bool>> gave_up;
  const auto job = [&](const char *timeout, flocc_status expected) {
    *gave_up = false;
    // Only rank 0 is impatient, and it starts last.
    const auto hook = [&](Rank &me) {
      if (me.rank == 0) sleep_for(0.1), setenv("FLOCC_RUNTIME_TIMEOUT", timeout, 1);
    };
    const Outcome outcome = Job(2).before(hook).run([&](Rank &me) {
      if (me.rank == 1)
        eventually([&] { return gave_up->load(); }, expected == FLOCC_OK ? 1.5 : 30);
      if (me.rank == 0 || expected == FLOCC_OK) EXPECT_STATUS(flocc_barrier(me.comm), expected);
      *gave_up = true;
    });
    return outcome.problems();
  };
  CHECK(job("1s", FLOCC_ERR_TIMEOUT) == "");
  CHECK(job("none", FLOCC_OK) == "");
}

TEST_CASE("runtime.quorum keeps a minority from going on without ranks that still run") {
  const bool quorum = GENERATE(true, false);
  Shared<std::atomic<bool>> returned;
  const Environment variables = {{"FLOCC_RUNTIME_QUORUM", quorum ? "on" : "off"},
                                 {"FLOCC_RUNTIME_TIMEOUT", "2s"}};
  const auto shrink_to_rank_0 = [&](Rank &me) -> long {
    if (me.rank != 0) return eventually([&] { return returned->load(); });
    const int others[] = {1, 2};
    flocc_comm *rest;
    const flocc_status status = flocc_shrink(me.comm, others, 2, &rest);
    *returned = true;
    EXPECT_OK(flocc_destroy(rest));
    return status;
  };
  CHECK(on_rank_0(variables, shrink_to_rank_0, 3) == (quorum ? FLOCC_ERR_TIMEOUT : FLOCC_OK));
}

TEST_CASE("runtime.reproducible sums in rank order where a tree would not") {
  const auto sum = [](Rank &me) {
    float value = me.rank == 0 ? 1 << 24 : 1;  // adding one at a time changes nothing
    EXPECT_OK(flocc_allreduce(&value, &value, 1, FLOCC_F32, FLOCC_SUM, me.comm));
    return static_cast<long>(value);
  };
  Environment variables = {{"FLOCC_SHM_ENABLE", "no"}};
  CHECK(on_rank_0(variables, sum, 4) > 1 << 24);
  variables["FLOCC_RUNTIME_REPRODUCIBLE"] = "yes";
  CHECK(on_rank_0(variables, sum, 4) == 1 << 24);
}

TEST_CASE("runtime.progress_thread advances a request whose rank is busy") {
  const bool enabled = GENERATE(true, false);
  Shared<std::atomic<bool>> peer_done;
  const Environment variables = {{"FLOCC_RUNTIME_PROGRESS_THREAD", enabled ? "on" : "off"}};
  CHECK(enabled == on_rank_0(variables, [&](Rank &me) {
          std::vector<float> data(2 * MiB);
          flocc_request *request;
          // Rank 1 comes later, so that starting the request cannot finish it.
          if (me.rank == 1) sleep_for(0.1);
          EXPECT_OK(flocc_iallreduce(data.data(), data.data(), data.size(), FLOCC_F32, FLOCC_SUM,
                                     me.comm, &request));
          const bool overlapped =
              me.rank == 0 && eventually([&] { return peer_done->load(); }, enabled ? 30 : 0.4);
          EXPECT_OK(flocc_wait(request, nullptr));
          *peer_done = true;
          return overlapped;
        }));
}

TEST_CASE("runtime.waiting and spin_time decide whether a wait yields or sleeps") {
  enum { YIELDS = 1, SLEEPS = 2 };
  const auto manner = [](const char *waiting, const char *spin_time) {
    Shared<std::atomic<int>> looks;
    const auto measure = [&](Rank &me) {
      if (me.rank == 0) EXPECT_OK(flocc_set_wait_hook(me.comm, count_call, &*looks, 2000));
      if (me.rank == 1) EXPECT(eventually([&] { return *looks >= 30; }));
      const long slept = sleeps_so_far(), yielded = yields;
      EXPECT_OK(flocc_barrier(me.comm));
      return (yields > yielded ? YIELDS : 0) | (sleeps_so_far() > slept + 10 ? SLEEPS : 0);
    };
    return on_rank_0({{"FLOCC_RUNTIME_WAITING", waiting}, {"FLOCC_RUNTIME_SPIN_TIME", spin_time}},
                     measure);
  };
  CHECK(manner("spin", "0") == 0);
  CHECK(manner("yield", "0") == YIELDS);
  CHECK(manner("sleep", "1h") == SLEEPS);
  CHECK(manner("auto", "0") & SLEEPS);
  CHECK_FALSE(manner("auto", "1h") & SLEEPS);
}

TEST_CASE("with a CPU quota of less than a core for each rank, a wait sleeps before it yields") {
  const int quota = GENERATE(150000, 200000);  // of the default period, 100000
  CAPTURE(quota);
  const bool first_version = fs::exists("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  const fs::path cgroup =
      (first_version ? "/sys/fs/cgroup/cpu/" : "/sys/fs/cgroup/") + unique_name();
  const fs::path limit = cgroup / (first_version ? "cpu.cfs_quota_us" : "cpu.max");
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  std::error_code refused;
  if (!available(CPU_COUNT(&cpus) >= 2 && cgroup_cpu_quota() >= 2, "two cores")) return;
  const bool made = fs::create_directory(cgroup, refused) && std::ofstream(limit)
                                                                 << quota << std::flush;
  if (!made) fs::remove(cgroup, refused);
  if (!available(made, "root, to make a cgroup with a CPU quota")) return;
  struct Wait {
    long yielded, slept;
    std::atomic<bool> yields, sleeps;
  };
  const auto look = [](void *context) {
    Wait &wait = *static_cast<Wait *>(context);
    wait.yields = yields > wait.yielded;
    wait.sleeps = sleeps_so_far() > wait.slept + 10;
    return 0;
  };
  Shared<Wait> wait;
  const auto enter = [&](Rank & /*me*/) { std::ofstream(cgroup / "cgroup.procs") << getpid(); };
  const Outcome outcome =
      Job(2).env("FLOCC_RUNTIME_SPIN_TIME", "4s").before(enter).run([&](Rank &me) {
        if (me.rank == 0) {
          wait->yielded = yields, wait->slept = sleeps_so_far();
          EXPECT_OK(flocc_set_wait_hook(me.comm, look, &*wait, 2000));
        } else {
          EXPECT(eventually([&] { return wait->yields || wait->sleeps; }));
        }
        EXPECT_OK(flocc_barrier(me.comm));
      });
  fs::remove(cgroup);
  REQUIRE(outcome.problems() == "");
  CHECK(wait->yields == (quota == 200000));
}

TEST_CASE("the limits are the tightest of a cgroup and its ancestors, in either version") {
  const Environment first = {{"cpu/a/cpu.cfs_quota_us", "25000"},
                             {"cpu/a/cpu.cfs_period_us", "50000"},
                             {"cpu/cpu.cfs_quota_us", "-1"},
                             {"cpu/cpu.cfs_period_us", "100000"},
                             {"memory/a/memory.limit_in_bytes", "1073741824"},
                             {"memory/memory.limit_in_bytes", "9223372036854771712"}};
  const Environment second = {{"a/b/cpu.max", "300000 100000"}, {"a/cpu.max", "75000 50000"},
                              {"a/b/memory.max", "max"},        {"a/memory.max", "1073741824"},
                              {"c/cpu.max", "max 100000"},      {"d/cpu.max", "50000"}};
  const auto [membership, files, cores] = GENERATE_COPY(table<std::string, Environment, double>({
      {"4:memory:/a/b\n3:cpuset:/\n2:cpu,cpuacct:/a/b\n0::/", first, 0.5},
      {"3:memory:/\n2:cpuacct,cpu:/a", first, 0.5},
      {"3:cpuset:/a\n2:cpuacct:/a\n1:cpu:/\nnonsense", first, INFINITY},
      {"0::/a/b", second, 1.5},
      {"0::/c", second, INFINITY},
      {"0::/d", second, INFINITY},
      {"0::/outside/the/container", Environment{{"cpu.max", "200000 100000"}}, 2},
  }));
  CAPTURE(membership);
  Shared<double> found;
  const Outcome outcome = Job(1).run_bare([&, &membership = membership, &files = files](Rank &) {
    if (unshare(CLONE_NEWNS) != 0) return;
    EXPECT(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
    EXPECT(mount("tmpfs", "/sys/fs/cgroup", "tmpfs", 0, nullptr) == 0);
    fs::current_path("/sys/fs/cgroup");
    for (const auto &[name, text] : files) {
      fs::create_directories(fs::absolute(name).parent_path());
      std::ofstream(name) << text << "\n";
    }
    std::ofstream("membership") << membership << "\n";
    EXPECT(mount("membership", "/proc/self/cgroup", nullptr, MS_BIND, nullptr) == 0);
    *found = cgroup_cpu_quota();
    Report report;
    EXPECT_OK(flocc_report_machine(nullptr, Report::add, &report));
    const std::string quota = report.find("limit", "name", "cgroup cpu.max")["value"];
    EXPECT((quota.empty() ? INFINITY : std::stod(quota)) == *found);
    EXPECT(report.find("limit", "name", "cgroup memory.max")["value"] ==
           (membership.find("/a/b") != std::string::npos ? "1GiB" : ""));
  });
  REQUIRE(outcome.problems() == "");
  if (available(*found != 0, "root, to make a mount namespace")) CHECK(*found == cores);
}

TEST_CASE("runtime.early_bytes bounds the sends that finish before their receives") {
  const auto all_finish = [](const char *limit, double patience) {
    return on_rank_0({{"FLOCC_RUNTIME_EARLY_BYTES", limit}}, [&](Rank &me) {
      constexpr int messages = 256;
      char data[1024] = "";
      std::vector<flocc_request *> sends(me.rank == 0 ? messages : 0);
      for (auto &send : sends) EXPECT_OK(flocc_isend(data, 1024, FLOCC_U8, 1, 0, me.comm, &send));
      const auto finish_last = [&] {
        int done = 1;
        if (!sends.empty()) EXPECT_OK(flocc_test(sends.back(), &done, nullptr));
        if (done && !sends.empty()) sends.pop_back();
        return done;
      };
      const bool early = eventually(finish_last, patience);
      EXPECT_OK(flocc_barrier(me.comm));
      for (int i = 0; me.rank == 1 && i < messages; i++) {
        EXPECT_OK(flocc_recv(data, 1024, FLOCC_U8, 0, 0, me.comm, nullptr));
      }
      EXPECT_OK(flocc_waitall(sends.data(), sends.size(), nullptr));
      return early;
    });
  };
  CHECK(all_finish("1M", 30));
  CHECK_FALSE(all_finish("64K", 0.3));
}

TEST_CASE("shm.enable chooses between the arena and the network") {
  const auto shares_memory = [](Rank &me) {
    return report_of(me.comm).kinds["member"][1]["link"] == "shm";
  };
  CHECK(on_rank_0({}, shares_memory));
  CHECK_FALSE(on_rank_0({{"FLOCC_SHM_ENABLE", "false"}}, shares_memory));
}

TEST_CASE("shm.isa chooses the kernels") {
  const auto scalar = [](Rank &me) {
    return report_of(me.comm).kinds["communicator"][0]["isa"] == "scalar";
  };
  CHECK(on_rank_0({{"FLOCC_SHM_ISA", "scalar"}}, scalar));
  CHECK(on_rank_0({}, scalar) == !__builtin_cpu_supports("avx2"));
}

TEST_CASE("shm.numa_policy is the kernel's policy for arena memory") {
  if (!available(get_mempolicy(nullptr, nullptr, 0, nullptr, 0) == 0, "memory policies")) return;
  const auto [name, policy] = GENERATE(table<const char *, int>(
      {{"bind", MPOL_BIND}, {"prefer", MPOL_PREFERRED}, {"off", MPOL_DEFAULT}}));
  const auto stay_on_one_node = [](Rank &) {
    cpu_set_t cpus = {};
    CPU_SET(sched_getcpu(), &cpus);
    EXPECT(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
  };
  Shared<int> found;
  Job job(2);
  job.env("FLOCC_SHM_NUMA_POLICY", name).before(stay_on_one_node).start([&](Rank &me) {
    void *buffer;
    EXPECT_OK(flocc_alloc(me.comm, MiB, &buffer));
    if (me.rank == 0) EXPECT(get_mempolicy(&*found, nullptr, 0, buffer, MPOL_F_ADDR) == 0);
    EXPECT_OK(flocc_free(buffer));
  });
  REQUIRE(job.wait().problems() == "");
  CHECK(*found == policy);
}

TEST_CASE("shm.staging_size is the memory that a large call reserves") {
  const auto reserved = [](Rank &me) {
    allreduce(me, MiB);
    const auto bytes = static_cast<long>(arena_bytes());
    EXPECT_OK(flocc_barrier(me.comm));
    return bytes;
  };
  const long grown = on_rank_0({{"FLOCC_SHM_STAGING_SIZE", "12M"}}, reserved) -
                     on_rank_0({{"FLOCC_SHM_STAGING_SIZE", "4M"}}, reserved);
  CHECK(grown == Approx(2 * 8 * MiB).margin(2 * MiB));
}

TEST_CASE("shm.huge_pages asks the kernel for them") {
  const auto requests = [](Rank &me) { return allreduce(me, MiB), huge_page_requests.load(); };
  CHECK(on_rank_0({}, requests) > 0);
  CHECK(on_rank_0({{"FLOCC_SHM_HUGE_PAGES", "no"}}, requests) == 0);
}

TEST_CASE("the direct algorithm reads a peer's own memory, if shm.single_copy lets it") {
  const auto bytes_read = [](const char *rule, const char *single_copy) {
    const auto measure = [](Rank &me) {
      std::vector<char> data(4 * MiB, me.rank);
      EXPECT_OK(flocc_broadcast(data.data(), data.size(), FLOCC_U8, 1, me.comm));
      EXPECT(data.back() == 1);
      const bool allowed = report_of(me.comm).kinds["communicator"][0]["single_copy"] == "true";
      return allowed || !bytes_read_from_peers ? bytes_read_from_peers.load() : -1;
    };
    return on_rank_0({{"FLOCC_RULES_BROADCAST", rule}, {"FLOCC_SHM_SINGLE_COPY", single_copy}},
                     measure);
  };
  CHECK(bytes_read("direct", "no") == 0);
  CHECK(bytes_read("exchange", "yes") < MiB);
  const long direct = bytes_read("direct", "yes");
  if (available(direct >= 0, "process_vm_readv")) CHECK(direct >= MiB);
}

TEST_CASE("a rank that is sending too reads a large message from its peer's own memory") {
  enum Twist { NONE, SETTING_OFF, ONE_WAY, REFUSED_LATER, GIVEN_UP };
  const Twist twist = GENERATE(NONE, SETTING_OFF, ONE_WAY, REFUSED_LATER, GIVEN_UP);
  CAPTURE(twist);
  constexpr long kBytes = MiB + 1001;
  Shared<std::atomic<bool>> has_read;
  const auto measure = [&](Rank &me) {
    if (twist != SETTING_OFF &&
        report_of(me.comm).kinds["communicator"][0]["single_copy"] != "true") {
      return -1L;
    }
    assume_fast_snoops(me.comm);
    if (twist == REFUSED_LATER) refuse_syscall(SYS_process_vm_readv);
    std::vector<char> sent(kBytes), got(kBytes);
    for (size_t i = 0; i < sent.size(); i++) sent[i] = static_cast<char>(i % 251);
    const long before = bytes_read_from_peers;
    flocc_request *send = nullptr, *receive = nullptr;
    if (me.rank == 1) {
      EXPECT_OK(flocc_isend(sent.data(), kBytes, FLOCC_U8, 0, 0, me.comm, &send));
      if (twist == GIVEN_UP) {
        EXPECT(eventually([&] { return has_read->load(); }));
        EXPECT_OK(flocc_abort(me.comm));
      }
    } else {
      if (twist != ONE_WAY)
        EXPECT_OK(flocc_isend(sent.data(), kBytes, FLOCC_U8, 1, 0, me.comm, &send));
      EXPECT_OK(flocc_irecv(got.data(), kBytes, FLOCC_U8, 1, 0, me.comm, &receive));
      *has_read = twist == GIVEN_UP && eventually([&] {
                    int done = 0;
                    EXPECT_OK(flocc_test(receive, &done, nullptr));
                    EXPECT(!done);
                    return got == sent;
                  });
    }
    const flocc_status expected = twist == GIVEN_UP ? FLOCC_ERR_ABORTED : FLOCC_OK;
    EXPECT_STATUS(flocc_wait(me.rank == 0 ? receive : send, nullptr), expected);
    if (me.rank == 0 && send) EXPECT_STATUS(flocc_wait(send, nullptr), expected);
    if (me.rank == 1 && twist != ONE_WAY) {
      EXPECT_STATUS(flocc_recv(got.data(), kBytes, FLOCC_U8, 0, 0, me.comm, nullptr), expected);
    }
    EXPECT(me.rank == 1 || got == sent);
    return bytes_read_from_peers - before;
  };
  const long asked =
      on_rank_0({{"FLOCC_SHM_SINGLE_COPY", twist == SETTING_OFF ? "no" : "yes"}}, measure);
  const long expected[] = {kBytes, 0, 0, MiB, kBytes};
  if (available(asked >= 0, "process_vm_readv")) CHECK(asked == expected[twist]);
}

TEST_CASE("a pair cuts an allgather finely until either rank has made one in place") {
  const int in_place_rank = GENERATE(0, 1);
  const auto measure = [&](Rank &me) {
    assume_fast_snoops(me.comm);
    constexpr size_t kBlock = MiB / 4;
    const auto rounds = [&](bool in_place) {
      std::vector<char> own(kBlock, static_cast<char>(1 + me.rank)), all(2 * kBlock, own[0]);
      const uint64_t before = rounds_so_far(me.comm);
      EXPECT_OK(flocc_allgather(in_place ? &all[me.rank * kBlock] : own.data(), all.data(), kBlock,
                                FLOCC_U8, me.comm));
      EXPECT(std::count(all.begin(), all.begin() + kBlock, 1) == kBlock);
      EXPECT(std::count(all.begin() + kBlock, all.end(), 2) == kBlock);
      return static_cast<long>(rounds_so_far(me.comm) - before);
    };
    rounds(false);  // reserves the staging memory
    EXPECT(rounds(me.rank == in_place_rank) == 16);
    return rounds(false);
  };
  CHECK(on_rank_0({}, measure) == 4);
}

TEST_CASE("shm.chunk_size and the first matching rule decide how a call is cut") {
  const auto with_rules = [](const char *rules, long bytes) {
    return rounds({{"FLOCC_SHM_CHUNK_SIZE", "64K"}, {"FLOCC_RULES_ALLREDUCE", rules}}, bytes);
  };
  CHECK(with_rules("exchange", MiB) == 16);
  CHECK(with_rules("exchange, chunk_size 4K | exchange", MiB) == 256);
  CHECK(with_rules("exchange, chunk_size 4K, bytes 1M..1M, ranks 2", MiB) == 256);
  CHECK(with_rules("auto, bytes ..1048575 | auto, ranks 3.. | latency | exchange", MiB) == 16);
  CHECK(with_rules("exchange", 1024) == 1);
  CHECK(with_rules("slices", 1024) == 2);
}

TEST_CASE("a network rule chooses between few rounds and few bytes") {
  const auto bytes_sent = [](const char *rule) {
    const auto measure = [](Rank &me) {
      allreduce(me, 64 << 10);
      long total = 0;
      Report report = report_of(me.comm);
      for (Record &member : report.kinds["member"]) total += std::stol(member["sent_bytes"]);
      return total;
    };
    return on_rank_0(
        {{"FLOCC_RULES_ALLREDUCE", rule}, {"FLOCC_SHM_ENABLE", "0"}, {"FLOCC_LOG_COUNTERS", "1"}},
        measure, 4);
  };
  CHECK(bytes_sent("bandwidth") == 96 << 10);
  CHECK(bytes_sent("latency") >= 128 << 10);
}

TEST_CASE("ranks that disagree fail at init, with the key and both values") {
  const auto differ = [](Rank &me) {
    setenv("FLOCC_NET_CHUNK_SIZE", me.rank == 2 ? "8k" : "4K", 1);
  };
  const Outcome outcome = Job(3).before(differ).run_bare([](Rank &me) {
    for (const char *part : {"net.chunk_size", "4KiB", "rank 2 has 8KiB"}) {
      EXPECT_ERROR(me.init(), FLOCC_ERR_CONFIG, part);
    }
  });
  CHECK(outcome.problems() == "");
}
