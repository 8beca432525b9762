// flocc_shrink between real processes, over shared memory, loopback TCP and partitioned networks.
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <catch2/catch.hpp>
#include <cstring>
#include <fstream>
#include <random>

#include "tests/net/network.h"
#include "tests/support/command.h"
#include "tests/support/job.h"

extern "C" {
#include "tests/shrink/stopping_root.h"
}

using namespace support;
using net_test::Network;

namespace {

using Ranks = std::vector<int>;

// Runs the test case once for each link.
Environment each_link(const char *timeout = "30s") {
  const char *shm = GENERATE("true", "false");
  UNSCOPED_INFO("FLOCC_SHM_ENABLE=" << shm);
  return {{"FLOCC_SHM_ENABLE", shm}, {"FLOCC_RUNTIME_TIMEOUT", timeout}};
}

flocc_status shrink(flocc_comm *comm, const Ranks &excluded, flocc_comm **rest) {
  return flocc_shrink(comm, excluded.data(), static_cast<int>(excluded.size()), rest);
}

// Shrinks, and sees collectives and messages work among exactly those ranks of the job.
void expect_survivors(Rank &me, const Ranks &excluded, const Ranks &survivors) {
  flocc_comm *rest;
  EXPECT_OK(shrink(me.comm, excluded, &rest));
  const int size = flocc_size(rest), rank = flocc_rank(rest);
  EXPECT(size == static_cast<int>(survivors.size()));
  EXPECT(flocc_translate_rank(rest, rank, me.comm) == flocc_rank(me.comm));
  EXPECT(flocc_barrier(me.comm) != FLOCC_OK);
  EXPECT_OK(flocc_destroy(me.comm));
  me.comm = rest;

  Ranks gathered(size);
  EXPECT_OK(flocc_allgather(&me.rank, gathered.data(), 1, FLOCC_I32, rest));
  EXPECT(gathered == survivors);
  int next = -1;
  EXPECT_OK(flocc_sendrecv(&me.rank, 1, (rank + size - 1) % size, 0, &next, 1, FLOCC_ANY_SOURCE, 0,
                           FLOCC_I32, rest, nullptr));
  EXPECT(next == survivors[(rank + 1) % size]);
}

void expect_exclusion(Rank &me, const Ranks &excluded = {}) {
  flocc_comm *rest = me.comm;
  EXPECT_ERROR(shrink(me.comm, excluded, &rest), FLOCC_ERR_ABORTED, "excluded");
  EXPECT(rest == nullptr);
}

// The verdict stays, whatever the rank excludes next.
void expect_refusal(Rank &me, const Ranks &excluded = {}, const std::string &why = "") {
  flocc_comm *rest;
  EXPECT_ERROR(shrink(me.comm, excluded, &rest), FLOCC_ERR_ABORTED, why);
  EXPECT_ERROR(shrink(me.comm, {}, &rest), FLOCC_ERR_ABORTED, why);
}

void await_losses(Rank &me, int wanted) {
  EXPECT(eventually([&] {
    int count = 0;
    EXPECT_OK(flocc_lost_ranks(me.comm, nullptr, 0, &count));
    return count >= wanted;
  }));
}

// Returns once all ranks are out of flocc_init, without a call that a failure could catch midway.
void meet(std::atomic<int> &count, int size) {
  count++;
  EXPECT(eventually([&] { return count >= size; }));
}

bool is_stopped(pid_t pid) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), line);
  return line.find(") T ") != std::string::npos;
}

}  // namespace

TEST_CASE("survivors go on without rank 0, and then without another") {
  const Outcome outcome = Job(4).env(each_link()).run([](Rank &me) {
    std::vector<float> data(300000);
    const auto work_until_loss = [&](int victim) {
      for (int i = 0; flocc_allreduce(data.data(), data.data(), data.size(), FLOCC_F32, FLOCC_SUM,
                                      me.comm) == FLOCC_OK;
           i++) {
        if (me.rank == victim && i == 2) raise(SIGKILL);
      }
    };
    work_until_loss(0);
    expect_survivors(me, {}, {1, 2, 3});
    work_until_loss(2);
    expect_survivors(me, {}, {1, 3});
  });
  REQUIRE(outcome.problems({0, 2}) == "");
}

TEST_CASE("the lists are united, and the excluded and the stuck are released") {
  const Outcome outcome = Job(6).env(each_link()).run([](Rank &me) {
    if (me.rank == 1 || me.rank == 2) {
      EXPECT_ERROR(flocc_recv(nullptr, 0, FLOCC_U8, 0, 0, me.comm, nullptr), FLOCC_ERR_ABORTED,
                   "flocc_shrink");
    }
    if (me.rank == 1 || me.rank == 4) return expect_exclusion(me);
    if (me.rank == 5) return expect_exclusion(me, {5});
    expect_survivors(me, me.rank == 0 ? Ranks{1, 1} : me.rank == 3 ? Ranks{4} : Ranks{}, {0, 2, 3});
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a rank that has destroyed the communicator is left out") {
  const int size = GENERATE(2, 3);
  const Outcome outcome = Job(size).env(each_link()).run([](Rank &me) {
    if (me.rank != 1) expect_survivors(me, {}, me.size == 2 ? Ranks{0} : Ranks{0, 2});
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a stopped rank that only one excludes is left out, and learns so when it wakes") {
  const bool clogged = GENERATE(false, true);  // no note can reach it
  Shared<std::atomic<int>> ready;
  Job job(3);
  job.env(each_link()).start([&](Rank &me) {
    meet(*ready, me.size);
    if (me.rank == 1) {
      raise(SIGSTOP);
      return expect_exclusion(me);
    }
    EXPECT(eventually([&] { return *ready > me.size; }));  // until rank 1 has stopped
    const std::vector<char> data(200 << 10);
    flocc_request *requests[4] = {};
    for (flocc_request *&request : requests) {
      if (clogged) flocc_isend(data.data(), data.size(), FLOCC_U8, 1, 0, me.comm, &request);
    }
    expect_survivors(me, me.rank == 2 ? Ranks{1} : Ranks{}, {0, 2});
    flocc_waitall(requests, 4, nullptr);
  });
  REQUIRE(eventually([&] { return is_stopped(job.pid(1)); }));
  ++*ready;
  CHECK(eventually([&] { return job.ended(0) && job.ended(2); }));
  job.kill(1, SIGCONT);  // only once: it would cancel the stop that a leak check waits for
  REQUIRE(job.wait().problems() == "");
}

TEST_CASE("a rank that excludes a group which has already gone on without it gives way") {
  Shared<std::atomic<int>> shrunk;
  const Outcome outcome = Job(3).run([&](Rank &me) {
    if (me.rank != 1) expect_survivors(me, {1}, {0, 2});
    meet(*shrunk, me.size);
    if (me.rank == 1) expect_exclusion(me, {0, 2});
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("an excluded rank that comes late learns so from ranks that are long out of the call") {
  Shared<std::atomic<int>> shrunk, refused;
  const Outcome outcome = Job(3).env(each_link()).run([&](Rank &me) {
    flocc_comm *rest = nullptr;
    if (me.rank != 0) EXPECT_OK(shrink(me.comm, {0}, &rest));
    meet(*shrunk, me.size);
    if (me.rank == 0) expect_exclusion(me);
    meet(*refused, me.size);
    EXPECT_OK(flocc_destroy(rest));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("of groups that exclude each other, only the larger goes on, or that with rank 0") {
  const Ranks winners = GENERATE(Ranks{1, 2, 4}, Ranks{0, 3});
  const Ranks losers = winners.size() == 3 ? Ranks{0, 3} : Ranks{1, 2};
  const int size = static_cast<int>(winners.size() + losers.size());
  const Outcome outcome = Job(size).env(each_link()).run([&](Rank &me) {
    if (std::count(losers.begin(), losers.end(), me.rank)) return expect_refusal(me, winners);
    expect_survivors(me, losers, winners);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("one rank goes on alone once those that it excludes have accepted that") {
  const bool all_know = GENERATE(false, true);
  Shared<std::atomic<int>> returned;
  const Ranks others = {0, 1, 2, 4, 5};
  const Outcome outcome = Job(6).env(each_link()).run([&](Rank &me) {
    if (me.rank == 3) expect_survivors(me, others, {3});
    if (me.rank != 3) expect_refusal(me, all_know ? others : Ranks{}, "excluded");
    meet(*returned, me.size);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a minority cannot exclude ranks that do not answer, until they are dead") {
  Shared<std::atomic<int>> timed_out;
  const Outcome outcome = Job(3).env(each_link("2s")).run([&](Rank &me) {
    if (me.rank == 0) {
      flocc_comm *rest;
      EXPECT_ERROR(shrink(me.comm, {1, 2}, &rest), FLOCC_ERR_TIMEOUT,
                   "for a quorum: this side has 1 of the 3 ranks, and 2 of the others may be");
      EXPECT(strstr(flocc_last_error(), "[runtime] quorum = false"));
    }
    meet(*timed_out, me.size);
    if (me.rank != 0) raise(SIGKILL);
    expect_survivors(me, {}, {0});
  });
  REQUIRE(outcome.problems({1, 2}) == "");
}

TEST_CASE("ranks that were left behind cannot go on once most of the winners have died") {
  Shared<std::atomic<int>> ready, shrunk, refused;
  const Outcome outcome = Job(5).env(each_link()).run([&](Rank &me) {
    meet(*ready, me.size);
    flocc_comm *rest = nullptr;
    if (me.rank < 3) EXPECT_OK(shrink(me.comm, {3, 4}, &rest));
    meet(*shrunk, me.size);
    if (me.rank == 1 || me.rank == 2) raise(SIGKILL);
    await_losses(me, 2);
    if (me.rank != 0) expect_refusal(me, {0});
    meet(*refused, 3);
    if (me.rank != 0) return;
    EXPECT_OK(flocc_destroy(std::exchange(me.comm, rest)));
    expect_survivors(me, {}, {0});
  });
  REQUIRE(outcome.problems({1, 2}) == "");
}

TEST_CASE("a root that wakes with a decision that was overtaken can neither use nor shrink it") {
  Shared<std::atomic<int>> ready, shrunk, refused;
  Job job(5);
  job.env(each_link("2s")).start([&](Rank &me) {
    meet(*ready, me.size);
    flocc_comm *rest;
    if (me.rank == 0) {
      stop_on_deciding();
      EXPECT_OK(shrink(me.comm, {}, &rest));
      EXPECT_OK(flocc_destroy(std::exchange(me.comm, rest)));
      EXPECT(flocc_size(me.comm) == 5 && flocc_barrier(me.comm) != FLOCC_OK);
      EXPECT(shrink(me.comm, {1}, &rest) != FLOCC_OK);  // were the dead not counted, it would win
      return meet(*refused, 2);
    }
    EXPECT_STATUS(shrink(me.comm, {}, &rest), FLOCC_ERR_TIMEOUT);
    expect_survivors(me, {0}, {1, 2, 3, 4});
    meet(*shrunk, 4);
    if (me.rank > 1) raise(SIGKILL);
    meet(*refused, 2);
    EXPECT_ERROR(flocc_barrier(me.comm), FLOCC_ERR_PEER_LOST, "rank 1 (rank 2 of the job) is lost");
    expect_survivors(me, {}, {1});
  });
  CHECK(eventually([&] { return job.ended(2) && job.ended(3) && job.ended(4); }));
  job.kill(0, SIGCONT);
  REQUIRE(job.wait().problems({2, 3, 4}) == "");
}

TEST_CASE("a rank that was stopped for longer than [net] liveness does not go on when it wakes") {
  const int sleeper = GENERATE(0, 2);
  Shared<std::atomic<int>> ready, shrunk, refused;
  Job job(3);
  job.env("FLOCC_SHM_ENABLE", "false").env("FLOCC_NET_LIVENESS", "1s").start([&](Rank &me) {
    meet(*ready, me.size);
    if (me.rank == sleeper) {
      raise(SIGSTOP);
      expect_refusal(me);
    } else {
      EXPECT(eventually([&] { return *ready > me.size; }));  // or their votes might reach it
      expect_survivors(me, {}, sleeper == 0 ? Ranks{1, 2} : Ranks{0, 1});
      ++*shrunk;
    }
    meet(*refused, me.size);
  });
  CHECK(eventually([&] { return is_stopped(job.pid(sleeper)); }));
  ++*ready;
  CHECK(eventually([&] { return *shrunk == 2; }));
  job.kill(sleeper, SIGCONT);
  REQUIRE(job.wait().problems() == "");
}

TEST_CASE("a host that was paused and finds its connections reset does not take that for deaths") {
  if (!Network::can_be_made()) return;
  const Network network({0, 1, 2});
  Shared<std::atomic<int>> ready, shrunk, refused;
  Job job(3);
  const Job::Body body = [&](Rank &me) {
    EXPECT_OK(flocc_barrier(me.comm));
    meet(*ready, me.size);
    if (me.rank == 0) {
      raise(SIGSTOP);
      await_losses(me, 2);
      expect_refusal(me);
    } else {
      await_losses(me, 1);
      expect_survivors(me, {}, {1, 2});
      ++*shrunk;
    }
    meet(*refused, me.size);
  };
  network.place(job).env("FLOCC_NET_LIVENESS", "2s").start(body);
  CHECK(eventually([&] { return is_stopped(job.pid(0)); }));
  network.filter(0, "iifname eth0 drop");  // so it never hears that it was given up
  CHECK(eventually([&] { return *shrunk == 2; }));
  sleep_for(1);
  network.clear_filters(0);
  job.kill(0, SIGCONT);
  REQUIRE(job.wait().problems() == "");
}

TEST_CASE("dead ranks do not count in a partition, and the next one counts only the new members") {
  if (!Network::can_be_made()) return;
  const Network network({0, 0, 0, 0, 1, 2});
  Shared<std::atomic<int>> ready, mourned, shrunk;
  Job job(6);
  const Job::Body body = [&](Rank &me) {
    meet(*ready, me.size);
    if (me.rank < 3) raise(SIGKILL);
    await_losses(me, 3);
    ++*mourned;
    await_losses(me, 4);
    if (me.rank == 5) return expect_refusal(me, {}, "has 1 of the 6 ranks, and 2 of the others");
    expect_survivors(me, {}, {3, 4});
    ++*shrunk;
    await_losses(me, 1);
    if (me.rank == 4) return expect_refusal(me, {}, "in a tie");
    expect_survivors(me, {}, {3});
  };
  network.place(job).env("FLOCC_NET_LIVENESS", "1s").start(body);
  CHECK(eventually([&] { return *mourned == 3; }));
  network.cut_off(2);
  CHECK(eventually([&] { return *shrunk == 2; }));
  network.cut_off(1);
  REQUIRE(job.wait().problems({0, 1, 2}) == "");
}

TEST_CASE("a partition in the midst of shrinking leaves only the larger side going on") {
  if (!Network::can_be_made()) return;
  const int minority = GENERATE(0, 1);  // the root's host, and another
  const std::vector<int> hosts = {0, 0, 1, 1, 2};
  const Network network(hosts);
  Shared<std::atomic<int>> shrinks;
  Job job(5);
  const Job::Body body = [&](Rank &me) {
    flocc_comm *rest;
    while (flocc_size(me.comm) > 3 && shrink(me.comm, {}, &rest) == FLOCC_OK) {
      EXPECT_OK(flocc_destroy(std::exchange(me.comm, rest)));
      ++*shrinks;
    }
    if (hosts[me.rank] == minority) return EXPECT(strstr(flocc_last_error(), "no quorum"));
    EXPECT(flocc_size(me.comm) == 3);
    EXPECT_OK(flocc_barrier(me.comm));
  };
  network.place(job).env("FLOCC_NET_LIVENESS", "1s").start(body);
  CHECK(eventually([&] { return *shrinks > 20; }));
  network.cut_off(minority);
  REQUIRE(job.wait().problems() == "");
}

TEST_CASE("a shrink that times out names the missing rank, and can be tried again without it") {
  Shared<std::atomic<int>> finished;
  const Outcome outcome = Job(3).env(each_link("2s")).run([&](Rank &me) {
    if (me.rank != 2) {
      flocc_comm *rest;
      EXPECT_ERROR(shrink(me.comm, {}, &rest), FLOCC_ERR_TIMEOUT, "rank 2");
      expect_survivors(me, {2}, {0, 1});
    }
    meet(*finished, me.size);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a survivor that cannot reserve memory fails the shrink on all") {
  const Outcome outcome = Job(3).env(each_link()).run([](Rank &me) {
    Ranks all(me.size);
    for (int peer = 0; peer < me.size; peer++) {  // so that the links exist
      EXPECT_OK(flocc_sendrecv(&me.rank, 1, peer, 0, &all[peer], 1, peer, 0, FLOCC_I32, me.comm,
                               nullptr));
    }
    flocc_barrier(me.comm);
    rlimit limit{}, none{};
    EXPECT(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    none.rlim_max = limit.rlim_max;
    if (me.rank == 1)
      EXPECT(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && !setrlimit(RLIMIT_FSIZE, &none));
    flocc_comm *rest;
    const flocc_status status = shrink(me.comm, {}, &rest);
    EXPECT(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    EXPECT_ERROR(status, FLOCC_ERR_NO_MEMORY, "RLIMIT_FSIZE");
    expect_survivors(me, {}, {0, 1, 2});
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("shrink refuses bad arguments, and a communicator that it has replaced") {
  const Outcome outcome = Job(1).run([](Rank &me) {
    flocc_comm *rest, *again;
    EXPECT_ERROR(shrink(me.comm, {1}, &rest), FLOCC_ERR_ARGUMENT, "excluded[0] is 1");
    EXPECT_ERROR(shrink(me.comm, {0, -1}, &rest), FLOCC_ERR_ARGUMENT, "excluded[1] is -1");
    EXPECT_ERROR(flocc_shrink(me.comm, nullptr, 1, &rest), FLOCC_ERR_ARGUMENT, "excluded is NULL");
    EXPECT_ERROR(flocc_shrink(me.comm, nullptr, -1, &rest), FLOCC_ERR_ARGUMENT, "count is -1");
    EXPECT_ERROR(shrink(me.comm, {}, nullptr), FLOCC_ERR_ARGUMENT, "rest is NULL");
    EXPECT_STATUS(shrink(nullptr, {}, &rest), FLOCC_ERR_ARGUMENT);
    EXPECT_OK(flocc_barrier(me.comm));
    EXPECT_OK(shrink(me.comm, {}, &rest));
    EXPECT_ERROR(shrink(me.comm, {}, &again), FLOCC_ERR_ARGUMENT, "shrunk already");
    EXPECT_OK(flocc_destroy(rest));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("survivors get the same members when ranks are killed at seeded moments of shrinking") {
  constexpr int kSize = 5, kSurvivors = 2, kShrinkLimit = 100000;
  struct History {
    std::atomic<int> ready, shrinks[kSize];
    uint8_t members[kSize][kShrinkLimit];  // a bit for each first rank
  };
  const unsigned seed = GENERATE(range(0, 5));
  CAPTURE(seed);
  Shared<History> history;
  Job job(kSize);
  job.env(each_link()).start([&](Rank &me) {
    meet(history->ready, kSize);
    flocc_comm *comm = me.comm;
    for (int i = 0; flocc_size(comm) > kSurvivors; history->shrinks[me.rank] = ++i) {
      flocc_comm *rest;
      EXPECT(i < kShrinkLimit);
      EXPECT_OK(shrink(comm, {}, &rest));
      if (comm != me.comm) EXPECT_OK(flocc_destroy(comm));
      comm = rest;
      for (int rank = 0; rank < flocc_size(comm); rank++) {
        history->members[me.rank][i] |= 1 << flocc_translate_rank(comm, rank, me.comm);
      }
    }
    EXPECT_OK(flocc_barrier(comm));
    EXPECT_OK(flocc_destroy(comm));
  });

  std::mt19937 random(seed);
  Ranks order{0, 1, 2, 3, 4};
  std::shuffle(order.begin(), order.end(), random);
  CHECK(eventually([&] { return history->shrinks[0] > 0; }));
  for (int i = kSurvivors; i < kSize; i++) {
    sleep_for(1e-6 * static_cast<double>(random() % (random() % 2 ? 2000 : 100000)));
    job.kill(order[i]);
  }
  REQUIRE(job.wait().problems({order.begin() + kSurvivors, order.end()}) == "");

  const int shrinks = history->shrinks[order[0]];
  const uint8_t *members = history->members[order[0]];
  REQUIRE(history->shrinks[order[1]] == shrinks);
  CHECK(std::equal(members, members + shrinks, history->members[order[1]]));
  CHECK(members[shrinks - 1] == (1 << order[0] | 1 << order[1]));
}

TEST_CASE("the elastic example loses two workers and reaches the loss of an undisturbed run") {
  const auto train = [](const char *ranks, const Arguments &steps, const Environment &link) {
    Arguments command = {"tools/cli/flocc", "run", "--keep-going", "-n", ranks};
    command.insert(command.end(), {"examples/elastic", "/usr/include/stdio.h"});
    command.insert(command.end(), steps.begin(), steps.end());
    const CommandResult result = run_command(command, link);
    INFO(result.out << result.err);
    REQUIRE_THAT(result.out, Catch::Contains("step 200: loss"));
    return result.out;
  };
  const auto last_loss = [](const std::string &out) {
    return std::stod(out.substr(out.rfind("loss") + 4));
  };
  const std::string out = train("4", {"30", "130"}, each_link());
  CHECK_THAT(out, Catch::Contains("rank 0 is gone\n3 of the workers go on from step"));
  CHECK_THAT(out, Catch::Contains("2 of the workers go on from step 129") ||
                      Catch::Contains("2 of the workers go on from step 130"));
  CHECK(last_loss(out) == Approx(last_loss(train("1", {}, {}))).epsilon(1e-5));
}
