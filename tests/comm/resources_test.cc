// What a job takes from the machine, and what it says when there is too little.
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <catch2/catch.hpp>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "tests/comm/helpers.h"
#include "tests/support/descriptors.h"
#include "tests/support/needs.h"

using namespace support;
namespace fs = std::filesystem;

namespace {

constexpr size_t MIB = 1 << 20;
size_t allocations;
volatile char syscall_selector;

// Lets the trapped system call run after all, which leaves the selector as its trace.
void retry_syscall(int /*signal*/, siginfo_t * /*info*/, void *context) {
  syscall_selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  static_cast<ucontext_t *>(context)->uc_mcontext.gregs[REG_RIP] -= 2;
}

bool makes_syscall(const std::function<void()> &work) {
  struct sigaction action = {};
  action.sa_sigaction = retry_syscall;
  action.sa_flags = SA_SIGINFO;
  EXPECT(sigaction(SIGSYS, &action, nullptr) == 0);
  EXPECT(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &syscall_selector) == 0);
  syscall_selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  work();
  const bool made = syscall_selector == SYSCALL_DISPATCH_FILTER_ALLOW;
  syscall_selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  return made;
}

long arena_mappings() {
  std::ifstream maps("/proc/self/maps");
  long count = 0;
  for (std::string line; std::getline(maps, line);) {
    count += line.find("memfd:flocc-arena") != std::string::npos;
  }
  return count;
}

void set_limit(int resource, rlim_t value) {
  const rlimit limit = {value, value};
  EXPECT(setrlimit(resource, &limit) == 0);
}

void every_collective(flocc_comm *comm, float *a, float *b, size_t count) {
  const bool ok = flocc_barrier(comm) == FLOCC_OK &&
                  flocc_allreduce(a, b, count, FLOCC_F32, FLOCC_SUM, comm) == FLOCC_OK &&
                  flocc_reduce(a, b, count, FLOCC_F32, FLOCC_MAX, 1, comm) == FLOCC_OK &&
                  flocc_broadcast(b, count, FLOCC_F32, 0, comm) == FLOCC_OK &&
                  flocc_allgather(a, b, count, FLOCC_F32, comm) == FLOCC_OK &&
                  flocc_reduce_scatter(a, b, count, FLOCC_F32, FLOCC_SUM, comm) == FLOCC_OK &&
                  flocc_alltoall(a, b, count, FLOCC_F32, comm) == FLOCC_OK &&
                  flocc_gather(a, b, count, FLOCC_F32, 0, comm) == FLOCC_OK &&
                  flocc_scatter(a, b, count, FLOCC_F32, 1, comm) == FLOCC_OK;
  EXPECT(ok);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap names
extern "C" {
void *__real_malloc(size_t);
void *__real_calloc(size_t, size_t);
void *__wrap_malloc(size_t bytes) { return allocations++, __real_malloc(bytes); }
void *__wrap_calloc(size_t count, size_t bytes) {
  return allocations++, __real_calloc(count, bytes);
}
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

TEST_CASE("steady state makes no system call and allocates nothing") {
  // The longer spin rides out other programs, which the promise does not cover.
  const Outcome outcome = Job(2).env("FLOCC_RUNTIME_SPIN_TIME", "40ms").run([](Rank &me) {
    std::vector<float> a(1 << 19), b(a.size());
    const auto work = [&] {
      for (const size_t count : {1, 500, 1 << 18})
        every_collective(me.comm, a.data(), b.data(), count);
    };
    work();
    EXPECT(makes_syscall([] { getppid(); }));
    const size_t before = allocations;
    EXPECT(before > 0);
    // A rank that has lost its core to another test makes its peer sleep; a clean pass must come.
    for (int32_t made = 1; made;) {
      made = makes_syscall(work);
      EXPECT_OK(flocc_allreduce(&made, &made, 1, FLOCC_I32, FLOCC_MAX, me.comm));
    }
    EXPECT(allocations == before);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("waiting a second for a straggler takes under 5% of a core") {
  const Outcome outcome = Job(GENERATE(2, 12)).run([](Rank &me) {
    EXPECT_OK(flocc_barrier(me.comm));
    if (me.rank == 1) sleep(1);
    const clock_t start = clock();
    EXPECT_OK(checked_sum(me.comm));
    EXPECT(clock() - start < CLOCKS_PER_SEC / 20);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("ranks that end up on one core stop spinning against each other") {
  const int cpu = sched_getcpu();
  const Outcome outcome = Job(2).run([&](Rank &me) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    EXPECT(sched_setaffinity(0, sizeof one, &one) == 0);
    const clock_t start = clock();
    for (int call = 0; call < 4000; call++) EXPECT_OK(flocc_barrier(me.comm));
    EXPECT(clock() - start < CLOCKS_PER_SEC); /* a full spin in every other call makes 2 s */
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("staging stays under 4 MiB a rank, whatever the message") {
  const Outcome outcome = Job(3).run([](Rank &me) {
    const size_t reserved = arena_bytes();
    EXPECT(reserved > 3 * MIB && reserved <= 12 * MIB);
    EXPECT_OK(checked_sum(me.comm, 8 * MIB));
    EXPECT(arena_bytes() == reserved);
    EXPECT_OK(flocc_barrier(me.comm));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("hundreds of parts take no descriptor and under 64 KiB each, and give it back") {
  const Outcome outcome = Job(3).run([](Rank &me) {
    const size_t shared = arena_bytes(), own = mallinfo2().uordblks;
    const size_t descriptors = open_descriptors().size();
    EXPECT_OK(flocc_barrier(me.comm));
    std::vector<flocc_comm *> parts(300);
    for (size_t i = 0; i < parts.size(); i++) {
      EXPECT_OK(flocc_split(me.comm, static_cast<int>(i % 3) == me.rank, 0, &parts[i]));
    }
    EXPECT(open_descriptors().size() == descriptors);
    EXPECT((arena_bytes() - shared) / 3 + mallinfo2().uordblks - own < parts.size() * 64 * 1024);
    EXPECT_OK(flocc_barrier(me.comm));
    for (size_t i = 0; i < parts.size(); i++) {
      EXPECT_OK(checked_sum(parts[i], i % 10 == 0 ? 20000 : 1));
      EXPECT_OK(flocc_destroy(parts[i]));
    }
    EXPECT_OK(flocc_barrier(me.comm));
    EXPECT(arena_bytes() < shared + MIB);
    EXPECT_OK(flocc_barrier(me.comm));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("the last rank to destroy a communicator gives back the others' memory too") {
  const bool others_die = GENERATE(false, true);
  CAPTURE(others_die);
  const Outcome outcome = Job(3).run([&](Rank &me) {
    const size_t before = arena_bytes();
    EXPECT_OK(flocc_barrier(me.comm));
    std::vector<flocc_comm *> parts(others_die ? 10 : 100);
    for (flocc_comm *&part : parts) {
      EXPECT_OK(flocc_split(me.comm, 0, 0, &part));
      EXPECT_OK(checked_sum(part, MIB / 4));
    }
    EXPECT(arena_bytes() > before + parts.size() * 3 * MIB);
    EXPECT_OK(flocc_barrier(me.comm));
    if (me.rank != 0) {
      if (others_die) _exit(0);
      for (flocc_comm *part : parts) EXPECT_OK(flocc_destroy(part));
      for (int i = 0; i < 2; i++) EXPECT_OK(flocc_barrier(me.comm));
      return;
    }
    EXPECT((flocc_barrier(me.comm) == FLOCC_OK) != others_die);
    for (int lost = 0; others_die && lost < 2; usleep(1000)) {
      EXPECT_OK(flocc_lost_ranks(me.comm, nullptr, 0, &lost));
    }
    for (flocc_comm *part : parts) EXPECT_OK(flocc_destroy(part));
    EXPECT(arena_bytes() <= before + parts.size() * 2 * 8192);
    if (!others_die) EXPECT_OK(flocc_barrier(me.comm));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("thousands of arena buffers take no mappings, and give their memory back") {
  const Outcome outcome = Job(2).run([](Rank &me) {
    const size_t bytes = arena_bytes();
    std::vector<void *> buffers(4000);
    for (void *&buffer : buffers) EXPECT_OK(flocc_alloc(me.comm, 1, &buffer));
    EXPECT(arena_mappings() > 0 && arena_mappings() <= 4);  // segments of 16, 16, 32 and 64 MiB
    for (void *buffer : buffers) EXPECT_OK(flocc_free(buffer));
    EXPECT_OK(flocc_barrier(me.comm));
    EXPECT(arena_bytes() < bytes + MIB);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("communicators that one rank has no memory for cost the others none") {
  const Outcome outcome = Job(2).run([](Rank &me) {
    const int both[] = {0, 1};
    flocc_comm *first = nullptr, *next = nullptr;
    EXPECT_OK(flocc_create_group(me.comm, both, 2, 0, &first));
    if (me.rank == 1) set_limit(RLIMIT_FSIZE, 4096);
    const size_t before = arena_bytes();
    for (int turn = 0; turn < 100; turn++) {
      EXPECT_ERROR(flocc_split(me.comm, 0, 0, &next), FLOCC_ERR_NO_MEMORY, "on rank 1");
      EXPECT_ERROR(flocc_create_group(me.comm, both, 2, 0, &next), FLOCC_ERR_NO_MEMORY,
                   "on rank 1");
    }
    EXPECT(arena_bytes() < before + MIB);
    EXPECT_OK(flocc_barrier(first));
    EXPECT_OK(flocc_destroy(first));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a large reduction reads arena buffers where they lie") {
  constexpr size_t BYTES = 64 * MIB;
  static const char *buffers[2];
  static std::atomic<size_t> read_in_place;
  const auto take_last = [](void * /*context*/, void *left, const void *right, size_t count) {
    memcpy(left, right, count);
    if (right >= buffers[1] && right < buffers[1] + BYTES) read_in_place += count;
  };
  const Outcome outcome = Job(2).threads().run([&](Rank &me) {
    void *send = nullptr;
    flocc_op op = 0;
    std::vector<char> recv(BYTES);
    EXPECT_OK(flocc_alloc(me.comm, BYTES, &send));
    buffers[me.rank] = static_cast<char *>(send);
    EXPECT_OK(flocc_op_create(me.comm, "last", 1, 0, take_last, nullptr, &op));
    EXPECT_OK(flocc_allreduce(send, recv.data(), BYTES, FLOCC_U8, op, me.comm));
    EXPECT(read_in_place == BYTES);
    EXPECT_OK(flocc_free(send));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a container that refuses NUMA calls or process_vm_readv changes no result") {
  const auto confine = [](Rank &me) {
    for (const unsigned number : {SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy}) {
      refuse_syscall(number);
    }
    if (me.rank == 1) refuse_syscall(SYS_process_vm_readv);
  };
  const Outcome outcome =
      Job(2).env("FLOCC_RULES_BROADCAST", "direct").before(confine).run([](Rank &me) {
        std::vector<int32_t> data(4 * MIB, me.rank + 1);
        EXPECT_OK(flocc_broadcast(data.data(), data.size(), FLOCC_I32, 0, me.comm));
        EXPECT(data == std::vector<int32_t>(data.size(), 1));
      });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("one rank's shortage of memory fails flocc_alloc on all, naming the limit") {
  const Outcome outcome = Job(2).run([](Rank &me) {
    void *buffer = nullptr;
    const auto alloc = [&](size_t bytes) {
      return flocc_alloc(me.comm, me.rank == 1 ? bytes : 1, &buffer);
    };
    EXPECT_ERROR(alloc(size_t{1} << 42), FLOCC_ERR_NO_MEMORY, "MemAvailable");
    EXPECT(error_says("alloc failed on rank 1") && buffer == nullptr);
    if (me.rank == 1) set_limit(RLIMIT_FSIZE, 32 * MIB);
    EXPECT_ERROR(alloc(64 * MIB), FLOCC_ERR_NO_MEMORY, "RLIMIT_FSIZE");
    if (me.rank == 1) set_limit(RLIMIT_AS, 512 * MIB);
    EXPECT_ERROR(alloc(600 * MIB), FLOCC_ERR_NO_MEMORY, "RLIMIT_AS");
    EXPECT_OK(checked_sum(me.comm));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a limit that stops one rank's flocc_init is named on all") {
  const auto resource = GENERATE(RLIMIT_FSIZE, RLIMIT_NOFILE);
  const Outcome outcome = Job(3).run_bare([&](Rank &me) {
    if (me.rank == 2)
      set_limit(resource, resource == RLIMIT_FSIZE ? MIB : open_descriptors().size() + 2);
    EXPECT(me.init() != FLOCC_OK);
    EXPECT(error_says(resource == RLIMIT_FSIZE ? "RLIMIT_FSIZE" : "RLIMIT_NOFILE"));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a cgroup's memory limit is an error, not a visit from the OOM killer") {
  std::string line;
  for (std::ifstream cgroups("/proc/self/cgroup");
       std::getline(cgroups, line) && line.find(":memory:") == std::string::npos;) {
  }
  const bool first_version = !line.empty();
  const fs::path parent =
      first_version ? "/sys/fs/cgroup/memory" + line.substr(line.find('/')) : "/sys/fs/cgroup";
  const fs::path cgroup = parent / unique_name();
  const char *limit = first_version ? "memory.limit_in_bytes" : "memory.max";
  std::error_code refused;
  const bool made = fs::create_directory(cgroup, refused) && std::ofstream(cgroup / limit)
                                                                 << 128 * MIB << std::flush;
  if (!made) fs::remove(cgroup, refused);
  if (!available(made, "root, to make a memory cgroup")) return;
  const auto enter = [&](Rank & /*me*/) { std::ofstream(cgroup / "cgroup.procs") << getpid(); };
  const Outcome outcome = Job(2).before(enter).run([&](Rank &me) {
    void *buffer = nullptr;
    EXPECT_ERROR(flocc_alloc(me.comm, 90 * MIB, &buffer), FLOCC_ERR_NO_MEMORY, limit);
    EXPECT_OK(checked_sum(me.comm));
  });
  fs::remove(cgroup);
  REQUIRE(outcome.problems() == "");
}
