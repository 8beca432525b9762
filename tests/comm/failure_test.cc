#include <sys/resource.h>
#include <sys/wait.h>

#include <catch2/catch.hpp>
#include <thread>

#include "tests/comm/helpers.h"

using namespace support;

namespace {

std::vector<int> lost_ranks(flocc_comm *comm) {
  std::vector<int> ranks(flocc_size(comm));
  int count = 0;
  EXPECT_OK(flocc_lost_ranks(comm, ranks.data(), flocc_size(comm), &count));
  ranks.resize(count);
  return ranks;
}

const Environment RUN_AHEAD = {{"FLOCC_RUNTIME_RUN_AHEAD", "true"}};

// A broadcast whose result is checked whenever it claims success.
flocc_status checked_broadcast(flocc_comm *comm, size_t count, int root, int32_t value) {
  std::vector<int32_t> data(count, flocc_rank(comm) == root ? value : -1);
  const flocc_status status = flocc_broadcast(data.data(), count, FLOCC_I32, root, comm);
  EXPECT(status != FLOCC_OK || data == std::vector<int32_t>(count, value));
  return status;
}

}  // namespace

TEST_CASE("survivors learn within a second which rank died, however it did") {
  enum Death { KILLED, EXITS, LEAVES_A_CHILD };
  const Death death = GENERATE(KILLED, EXITS, LEAVES_A_CHILD);
  const int victim = death == EXITS ? 0 : 2;
  Shared<std::atomic<double>> died_at;
  Shared<std::atomic<int>> returned;
  const Outcome outcome = Job(4).env(GENERATE(from_range(layouts()))).run([&](Rank &me) {
    EXPECT_OK(checked_sum(me.comm, 50000));
    ++*returned;
    if (me.rank == victim) {
      EXPECT(eventually([&] { return *returned == me.size; }));
      if (death == LEAVES_A_CHILD && fork() == 0) sleep_forever();
      usleep(50000);
      *died_at = now();
      if (death == EXITS) _exit(0);
      raise(SIGKILL);
    }
    const std::string named = "rank " + std::to_string(victim) + " is lost";
    EXPECT_ERROR(checked_sum(me.comm, 50000), FLOCC_ERR_PEER_LOST, named);
    EXPECT(now() - *died_at < 1);
    EXPECT_ERROR(flocc_barrier(me.comm), FLOCC_ERR_PEER_LOST, named);
    EXPECT(eventually([&] { return lost_ranks(me.comm) == std::vector<int>{victim}; }));
  });
  REQUIRE(outcome.problems({victim}) == "");
}

TEST_CASE("a death fails a split, and spares the parts that the dead rank is not in") {
  Shared<std::atomic<int>> returned;
  const Outcome outcome = Job(3).env(GENERATE(from_range(layouts()))).run([&](Rank &me) {
    flocc_comm *pair = nullptr, *never = nullptr;
    EXPECT_OK(flocc_split(me.comm, me.rank == 1 ? -1 : 0, 0, &pair));
    EXPECT_OK(flocc_barrier(me.comm));
    ++*returned;
    if (me.rank == 1) {
      EXPECT(eventually([&] { return *returned == me.size; }));
      usleep(50000);
      raise(SIGKILL);
    }
    EXPECT_ERROR(flocc_split(me.comm, 0, 0, &never), FLOCC_ERR_PEER_LOST, "rank 1 is lost");
    EXPECT(never == nullptr);
    if (me.rank == 0) usleep(200000);  // long enough for the other to look for the dead
    EXPECT_OK(checked_sum(pair, 50000));
    EXPECT_OK(flocc_destroy(pair));
  });
  REQUIRE(outcome.problems({1}) == "");
}

TEST_CASE("a forked child that cleans up and exits harms nothing") {
  const Outcome outcome = Job(2).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    void *buffer = nullptr;
    EXPECT_OK(flocc_alloc(me.comm, 4096, &buffer));
    *static_cast<int *>(buffer) = 7;
    const pid_t child = fork();
    if (child == 0) {
      EXPECT_ERROR(flocc_barrier(me.comm), FLOCC_ERR_ARGUMENT, "forked child");
      _exit(flocc_free(buffer) != FLOCC_OK || flocc_destroy(me.comm) != FLOCC_OK);
    }
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    if (me.rank == 0) usleep(200000);
    EXPECT_OK(checked_sum(me.comm));
    EXPECT(*static_cast<int *>(buffer) == 7);
    EXPECT_OK(flocc_free(buffer));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a call that a finished rank never made fails within a second, and is no death") {
  const Outcome outcome = Job(3).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    EXPECT_OK(flocc_barrier(me.comm));
    if (me.rank == 2) return;
    const double start = now();
    EXPECT_ERROR(checked_sum(me.comm), FLOCC_ERR_MISMATCH,
                 "rank 2, which destroyed the communicator after 1 collective call, and so never "
                 "made call 2, allreduce(1 x i32, sum)");
    EXPECT(now() - start < 1);
    EXPECT(lost_ranks(me.comm).empty());
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a timeout names the missing ranks and the call each last entered") {
  const bool polls = GENERATE(false, true);
  Shared<std::atomic<int>> timed_out;
  Job job(4);
  job.env(GENERATE(from_range(layouts()))).env("FLOCC_RUNTIME_TIMEOUT", "1s");
  const Outcome outcome = job.run([&](Rank &me) {
    EXPECT_OK(checked_sum(me.comm, 5));
    if (me.rank % 2 == 1) {
      EXPECT(eventually([&] { return *timed_out == 2; }));
      return;
    }
    flocc_request *request = nullptr;
    flocc_status status = polls ? flocc_ibarrier(me.comm, &request) : flocc_barrier(me.comm);
    for (int done = !polls; !done; usleep(1000)) status = flocc_test(request, &done, nullptr);
    EXPECT_ERROR(status, FLOCC_ERR_TIMEOUT,
                 "in call 2, barrier(), waiting for rank 1 (last entered call 1, allreduce(5 x "
                 "i32, sum)), rank 3 (last entered call 1,");
    ++*timed_out;
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("time spent computing beside a request does not count towards its deadline") {
  const Outcome outcome = Job(2).env("FLOCC_RUNTIME_TIMEOUT", "1s").run([](Rank &me) {
    flocc_request *request = nullptr;
    int done = 0;
    if (me.rank == 0) {
      EXPECT_OK(flocc_ibarrier(me.comm, &request));
      EXPECT_OK(flocc_test(request, &done, nullptr));
    }
    sleep_for(me.rank == 0 ? 1.1 : 1.3);
    EXPECT_OK(me.rank == 0 ? flocc_wait(request, nullptr) : flocc_barrier(me.comm));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a timeout names a rank that stopped inside the call") {
  Job job(3);
  job.env("FLOCC_RUNTIME_TIMEOUT", "1s").start([](Rank &me) {
    std::vector<float> data(1 << 20);
    flocc_request *request = nullptr;
    if (me.rank != 1) usleep(100000);
    EXPECT_OK(flocc_iallreduce(data.data(), data.data(), data.size(), FLOCC_F32, FLOCC_SUM, me.comm,
                               &request));
    if (me.rank == 1) raise(SIGSTOP);
    EXPECT_ERROR(flocc_wait(request, nullptr), FLOCC_ERR_TIMEOUT,
                 "waiting for rank 1 (last entered call 1, allreduce(1048576 x f32, sum))");
    EXPECT(!error_says("), rank"));
  });
  CHECK(eventually([&] { return job.ended(0) && job.ended(2); }));
  job.kill(1);
  REQUIRE(job.wait().problems({1}) == "");
}

TEST_CASE("abort from another thread releases every rank, and buffers outlive it") {
  const Outcome outcome = Job(3).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    void *buffer = nullptr;
    EXPECT_OK(flocc_alloc(me.comm, 4096, &buffer));
    std::thread aborter([&] {
      usleep(100000);
      if (me.rank == 1) EXPECT_OK(flocc_abort(me.comm));
    });
    int value = 0;
    EXPECT_ERROR(me.rank == 2 ? flocc_recv(&value, 1, FLOCC_I32, 0, 0, me.comm, nullptr)
                              : flocc_barrier(me.comm),
                 FLOCC_ERR_ABORTED, "rank 1 aborted the communicator");
    aborter.join();
    flocc_request *request = nullptr;
    EXPECT_STATUS(flocc_ibarrier(me.comm, &request), FLOCC_ERR_ABORTED);
    EXPECT_OK(flocc_destroy(std::exchange(me.comm, nullptr)));
    static_cast<char *>(buffer)[4095] = 1;
    EXPECT_OK(flocc_free(buffer));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a wait hook runs during a wait, and can end it") {
  const uint32_t interval = GENERATE(0, 1000);
  const Outcome outcome = Job(2).run([&](Rank &me) {
    int calls = 0, value = 0;
    if (me.rank == 1) {
      EXPECT_ERROR(flocc_recv(&value, 1, FLOCC_I32, 0, 0, me.comm, nullptr), FLOCC_ERR_ABORTED,
                   "rank 0 was interrupted");
      return;
    }
    const auto hook = [](void *count) -> int { return ++*static_cast<int *>(count) == 20; };
    EXPECT_OK(flocc_set_wait_hook(me.comm, hook, &calls, interval));
    EXPECT_STATUS(flocc_barrier(me.comm), FLOCC_ERR_ABORTED);
    EXPECT(calls == 20);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a rank that gives up while its buffer is being read fails the reader too") {
  constexpr size_t COUNT = 1 << 18;
  Shared<std::atomic<int>> stage;
  const Outcome outcome =
      Job(2)
          .env("FLOCC_RULES_BROADCAST", "direct")
          .env("FLOCC_SHM_CHUNK_SIZE", "1MiB")
          .run([&](Rank &me) {
            void *memory = nullptr;
            EXPECT_OK(flocc_alloc(me.comm, COUNT * 4, &memory));
            auto *data = static_cast<int32_t *>(memory);
            EXPECT_OK(flocc_broadcast(data, COUNT, FLOCC_I32, 0, me.comm));
            flocc_request *request = nullptr;
            int done = 0;
            // The reader raises its first flag only, and the root both of its own.
            EXPECT(eventually([&] { return *stage == 1 - me.rank; }));
            EXPECT_OK(flocc_ibroadcast(data, COUNT, FLOCC_I32, 0, me.comm, &request));
            if (me.rank == 0) {
              EXPECT_OK(flocc_test(request, &done, nullptr));
              EXPECT_OK(flocc_abort(me.comm));
              EXPECT_STATUS(flocc_wait(request, nullptr), FLOCC_ERR_ABORTED);
              std::fill_n(data, COUNT, -1);
            }
            ++*stage;
            EXPECT(eventually([&] { return *stage == 2; }));
            if (me.rank == 1) EXPECT_STATUS(flocc_wait(request, nullptr), FLOCC_ERR_ABORTED);
            EXPECT_OK(flocc_free(memory));
          });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a root runs 128 calls ahead and no further, and then says whom it waits for") {
  Shared<std::atomic<bool>> done;
  const Outcome outcome = Job(GENERATE(2, 10)).env(RUN_AHEAD).run([&](Rank &me) {
    if (me.rank != 1) {
      EXPECT(eventually([&] { return done->load(); }));
      return;
    }
    EXPECT_OK(flocc_set_timeout(me.comm, 200));
    for (int i = 0; i < 128; i++) EXPECT_OK(checked_broadcast(me.comm, 100, 1, i));
    EXPECT_ERROR(
        checked_broadcast(me.comm, 100, 1, 0), FLOCC_ERR_TIMEOUT,
        "call 129, broadcast(100 x i32, root 1), waiting for rank 0 (has entered no call)");
    *done = true;
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("what a rank sent ahead outlives its destroy, exit or shrink") {
  enum Ending { DESTROYS, EXITS, SHRINKS };
  const Ending ending = GENERATE(DESTROYS, EXITS, SHRINKS);
  Shared<std::atomic<int>> turn;
  const Outcome outcome = Job(GENERATE(3, 10)).env(RUN_AHEAD).run([&](Rank &me) {
    EXPECT(eventually([&] { return *turn == me.rank; }));
    if (me.rank == 1) sleep_for(0.06);
    for (const size_t count : {0, 2, 1000, 8192, 8192})
      EXPECT_OK(checked_broadcast(me.comm, count, 0, static_cast<int32_t>(count)));
    int32_t own = me.rank;
    std::vector<int32_t> all(me.size);
    EXPECT_OK(flocc_gather(&own, all.data(), 1, FLOCC_I32, me.size - 1, me.comm));
    for (int rank = 0; me.rank == me.size - 1 && rank < me.size; rank++) EXPECT(all[rank] == rank);
    ++*turn;
    if (me.rank == 0 && ending == EXITS) _exit(0);
    if (ending == SHRINKS) {
      flocc_comm *rest = nullptr;
      EXPECT_OK(flocc_shrink(me.comm, nullptr, 0, &rest));
      EXPECT_OK(checked_broadcast(rest, 5, 1, 7));
      EXPECT_OK(flocc_destroy(rest));
    }
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("ranks that run ahead learn which call differed, and accept no data from it") {
  using Call = std::function<flocc_status(flocc_comm *)>;
  static int32_t out[64], in[64];
  const auto [odd, sentence] = GENERATE(table<Call, std::string>({
      {[](flocc_comm *comm) { return checked_broadcast(comm, 3, 0, -2); },
       "broadcast(3 x i32, root 0)"},
      {[](flocc_comm *comm) { return checked_broadcast(comm, 2, 1, -2); },
       "broadcast(2 x i32, root 1)"},
      {[](flocc_comm *comm) { return checked_broadcast(comm, 99999, 0, -2); }, "broadcast(99999 x"},
      {[](flocc_comm *comm) { return flocc_reduce(out, in, 2, FLOCC_I32, FLOCC_SUM, 0, comm); },
       "reduce(2 x"},
      {flocc_barrier, "barrier()"},
      {[](flocc_comm *comm) {
         EXPECT_STATUS(flocc_broadcast(nullptr, 2, FLOCC_I32, 0, comm), FLOCC_ERR_ARGUMENT);
         return FLOCC_OK;
       },
       "rank 1 had that call rejected"},
  }));
  const int root_afterwards = GENERATE(0, 1, -1);  // -1: a barrier
  const int size = GENERATE(2, 10);
  CAPTURE(sentence, root_afterwards, size);
  const Outcome outcome =
      Job(size).env(RUN_AHEAD).run([&, odd = odd, sentence = sentence](Rank &me) {
        flocc_status status = checked_broadcast(me.comm, 1, 1, 5);
        if (status == FLOCC_OK)
          status = me.rank == 1 ? odd(me.comm) : checked_broadcast(me.comm, 2, 0, 6);
        for (int i = 0; status == FLOCC_OK && i < (root_afterwards < 0 ? 1 : 128); i++) {
          status = root_afterwards < 0 ? flocc_barrier(me.comm)
                                       : checked_broadcast(me.comm, 2, root_afterwards, i);
        }
        EXPECT_ERROR(status, FLOCC_ERR_MISMATCH, "call 2 differs");
        EXPECT(error_says(sentence) && error_says("broadcast(2 x i32, root 0)"));
      });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("the last destroy reports calls that ran ahead and differed") {
  Shared<std::atomic<bool>> gone;
  const Outcome outcome = Job(2).env(RUN_AHEAD).run([&](Rank &me) {
    if (me.rank == 1) EXPECT(eventually([&] { return gone->load(); }));
    EXPECT_OK(checked_broadcast(me.comm, 1, me.rank, 0));
    const flocc_status status = flocc_destroy(std::exchange(me.comm, nullptr));
    *gone = true;
    EXPECT_ERROR(status, me.rank ? FLOCC_ERR_MISMATCH : FLOCC_OK, me.rank ? "call 1 differs" : "");
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("the last destroy reports a call that ran ahead and that another rank never made") {
  const int last = GENERATE(0, 1);
  const bool rejected = GENERATE(false, true);
  Shared<std::atomic<bool>> gone;
  const Outcome outcome = Job(2).env(RUN_AHEAD).run([&](Rank &me) {
    EXPECT_OK(checked_sum(me.comm));
    if (me.rank == last) EXPECT(eventually([&] { return gone->load(); }));
    if (me.rank == 0) EXPECT_OK(checked_broadcast(me.comm, 1, 0, 0));
    if (me.rank == 1 && rejected)
      EXPECT_STATUS(flocc_broadcast(nullptr, 1, FLOCC_I32, 0, me.comm), FLOCC_ERR_ARGUMENT);
    const flocc_status status = flocc_destroy(std::exchange(me.comm, nullptr));
    *gone = true;
    if (me.rank != last) return EXPECT_OK(status);
    EXPECT_ERROR(status, FLOCC_ERR_MISMATCH,
                 "call 2 differs: rank 0 called broadcast(1 x i32, root 0), but rank 1 destroyed");
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("calls go on when a rank has no memory for the staging that lent threads ask for") {
  const auto parallel_for = [](void *, size_t count, flocc_task_fn function, void *task) {
    for (size_t i = 0; i < count; i++) function(task, i);
  };
  const Outcome outcome =
      Job(GENERATE(2, 3, 10)).env("FLOCC_SHM_STAGING_SIZE", "1MiB").run([&](Rank &me) {
        if (me.rank == 0) EXPECT_OK(flocc_set_parallel_for(me.comm, parallel_for, nullptr, 96));
        EXPECT_OK(checked_sum(me.comm, 1 << 14));
        // All that the arena holds so far lies below this, and no extent of that size can.
        const rlimit limit = {16 << 20, 16 << 20};
        if (me.rank == 1) EXPECT(setrlimit(RLIMIT_FSIZE, &limit) == 0);
        for (const size_t count : {1 << 21, 1 << 14, 1 << 21})
          EXPECT_OK(checked_sum(me.comm, count, 3));
      });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("lent threads are inherited, may call flocc, and serve only blocking calls") {
  struct Lender {
    flocc_comm *comm;
    int forks;
  };
  const auto parallel_for = [](void *context, size_t count, flocc_task_fn function, void *task) {
    Lender &lender = *static_cast<Lender *>(context);
    lender.forks++;
    std::thread([&] {
      int found = 0;  // this takes the lock that all threads share
      EXPECT_OK(flocc_iprobe(FLOCC_ANY_SOURCE, 0, lender.comm, &found, nullptr, nullptr));
      for (size_t i = 0; i < count; i++) function(task, i);
    }).join();
  };
  const Outcome outcome = Job(2).run([&](Rank &me) {
    Lender lender = {me.comm, 0};
    EXPECT_ERROR(flocc_set_parallel_for(me.comm, parallel_for, &lender, 0), FLOCC_ERR_ARGUMENT,
                 "1 thread or more");
    EXPECT_OK(flocc_set_parallel_for(me.comm, parallel_for, &lender, 4));
    flocc_comm *part = nullptr;
    EXPECT_OK(flocc_split(me.comm, 0, 0, &part));
    EXPECT_OK(checked_sum(part, 1 << 20));
    EXPECT(std::exchange(lender.forks, 0) > 0);
    std::vector<int32_t> data(1 << 20);
    flocc_request *request = nullptr;
    EXPECT_OK(flocc_ibroadcast(data.data(), data.size(), FLOCC_I32, 0, part, &request));
    EXPECT_OK(flocc_wait(request, nullptr));
    EXPECT_OK(checked_sum(part, 1000));
    EXPECT_OK(flocc_set_parallel_for(part, nullptr, nullptr, 0));
    EXPECT_OK(checked_sum(part, 1 << 20));
    EXPECT(lender.forks == 0);
    EXPECT_OK(flocc_destroy(part));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("an abort while lent threads work ends the call") {
  const auto parallel_for = [](void *comm, size_t count, flocc_task_fn function, void *task) {
    std::thread([&] { EXPECT_OK(flocc_abort(static_cast<flocc_comm *>(comm))); }).join();
    for (size_t i = 0; i < count; i++) function(task, i);
  };
  const Outcome outcome =
      Job(2)
          .env(GENERATE(from_range(layouts())))
          .env("FLOCC_NET_CHUNK_SIZE", "1MiB")
          .run([&](Rank &me) {
            if (me.rank == 0) EXPECT_OK(flocc_set_parallel_for(me.comm, parallel_for, me.comm, 4));
            flocc_status status = FLOCC_OK;
            for (int i = 0; i < 2 && status == FLOCC_OK; i++)
              status = checked_sum(me.comm, 1 << 20);
            EXPECT_ERROR(status, FLOCC_ERR_ABORTED, "rank 0 aborted");
          });
  REQUIRE(outcome.problems() == "");
}
