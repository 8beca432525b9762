// What the bootstrap promises at every kind of rendezvous.
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <catch2/catch.hpp>
#include <filesystem>
#include <list>
#include <thread>

#include "tests/bootstrap/places.h"
#include "tests/bootstrap/probe.h"

using namespace support;

#define KINDS "unix", "tcp", "file", "redis", "store"
#define EVERY_KIND GENERATE(as<std::string>{}, KINDS)

namespace {

using Hook = std::function<flocc_status(int round)>;

flocc_status meet(
    const Options &options, Hook hook = [](int) { return FLOCC_OK; }) {
  return probe_bootstrap(
      options.get(), 3, 100,
      [](void *context, int round) { return (*static_cast<Hook *>(context))(round); }, &hook);
}

}  // namespace

TEST_CASE("ranks that start in any order meet again and again, and leave nothing behind") {
  const auto kind = GENERATE(as<std::string>{}, KINDS, "tcp6");
  const int late = GENERATE(0, 2);
  CAPTURE(kind, late);
  const Place place(kind);
  Job job(4);
  job.env("FLOCC_SECRET", late == 0 ? "" : "secret");
  const Outcome outcome = job.run_bare([&](Rank &me) {
    if (me.rank == late) sleep_for(0.05);
    for (int time = 0; time < 3; time++) EXPECT_OK(work_together(place.options().get()));
    EXPECT_OK(probe_bootstrap(place.options().get(), 2, 250000, nullptr, nullptr));
    expect_no_leaks();
  });
  REQUIRE(outcome.problems() == "");
  REQUIRE(place.leftovers() == 0);
}

TEST_CASE("jobs with distinct names meet at the same time, whichever gets there first") {
  const auto kind = EVERY_KIND;
  CAPTURE(kind);
  const Place place(kind);
  const Outcome outcome = Job(2).run_bare([&](Rank &me) {
    const auto work = [&](const char *name) {
      const Options options = place.options();
      EXPECT_OK(flocc_options_set_job(options.get(), name));
      EXPECT_OK(work_together(options.get()));
    };
    if (me.rank == 1) {
      work("second");
      work("first");
      return;
    }
    std::thread first(work, "first");  // holds the port, and cannot finish before the other job
    sleep_for(0.05);
    work("second");
    first.join();
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a job that restarts after a crash is not confused by stale keys") {
  const auto kind = GENERATE(as<std::string>{}, "file", "redis", "store");
  const int crashed_size = GENERATE(3, 4);
  CAPTURE(kind, crashed_size);
  const Place place(kind);
  Job crashing(crashed_size - 1);  // its last rank never comes
  crashing.env("FLOCC_SECRET", "same").start_bare([&](Rank &me) {
    meet(place.options(me.rank, crashed_size));
  });
  REQUIRE(eventually([&] { return place.keys() > 0; }));
  for (int rank = 0; rank < crashed_size - 1; rank++) crashing.kill(rank);
  crashing.wait();
  REQUIRE(place.keys() > 0);

  const Outcome outcome = Job(3).env("FLOCC_SECRET", "same").run_bare([&](Rank &me) {
    if (me.rank == 0) sleep_for(0.15);  // so that the others find the stale keys first
    EXPECT_OK(work_together(place.options().get()));
  });
  REQUIRE(outcome.problems() == "");
  REQUIRE(place.leftovers() == 0);
}

TEST_CASE("a duplicate rank or a disagreeing size is an error that says so") {
  struct Claim {
    int rank, size;
  };
  struct Muddle {
    std::vector<Claim> claims;
    std::string message;
  };
  const std::vector<Muddle> muddles = {
      {{{0, 3}, {1, 3}, {1, 3}}, "two workers claim to be rank 1"},
      {{{0, 2}, {0, 2}}, "two workers claim to be rank 0"},
      {{{0, 3}, {1, 4}, {2, 3}}, "size: rank 0 says 3, rank 1 says 4"},
      {{{0, 2}, {2, 3}}, "size: rank 0 says 2, rank 2 says 3"},
  };
  // Side by side, since rank 0 lingers to tell ranks that are still starting.
  std::list<Place> places;
  std::list<Job> jobs;
  for (const char *kind : {KINDS}) {
    for (const Muddle &muddle : muddles) {
      const Place &place = places.emplace_back(kind);
      jobs.emplace_back(muddle.claims.size()).start_bare([&](Rank &me) {
        const Claim claim = muddle.claims[me.rank];
        EXPECT_ERROR(meet(place.options(claim.rank, claim.size)), FLOCC_ERR_CONFIG, muddle.message);
      });
    }
  }
  for (Job &job : jobs) CHECK(job.wait().problems() == "");
}

TEST_CASE("one rank's failure becomes that of all, and the next bootstrap works") {
  const auto kind = EVERY_KIND;
  const int failing = GENERATE(0, 2);
  CAPTURE(kind, failing);
  const Place place(kind);
  const Outcome outcome = Job(3).run_bare([&](Rank &me) {
    const flocc_status status = meet(place.options(), [&](int round) {
      return me.rank == failing && round == 1 ? probe_failure(FLOCC_ERR_NO_MEMORY, "it is full")
                                              : FLOCC_OK;
    });
    const std::string who = me.rank == failing ? "" : std::to_string(failing) + " failed: ";
    EXPECT_ERROR(status, FLOCC_ERR_NO_MEMORY, who + "it is full");
    EXPECT_OK(meet(place.options()));
  });
  REQUIRE(outcome.problems() == "");
  REQUIRE(place.leftovers() == 0);
}

TEST_CASE("a rank that dies in the bootstrap is named within a second, though its child lives on") {
  const auto kind = EVERY_KIND;
  const int victim = GENERATE(0, 2);
  CAPTURE(kind, victim);
  const Place place(kind);
  Shared<std::atomic<double>> death;
  const Outcome outcome = Job(4).run_bare([&](Rank &me) {
    const flocc_status status = meet(place.options(), [&](int round) {
      if (me.rank == victim && round == 1) {
        if (fork() == 0) pause();
        *death = now();
        raise(SIGKILL);
      }
      return FLOCC_OK;
    });
    EXPECT_ERROR(status, FLOCC_ERR_PEER_LOST, "rank " + std::to_string(victim) + " died");
    EXPECT(now() - *death < 1);
  });
  REQUIRE(outcome.problems({victim}) == "");
}

TEST_CASE("flocc run's word of a rank that ended before it arrived reaches the others") {
  const int victim = GENERATE(0, 2);
  const Outcome outcome = Job(3).run_bare([&](Rank &me) {
    if (me.rank == victim) return;
    EXPECT_ERROR(me.init(), FLOCC_ERR_PEER_LOST, "rank " + std::to_string(victim));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a late rank 0 names the rank that ended first, though another has given up since") {
  const Shared<std::atomic<bool>> may_start;
  Job job(3);
  job.start_bare([&](Rank &me) {
    if (me.rank == 2) return;
    EXPECT(me.rank == 1 || eventually([&] { return may_start->load(); }));
    EXPECT_ERROR(me.init(), FLOCC_ERR_PEER_LOST, "rank 2");
  });
  CHECK(eventually([&] { return job.ended(1) && job.ended(2); }));
  *may_start = true;
  REQUIRE(job.wait().problems() == "");
}

TEST_CASE("a timeout names the missing ranks, whichever rank's time is up first") {
  const auto kind = EVERY_KIND;
  const int impatient = GENERATE(0, 1);
  CAPTURE(kind, impatient);
  const Place place(kind);
  Shared<std::atomic<int>> waiting;
  const Outcome outcome = Job(2).run_bare([&](Rank &me) {
    const Options options = place.options(me.rank == 0 ? 0 : 2, 6);
    if (me.rank == impatient)
      EXPECT_OK(flocc_options_set(options.get(), "runtime.timeout", "800ms"));
    for (++*waiting; *waiting < 2;) sleep_for(0.001);
    EXPECT_ERROR(meet(options), FLOCC_ERR_TIMEOUT, "ranks 1, 3-5, which never arrived");
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a timeout names a rank 0 that never came, and a rank that stopped half-way") {
  const auto kind = EVERY_KIND;
  CAPTURE(kind);
  const Place place(kind);
  Shared<std::atomic<int>> done;
  const Outcome outcome = Job(3).run_bare([&](Rank &me) {
    const Options options = place.options();
    if (me.rank == 1) {
      EXPECT_OK(flocc_options_set(options.get(), "runtime.timeout", "50ms"));
      EXPECT_OK(flocc_options_set_job(options.get(), "headless"));
      EXPECT_ERROR(meet(options), FLOCC_ERR_TIMEOUT, "waiting for rank 0");
    }
    EXPECT_OK(meet(place.options()));  // so that the short timeout below starts on all at once
    const Options brief = place.options();
    EXPECT_OK(flocc_options_set(brief.get(), "runtime.timeout", me.rank == 1 ? "800ms" : "30s"));
    const flocc_status status = meet(brief, [&](int round) {
      if (me.rank == 2 && round == 1) EXPECT(eventually([&] { return *done == 1; }));
      return FLOCC_OK;
    });
    EXPECT_ERROR(status, FLOCC_ERR_TIMEOUT, "rank 2, which entered flocc_init");
    if (me.rank == 1) ++*done;
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a member that stops after it has joined is named, and not its leader") {
  const Place place("unix");
  Shared<std::atomic<int>> stage;
  const Job::Body body = [&](Rank &me) {
    const Options options = place.options();
    if (me.rank == 1) EXPECT_OK(flocc_options_set(options.get(), "runtime.timeout", "2s"));
    if (me.rank == 3) EXPECT(eventually([&] { return *stage == 1; }));
    EXPECT_ERROR(meet(options), FLOCC_ERR_TIMEOUT, "rank 2, which entered flocc_init");
  };
  Job job(4);
  job.start_bare(body);
  const auto has_pipe = [&] {  // the last thing that a member makes before it sends its part
    size_t pipes = 0, inherited = 0;
    std::error_code ignored;
    for (const int rank : {2, 3}) {
      for (const auto &fd :
           std::filesystem::directory_iterator("/proc/" + std::to_string(job.pid(rank)) + "/fd")) {
        (rank == 2 ? pipes : inherited) += std::filesystem::is_fifo(fd, ignored);
      }
    }
    return pipes > inherited;
  };
  REQUIRE(eventually(has_pipe));
  sleep_for(0.1);
  job.kill(2, SIGSTOP);
  *stage = 1;
  CHECK(eventually([&] { return job.ended(0) && job.ended(1) && job.ended(3); }));
  job.kill(2);
  REQUIRE(job.wait().problems({2}) == "");
}

TEST_CASE("more hosts than fit below rank 0 form a tree, which carries tables and bad news") {
  const auto kind = GENERATE(as<std::string>{}, "unix", "tcp");
  constexpr int kSize = 80, kVictim = 41;  // three levels
  const Place place(kind);
  const Outcome outcome = Job(kSize).env("FLOCC_SHM_ENABLE", "false").run_bare([&](Rank &me) {
    const auto in_round_1 = [&](const std::function<flocc_status()> &act) -> Hook {
      return [&, act](int round) { return me.rank == kVictim && round == 1 ? act() : FLOCC_OK; };
    };
    EXPECT_OK(probe_bootstrap(place.options().get(), 2, 5000, nullptr, nullptr));
    EXPECT_ERROR(
        meet(place.options(), in_round_1([] { return probe_failure(FLOCC_ERR_SYSTEM, "broken"); })),
        FLOCC_ERR_SYSTEM, me.rank == kVictim ? "broken" : "rank 41 failed: broken");
    const Hook die = in_round_1([]() -> flocc_status { _exit(0); });
    EXPECT_ERROR(meet(place.options(), die), FLOCC_ERR_PEER_LOST, "rank 41 died");
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("the caller's allgather is enough, and carries failures") {
  constexpr int kSize = 3;
  struct Table {
    pthread_barrier_t barrier;
    char parts[kSize * 65536];
  };
  struct Caller {
    Table *table;
    int rank;
  };
  Shared<Table> table;
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&table->barrier, &attributes, kSize);
  const auto allgather = [](void *context, const void *send, void *recv, size_t bytes) {
    const Caller &caller = *static_cast<Caller *>(context);
    memcpy(caller.table->parts + caller.rank * bytes, send, bytes);
    pthread_barrier_wait(&caller.table->barrier);
    memcpy(recv, caller.table->parts, kSize * bytes);
    pthread_barrier_wait(&caller.table->barrier);
    return 0;
  };
  const Outcome outcome = Job(kSize).run_bare([&](Rank &me) {
    Caller caller = {&*table, me.rank};
    const Options options = make_options();
    EXPECT_OK(flocc_options_set_allgather(options.get(), allgather, &caller));
    EXPECT_OK(work_together(options.get()));
    const auto fail_on_one = [&](int) {
      return me.rank == 1 ? probe_failure(FLOCC_ERR_SYSTEM, "broken") : FLOCC_OK;
    };
    EXPECT_ERROR(meet(options, fail_on_one), FLOCC_ERR_SYSTEM, "broken");
    EXPECT_OK(flocc_options_set_secret(options.get(), me.rank == 2 ? "odd" : "even"));
    EXPECT_ERROR(meet(options), FLOCC_ERR_CONFIG, "another secret");
    EXPECT_OK(flocc_options_set_secret(options.get(), "even"));
    EXPECT_OK(flocc_options_set_rank(options.get(), std::min(me.rank, 1), kSize));
    EXPECT_ERROR(meet(options), FLOCC_ERR_CONFIG, "two workers claim to be rank 1");
    EXPECT_OK(flocc_options_set_allgather(
        options.get(), [](void *, const void *, void *, size_t) { return 7; }, nullptr));
    EXPECT_ERROR(meet(options), FLOCC_ERR_SYSTEM, "allgather returned 7");
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("1,024 ranks meet under the usual limit on descriptors", "[.large]") {
  const auto kind = EVERY_KIND;
  CAPTURE(kind);
  const Place place(kind);
  const Outcome outcome =
      Job(1024).env("FLOCC_SHM_ENABLE", "false").deadline(200).run_bare([&](Rank &) {
        rlimit limit = {};
        getrlimit(RLIMIT_NOFILE, &limit);
        limit.rlim_cur = 1024;
        EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
        EXPECT_OK(meet(place.options()));
      });
  REQUIRE(outcome.problems() == "");
}
