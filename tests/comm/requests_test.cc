#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <random>
#include <thread>

#include "tests/comm/helpers.h"

extern "C" {
#include "tests/comm/sleeper.h"
}

using namespace support;

TEST_CASE("many requests on several communicators complete in whatever order they are awaited") {
  Job job(3);
  job.env(GENERATE(from_range(layouts()))).threads(GENERATE(false, true));
  job.env("FLOCC_RUNTIME_PROGRESS_THREAD", GENERATE("false", "true"));
  const Outcome outcome = job.run([](Rank &me) {
    flocc_comm *comms[] = {me.comm, nullptr, nullptr};
    EXPECT_OK(flocc_split(me.comm, 0, -me.rank, &comms[1]));
    EXPECT_OK(flocc_split(me.comm, 0, 0, &comms[2]));
    constexpr int EACH = 20;
    std::vector<std::vector<int32_t>> data(size_t{3} * EACH);
    std::vector<flocc_request *> requests(data.size());
    // Each rank interleaves the communicators in its own way.
    for (int turn = 0; turn < 3 * EACH; turn++) {
      const int comm = (turn / EACH + me.rank) % 3, index = comm * EACH + turn % EACH;
      data[index].assign(index % 4 == 0 ? 20000 : 3, index + me.rank);
      EXPECT_OK(flocc_iallreduce(data[index].data(), data[index].data(), data[index].size(),
                                 FLOCC_I32, FLOCC_SUM, comms[comm], &requests[index]));
    }
    EXPECT_OK(checked_sum(comms[1]));  // a blocking call takes its place behind them
    std::shuffle(requests.begin(), requests.end(), std::mt19937(me.rank));
    for (int done = 0; !done;) EXPECT_OK(flocc_test(requests.back(), &done, nullptr));
    requests.back() = nullptr;
    EXPECT_OK(flocc_waitall(requests.data(), requests.size(), nullptr));
    for (int index = 0; index < 3 * EACH; index++) {
      EXPECT(data[index] == std::vector<int32_t>(data[index].size(), 3 * index + 3));
    }
    EXPECT_OK(flocc_destroy(comms[1]));
    EXPECT_OK(flocc_destroy(comms[2]));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("the progress thread completes a request whose rank never calls in") {
  Shared<std::atomic<bool>> peer_done;
  Job job(2);
  job.env(GENERATE(from_range(layouts()))).env("FLOCC_RUNTIME_PROGRESS_THREAD", "true");
  const Outcome outcome = job.run([&](Rank &me) {
    std::vector<int32_t> data(1 << 20, 1);
    flocc_request *request = nullptr;
    EXPECT_OK(flocc_iallreduce(data.data(), data.data(), data.size(), FLOCC_I32, FLOCC_SUM, me.comm,
                               &request));
    EXPECT(me.rank == 1 || eventually([&] { return peer_done->load(); }));
    EXPECT_OK(flocc_wait(request, nullptr));
    *peer_done = true;
    EXPECT(data == std::vector<int32_t>(data.size(), 2));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("the progress thread takes up the other requests when a long wait has ended") {
  Shared<std::atomic<int>> stage;
  const Outcome outcome = Job(2).env("FLOCC_RUNTIME_PROGRESS_THREAD", "true").run([&](Rank &me) {
    std::vector<int32_t> first(1 << 20, 1), second(first);
    const auto start = [&](std::vector<int32_t> &values) {
      flocc_request *request = nullptr;
      EXPECT_OK(flocc_iallreduce(values.data(), values.data(), values.size(), FLOCC_I32, FLOCC_SUM,
                                 me.comm, &request));
      return request;
    };
    if (me.rank == 0) {
      flocc_request *requests[] = {start(first), start(second)};
      EXPECT_OK(flocc_wait(requests[0], nullptr));
      *stage = 1;
      EXPECT(eventually([&] { return *stage == 2; }));
      EXPECT_OK(flocc_wait(requests[1], nullptr));
    } else {
      sleep_for(0.1);  // in which rank 0's thread stands back
      EXPECT_OK(flocc_wait(start(first), nullptr));
      EXPECT(eventually([&] { return *stage == 1; }));
      EXPECT_OK(flocc_wait(start(second), nullptr));
      *stage = 2;
    }
    EXPECT(first.back() == 2 && second.back() == 2);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("the progress thread goes on while a waiting caller is held up in its hook") {
  const bool any = GENERATE(false, true);
  Shared<std::atomic<int>> stage;
  const Outcome outcome = Job(2).env("FLOCC_RUNTIME_PROGRESS_THREAD", "true").run([&](Rank &me) {
    const flocc_wait_hook_fn hook = [](void *context) -> int {
      std::atomic<int> &at = *static_cast<std::atomic<int> *>(context);
      at = 1;
      return !eventually([&] { return at == 2; });
    };
    if (me.rank == 0) EXPECT_OK(flocc_set_wait_hook(me.comm, hook, &*stage, 60000000));
    EXPECT(me.rank == 0 || eventually([&] { return *stage == 1; }));
    std::vector<int32_t> data(1 << 20, 1);
    flocc_request *request = nullptr;
    size_t index = 0;
    EXPECT_OK(flocc_iallreduce(data.data(), data.data(), data.size(), FLOCC_I32, FLOCC_SUM, me.comm,
                               &request));
    EXPECT_OK(any ? flocc_waitany(&request, 1, &index, nullptr) : flocc_wait(request, nullptr));
    *stage = 2;
    EXPECT(data == std::vector<int32_t>(data.size(), 2));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a new request wakes the caller for whom the progress thread stands back") {
  const Outcome outcome = Job(2).env("FLOCC_RUNTIME_PROGRESS_THREAD", "true").run([](Rank &me) {
    int values[10];
    flocc_request *requests[10];
    for (int i = 0; me.rank == 0 && i < 10; i++) {
      sleeper_begin(me.comm);
      sleep_for(0.001);  // from the second turn on, the thread is napping by now
      EXPECT_OK(flocc_irecv(&values[i], 1, FLOCC_I32, 1, 0, me.comm, &requests[i]));
      EXPECT(sleeper_end(me.comm));
    }
    EXPECT_OK(flocc_barrier(me.comm));
    for (int i = 0; i < 10; i++) {
      EXPECT_OK(me.rank == 0 ? flocc_wait(requests[i], nullptr)
                             : flocc_send(&i, 1, FLOCC_I32, 0, 0, me.comm));
    }
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a small request serves its peers with no thread, and holds up no later one") {
  const bool large_follows = GENERATE(false, true);
  Shared<std::atomic<int>> stage;
  Job job(2);
  job.env("FLOCC_RUNTIME_PROGRESS_THREAD", large_follows ? "true" : "false");
  const Outcome outcome = job.run([&](Rank &me) {
    std::vector<int32_t> small(2, 1), large(1 << 20, 1);
    flocc_request *requests[2] = {};
    EXPECT(me.rank == 0 || eventually([&] { return *stage == 1; }));
    EXPECT_OK(flocc_iallreduce(small.data(), small.data(), small.size(), FLOCC_I32, FLOCC_SUM,
                               me.comm, &requests[0]));
    if (large_follows) {
      EXPECT_OK(flocc_iallreduce(large.data(), large.data(), large.size(), FLOCC_I32, FLOCC_SUM,
                                 me.comm, &requests[1]));
    }
    if (me.rank == 0) {
      *stage = 1;
      EXPECT(eventually([&] { return *stage == 2; }));
    }
    EXPECT_OK(flocc_waitall(requests, 2, nullptr));
    *stage = 2;
    EXPECT(small[1] == 2 && large.back() == 1 + large_follows);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a small request that all have entered outlives a destroy, and a later abort") {
  const int aborter = GENERATE(-1, 0, 1);
  Shared<std::atomic<int>> stage;
  const Outcome outcome = Job(2).env("FLOCC_RUNTIME_PROGRESS_THREAD", "true").run([&](Rank &me) {
    flocc_comm *part = nullptr;
    flocc_request *request = nullptr;
    int32_t value = 1;
    EXPECT_OK(flocc_split(me.comm, 0, 0, &part));
    EXPECT(me.rank == 0 || eventually([&] { return *stage == 1; }));
    EXPECT_OK(flocc_iallreduce(&value, &value, 1, FLOCC_I32, FLOCC_SUM, part, &request));
    if (me.rank == 1) {
      EXPECT_OK(flocc_wait(request, nullptr));
      if (aborter == 1) EXPECT_OK(flocc_abort(part));
    }
    ++*stage;
    EXPECT(eventually([&] { return *stage == 2; }));
    if (aborter == 0 && me.rank == 0) EXPECT_OK(flocc_abort(part));
    if (aborter >= 0) EXPECT_STATUS(flocc_barrier(part), FLOCC_ERR_ABORTED);
    EXPECT_OK(flocc_destroy(part));
    if (me.rank == 0) EXPECT_OK(flocc_wait(request, nullptr));
    EXPECT(value == 2);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a small request that all have entered leaves the next call its lent threads") {
  Shared<std::atomic<int>> stage;
  const Outcome outcome = Job(2).run([&](Rank &me) {
    int forks = 0;
    const auto in_turn = [](void *context, size_t count, flocc_task_fn function, void *task) {
      ++*static_cast<int *>(context);
      for (size_t i = 0; i < count; i++) function(task, i);
    };
    EXPECT_OK(flocc_set_parallel_for(me.comm, in_turn, &forks, 4));
    EXPECT_OK(checked_sum(me.comm, 1 << 20));
    flocc_request *request = nullptr;
    int32_t value = 1;
    EXPECT(eventually([&] { return *stage == me.rank; }));
    EXPECT_OK(flocc_iallreduce(&value, &value, 1, FLOCC_I32, FLOCC_SUM, me.comm, &request));
    ++*stage;
    EXPECT(eventually([&] { return *stage == 2; }));
    forks = 0;
    EXPECT_OK(checked_sum(me.comm, 1 << 20));
    EXPECT(forks > 0);
    EXPECT_OK(flocc_wait(request, nullptr));
    EXPECT(value == 2);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("threads use different communicators at once") {
  Job job(2);
  job.env(GENERATE(from_range(layouts()))).threads(GENERATE(false, true));
  const Outcome outcome = job.run([](Rank &me) {
    std::vector<std::thread> threads;
    for (int index = 0; index < 3; index++) {
      flocc_comm *part = nullptr;
      EXPECT_OK(flocc_split(me.comm, 0, 0, &part));
      threads.emplace_back([=] {
        for (int call = 0; call < 30; call++) {
          flocc_request *request = nullptr;
          if (call % 3 == index) EXPECT_OK(flocc_ibarrier(part, &request));
          EXPECT_OK(checked_sum(part, call % 5 == 0 ? 10000 : 2, call));
          EXPECT_OK(flocc_waitall(&request, 1, nullptr));
        }
        EXPECT_OK(flocc_destroy(part));
      });
    }
    for (std::thread &thread : threads) thread.join();
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("requests may be awaited after destroy: those that had ended keep their result") {
  const Outcome outcome = Job(2).run([](Rank &me) {
    flocc_request *ended = nullptr, *running = nullptr;
    int value = 0;
    EXPECT_OK(flocc_ibarrier(me.comm, &ended));
    EXPECT_OK(flocc_barrier(me.comm));
    EXPECT_OK(flocc_irecv(&value, 1, FLOCC_I32, 1 - me.rank, 0, me.comm, &running));
    EXPECT_OK(flocc_destroy(std::exchange(me.comm, nullptr)));
    EXPECT_OK(flocc_wait(ended, nullptr));
    EXPECT_ERROR(flocc_wait(running, nullptr), FLOCC_ERR_ABORTED, "destroyed");
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("ranks on the short path meet ranks on the scheduled one") {
  const auto mix = [](Rank &me) {
    setenv("FLOCC_RUNTIME_WAITING", me.rank % 2 ? "spin" : "sleep", 1);
  };
  const Outcome outcome = Job(GENERATE(2, 3, 8)).before(mix).run([](Rank &me) {
    for (const size_t count : {0, 1, 8, 9, 292, 293, 1024, 1025, 2048, 2049}) {
      EXPECT_OK(checked_sum(me.comm, count, static_cast<int32_t>(count)));
      EXPECT_OK(flocc_barrier(me.comm));
      const int32_t rank = me.rank;
      std::vector<int32_t> sums(count, rank + 1), before(count, -1);
      EXPECT_OK(flocc_exscan(sums.data(), before.data(), count, FLOCC_I32, FLOCC_SUM, me.comm));
      EXPECT(before == std::vector<int32_t>(count, rank ? rank * (rank + 1) / 2 : -1));
      EXPECT_OK(flocc_scan(sums.data(), sums.data(), count, FLOCC_I32, FLOCC_SUM, me.comm));
      EXPECT(sums == std::vector<int32_t>(count, (rank + 1) * (rank + 2) / 2));
    }
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("destroy does not wait for another communicator's traffic") {
  Shared<std::atomic<bool>> destroyed;
  const Outcome outcome = Job(2).run([&](Rank &me) {
    flocc_comm *part = nullptr;
    flocc_request *request = nullptr;
    std::vector<char> data(250000);
    EXPECT_OK(flocc_split(me.comm, 0, 0, &part));
    if (me.rank == 0) {
      EXPECT_OK(flocc_isend(data.data(), data.size(), FLOCC_U8, 1, 0, me.comm, &request));
    } else {
      EXPECT(eventually([&] { return destroyed->load(); }));
      EXPECT_OK(flocc_irecv(data.data(), data.size(), FLOCC_U8, 0, 0, me.comm, &request));
    }
    EXPECT_OK(flocc_destroy(part));
    *destroyed = true;
    EXPECT_OK(flocc_wait(request, nullptr));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("split orders by key and then by rank, and a part outlives its parent") {
  const Outcome outcome = Job(5).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    const int colors[] = {7, -1, 7, 3, 7}, keys[] = {5, 0, -2, 0, 5}, ranks[] = {1, -1, 0, 0, 2};
    flocc_comm *part = nullptr;
    EXPECT_OK(flocc_split(me.comm, colors[me.rank], keys[me.rank], &part));
    EXPECT(flocc_rank(part) == ranks[me.rank]);
    if (colors[me.rank] == 7) {
      EXPECT(flocc_size(part) == 3);
      EXPECT(flocc_translate_rank(part, 0, me.comm) == 2);
      EXPECT(flocc_translate_rank(me.comm, 3, part) == -1);
    }
    EXPECT_OK(flocc_destroy(std::exchange(me.comm, part)));
    if (part) EXPECT_OK(checked_sum(part, 30000));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a communicator has a timeout of its own, which later ones inherit") {
  Job job(2);
  job.env(GENERATE(from_range(layouts()))).env("FLOCC_RUNTIME_TIMEOUT", "1h").deadline(30);
  const Outcome outcome = job.run([](Rank &me) {
    const int both[] = {0, 1};
    flocc_comm *before = nullptr, *after[2] = {};
    EXPECT_STATUS(flocc_set_timeout(nullptr, 1), FLOCC_ERR_ARGUMENT);
    EXPECT_OK(flocc_split(me.comm, 0, 0, &before));
    EXPECT_OK(flocc_set_timeout(me.comm, 700));
    EXPECT_OK(flocc_split(me.comm, 0, 0, &after[0]));
    EXPECT_OK(flocc_create_group(me.comm, both, 2, 0, &after[1]));
    EXPECT_OK(flocc_set_timeout(me.comm, me.rank == 0 ? 0 : UINT64_MAX));
    for (int late = 0; late < 2; late++) {
      if (me.rank == late) {
        EXPECT_ERROR(flocc_barrier(after[late]), FLOCC_ERR_TIMEOUT,
                     "after 0.7 s (flocc_set_timeout)");
        usleep(300000);
      }
      EXPECT_OK(flocc_barrier(me.comm));
    }
    if (me.rank == 0) sleep(1);
    EXPECT_OK(flocc_barrier(before));
    for (flocc_comm *comm : {before, after[0], after[1]}) EXPECT_OK(flocc_destroy(comm));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a solver finds its pivot with MAXLOC, and its host's ranks with a split") {
  const bool shares = GENERATE(true, false);
  const Outcome outcome =
      Job(4).env("FLOCC_SHM_ENABLE", shares ? "true" : "false").run([&](Rank &me) {
        struct {
          double value;
          int32_t index;
        } pivots[] = {{me.rank % 2 * 7.5, 40 - me.rank},
                      {me.rank == 2 ? NAN : INFINITY, me.rank},
                      {me.rank == 0 ? -0.0 : 0.0, me.rank}};
        EXPECT_OK(flocc_allreduce(pivots, pivots, 3, FLOCC_F64_I32, FLOCC_MAXLOC, me.comm));
        EXPECT(pivots[0].value == 7.5 && pivots[0].index == 37);
        EXPECT(std::isnan(pivots[1].value) && pivots[1].index == 2);
        EXPECT(std::signbit(pivots[2].value) && pivots[2].index == 0);

        flocc_comm *part = nullptr;
        EXPECT_ERROR(flocc_split_by_host(nullptr, 0, &part), FLOCC_ERR_ARGUMENT, "NULL");
        EXPECT_ERROR(flocc_split_by_host(me.comm, 0, nullptr), FLOCC_ERR_ARGUMENT,
                     "split_by_host: part is NULL");
        EXPECT_OK(flocc_split_by_host(me.comm, -me.rank, &part));
        EXPECT(flocc_size(part) == (shares ? 4 : 1) &&
               flocc_rank(part) == (shares ? 3 - me.rank : 0));
        EXPECT_OK(checked_sum(part));
        EXPECT_OK(flocc_destroy(part));
        EXPECT_ERROR(me.rank == 0 ? flocc_split(me.comm, 0, 0, &part)
                                  : flocc_split_by_host(me.comm, 0, &part),
                     FLOCC_ERR_MISMATCH, "split_by_host()");
      });
  REQUIRE(outcome.problems() == "");
}
