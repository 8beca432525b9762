// When a wait yields and when it sleeps, on a made-up clock and scheduler.
#include <sys/resource.h>

#include <catch2/catch.hpp>

extern "C" {
#include "tests/comm/backoff_subject.h"
}

namespace {

constexpr int64_t US = 1000, MS = 1000 * US;

int64_t now = 1000 * MS;
long switches = 0;

// What the next yield does.
struct Turn {
  int64_t time;
  bool switches;
} turn;

// A rank that has waited long enough to yield, does so once, and then has its core for `gap`.
void yield(Subject *subject, Turn next, int64_t gap) {
  turn = next;
  subject_idle(subject, 1500 * US, now);
  now += gap;
}

int64_t patience(const Subject *subject, bool resumed = false) {
  return subject_sleeps_after(subject, now, resumed);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern "C" {
int __wrap_sched_yield() {
  now += turn.time;
  switches += turn.switches;
  return 0;
}
int __wrap_getrusage(int /*who*/, rusage *usage) {
  usage->ru_nivcsw = switches;
  return 0;
}
int __wrap_clock_gettime(clockid_t /*clock*/, timespec *time) {
  *time = {now / (1000 * MS), now % (1000 * MS)};
  return 0;
}
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

TEST_CASE("a hypervisor's pauses and a daemon's turns leave a rank awake") {
  const auto [next, gap] = GENERATE(table<Turn, int64_t>({
      {{3 * MS, false}, 1 * MS},
      {{3 * MS, true}, 30 * MS},
      {{500 * MS, true}, 40 * MS},
      {{20 * US, true}, 20 * US},
  }));
  Subject *subject = subject_create(-1, false, false);
  for (int i = 0; i < 200; i++) {
    yield(subject, next, 0);
    REQUIRE(patience(subject) == 20 * MS);
    now += gap;
  }
  subject_free(subject);
}

TEST_CASE("a rank sleeps early while a peer or another program shares its core") {
  const int64_t time = GENERATE(1 * MS, 3 * MS, 12 * MS);
  Subject *subject = subject_create(-1, false, false);
  int turns = 0;
  for (; patience(subject) > MS && turns < 100; turns++) yield(subject, {time, true}, 1 * MS);
  CHECK(turns >= 3);
  CHECK(turns <= 12);
  CHECK(patience(subject) < 50 * US);
  CHECK(patience(subject, true) < 50 * US);

  now += 101 * MS;
  CHECK(patience(subject) == 20 * MS);
  yield(subject, {time, true}, 0);
  CHECK(patience(subject) < 50 * US);
  subject_free(subject);
}

TEST_CASE("spin_time is 2 ms for ranks that outnumber the cores, and a set one holds for all") {
  const auto [set, oversubscribed, wanted] = GENERATE(table<int64_t, bool, int64_t>({
      {-1, true, 2 * MS},
      {2 * MS, false, 2 * MS},
      {50 * MS, true, 50 * MS},
      {0, false, 0},
  }));
  Subject *subject = subject_create(set, oversubscribed, false);
  CHECK(patience(subject) == wanted);
  subject_free(subject);
}

TEST_CASE("a wait beside the rank's own computing yields at once") {
  Subject *subject = subject_create(-1, false, false);
  CHECK(subject_yields_after(subject, now, false) == 1 * MS);
  CHECK(subject_yields_after(subject, now, true) == 0);
  subject_free(subject);
}

TEST_CASE("under a quota a wait sleeps early once, and then outlasts its peer's waking") {
  Subject *subject = subject_create(-1, GENERATE(false, true), true);
  CHECK(patience(subject) < 50 * US);
  CHECK(patience(subject, true) == 1 * MS);
  subject_free(subject);
}
