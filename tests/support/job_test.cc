// The harness must report every way in which a rank can go wrong, or other suites pass unearned.
#include "tests/support/job.h"

#include <unistd.h>

#include <array>
#include <catch2/catch.hpp>

#include "tests/support/command.h"

using namespace support;
using Catch::Contains;

TEST_CASE("ranks run as processes or as threads, and pass values out") {
  const bool threads = GENERATE(false, true);
  Shared<std::array<pid_t, 2>> pids;
  Job job(2);
  job.threads(threads).env("GREETING", "hello").start_bare([&](Rank &me) {
    EXPECT(getenv("GREETING") == std::string("hello"));
    (*pids)[me.rank] = getpid();
  });
  REQUIRE(job.wait().problems() == "");
  CHECK(*pids == std::array<pid_t, 2>{job.pid(0), job.pid(1)});
  CHECK((job.pid(0) == job.pid(1)) == threads);
}

TEST_CASE("a failed expectation, an exit, a signal and a hang are all problems") {
  const Outcome outcome = Job(4).run_bare([](Rank &me) {
    EXPECT(me.rank != 0);
    if (me.rank == 1) _exit(7);
    if (me.rank == 2) raise(SIGTERM);
    pause();
  });
  CHECK_THAT(outcome.problems(), Contains("expected me.rank != 0") &&
                                     Contains("rank 1: exited with 7") &&
                                     Contains("rank 2: ended by signal") &&
                                     Contains("rank 3: still ran at the deadline"));
  CHECK_THAT(outcome.problems({0, 1}), Contains("rank 0") && !Contains("rank 1"));
}

TEST_CASE("a command's output and status are captured, and its deadline holds") {
  const CommandResult result =
      run_command({"sh", "-c", "echo $A; echo b >&2; exit 3"}, {{"A", "a"}});
  CHECK(result.out == "a\n");
  CHECK(result.err == "b\n");
  CHECK(result.code == 3);
  CHECK(run_command({"sleep", "100"}, {}, 0.05).timed_out);
}
