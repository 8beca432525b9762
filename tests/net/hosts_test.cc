// The whole library between network namespaces.
#include <atomic>
#include <filesystem>
#include <random>

#include "tests/net/network.h"

using namespace support;
using net_test::Network;

namespace {

const std::vector<int> kTwoByTwo = {0, 0, 1, 1};
const std::vector<int> kUnequal = {0, 2, 0, 1, 2, 0};  // 3 + 1 + 2, interleaved
const std::vector<int> kFourByOne = {0, 1, 2, 3};

void expect_sum(flocc_comm *comm, size_t count = 1) {
  const int size = flocc_size(comm);
  std::vector<int> values(count, flocc_rank(comm) + 1);
  EXPECT_OK(flocc_allreduce(values.data(), values.data(), count, FLOCC_I32, FLOCC_SUM, comm));
  EXPECT(values == std::vector<int>(count, size * (size + 1) / 2));
}

flocc_status reduce_until_it_fails(flocc_comm *comm, std::atomic<int> &started) {
  std::vector<float> values(100000);
  EXPECT_OK(flocc_barrier(comm));
  started++;
  flocc_status status = FLOCC_OK;
  while (status == FLOCC_OK) {
    status =
        flocc_allreduce(values.data(), values.data(), values.size(), FLOCC_F32, FLOCC_MAX, comm);
  }
  return status;
}

void shrink_and_go_on(flocc_comm *comm, int size) {
  flocc_comm *rest = nullptr;
  EXPECT_OK(flocc_shrink(comm, nullptr, 0, &rest));
  EXPECT(flocc_size(rest) == size);
  expect_sum(rest, 300000);
  EXPECT_OK(flocc_destroy(rest));
}

void check_conformance(const std::vector<int> &hosts, bool ipv6, const std::string &transport,
                       const std::string &depth) {
  if (!Network::can_be_made() || (transport == "io_uring" && !net_test::has_io_uring())) return;
  CAPTURE(hosts, ipv6, transport);
  const Network network(hosts, ipv6);
  Job job(static_cast<int>(hosts.size()));
  network.place(job).env("FLOCC_NET_TRANSPORT", transport).deadline(250);
  REQUIRE(job.run_program({"tests/conformance/worker", depth}).problems() == "");
  REQUIRE(network.bytes_sent(1, "eth0") > 100000);
}

// One call of a sequence that all ranks draw alike. Leaves the right result in `wanted`.
flocc_status random_call(flocc_comm *comm, std::mt19937 &random, std::vector<int> &in,
                         std::vector<int> &out, std::vector<int> &wanted) {
  const int rank = flocc_rank(comm), size = flocc_size(comm);
  const size_t count = 1 + random() % (random() % 2 ? 100 : 100000);
  const int salt = static_cast<int>(random() % 1000), root = salt % size;
  const int left = (rank + size - 1) % size, sum = size * salt + size * (size - 1) / 2;
  in.assign(count * size, salt + rank);
  out.assign(count * size, -1);
  wanted = out;
  const auto want = [&](int block, int value) {
    std::fill_n(&wanted[block * count], count, value);
  };
  switch (random() % 6) {
    case 0:
      want(0, sum);
      return flocc_allreduce(in.data(), out.data(), count, FLOCC_I32, FLOCC_SUM, comm);
    case 1:
      want(0, sum);
      return flocc_reduce_scatter(in.data(), out.data(), count, FLOCC_I32, FLOCC_SUM, comm);
    case 2:
      want(0, salt);
      if (rank == root) out = wanted;
      return flocc_broadcast(out.data(), count, FLOCC_I32, root, comm);
    case 3:
      want(0, salt + left);
      return flocc_sendrecv(in.data(), count, (rank + 1) % size, 0, out.data(), count, left, 0,
                            FLOCC_I32, comm, nullptr);
    default:
      for (int block = 0; block < size; block++) want(block, salt + block);
      return (salt % 2 ? flocc_allgather : flocc_alltoall)(in.data(), out.data(), count, FLOCC_I32,
                                                           comm);
  }
}

void check_kill(unsigned seed, const Network &network, int size) {
  CAPTURE(seed);
  std::mt19937 dice(seed);
  const int victim = static_cast<int>(dice() % size);
  const Shared<std::atomic<int>> started;
  const Job::Body body = [&](Rank &me) {
    std::mt19937 random(seed);
    std::vector<int> in, out, wanted;
    ++*started;
    flocc_status status = FLOCC_OK;
    while ((status = random_call(me.comm, random, in, out, wanted)) == FLOCC_OK) {
      EXPECT(out == wanted);
    }
    EXPECT_ERROR(status, FLOCC_ERR_PEER_LOST, "rank " + std::to_string(victim) + " is lost");
    std::fill(in.begin(), in.end(), -2);
    std::fill(out.begin(), out.end(), -2);
    shrink_and_go_on(me.comm, size - 1);
    EXPECT(in == std::vector<int>(in.size(), -2) && out == in);
  };
  Job job(size);
  network.place(job).env("FLOCC_NET_TRANSPORT", seed % 2 ? "socket" : "auto").start(body);
  CHECK(eventually([&] { return *started == size; }));
  usleep(dice() % (dice() % 3 ? 100000 : 2000));  // at times before the links are connected
  job.kill(victim);
  CHECK(job.wait().problems({victim}) == "");
}

long instructions_left;

// Dies after that many instructions of flocc_abort, or else at its end.
void die_while_aborting(flocc_comm *comm, long instructions) {
  instructions_left = instructions;
  EXPECT(signal(SIGTRAP, [](int) {
           if (--instructions_left <= 0) raise(SIGKILL);
         }) != SIG_ERR);
  __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | 0x100);  // the trap flag
  flocc_abort(comm);
  raise(SIGKILL);
}

// Returns whether the abort counted. Rank 3 waits for a living rank only, and the victim's
// host-mate makes no call until the others have failed. Yet all must fail alike.
bool abort_counts(const Network &network, int victim, long instructions) {
  CAPTURE(victim, instructions);
  const Shared<std::atomic<int>> ready, aborted, failed;
  Job job(4);
  const Outcome outcome = network.place(job).env("FLOCC_RUNTIME_TIMEOUT", "10s").run([&](Rank &me) {
    ++*ready;
    EXPECT(eventually([&] { return *ready == 4; }));
    if (me.rank == victim) die_while_aborting(me.comm, instructions);
    EXPECT(eventually([&] { return job.ended(victim) && (me.rank >= 2 || *failed == 2); }));
    const flocc_status status = me.rank == 3
                                    ? flocc_recv(nullptr, 0, FLOCC_U8, 2, 0, me.comm, nullptr)
                                    : flocc_barrier(me.comm);
    EXPECT_ERROR(status, status == FLOCC_ERR_ABORTED ? status : FLOCC_ERR_PEER_LOST,
                 "rank " + std::to_string(victim));
    *aborted += status == FLOCC_ERR_ABORTED;
    ++*failed;
  });
  REQUIRE(outcome.problems({victim}) == "");
  REQUIRE(*aborted % 3 == 0);
  return *aborted > 0;
}

}  // namespace

TEST_CASE("the conformance suite passes between hosts") {
  check_conformance(kUnequal, false, "io_uring", "quick");
  check_conformance(kTwoByTwo, true, "socket", "quick");
}

TEST_CASE("the conformance suite passes on the other layouts and transports", "[.extended]") {
  check_conformance(kUnequal, true, "socket", "quick");
  check_conformance(kTwoByTwo, false, "io_uring", "full");
  check_conformance(kFourByOne, true, "io_uring", "quick");
  check_conformance(kFourByOne, false, "socket", "quick");
}

TEST_CASE("a split by host gives each host's ranks a part, in the order of their keys") {
  if (!Network::can_be_made()) return;
  const Network network({0, 1, 0, 2, 1, 0});
  Job job(6);
  const Outcome outcome = network.place(job).run([](Rank &me) {
    const std::vector<int> expected[] = {{5, 2}, {4, 1}, {5, 2}, {3}, {4, 1}, {5, 2}};
    // Without rank 0, and in a parent whose ranks are not the job's.
    flocc_comm *parent = nullptr, *part = nullptr;
    EXPECT_OK(flocc_split(me.comm, me.rank == 0 ? -1 : 0, 0, &parent));
    if (me.rank == 0) return;
    EXPECT_OK(flocc_split_by_host(parent, -me.rank, &part));
    std::vector<int> members(flocc_size(part));
    EXPECT_OK(flocc_allgather(&me.rank, members.data(), 1, FLOCC_I32, part));
    EXPECT(members == expected[me.rank]);
    EXPECT_OK(flocc_destroy(part));
    EXPECT_OK(flocc_destroy(parent));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("ranks on eight hosts use the network, whatever LOCAL_WORLD_SIZE says") {
  if (!Network::can_be_made()) return;
  const Network network({0, 1, 2, 3, 4, 5, 6, 7});
  Job job(8);
  network.place(job).env("LOCAL_WORLD_SIZE", "8").env("OMPI_COMM_WORLD_LOCAL_SIZE", "8");
  REQUIRE(job.run([](Rank &me) { expect_sum(me.comm, 1 << 18); }).problems() == "");
  for (int host = 0; host < 8; host++) REQUIRE(network.bytes_sent(host, "eth0") > MIB);
}

TEST_CASE("[net] interface moves the traffic, by name or by address") {
  if (!Network::can_be_made()) return;
  const Network network({0, 1});
  Job job(2);
  network.place(job, [](Rank &me) {
    setenv("FLOCC_NET_INTERFACE", me.rank ? Network::second_address(1).c_str() : "eth1", 1);
  });
  REQUIRE(job.run([](Rank &me) { expect_sum(me.comm, 1 << 18); }).problems() == "");
  for (const int host : {0, 1}) {
    REQUIRE(network.bytes_sent(host, "eth1") > MIB);
    REQUIRE(network.bytes_sent(host, "eth0") < MIB / 8);
  }
}

TEST_CASE("ranks that meet in a directory find addresses that reach each other") {
  if (!Network::can_be_made()) return;
  const Network network({0, 1, 1, 2}, GENERATE(false, true));
  const auto directory = std::filesystem::temp_directory_path() / unique_name();
  std::filesystem::create_directory(directory);
  Job job(4);
  network.place(job).env("FLOCC_RENDEZVOUS", "file://" + directory.string());
  const Outcome outcome = job.run([](Rank &me) { expect_sum(me.comm); });
  std::filesystem::remove_all(directory);
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a connection that cannot be made fails flocc_init everywhere, and names both ends") {
  if (!Network::can_be_made()) return;
  const Network network({0, 1, 2});
  network.filter(2, "ip saddr 10.77.0.2 " + GENERATE(as<std::string>(), "reject", "drop"));
  Job job(3);
  const Outcome outcome =
      network.place(job).env("FLOCC_RUNTIME_TIMEOUT", "3s").run_bare([](Rank &me) {
        const flocc_status status = me.init();
        for (const char *part :
             {"cannot connect", "rank 1 at 10.77.0.2:", "rank 2 at 10.77.0.3:"}) {
          EXPECT_ERROR(status, FLOCC_ERR_SYSTEM, part);
        }
      });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a killed rank is named within a second on every host, and the rest can go on") {
  if (!Network::can_be_made()) return;
  const int victim = GENERATE(0, 3);  // a host's first rank, and a whole host
  const Network network(kUnequal);
  const Shared<std::atomic<int>> started;
  const Shared<std::atomic<double>> killed_at;
  Job job(6);
  const Job::Body body = [&](Rank &me) {
    EXPECT_ERROR(reduce_until_it_fails(me.comm, *started), FLOCC_ERR_PEER_LOST,
                 "rank " + std::to_string(victim) + " ");
    EXPECT(now() - *killed_at < 1);
    shrink_and_go_on(me.comm, 5);
  };
  network.place(job).start(body);
  CHECK(eventually([&] { return *started == 6; }));
  *killed_at = now();
  job.kill(victim);
  REQUIRE(job.wait().problems({victim}) == "");
}

TEST_CASE("a rank that is killed in the midst of its report has told all or none") {
  if (!Network::can_be_made()) return;
  const auto [hosts, victim] =
      GENERATE(table<std::vector<int>, int>({{{0, 0, 0, 0}, 0}, {kTwoByTwo, 0}, {kTwoByTwo, 1}}));
  const Network network(hosts);
  long early = 1, late = 1 << 14;
  REQUIRE(!abort_counts(network, victim, early));
  while (!abort_counts(network, victim, late)) REQUIRE((late *= 2) < 1 << 20);
  while (late - early > 1) {  // closes in on the instruction that decides, from both sides
    const long middle = (early + late) / 2;
    (abort_counts(network, victim, middle) ? late : early) = middle;
  }
}

TEST_CASE("a failure passes between hosts whose leaders have died, stopped or finished") {
  if (!Network::can_be_made()) return;
  const int blow = GENERATE(SIGKILL, SIGSTOP, 0);
  const Network network({0, 0, 0, 1, 1, 2, 2});
  const std::set<int> leaders = {0, 3, 5};
  const Shared<std::atomic<int>> ready, struck, told;
  Job job(7);
  network.place(job).env("FLOCC_NET_LIVENESS", "none").start([&](Rank &me) {
    flocc_comm *part = nullptr;
    EXPECT_OK(flocc_split(me.comm, leaders.count(me.rank) ? -1 : 0, 0, &part));
    ++*ready;
    EXPECT(eventually([&] { return *struck == 1; }));
    if (!part) return;
    for (const int leader : leaders) {
      EXPECT(blow == SIGSTOP || eventually([&] { return job.ended(leader); }));
    }
    if (me.rank == 2) EXPECT_OK(flocc_abort(part));
    EXPECT_ERROR(flocc_recv(nullptr, 0, FLOCC_U8, FLOCC_ANY_SOURCE, 0, part, nullptr),
                 FLOCC_ERR_ABORTED, "rank 1 aborted");
    int lost = 0;
    EXPECT(eventually([&] {
      EXPECT_OK(flocc_lost_ranks(me.comm, nullptr, 0, &lost));
      return lost == (blow == SIGKILL ? 3 : 0);
    }));
    ++*told;
    EXPECT_OK(flocc_destroy(part));
  });
  CHECK(eventually([&] { return *ready == 7; }));
  for (const int leader : leaders) job.kill(leader, blow);
  *struck = 1;
  CHECK(eventually([&] { return *told == 4; }));
  for (const int leader : leaders) job.kill(leader, blow == SIGSTOP ? SIGCONT : 0);
  REQUIRE(job.wait().problems(blow == SIGKILL ? leaders : std::set<int>{}) == "");
}

TEST_CASE("kills at seeded moments leave no wrong result, late write or wrong culprit",
          "[.extended]") {
  if (!Network::can_be_made()) return;
  for (const std::vector<int> &hosts : {kUnequal, {0, 0, 1, 1, 2, 2, 3, 4, 4}}) {
    const Network network(hosts);
    for (unsigned seed = 0; seed < 10; seed++) {
      check_kill(seed, network, static_cast<int>(hosts.size()));
    }
  }
}

TEST_CASE("a partition fails both sides after [net] liveness, and the larger can go on") {
  if (!Network::can_be_made()) return;
  const bool quorum = GENERATE(true, false);  // without it, both can
  const Network network({0, 0, 1, 2, 2});
  const Shared<std::atomic<int>> started;
  Job job(5);
  const Job::Body body = [&](Rank &me) {
    EXPECT_ERROR(reduce_until_it_fails(me.comm, *started), FLOCC_ERR_PEER_LOST, "[net] liveness");
    if (me.rank < 3 || !quorum) return shrink_and_go_on(me.comm, me.rank < 3 ? 3 : 2);
    flocc_comm *rest = nullptr;
    EXPECT_ERROR(flocc_shrink(me.comm, nullptr, 0, &rest), FLOCC_ERR_ABORTED,
                 "no quorum: this side has 2 of the 5 ranks, and 3 of the others may be running");
  };
  if (!quorum) job.env("FLOCC_RUNTIME_QUORUM", "false");
  network.place(job).env("FLOCC_NET_LIVENESS", "1s").start(body);
  CHECK(eventually([&] { return *started == 5; }));
  network.cut_off(2);
  REQUIRE(job.wait().problems() == "");
}

TEST_CASE("a rank that computes for longer than [net] liveness is not lost") {
  if (!Network::can_be_made()) return;
  const Network network({0, 1, 2});
  Job job(3);
  const Outcome outcome = network.place(job).env("FLOCC_NET_LIVENESS", "1s").run([](Rank &me) {
    for (const double end = now() + 2; me.rank == 1 && now() < end;) continue;
    expect_sum(me.comm, 1 << 20);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a mismatch on one host is reported on all") {
  if (!Network::can_be_made()) return;
  const size_t odd_count = GENERATE(999, 1000000);
  const Network network(kUnequal);
  Job job(6);
  const Outcome outcome = network.place(job).run([&](Rank &me) {
    std::vector<float> values(me.rank == 3 ? odd_count : 1000);
    EXPECT_ERROR(
        flocc_allreduce(values.data(), values.data(), values.size(), FLOCC_F32, FLOCC_SUM, me.comm),
        FLOCC_ERR_MISMATCH, std::to_string(odd_count));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a timeout names the rank on another host that never came") {
  if (!Network::can_be_made()) return;
  const Network network(kUnequal);
  const Shared<std::atomic<int>> failed;
  Job job(6);
  const Outcome outcome = network.place(job).env("FLOCC_RUNTIME_TIMEOUT", "2s").run([&](Rank &me) {
    if (me.rank == 4) {
      EXPECT(eventually([&] { return *failed == 5; }));
      return;
    }
    EXPECT_ERROR(flocc_barrier(me.comm), FLOCC_ERR_TIMEOUT, "rank 4");
    ++*failed;
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a message survives a sender that has destroyed its communicator and exited") {
  if (!Network::can_be_made()) return;
  const Network network({0, 1});
  Job job(2);
  const Job::Body body = [&](Rank &me) {
    std::vector<int> values(1000, me.rank ? 7 : 0);
    if (me.rank == 1) {
      EXPECT_OK(flocc_send(values.data(), values.size(), FLOCC_I32, 0, 5, me.comm));
      return;
    }
    EXPECT(eventually([&] { return job.ended(1); }));
    EXPECT_OK(flocc_recv(values.data(), values.size(), FLOCC_I32, 1, 5, me.comm, nullptr));
    EXPECT(values == std::vector<int>(1000, 7));
    EXPECT_ERROR(flocc_recv(values.data(), 1, FLOCC_I32, 1, 5, me.comm, nullptr),
                 FLOCC_ERR_MISMATCH, "rank 1, which destroyed");
  };
  REQUIRE(network.place(job).run(body).problems() == "");
}
