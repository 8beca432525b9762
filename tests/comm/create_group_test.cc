// flocc_create_group.
#include <sys/resource.h>

#include <catch2/catch.hpp>
#include <filesystem>
#include <numeric>
#include <random>
#include <thread>

#include "tests/comm/helpers.h"
#include "tests/support/descriptors.h"

using namespace support;

namespace {

using Ranks = std::vector<int>;

std::atomic<size_t> sent_messages, sent_bytes;
size_t messages_until_death;  // 0: for ever
bool refuse_channels;

Ranks ranks_below(int size) {
  Ranks ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

flocc_status try_create(const Rank &me, const Ranks &members, int tag = 0) {
  flocc_comm *group = me.comm;
  const flocc_status status =
      flocc_create_group(me.comm, members.data(), static_cast<int>(members.size()), tag, &group);
  EXPECT((group != nullptr) == (status == FLOCC_OK));
  if (group) EXPECT_OK(flocc_destroy(group));
  return status;
}

// Null on a rank that is not listed. Checks who is in it, and in what order.
flocc_comm *create(const Rank &me, const Ranks &members, int tag = 0) {
  flocc_comm *group = nullptr;
  if (std::count(members.begin(), members.end(), me.rank) > 0) {
    Ranks found(members.size());
    EXPECT_OK(
        flocc_create_group(me.comm, members.data(), static_cast<int>(found.size()), tag, &group));
    EXPECT_OK(flocc_allgather(&me.rank, found.data(), 1, FLOCC_I32, group));
    EXPECT(found == members && members[flocc_rank(group)] == me.rank);
  }
  return group;
}

long thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap names
extern "C" {
flocc_status error_set(flocc_status, const char *, ...);
flocc_status __real_channel_send_control(void *, int, int, int, const void *, size_t);
flocc_status __real_channel_open(void *, uint64_t, const int *, int, int, void *, void *);

flocc_status __wrap_channel_send_control(void *channel, int kind, int rank, int tag,
                                         const void *message, size_t bytes) {
  if (messages_until_death > 0 && --messages_until_death == 0) raise(SIGKILL);
  sent_messages++;
  sent_bytes += bytes;
  return __real_channel_send_control(channel, kind, rank, tag, message, bytes);
}

flocc_status __wrap_channel_open(void *messenger, uint64_t id, const int *members, int size,
                                 int rank, void *counters, void *channel) {
  return refuse_channels
             ? error_set(FLOCC_ERR_NO_MEMORY, "the heap is full")
             : __real_channel_open(messenger, id, members, size, rank, counters, channel);
}
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

TEST_CASE("random overlapping groups with one tag have their members in the listed order") {
  const Outcome outcome = Job(12).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    std::mt19937 random(7);
    Ranks ranks = ranks_below(me.size);
    for (int turn = 0; turn < 36; turn++) {
      std::shuffle(ranks.begin(), ranks.end(), random);
      EXPECT_OK(flocc_destroy(create(me, Ranks(ranks.begin(), ranks.begin() + 1 + turn % 12))));
    }
    EXPECT_OK(checked_sum(me.comm));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("creation leaves the parent's collectives, messages and other ranks alone") {
  const Outcome outcome = Job(4).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    int got = -1;
    flocc_request *receive = nullptr;
    EXPECT_OK(flocc_irecv(&got, 1, FLOCC_I32, FLOCC_ANY_SOURCE, FLOCC_ANY_TAG, me.comm, &receive));
    flocc_comm *group = create(me, {2, 0});
    EXPECT_OK(checked_sum(me.comm));  // where ranks 1 and 3 have been all along
    EXPECT_OK(flocc_send(&me.rank, 1, FLOCC_I32, me.rank ^ 2, 0, me.comm));
    EXPECT_OK(flocc_destroy(create(me, {0, 2})));
    EXPECT_OK(flocc_wait(receive, nullptr));
    EXPECT(got == (me.rank ^ 2));
    EXPECT_OK(flocc_destroy(std::exchange(me.comm, nullptr)));
    if (group) EXPECT_OK(checked_sum(group, 20000));
    EXPECT_OK(flocc_destroy(group));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("groups of one list and tag are distinct, and take no descriptor or thread") {
  const Outcome outcome = Job(2).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    EXPECT_OK(checked_sum(me.comm));
    const size_t descriptors = open_descriptors().size();
    const long threads = thread_count();
    std::vector<flocc_comm *> groups(50);
    for (int i = 0; i < 50; i++) {
      groups[i] = create(me, {0, 1});
      EXPECT_OK(flocc_send(&i, 1, FLOCC_I32, 1 - me.rank, 0, groups[i]));
    }
    EXPECT(eventually([&] { return open_descriptors().size() <= descriptors; }));
    EXPECT(thread_count() <= threads);
    for (int i = 49, got = -1; i >= 0; i--) {
      EXPECT_OK(flocc_recv(&got, 1, FLOCC_I32, 1 - me.rank, 0, groups[i], nullptr));
      EXPECT(got == i);
      EXPECT_OK(flocc_destroy(groups[i]));
    }
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("threads create groups with different tags at once, beside the parent's collectives") {
  const Outcome outcome = Job(3).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    const std::vector<Ranks> lists = {{0, 1, 2}, {0, 1, 2}, {2, 0}};
    std::vector<std::thread> threads(lists.size());
    for (int tag = 0; tag < 3; tag++) {
      threads[tag] = std::thread([&, tag] {
        for (int turn = 0; turn < 20; turn++) EXPECT_OK(flocc_destroy(create(me, lists[tag], tag)));
      });
    }
    for (int turn = 0; turn < 200; turn++) EXPECT_OK(checked_sum(me.comm, turn % 2 ? 1 : 5000));
    for (std::thread &thread : threads) thread.join();
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("what a member sends grows only with the list, however late the others are") {
  constexpr size_t SIZE = 80;
  const Outcome outcome = Job(SIZE).run([&](Rank &me) {
    if (me.rank % 10 == 0) usleep(5000 * me.rank);
    EXPECT_OK(try_create(me, ranks_below(me.size)));
    uint64_t total = sent_messages;
    EXPECT_OK(flocc_allreduce(&total, &total, 1, FLOCC_U64, FLOCC_SUM, me.comm));
    EXPECT(total == 6 * (SIZE - 1));
    EXPECT(sent_bytes < 9 * (12 * SIZE + 1024));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a bad list or tag is refused at once, and the parent goes on") {
  const Outcome outcome = Job(2).run([](Rank &me) {
    flocc_comm *group = nullptr;
    EXPECT_ERROR(try_create(me, {0, 1, 0}), FLOCC_ERR_ARGUMENT, "rank 0 is listed twice");
    EXPECT_ERROR(try_create(me, {0, 1, 2}), FLOCC_ERR_ARGUMENT, "members[2] is 2");
    EXPECT_ERROR(try_create(me, {-1, 0, 1}), FLOCC_ERR_ARGUMENT, "members[0] is -1");
    EXPECT_ERROR(try_create(me, {1 - me.rank}), FLOCC_ERR_ARGUMENT, "is not listed");
    EXPECT_ERROR(try_create(me, {}), FLOCC_ERR_ARGUMENT, "count is 0");
    EXPECT_ERROR(try_create(me, {0, 1}, -1), FLOCC_ERR_ARGUMENT, "the tag is -1");
    EXPECT_ERROR(try_create(me, Ranks(65537)), FLOCC_ERR_UNSUPPORTED, "limit of 65536");
    EXPECT_ERROR(flocc_create_group(me.comm, nullptr, 1, 0, &group), FLOCC_ERR_ARGUMENT, "NULL");
    EXPECT_STATUS(flocc_create_group(me.comm, &me.rank, 1, 0, nullptr), FLOCC_ERR_ARGUMENT);
    EXPECT_STATUS(flocc_create_group(nullptr, &me.rank, 1, 0, &group), FLOCC_ERR_ARGUMENT);
    std::thread waiting;
    if (me.rank == 0) {
      waiting = std::thread([&] { EXPECT_OK(try_create(me, {0, 1}, 5)); });
      while (sent_messages == 0) usleep(1000);
      EXPECT_ERROR(try_create(me, {0}, 5), FLOCC_ERR_ARGUMENT, "another thread");
    }
    EXPECT_OK(checked_sum(me.comm));
    me.rank == 0 ? waiting.join() : EXPECT_OK(try_create(me, {0, 1}, 5));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("lists that differ are an error on all members, which names the difference") {
  // The last one's rank 2 meets only rank 1, which is not its neighbour in the others' tree.
  const auto odd = GENERATE(Ranks{0, 2, 1}, Ranks{0, 1, 2, 3}, Ranks{1, 2});
  const Outcome outcome = Job(4).env(GENERATE(from_range(layouts()))).run([&](Rank &me) {
    if (me.rank == 3) {
      EXPECT_STATUS(flocc_barrier(me.comm), FLOCC_ERR_MISMATCH);
    } else {
      EXPECT_STATUS(try_create(me, me.rank == 2 ? odd : Ranks{0, 1, 2}), FLOCC_ERR_MISMATCH);
    }
    EXPECT(error_says("create_group(tag 0) differs"));
    EXPECT(odd.size() == 4   ? error_says("lists 3") && error_says("lists 4")
           : odd.size() == 3 ? error_says("members[1] is") && error_says("2 on rank 2")
                             : error_says("members[0] is") && error_says("1 on rank 2"));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a timeout names the missing member, wherever the two are in the tree") {
  // Ranks 9 to 11 hang from rank 1, and ranks 1 to 8 from rank 0.
  const auto pair = GENERATE(std::pair{10, 3}, std::pair{4, 11}, std::pair{0, 9});
  const int missing = pair.first, impatient = pair.second;
  const Outcome outcome = Job(12).env(GENERATE(from_range(layouts()))).run([&](Rank &me) {
    EXPECT_OK(flocc_barrier(me.comm));
    if (me.rank == impatient) EXPECT_OK(flocc_set_timeout(me.comm, 2000));
    EXPECT_ERROR(
        me.rank == missing ? flocc_barrier(me.comm) : try_create(me, ranks_below(12)),
        FLOCC_ERR_TIMEOUT,
        "create_group(12 members, tag 0), waiting for rank " + std::to_string(missing) + " (");
    EXPECT(!error_says("), rank "));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a dead member is named, and a dead rank that is not listed does no harm") {
  const Outcome outcome = Job(4).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    flocc_comm *survivors = create(me, {0, 1, 2});
    if (me.rank == 3) raise(SIGKILL);
    for (int lost = 0; lost == 0; usleep(1000)) {
      EXPECT_OK(flocc_lost_ranks(me.comm, nullptr, 0, &lost));
    }
    EXPECT_OK(flocc_destroy(create(me, {2, 1, 0})));
    EXPECT_OK(flocc_barrier(survivors));
    EXPECT_ERROR(try_create(me, ranks_below(4)), FLOCC_ERR_PEER_LOST, "rank 3 is lost");
    EXPECT_OK(flocc_destroy(survivors));
  });
  REQUIRE(outcome.problems({3}) == "");
}

TEST_CASE("a member that is killed at any point of a creation is named by all others") {
  const int seed = GENERATE(range(0, 6));
  const int victim = std::vector{0, 1, 10}[seed % 3];  // the root, an inner member and a leaf
  const Outcome outcome = Job(11).env(GENERATE(from_range(layouts()))).run([&](Rank &me) {
    EXPECT_OK(try_create(me, ranks_below(me.size)));
    if (me.rank == victim) messages_until_death = 1 + std::mt19937(seed)() % 27;
    flocc_status status = FLOCC_OK;
    while (status == FLOCC_OK) status = try_create(me, ranks_below(me.size));
    EXPECT_ERROR(status, FLOCC_ERR_PEER_LOST, "rank " + std::to_string(victim) + " is lost");
  });
  REQUIRE(outcome.problems({victim}) == "");
}

TEST_CASE("one member's shortage of memory fails the creation on all, and the parent goes on") {
  const Outcome outcome = Job(4).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    const Ranks members = {3, 1, 2};
    flocc_comm *first = create(me, members);
    if (first) {
      rlimit usual = {};
      EXPECT(getrlimit(RLIMIT_FSIZE, &usual) == 0);
      const rlimit none = {4096, usual.rlim_max};
      EXPECT(setrlimit(RLIMIT_FSIZE, me.rank == 2 ? &none : &usual) == 0);
      EXPECT_ERROR(try_create(me, members), FLOCC_ERR_NO_MEMORY, "create_group failed on rank 2");
      EXPECT(error_says("RLIMIT_FSIZE") && setrlimit(RLIMIT_FSIZE, &usual) == 0);
      refuse_channels = me.rank == 3;
      EXPECT_ERROR(try_create(me, members), FLOCC_ERR_NO_MEMORY, "on rank 3: the heap is full");
      refuse_channels = false;
    }
    EXPECT_OK(flocc_destroy(create(me, members)));
    EXPECT_OK(checked_sum(me.comm));
    EXPECT_OK(flocc_destroy(first));
  });
  REQUIRE(outcome.problems() == "");
}
