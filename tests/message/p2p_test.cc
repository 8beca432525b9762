// Send and receive between real processes, over shared memory and over loopback TCP.
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <catch2/catch.hpp>
#include <numeric>

#include "tests/support/job.h"

using namespace support;

static thread_local long allocations = 0;
static thread_local size_t largest_allocation = 0;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" void *__real_malloc(size_t bytes);
extern "C" void *__real_calloc(size_t count, size_t bytes);
extern "C" void *__wrap_malloc(size_t bytes) {
  largest_allocation = std::max(largest_allocation, bytes);
  return allocations++, __real_malloc(bytes);
}
extern "C" void *__wrap_calloc(size_t count, size_t bytes) {
  return allocations++, __real_calloc(count, bytes);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace {

using Words = std::vector<uint32_t>;
constexpr size_t kLarge = 700001;  // words: several data frames, the last a part of one

Words pattern(size_t count, uint32_t seed) {
  Words words(count);
  std::iota(words.begin(), words.end(), seed * 2654435761U);
  return words;
}

void send(Rank &me, const Words &words, int peer, int tag) {
  EXPECT_OK(flocc_send(words.data(), words.size(), FLOCC_U32, peer, tag, me.comm));
}

Words receive(Rank &me, size_t capacity, int peer, int tag, flocc_message *out = nullptr) {
  Words words(capacity);
  flocc_message message;
  EXPECT_OK(flocc_recv(words.data(), capacity, FLOCC_U32, peer, tag, me.comm, &message));
  words.resize(message.count);
  if (out) *out = message;
  return words;
}

flocc_request *isend(Rank &me, const Words &words, int peer, int tag) {
  flocc_request *request;
  EXPECT_OK(flocc_isend(words.data(), words.size(), FLOCC_U32, peer, tag, me.comm, &request));
  return request;
}

flocc_request *irecv(Rank &me, Words &words, int peer, int tag) {
  flocc_request *request;
  EXPECT_OK(flocc_irecv(words.data(), words.size(), FLOCC_U32, peer, tag, me.comm, &request));
  return request;
}

void wait_all(const std::vector<flocc_request *> &requests) {
  EXPECT_OK(flocc_waitall(requests.data(), requests.size(), nullptr));
}

// Runs the test case once for each link.
Environment each_link() {
  return {{"FLOCC_SHM_ENABLE", GENERATE("true", "false")}, {"FLOCC_RUNTIME_TIMEOUT", "30s"}};
}

void require_on_each_link(int size, const Job::Body &body, const Environment &more = {},
                          const std::set<int> &victims = {}) {
  const Environment link = each_link();
  CAPTURE(link.at("FLOCC_SHM_ENABLE"));
  REQUIRE(Job(size).env(link).env(more).run(body).problems(victims) == "");
}

}  // namespace

TEST_CASE("bytes of every size and alignment arrive, and nothing beyond them is written") {
  require_on_each_link(2, [](Rank &me) {
    std::vector<size_t> sizes(200);
    std::iota(sizes.begin(), sizes.end(), 0);
    for (size_t size = 256; size <= (2 << 20); size *= 2) {
      sizes.insert(sizes.end(), {size - 1, size, size + 1});
    }
    for (const size_t size : sizes) {
      const Words words = pattern(size / 4 + 2, size);
      const char *bytes = reinterpret_cast<const char *>(words.data()) + 1;
      if (me.rank == 0) {
        EXPECT_OK(flocc_send(bytes, size, FLOCC_U8, 1, 5, me.comm));
        continue;
      }
      std::string got(size + 12, '#');
      flocc_message message;
      EXPECT_OK(flocc_recv(&got[3], size + 9, FLOCC_U8, 0, 5, me.comm, &message));
      EXPECT(message.source == 0 && message.tag == 5 && message.count == size);
      EXPECT(got == "###" + std::string(bytes, size) + "#########");
    }
  });
}

TEST_CASE("a ring of large sendrecvs does not deadlock, whatever its length") {
  const int size = GENERATE(1, 3);
  require_on_each_link(size, [](Rank &me) {
    const int next = (me.rank + 1) % me.size, previous = (me.rank + me.size - 1) % me.size;
    const Words mine = pattern(kLarge, me.rank);
    Words got(kLarge);
    EXPECT_OK(flocc_sendrecv(mine.data(), kLarge, next, 1, got.data(), kLarge, previous, 1,
                             FLOCC_U32, me.comm, nullptr));
    EXPECT(got == pattern(kLarge, previous));
    flocc_request *request;
    flocc_message message;
    EXPECT_OK(flocc_isendrecv(mine.data(), 9, previous, 2, got.data(), kLarge, FLOCC_ANY_SOURCE,
                              FLOCC_ANY_TAG, FLOCC_U32, me.comm, &request));
    EXPECT_OK(flocc_wait(request, &message));
    EXPECT(message.source == next && message.tag == 2 && message.count == 9);
    EXPECT(got[8] == pattern(9, next)[8]);
  });
}

TEST_CASE("a rank sends to itself before or after it receives, at any size") {
  const size_t count = GENERATE(size_t{0}, size_t{3}, 4 * kLarge);
  const Outcome outcome = Job(1).run([&](Rank &me) {
    const Words first = pattern(count, 1), second = pattern(count, 2), third = pattern(count, 3);
    Words got(count);
    flocc_request *posted = irecv(me, got, 0, 0);
    send(me, first, 0, 0);
    flocc_request *waiting = isend(me, second, 0, 0);
    send(me, third, 0, 0);
    EXPECT(receive(me, count, 0, 0) == second);
    EXPECT(receive(me, count, FLOCC_ANY_SOURCE, 0) == third);
    wait_all({posted, waiting});
    EXPECT(got == first);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a message goes to the oldest receive that it fits, and only in its communicator") {
  require_on_each_link(2, [](Rank &me) {
    Rank reversed = me;
    EXPECT_OK(flocc_split(me.comm, 0, -me.rank, &reversed.comm));
    std::vector<Words> got(5, Words(1));
    std::vector<flocc_request *> requests;
    if (me.rank == 0) {
      requests = {irecv(me, got[0], 1, 8), irecv(me, got[1], FLOCC_ANY_SOURCE, 7),
                  irecv(me, got[2], 1, 7), irecv(me, got[3], FLOCC_ANY_SOURCE, FLOCC_ANY_TAG),
                  irecv(me, got[4], 1, FLOCC_ANY_TAG)};
    }
    EXPECT_OK(flocc_barrier(me.comm));
    if (me.rank == 1) {
      send(reversed, {99}, 1, 7);
      for (const uint32_t i : {1, 2, 3, 4}) send(me, {i}, 0, 7);
      send(me, {0}, 0, 8);
    } else {
      wait_all(requests);
      EXPECT(got == std::vector<Words>{{0}, {1}, {2}, {3}, {4}});
      flocc_message message;
      EXPECT(receive(reversed, 1, FLOCC_ANY_SOURCE, 7, &message) == Words{99});
      EXPECT(message.source == 0);
    }
    EXPECT_OK(flocc_destroy(reversed.comm));
  });
}

TEST_CASE("past the bound a payload stays with its sender, and blocks no other tag") {
  const auto body = [](Rank &me) {
    constexpr int kMessages = 100;
    constexpr size_t kWords = 2048;
    for (int round = 0; round < 3; round++) {  // the credit comes back each time
      if (me.rank == 1) {
        EXPECT(receive(me, kLarge, 0, 2) == pattern(kLarge, 0));
        receive(me, 0, 0, 3);
        for (int i = 0; i < kMessages; i++) EXPECT(receive(me, kWords, 0, 1) == pattern(kWords, i));
        send(me, {}, 0, 4);
        continue;
      }
      std::vector<Words> messages(kMessages);
      std::vector<flocc_request *> requests(kMessages);
      for (int i = 0; i < kMessages; i++) {
        messages[i] = pattern(kWords, i);
        requests[i] = isend(me, messages[i], 1, 1);
      }
      send(me, pattern(kLarge, 0), 1, 2);
      size_t buffered = 0;
      for (flocc_request *&request : requests) {
        int done;
        EXPECT_OK(flocc_test(request, &done, nullptr));
        if (done) request = nullptr, buffered += 4 * kWords;
      }
      EXPECT(buffered >= (48 << 10) && buffered <= (64 << 10));
      send(me, {}, 1, 3);
      wait_all(requests);
      receive(me, 0, 1, 4);
    }
  };
  require_on_each_link(2, body, {{"FLOCC_RUNTIME_EARLY_BYTES", "64KiB"}});
}

TEST_CASE("tens of thousands of messages are matched in the reverse of their order") {
  const int source = GENERATE(0, int{FLOCC_ANY_SOURCE});
  require_on_each_link(2, [&](Rank &me) {
    constexpr int kMessages = 30000;
    Words words = pattern(kMessages, me.rank);
    std::vector<flocc_request *> requests(kMessages);
    for (int i = 0; i < kMessages; i++) {
      const int tag = kMessages - 1 - i;
      EXPECT_OK(me.rank == 0
                    ? flocc_isend(&words[i], 1, FLOCC_U32, 1, i, me.comm, &requests[i])
                    : flocc_irecv(&words[tag], 1, FLOCC_U32, source, tag, me.comm, &requests[i]));
    }
    wait_all(requests);
    EXPECT(words == pattern(kMessages, 0));
  });
}

TEST_CASE("blocking calls allocate nothing in a steady state") {
  require_on_each_link(2, [](Rank &me) {
    Words words(kLarge);
    const auto pass = [&](size_t count, int tag) {
      EXPECT_OK(me.rank == 0
                    ? flocc_send(words.data(), count, FLOCC_U32, 1, tag, me.comm)
                    : flocc_recv(words.data(), count, FLOCC_U32, 0, tag, me.comm, nullptr));
    };
    long before = 0;
    for (int round = 0; round < 120; round++) {
      if (round == 20) before = allocations;
      pass(1000, me.rank);  // in the opposite orders, so that one is unexpected
      pass(1000, 1 - me.rank);
      pass(100000, 2);
      EXPECT_OK(flocc_barrier(me.comm));
    }
    EXPECT(before > 0 && allocations - before < 10);  // a pool may yet see a new peak
  });
}

TEST_CASE("what a rank has sent can be received after it has exited") {
  Shared<std::atomic<bool>> gone;
  Job job(2);
  job.env(each_link()).start([&](Rank &me) {
    EXPECT_OK(flocc_barrier(me.comm));
    if (me.rank == 0) {
      for (int i = 0; i < 8; i++) send(me, pattern(500, i), 1, 0);
      return;
    }
    EXPECT(eventually([&] { return gone->load(); }));
    for (int i = 0; i < 8; i++) EXPECT(receive(me, 500, FLOCC_ANY_SOURCE, 0) == pattern(500, i));
    EXPECT_ERROR(flocc_recv(nullptr, 0, FLOCC_U8, 0, 0, me.comm, nullptr), FLOCC_ERR_MISMATCH,
                 "rank 0");
  });
  *gone = eventually([&] { return job.ended(0); });
  REQUIRE(job.wait().problems() == "");
}

TEST_CASE("a receive that is too small or of another dtype fails on both ranks, unwritten") {
  const size_t count = GENERATE(size_t{8}, kLarge);
  const bool too_small = GENERATE(true, false);
  require_on_each_link(2, [&](Rank &me) {
    Words words = pattern(count, me.rank);
    const std::string text = "rank 0 sent " + std::to_string(count) + " x u32 with tag 3";
    if (me.rank == 0) {
      flocc_send(words.data(), count, FLOCC_U32, 1, 3, me.comm);
    } else {
      EXPECT_ERROR(flocc_recv(words.data(), count - too_small, too_small ? FLOCC_U32 : FLOCC_F32, 0,
                              3, me.comm, nullptr),
                   FLOCC_ERR_MISMATCH, text);
    }
    EXPECT_ERROR(flocc_barrier(me.comm), FLOCC_ERR_MISMATCH, text);
    EXPECT(words == pattern(count, me.rank));
  });
}

TEST_CASE("bad arguments are named, and the communicator goes on") {
  const Outcome outcome = Job(1).run([](Rank &me) {
    int x[2] = {};
    flocc_comm *comm = me.comm;
    auto *request = reinterpret_cast<flocc_request *>(x);
    const flocc_status bad = FLOCC_ERR_ARGUMENT;
    EXPECT_ERROR(flocc_send(x, 1, FLOCC_I32, 1, 0, comm), bad, "destination is 1");
    EXPECT_ERROR(flocc_send(x, 1, FLOCC_I32, FLOCC_ANY_SOURCE, 0, comm), bad, "destination is -1");
    EXPECT_ERROR(flocc_send(x, 1, FLOCC_I32, 0, FLOCC_ANY_TAG, comm), bad, "tag is -1");
    EXPECT_ERROR(flocc_send(nullptr, 1, FLOCC_I32, 0, 0, comm), bad, "buffer is NULL");
    EXPECT_ERROR(flocc_send(x, SIZE_MAX / 4, FLOCC_I32, 0, 0, comm), bad, "more than memory");
    EXPECT_ERROR(flocc_send(x, 1, flocc_dtype(31), 0, 0, comm), bad, "not a dtype");
    EXPECT_STATUS(flocc_send(x, 1, FLOCC_I32, 0, 0, nullptr), bad);
    EXPECT_ERROR(flocc_recv(x, 1, FLOCC_I32, -2, 0, comm, nullptr), bad, "source is -2");
    EXPECT_ERROR(flocc_irecv(x, 1, FLOCC_I32, 0, -2, comm, &request), bad, "tag is -2");
    EXPECT(request == nullptr);
    EXPECT_ERROR(flocc_isend(x, 1, FLOCC_I32, 0, 0, comm, nullptr), bad, "request is NULL");
    EXPECT_ERROR(flocc_sendrecv(x, 2, 0, 0, x + 1, 1, 0, 0, FLOCC_I32, comm, nullptr), bad,
                 "overlap");
    EXPECT_OK(flocc_sendrecv(x, 1, 0, INT32_MAX, x + 1, 1, 0, INT32_MAX, FLOCC_I32, comm, nullptr));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a wait for a dead rank names it") {
  const int waiting_in = GENERATE(0, 1, 2);
  const auto body = [&](Rank &me) {
    Words words(kLarge);
    if (me.rank == 2) {
      receive(me, 0, 0, 0);
      raise(SIGKILL);
    }
    if (me.rank == 1) {
      EXPECT_ERROR(flocc_recv(nullptr, 0, FLOCC_U8, 0, 9, me.comm, nullptr), FLOCC_ERR_PEER_LOST,
                   "rank 2");
      return;
    }
    send(me, {}, 2, 0);
    const int source = waiting_in == 1 ? 2 : FLOCC_ANY_SOURCE;
    EXPECT_ERROR(waiting_in == 0
                     ? flocc_send(words.data(), kLarge, FLOCC_U32, 2, 1, me.comm)
                     : flocc_recv(words.data(), 1, FLOCC_U32, source, 1, me.comm, nullptr),
                 FLOCC_ERR_PEER_LOST, "rank 2");
  };
  require_on_each_link(3, body, {}, {2});
}

TEST_CASE("an any-source receive outlasts some ranks' departure, but not that of all") {
  require_on_each_link(3, [](Rank &me) {
    if (me.rank == 1) {
      sleep_for(0.3);
      send(me, {7}, 0, 0);
    } else if (me.rank == 0) {
      EXPECT(receive(me, 1, FLOCC_ANY_SOURCE, 0) == Words{7});
      EXPECT_ERROR(flocc_recv(nullptr, 0, FLOCC_U8, FLOCC_ANY_SOURCE, 0, me.comm, nullptr),
                   FLOCC_ERR_MISMATCH, "all other ranks");
    }
  });
}

TEST_CASE("a timeout says which message is awaited, and from whom") {
  const Outcome outcome = Job(1).env("FLOCC_RUNTIME_TIMEOUT", "300ms").run([](Rank &me) {
    const Words words(kLarge);
    EXPECT_ERROR(flocc_wait(isend(me, words, 0, 4), nullptr), FLOCC_ERR_TIMEOUT,
                 "this rank itself, which has started no matching receive");
    EXPECT_ERROR(flocc_barrier(me.comm), FLOCC_ERR_TIMEOUT, "send(700001 x u32 to rank 0, tag 4)");
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("an abort in mid-message frees the buffers, and spares other communicators") {
  Shared<std::atomic<int>> stage;
  require_on_each_link(2, [&](Rank &me) {
    Rank other = me;
    EXPECT_OK(flocc_split(me.comm, 0, 0, &other.comm));
    constexpr size_t kBytes = 64 << 20;
    auto *buffer = static_cast<volatile char *>(
        mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    char *bytes = const_cast<char *>(buffer);
    flocc_request *request;
    int done = 0;
    const auto poll = [&] { return EXPECT_OK(flocc_test(request, &done, nullptr)), EXPECT(!done); };
    const auto reach = [&](int wanted) { EXPECT(eventually([&] { return *stage >= wanted; })); };
    if (me.rank == 0) {  // stops with a data frame partly sent
      buffer[0] = 1;
      EXPECT_OK(flocc_isend(bytes, kBytes, FLOCC_U8, 1, 0, me.comm, &request));
      EXPECT(eventually([&] { return poll(), *stage == 1; }));
      poll();
      *stage = 2;
    } else {  // ... and partly received
      EXPECT_OK(flocc_irecv(bytes, kBytes, FLOCC_U8, 0, 0, me.comm, &request));
      EXPECT(eventually([&] { return poll(), buffer[0] == 1; }));
      *stage = 1;
      reach(2);
      EXPECT_OK(flocc_abort(me.comm));
      *stage = 3;
    }
    reach(3);
    EXPECT_STATUS(flocc_wait(request, nullptr), FLOCC_ERR_ABORTED);
    EXPECT(mprotect(bytes, kBytes, PROT_NONE) == 0);
    if (me.rank == 0) {
      send(other, pattern(kLarge, 5), 1, 0);
    } else {
      EXPECT(receive(other, kLarge, 0, 0) == pattern(kLarge, 5));
    }
    EXPECT_OK(flocc_destroy(other.comm));
  });
}

TEST_CASE("non-blocking calls allocate nothing in a steady state") {
  require_on_each_link(2, [](Rank &me) {
    const Words mine = pattern(100, me.rank);
    Words got(100);
    long before = 0;
    for (int round = 0; round < 120; round++) {
      if (round == 20) before = allocations;
      flocc_request *requests[] = {irecv(me, got, 1 - me.rank, 0), isend(me, mine, 1 - me.rank, 0)};
      EXPECT_OK(flocc_waitall(requests, 2, nullptr));
    }
    EXPECT(before > 0 && allocations - before < 10);
    EXPECT(got == pattern(100, 1 - me.rank));
  });
}

TEST_CASE("a wait leaves the next messages of a peer that is ahead in the ring") {
  Shared<std::atomic<bool>> sent;
  const Outcome outcome = Job(2).run([&](Rank &me) {
    const Words words = pattern(20000, 1);  // several pieces each, and all fit the ring
    if (me.rank == 0) {
      for (int i = 0; i < 4; i++) send(me, words, 1, 0);
      *sent = true;
      return;
    }
    Words got(words.size());
    EXPECT(eventually([&] { return sent->load(); }));
    largest_allocation = 0;
    for (int i = 0; i < 4; i++) {
      EXPECT_OK(flocc_recv(got.data(), got.size(), FLOCC_U32, 0, 0, me.comm, nullptr));
      EXPECT(got == words);
    }
    EXPECT(largest_allocation < words.size() * sizeof words[0]);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a rank that seldom tests gets all that a peer sent before it left") {
  // Each message ends a receive that is alone on its communicator, or was matched long before.
  const bool by_rts = GENERATE(false, true);
  Shared<std::atomic<bool>> left;
  Shared<std::atomic<int>> stage;
  const Outcome outcome = Job(2).env("FLOCC_RUNTIME_EARLY_BYTES", "64KiB").run([&](Rank &me) {
    constexpr int kMessages = 12;
    int done = 0;
    std::vector<flocc_comm *> parts(kMessages);
    for (flocc_comm *&part : parts) EXPECT_OK(flocc_split(me.comm, 0, 0, &part));
    const size_t count = by_rts ? 9000 : 200;
    std::vector<Words> words(kMessages, me.rank ? pattern(count, 1) : Words(count));
    std::vector<flocc_request *> requests(kMessages);
    for (int i = 0; i < kMessages; i++) {
      EXPECT_OK(me.rank
                    ? flocc_isend(words[i].data(), count, FLOCC_U32, 0, 0, parts[i], &requests[i])
                    : flocc_irecv(words[i].data(), count, FLOCC_U32, by_rts ? 1 : FLOCC_ANY_SOURCE,
                                  0, parts[i], &requests[i]));
    }
    if (by_rts) {  // rank 0 answers every RTS, while rank 1 stands still
      EXPECT(me.rank == 1 || eventually([&] { return *stage == 1; }));
      EXPECT(me.rank == 1 || flocc_iprobe(1, 0, me.comm, &done, nullptr, nullptr) == FLOCC_OK);
      ++*stage;
      EXPECT(eventually([&] { return *stage >= 2; }));
    }
    if (me.rank == 0) {
      EXPECT(eventually([&] { return left->load(); }));
      for (done = 0; !done; sleep_for(0.03)) EXPECT_OK(flocc_test(requests.back(), &done, nullptr));
      requests.pop_back();
    }
    wait_all(requests);
    EXPECT(words == std::vector<Words>(kMessages, pattern(count, 1)));
    for (flocc_comm *part : parts) EXPECT_OK(flocc_destroy(part));
    *left = true;
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a message that is waiting in the ring is checked like any other") {
  const bool too_small = GENERATE(true, false), posted = GENERATE(true, false);
  Shared<std::atomic<int>> stage;
  const Outcome outcome = Job(2).run([&](Rank &me) {
    Words words = pattern(8, me.rank);
    if (me.rank == 0) {
      send(me, {}, 1, 0);
      EXPECT(eventually([&] { return *stage == 1; }));
      send(me, words, 1, 3);
      *stage = 2;
      return;
    }
    receive(me, 0, 0, 0);
    *stage = 1;
    EXPECT(eventually([&] { return *stage == 2; }));
    const flocc_dtype dtype = too_small ? FLOCC_U32 : FLOCC_F32;
    flocc_request *request = nullptr;
    if (posted) EXPECT_OK(flocc_irecv(words.data(), 8 - too_small, dtype, 0, 3, me.comm, &request));
    EXPECT_ERROR(posted ? flocc_wait(request, nullptr)
                        : flocc_recv(words.data(), 8 - too_small, dtype, 0, 3, me.comm, nullptr),
                 FLOCC_ERR_MISMATCH, "rank 0 sent 8 x u32 with tag 3");
    EXPECT(words == pattern(8, 1));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a run of short receives does not starve another request") {
  Shared<std::atomic<int>> sent, taken;
  Shared<std::atomic<bool>> delivered;
  const Outcome outcome = Job(3).run([&](Rank &me) {
    const Words large = pattern(100000, 0);
    if (me.rank == 2) {
      EXPECT(receive(me, large.size(), 0, 0) == large);
      *delivered = true;
      return;
    }
    if (me.rank == 1) {  // each message is in the ring before its receive
      for (bool last = false; !last; ++*sent) {
        EXPECT(eventually([&] { return *sent - *taken < 100; }));
        last = *delivered;
        send(me, {last}, 0, 0);
      }
      return;
    }
    flocc_request *request = isend(me, large, 2, 0);
    for (bool last = false; !last; ++*taken) {
      EXPECT(eventually([&] { return *sent > *taken; }));
      last = receive(me, 1, 1, 0)[0];
    }
    wait_all({request});
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a sender that has been silent for many polls is heard again") {
  const Outcome outcome = Job(2).run([](Rank &me) {
    for (uint32_t round = 0; round < 5; round++) {
      for (int poll = 0, found; poll < 3000 && me.rank == 0; poll++) {
        EXPECT_OK(flocc_iprobe(1, 0, me.comm, &found, nullptr, nullptr));
        EXPECT(!found);
      }
      EXPECT_OK(flocc_barrier(me.comm));
      if (me.rank == 1) send(me, {round}, 0, 0);
      if (me.rank == 0) EXPECT(receive(me, 1, FLOCC_ANY_SOURCE, 0) == Words{round});
    }
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("an arena buffer is read in place, and accepted only if its send is still running") {
  const bool gives_up = GENERATE(false, true);
  Shared<std::atomic<int>> stage;
  const Outcome outcome = Job(2).run([&](Rank &me) {
    const auto reach = [&](int wanted) { EXPECT(eventually([&] { return *stage >= wanted; })); };
    const Words words = pattern(kLarge, 1);
    Words got(kLarge);
    void *buffer;
    flocc_request *request;
    EXPECT_OK(flocc_alloc(me.comm, 4 * kLarge + 4, &buffer));
    if (me.rank == 0) {
      uint32_t *start = static_cast<uint32_t *>(buffer) + 1;
      std::copy(words.begin(), words.end(), start);
      EXPECT_OK(flocc_isend(start, kLarge, FLOCC_U32, 1, 0, me.comm, &request));
      reach(1);
      if (gives_up) EXPECT_OK(flocc_abort(me.comm));
    } else {  // all of it comes while the sender is outside the library, but does not count yet
      request = irecv(me, got, 0, 0);
      EXPECT(eventually([&] {
        int done;
        EXPECT_OK(flocc_test(request, &done, nullptr));
        EXPECT(!done);
        return got == words;
      }));
      *stage = 1;
    }
    EXPECT_STATUS(flocc_wait(request, nullptr), gives_up ? FLOCC_ERR_ABORTED : FLOCC_OK);
    EXPECT_OK(flocc_free(buffer));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("the pages of a send that was given up and freed are not read back in") {
  constexpr size_t kBytes = 8 << 20;
  Shared<std::atomic<int>> stage;
  const Outcome outcome = Job(2).run([&](Rank &me) {
    flocc_comm *part;
    flocc_request *request;
    void *buffer;
    EXPECT_OK(flocc_alloc(me.comm, kBytes, &buffer));
    EXPECT_OK(flocc_split(me.comm, 0, 0, &part));
    if (me.rank == 1) {
      EXPECT_OK(flocc_irecv(buffer, kBytes, FLOCC_U8, 0, 0, part, &request));
      *stage = 1;
      EXPECT(eventually([&] { return *stage == 2; }));
      for (int poll = 0, found; poll < 20; poll++)  // finds the offer, but not yet the abort
        EXPECT_OK(flocc_iprobe(0, 0, me.comm, &found, nullptr, nullptr));
      *stage = 3;
      EXPECT_STATUS(flocc_wait(request, nullptr), FLOCC_ERR_ABORTED);
      EXPECT_OK(flocc_free(buffer));
    } else {
      std::fill_n(static_cast<char *>(buffer), kBytes, 1);
      EXPECT(eventually([&] { return *stage == 1; }));
      EXPECT_OK(flocc_isend(buffer, kBytes, FLOCC_U8, 1, 0, part, &request));
      EXPECT_OK(flocc_abort(part));
      EXPECT_STATUS(flocc_wait(request, nullptr), FLOCC_ERR_ABORTED);
      EXPECT_OK(flocc_free(buffer));
      *stage = 2;
      EXPECT(eventually([&] { return *stage == 3; }));
      std::vector<unsigned char> pages(kBytes / 4096);
      EXPECT(mincore(buffer, kBytes, pages.data()) == 0);
      EXPECT(std::count(pages.begin(), pages.end(), 1) == 0);
    }
    EXPECT_OK(flocc_destroy(part));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("an arena buffer that is partly out of memory arrives whole") {
  const Outcome outcome = Job(2).run([](Rank &me) {
    Words words = pattern(kLarge, 1);
    std::fill_n(words.begin() + (1 << 18), 1024, 0);  // the first page of the second piece
    void *buffer;
    EXPECT_OK(flocc_alloc(me.comm, 4 * kLarge, &buffer));
    std::copy(words.begin(), words.end(), static_cast<uint32_t *>(buffer));
    EXPECT(madvise(static_cast<char *>(buffer) + (1 << 20), 4096, MADV_REMOVE) == 0);
    if (me.rank == 0) EXPECT_OK(flocc_send(buffer, kLarge, FLOCC_U32, 1, 0, me.comm));
    if (me.rank == 1) EXPECT(receive(me, kLarge, 0, 0) == words);
    EXPECT_OK(flocc_free(buffer));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a burst of short messages is received from the ring, and none is kept elsewhere") {
  Shared<std::atomic<bool>> sent;
  const Outcome outcome = Job(2).run([&](Rank &me) {
    const int peer = 1 - me.rank;
    if (me.rank == 0) send(me, {}, peer, 0);
    receive(me, 0, peer, 0);
    if (me.rank == 1) send(me, {}, peer, 0);
    const long before = allocations;
    EXPECT(me.rank == 0 || eventually([&] { return sent->load(); }));
    for (uint32_t i = 0; i < 200; i++) {
      uint32_t word = me.rank == 0 ? i : 0;
      EXPECT_OK(me.rank == 0 ? flocc_send(&word, 1, FLOCC_U32, peer, 0, me.comm)
                             : flocc_recv(&word, 1, FLOCC_U32, peer, 0, me.comm, nullptr));
      EXPECT(word == i);
    }
    *sent = true;
    EXPECT(allocations == before);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("the null peer ends its direction at once, and touches nothing") {
  require_on_each_link(2, [](Rank &me) {
    const int next = me.rank == 0 ? 1 : FLOCC_NULL_PEER, previous = me.rank ? 0 : FLOCC_NULL_PEER;
    const auto is_null = [](const flocc_message &message) {
      return message.source == FLOCC_NULL_PEER && message.tag == FLOCC_ANY_TAG &&
             message.count == 0;
    };
    const Words mine = {7};
    Words got = {9};
    flocc_message message;
    EXPECT_OK(flocc_send(nullptr, 5, FLOCC_U32, FLOCC_NULL_PEER, 0, me.comm));
    EXPECT_OK(flocc_recv(got.data(), 1, FLOCC_U32, FLOCC_NULL_PEER, 0, me.comm, &message));
    EXPECT(is_null(message) && got[0] == 9);
    EXPECT_OK(flocc_probe(FLOCC_NULL_PEER, 0, me.comm, &(message = {}), nullptr));
    EXPECT(is_null(message));
    int done;
    EXPECT_OK(flocc_test(irecv(me, got, FLOCC_NULL_PEER, 0), &done, &(message = {})));
    EXPECT(done && is_null(message));
    EXPECT_OK(flocc_sendrecv(mine.data(), 1, next, 0, got.data(), 1, previous, 0, FLOCC_U32,
                             me.comm, &message));
    EXPECT(me.rank == 0 ? is_null(message) && got[0] == 9 : message.count == 1 && got[0] == 7);
  });
}

TEST_CASE("a probe describes the next message, of any size, and leaves it") {
  require_on_each_link(2, [](Rank &me) {
    int found = 1;
    EXPECT_OK(flocc_iprobe(FLOCC_ANY_SOURCE, FLOCC_ANY_TAG, me.comm, &found, nullptr, nullptr));
    EXPECT(!found);
    EXPECT_ERROR(flocc_probe(2, 0, me.comm, nullptr, nullptr), FLOCC_ERR_ARGUMENT, "source is 2");
    EXPECT_STATUS(flocc_iprobe(0, 0, me.comm, nullptr, nullptr, nullptr), FLOCC_ERR_ARGUMENT);
    EXPECT_OK(flocc_barrier(me.comm));
    if (me.rank == 0) {
      send(me, pattern(3, 1), 1, 4);
      send(me, pattern(kLarge, 2), 1, 5);
      return;
    }
    flocc_message message;
    flocc_dtype dtype;
    EXPECT_OK(flocc_probe(0, 5, me.comm, &message, &dtype));
    EXPECT(message.count == kLarge && dtype == FLOCC_U32);
    EXPECT_OK(flocc_iprobe(FLOCC_ANY_SOURCE, FLOCC_ANY_TAG, me.comm, &found, &message, nullptr));
    EXPECT(found && message.source == 0 && message.tag == 4 && message.count == 3);
    EXPECT(receive(me, 3, 0, FLOCC_ANY_TAG) == pattern(3, 1));
    EXPECT(receive(me, kLarge, 0, FLOCC_ANY_TAG) == pattern(kLarge, 2));
  });
}

TEST_CASE("a cancelled receive leaves its message to the next, and a matched one goes on") {
  require_on_each_link(2, [](Rank &me) {
    const int source = me.rank == 0 ? 1 : FLOCC_ANY_SOURCE;
    Words first = {0}, second = {0};
    flocc_request *requests[] = {irecv(me, first, source, 0), irecv(me, second, source, 0)};
    int cancelled;
    EXPECT_OK(flocc_cancel(requests[0], &cancelled));
    EXPECT(cancelled);
    EXPECT_OK(flocc_barrier(me.comm));
    const Words mine = {7};
    flocc_request *sending = isend(me, mine, 1 - me.rank, 0);
    EXPECT_ERROR(flocc_cancel(sending, nullptr), FLOCC_ERR_ARGUMENT, "not from flocc_irecv");
    send(me, {}, 1 - me.rank, 1);
    receive(me, 0, 1 - me.rank, 1);
    EXPECT_OK(flocc_cancel(requests[1], &cancelled));
    EXPECT(!cancelled);
    flocc_message messages[2];
    EXPECT_OK(flocc_waitall(requests, 2, messages));
    EXPECT(messages[0].source == FLOCC_NULL_PEER && messages[0].count == 0 && first[0] == 0);
    EXPECT(messages[1].source == 1 - me.rank && second[0] == 7);
    wait_all({sending});
  });
}

TEST_CASE("waitany and testany release requests as they end, collectives included") {
  const std::string waiting = GENERATE("auto", "sleep");
  const auto body = [](Rank &me) {
    if (me.rank == 1) {
      receive(me, 0, 0, 0);
      send(me, pattern(kLarge, 2), 0, 2);
      receive(me, 0, 0, 0);
      EXPECT_OK(flocc_barrier(me.comm));
      receive(me, 0, 0, 0);
      send(me, {1}, 0, 1);
      return;
    }
    Words small(1), large(kLarge);
    flocc_request *requests[] = {nullptr, irecv(me, small, 1, 1), irecv(me, large, 1, 2), nullptr};
    EXPECT_OK(flocc_ibarrier(me.comm, &requests[3]));
    size_t index;
    int done;
    flocc_message message;
    for (const size_t wanted : {2, 3}) {
      EXPECT_OK(flocc_testany(requests, 4, &index, &done, nullptr));
      EXPECT(!done && index == 4);
      send(me, {}, 1, 0);
      EXPECT_OK(flocc_waitany(requests, 4, &index, nullptr));
      EXPECT(index == wanted && !requests[wanted]);
    }
    send(me, {}, 1, 0);
    EXPECT(eventually([&] { return flocc_testany(requests, 4, &index, &done, &message) || done; }));
    EXPECT(index == 1 && message.tag == 1 && small[0] == 1 && large == pattern(kLarge, 2));
    EXPECT_OK(flocc_waitany(requests, 4, &index, nullptr));
    EXPECT(index == 4);
    EXPECT_OK(flocc_testany(requests, 4, &index, &done, nullptr));
    EXPECT(done && index == 4);
    EXPECT_STATUS(flocc_waitany(requests, 4, nullptr, nullptr), FLOCC_ERR_ARGUMENT);
    EXPECT_STATUS(flocc_waitany(nullptr, 4, &index, nullptr), FLOCC_ERR_ARGUMENT);
  };
  require_on_each_link(2, body, {{"FLOCC_RUNTIME_WAITING", waiting}});
}

TEST_CASE("waitany and both probes name a dead rank") {
  const int waiting_in = GENERATE(0, 1, 2);
  const auto body = [&](Rank &me) {
    if (me.rank == 1) {
      receive(me, 0, 0, 0);
      raise(SIGKILL);
    }
    send(me, {}, 1, 0);
    flocc_status status = FLOCC_OK;
    if (waiting_in == 0) {
      Words words(1);
      flocc_request *request = irecv(me, words, 1, 0);
      size_t index;
      status = flocc_waitany(&request, 1, &index, nullptr);
      EXPECT(index == 0 && !request);
    } else if (waiting_in == 1) {
      status = flocc_probe(1, 0, me.comm, nullptr, nullptr);
    } else {
      int found;
      eventually([&] {
        return (status = flocc_iprobe(1, 0, me.comm, &found, nullptr, nullptr)) != FLOCC_OK;
      });
    }
    EXPECT_ERROR(status, FLOCC_ERR_PEER_LOST, "rank 1");
  };
  require_on_each_link(2, body, {}, {1});
}

TEST_CASE("a busy source does not hide a dead one from waitany or iprobe") {
  const bool probes = GENERATE(true, false);
  const auto body = [&](Rank &me) {
    if (me.rank == 1) {
      receive(me, 0, 0, 0);
      raise(SIGKILL);
    }
    send(me, {}, 1, 0);
    Words words(1), own(1);
    flocc_request *requests[2] = {nullptr, probes ? nullptr : irecv(me, words, 1, 0)};
    flocc_status status = FLOCC_OK;
    for (const double end = now() + 20; status == FLOCC_OK && now() < end;) {
      int found;
      size_t index;
      if (probes) {
        sleep_for(0.03);
        status = flocc_iprobe(0, 0, me.comm, &found, nullptr, nullptr);
        if (status == FLOCC_OK) status = flocc_iprobe(1, 0, me.comm, &found, nullptr, nullptr);
      } else if ((status = flocc_send(own.data(), 1, FLOCC_U32, 0, 1, me.comm)) == FLOCC_OK &&
                 (status = flocc_irecv(own.data(), 1, FLOCC_U32, 0, 1, me.comm, requests)) ==
                     FLOCC_OK) {
        status = flocc_waitany(requests, 2, &index, nullptr);
      }
    }
    EXPECT_ERROR(status, FLOCC_ERR_PEER_LOST, "rank 1");
    flocc_waitall(requests, 2, nullptr);
  };
  require_on_each_link(2, body, {}, {1});
}

TEST_CASE("a run of short isends and waits does not starve a collective") {
  Shared<std::atomic<int>> sent, taken;
  Shared<std::atomic<bool>> reduced;
  const Outcome outcome = Job(2).env("FLOCC_RUNTIME_TIMEOUT", "20s").run([&](Rank &me) {
    Words values(1000000, 1);
    flocc_request *sum;
    EXPECT_OK(flocc_iallreduce(values.data(), values.data(), values.size(), FLOCC_U32, FLOCC_SUM,
                               me.comm, &sum));
    for (bool last = false; me.rank == 0 && !last; ++*sent) {
      EXPECT(eventually([&] { return *sent - *taken < 100; }));
      const Words word = {last = *reduced};
      wait_all({isend(me, word, 1, 0)});
    }
    int done = 0;
    for (bool last = false; me.rank == 1 && !last; ++*taken) {
      last = receive(me, 1, 0, 0)[0];
      if (!done) EXPECT_OK(flocc_test(sum, &done, nullptr));
      *reduced = done;
    }
    if (!done) wait_all({sum});
    EXPECT(values == Words(values.size(), 2));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("waitany and probe have a deadline") {
  const bool probes = GENERATE(true, false);
  const Outcome outcome = Job(1).env("FLOCC_RUNTIME_TIMEOUT", "300ms").run([&](Rank &me) {
    Words words(1);
    flocc_request *request = probes ? nullptr : irecv(me, words, 0, 4);
    size_t index;
    EXPECT_ERROR(probes ? flocc_probe(0, 4, me.comm, nullptr, nullptr)
                        : flocc_waitany(&request, 1, &index, nullptr),
                 FLOCC_ERR_TIMEOUT,
                 probes ? "probe(from rank 0, tag 4)" : "recv(1 x u32 from rank 0, tag 4)");
  });
  REQUIRE(outcome.problems() == "");
}
