// Seeded random traffic from several threads of every rank at once.
#include <linux/membarrier.h>
#include <sys/syscall.h>

#include <atomic>
#include <catch2/catch.hpp>
#include <chrono>
#include <numeric>
#include <random>
#include <thread>

#include "tests/support/job.h"

using namespace support;

static std::atomic<int> revocations = 0;  // of the bias of the world's lock

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" long __real_syscall(long number, ...);
extern "C" long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_membarrier && static_cast<int>(a) == MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
    revocations.fetch_add(1, std::memory_order_relaxed);
  }
  return __real_syscall(number, a, b, c, d, e, f);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace {

constexpr int kThreads = 3, kMessages = 30;

// What `source` sends to `destination` as its message number `index` with that tag.
std::vector<uint64_t> message(int source, int destination, int tag, int index) {
  std::mt19937_64 random(((source * 16 + destination) * 16 + tag) * 1024 + index);
  const size_t limit = size_t{1} << random() % 17;
  std::vector<uint64_t> words(random() % limit);
  std::iota(words.begin(), words.end(), random());
  return words;
}

// Sends to every rank, and checks that each rank's messages come whole and in order.
void converse(const Rank &me, int tag, int messages) {
  std::vector<std::vector<uint64_t>> sent;
  std::vector<flocc_request *> requests;
  std::vector<int> received(me.size);
  std::vector<uint64_t> got(1 << 16);
  for (int index = 0; index < messages; index++) {
    for (int peer = 0; peer < me.size; peer++) {
      const auto &words = sent.emplace_back(message(me.rank, peer, tag, index));
      EXPECT_OK(flocc_isend(words.data(), words.size(), FLOCC_U64, peer, tag, me.comm,
                            &requests.emplace_back()));
    }
    for (int i = 0; i < me.size; i++) {
      flocc_message from;
      EXPECT_OK(
          flocc_recv(got.data(), got.size(), FLOCC_U64, FLOCC_ANY_SOURCE, tag, me.comm, &from));
      const auto wanted = message(from.source, me.rank, tag, received[from.source]++);
      EXPECT(from.count == wanted.size() && std::equal(wanted.begin(), wanted.end(), got.begin()));
    }
  }
  EXPECT_OK(flocc_waitall(requests.data(), requests.size(), nullptr));
}

// Receives one message in one of the ways there are, and returns its length.
size_t receive_somehow(const Rank &me, std::vector<uint64_t> &got, int source, int tag,
                       unsigned way) {
  flocc_message from = {};
  size_t room = got.size(), index;
  if (way % 2) {
    EXPECT_OK(flocc_probe(source, tag, me.comm, &from, nullptr));
    room = from.count;
  }
  int done = 0;
  flocc_request *request = nullptr;
  if (way / 2 < 4)
    EXPECT_OK(flocc_irecv(got.data(), room, FLOCC_U64, source, tag, me.comm, &request));
  if (way / 2 == 0) {
    EXPECT_OK(flocc_waitany(&request, 1, &index, &from));
    return from.count;
  }
  while (way / 2 == 1 && !done) {
    EXPECT_OK(flocc_testany(&request, 1, &index, &done, &from));
    std::this_thread::yield();
  }
  int cancelled = 0;
  if (way / 2 == 2) EXPECT_OK(flocc_cancel(request, &cancelled));
  if (request) EXPECT_OK(flocc_wait(request, &from));
  if (cancelled || way / 2 >= 4)
    EXPECT_OK(flocc_recv(got.data(), room, FLOCC_U64, source, tag, me.comm, &from));
  EXPECT(from.source == source && from.tag == tag);
  return from.count;
}

// Trades bursts with the other rank, from ordinary memory and from `arena`, which holds one burst.
constexpr int kBurst = 4, kBursts = 60;
constexpr size_t kLongest = 1 << 16;
void mix(const Rank &me, int tag, uint64_t *arena) {
  const int peer = 1 - me.rank;
  std::mt19937 random(me.rank * 16 + tag);
  std::vector<uint64_t> got(kLongest);
  for (int first = 0; first < kBursts * kBurst; first += kBurst) {
    std::vector<uint64_t> sent[kBurst];
    flocc_request *requests[kBurst] = {};
    for (int i = 0; i < kBurst; i++) {
      sent[i] = message(me.rank, peer, tag, first + i);
      const uint64_t *words = sent[i].data();
      if (random() % 2)
        words = std::copy_backward(sent[i].begin(), sent[i].end(), arena + (i + 1) * kLongest);
      EXPECT_OK(
          sent[i].size() < 64 && random() % 2
              ? flocc_send(words, sent[i].size(), FLOCC_U64, peer, tag, me.comm)
              : flocc_isend(words, sent[i].size(), FLOCC_U64, peer, tag, me.comm, &requests[i]));
    }
    for (int i = 0; i < kBurst; i++) {
      if (random() % 16 == 0) sleep_for(random() % 500 * 1e-6);
      const auto wanted = message(peer, me.rank, tag, first + i);
      EXPECT(receive_somehow(me, got, peer, tag, random() % 12) == wanted.size());
      EXPECT(std::equal(wanted.begin(), wanted.end(), got.begin()));
    }
    EXPECT_OK(flocc_waitall(requests, kBurst, nullptr));
  }
}

}  // namespace

TEST_CASE("threads send and receive on one communicator while another runs collectives") {
  const std::string shm = GENERATE("true", "false");
  const std::string waiting = GENERATE("auto", "sleep");
  CAPTURE(shm, waiting);
  Job job(3);
  job.threads().env("FLOCC_SHM_ENABLE", shm).env("FLOCC_RUNTIME_WAITING", waiting);
  const Outcome outcome = job.env("FLOCC_RUNTIME_EARLY_BYTES", "256KiB").run([](Rank &me) {
    std::thread threads[kThreads];
    for (int tag = 0; tag < kThreads; tag++)
      threads[tag] = std::thread(converse, me, tag, kMessages);
    for (int i = 0; i < kMessages; i++) {
      int sum = i;
      EXPECT_OK(flocc_allreduce(&sum, &sum, 1, FLOCC_I32, FLOCC_SUM, me.comm));
      EXPECT(sum == i * me.size);
    }
    for (std::thread &thread : threads) thread.join();
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("the smaller rings of an oversubscribed host carry the same traffic") {
  REQUIRE(Job(10).threads().run([](Rank &me) { converse(me, 0, 6); }).problems() == "");
}

TEST_CASE("messages of about a piece pass through a large host's pool, also on the fast path") {
  const Outcome outcome = Job(18).threads().run([](Rank &me) {
    constexpr int kActive = 4;
    std::vector<uint64_t> mine(1 << 13), got(mine.size()), wanted(mine.size());
    std::mt19937 random(1);  // the same on all ranks
    for (uint64_t step = 0; step < 300 && me.rank < kActive; step++) {
      const int distance = static_cast<int>(1 + random() % (kActive - 1));
      const int to = (me.rank + distance) % kActive,
                from = (me.rank + kActive - distance) % kActive;
      const size_t count = 1 + random() % mine.size();
      std::iota(mine.begin(), mine.end(), (step * kActive + me.rank) << 32);
      std::iota(wanted.begin(), wanted.end(), (step * kActive + from) << 32);
      EXPECT_OK(flocc_sendrecv(mine.data(), count, to, 0, got.data(), count, from, 0, FLOCC_U64,
                               me.comm, nullptr));
      EXPECT(std::equal(got.begin(), got.begin() + count, wanted.begin()));
    }
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("every way to send and to receive gives the same messages, in a seeded mix") {
  const int thread_count = GENERATE(1, kThreads);
  const std::string waiting = GENERATE("auto", "sleep");
  const std::string progress_thread = GENERATE("false", "true");
  CAPTURE(thread_count, waiting, progress_thread);
  Job job(2);
  job.threads().env("FLOCC_RUNTIME_WAITING", waiting).env("FLOCC_RUNTIME_EARLY_BYTES", "64MiB");
  const Outcome outcome =
      job.env("FLOCC_RUNTIME_PROGRESS_THREAD", progress_thread).run([&](Rank &me) {
        void *arena;
        EXPECT_OK(flocc_alloc(me.comm, kThreads * kBurst * kLongest * sizeof(uint64_t), &arena));
        std::vector<std::thread> threads(thread_count);
        for (int tag = 0; tag < thread_count; tag++) {
          threads[tag] =
              std::thread(mix, me, tag, static_cast<uint64_t *>(arena) + tag * kBurst * kLongest);
        }
        for (std::thread &thread : threads) thread.join();
        EXPECT_OK(flocc_free(arena));
      });
  REQUIRE(outcome.problems() == "");
}

namespace {

void echo(Rank &me, int tag, int word) {
  int got = -1;
  flocc_request *request;
  EXPECT_OK(flocc_irecv(&got, 1, FLOCC_I32, 0, tag, me.comm, &request));
  EXPECT_OK(flocc_send(&word, 1, FLOCC_I32, 0, tag, me.comm));
  EXPECT_OK(flocc_wait(request, nullptr));
  EXPECT(got == word);
}

// This thread calls all the time. Another calls after each run that is long enough for the bias,
// 100 times and then until there have been that many revocations.
void call_often_and_seldom(Rank &me, int least_revocations) {
  std::atomic<int> echoes = 0;
  std::atomic<bool> done = false;
  std::thread seldom([&] {
    for (int i = 0; i < 100 || revocations < least_revocations; i++) {
      for (const int before = echoes; echoes < before + 300;) sleep_for(1e-4);
      echo(me, 1, i);
    }
    done = true;
  });
  while (!done) echo(me, 0, echoes.fetch_add(1, std::memory_order_relaxed));
  seldom.join();
}

}  // namespace

TEST_CASE("a thread that calls seldom takes the lock, and revokes its bias at most every 10 ms") {
  const bool progress_thread = GENERATE(false, true);  // which may become the owner itself
  Job job(1);
  job.threads().env("FLOCC_RUNTIME_PROGRESS_THREAD", progress_thread ? "true" : "false");
  const auto start = std::chrono::steady_clock::now();
  const Outcome outcome = job.run([&](Rank &me) {
    call_often_and_seldom(me, progress_thread ? 0 : 50);
    const int count = revocations;
    const auto elapsed = std::chrono::steady_clock::now() - start;
    EXPECT(count <= 1 + elapsed / std::chrono::milliseconds(10));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("threads share the lock if membarrier is refused, from the start or later") {
  const bool later = GENERATE(false, true);
  const Outcome outcome = Job(1).run_bare([&](Rank &me) {
    if (!later) refuse_syscall(SYS_membarrier);
    EXPECT_OK(me.init());
    if (later) refuse_syscall(SYS_membarrier);
    call_often_and_seldom(me, later);
    EXPECT(revocations == later);
    EXPECT_OK(flocc_destroy(me.comm));
  });
  REQUIRE(outcome.problems() == "");
}
