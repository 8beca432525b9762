// The service thread, on loopback: events, departures, deaths, silence, resets and strangers.
#include <linux/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <catch2/catch.hpp>
#include <cstring>

#include "tests/net/node.h"
#include "tests/support/descriptors.h"

extern "C" {
#include "runtime/base/fork.h"
#include "runtime/bootstrap/handshake.h"
#include "runtime/bootstrap/sockets.h"
}

using namespace support;
using net_test::Node;

namespace {

bool contains(const std::string &text, const std::string &part) {
  return text.find(part) != std::string::npos;
}

// Lets ranks wait for each other without the network.
class Gate {
 public:
  void await(int count) const {
    EXPECT(eventually([&] { return *arrived_ >= count; }));
  }
  void pass(int count) const {
    ++*arrived_;
    await(count);
  }

 private:
  Shared<std::atomic<int>> arrived_;
};

// This process's sockets for which the option is set.
std::vector<int> sockets_with(int level, int option) {
  std::vector<int> found;
  for (const auto &[fd, target] : open_descriptors()) {
    int value = 0;
    socklen_t length = sizeof value;
    if (getsockopt(fd, level, option, &value, &length) == 0 && value) found.push_back(fd);
  }
  return found;
}

// All 0 if the service thread has closed it meanwhile.
tcp_info statistics_of(int fd) {
  tcp_info info{};
  socklen_t length = sizeof info;
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length);
  return info;
}

// More than a handshake has passed one way.
bool has_carried_records(int fd) {
  const tcp_info info = statistics_of(fd);
  return std::max(info.tcpi_bytes_received, info.tcpi_bytes_acked) > sizeof(handshake_message) + 8;
}

void expect_sum(Rank &me) {
  int sum = me.rank + 1;
  EXPECT_OK(flocc_allreduce(&sum, &sum, 1, FLOCC_I32, FLOCC_SUM, me.comm));
  EXPECT(sum == me.size * (me.size + 1) / 2);
}

bool is_hung_up(int fd) {
  char ignored[256];
  return eventually([&] {
    const ssize_t got = recv(fd, ignored, sizeof ignored, 0);
    return got == 0 || (got < 0 && errno != EAGAIN);
  });
}

}  // namespace

TEST_CASE(
    "a rank's last state comes before its end, and to members only, while most leave at once") {
  const int size = GENERATE(2, 7, 33);
  const Outcome outcome = Job(size).run_bare([](Rank &me) {
    Node node(me.rank, me.size);
    const std::string last(EVENT_PAYLOAD_LIMIT, 'x');
    node.tell(1, "first");
    node.tell(2 + me.rank, "private", {0, me.rank});
    node.tell(1, last);
    if (me.rank % 16 != 0) return;
    for (int rank = 0; rank < me.size; rank++) {
      if (rank % 16 == 0 && rank <= me.rank) continue;
      Node::Heard heard = node.end_of(rank);
      EXPECT(heard.end == LIVENESS_FINISHED && heard.states[1] == last);
      EXPECT(me.rank == 0 ? eventually([&] { return node.of(rank).states[2 + rank] == "private"; })
                          : heard.states.size() == 1);
    }
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a rank has a logarithmic number of connections") {
  const Gate gate;
  const Outcome outcome = Job(32).run_bare([&](Rank &me) {
    const Node node(me.rank, me.size);
    // Each way to those 1, 2, 4 and 8 before and after it, and the one opposite; and the listener.
    EXPECT(eventually([] { return sockets_with(IPPROTO_TCP, TCP_NODELAY).size() == 2 * 9 + 1; }));
    gate.pass(me.size);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("every survivor hears of every death, also when all its neighbours die at once") {
  // Ranks 0 and 5 are no peers.
  const std::set<int> all_but_two = {1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const std::set<int> victims = GENERATE_COPY(std::set<int>{11}, all_but_two);
  const Gate gate;
  const Shared<std::atomic<double>> killed_at;
  Job job(16);
  job.start_bare([&](Rank &me) {
    Node node(me.rank, me.size);
    node.tell(1, "early");
    gate.pass(me.size);
    if (victims.count(me.rank)) pause();
    for (const int victim : victims) {
      const Node::Heard heard = node.end_of(victim);
      EXPECT(heard.end >= LIVENESS_DEAD && contains(heard.why, "127.0.0.1"));
      EXPECT(victims.size() > 1 || (heard.end == LIVENESS_DEAD && heard.at - *killed_at < 1));
    }
    node.tell(1, "late");
    for (int rank = 0; rank < me.size; rank++) {
      if (rank == me.rank || victims.count(rank)) continue;
      EXPECT(eventually([&] { return node.of(rank).states[1] == "late"; }));
      EXPECT(node.of(rank).end < LIVENESS_DEAD);
    }
  });
  gate.await(16);
  *killed_at = now();
  for (const int victim : victims) job.kill(victim);
  REQUIRE(job.wait().problems(victims) == "");
}

TEST_CASE("an event gets out though its rank exits next, and a forked child hides no death") {
  const Gate gate;
  const Outcome outcome = Job(6).run_bare([&](Rank &me) {
    Node node(me.rank, me.size);
    gate.pass(me.size);
    if (me.rank == 2) {
      if (fork() == 0) pause();
      node.tell(1, "last words");
      _exit(0);
    }
    Node::Heard heard = node.end_of(2);
    EXPECT(heard.end == LIVENESS_DEAD && heard.states[1] == "last words");
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a rank that is killed with events unread is known to be dead") {
  const Gate gate;
  Job job(2);
  job.start_bare([&](Rank &me) {
    Node node(me.rank, me.size);
    gate.pass(3);
    if (me.rank == 1) pause();
    gate.await(4);
    node.tell(1, "unread");
    gate.pass(5);
    EXPECT(node.end_of(1).end == LIVENESS_DEAD);
  });
  gate.pass(3);
  job.kill(1, SIGSTOP);
  sleep_for(0.1);
  gate.pass(5);
  job.kill(1);
  REQUIRE(job.wait().problems({1}) == "");
}

TEST_CASE("a stopped rank is lost after [net] liveness, and learns so when it continues") {
  const Gate gate;
  const double start = now();  // silence counts from the last heartbeat, not from the stop
  Job job(5);
  job.env("FLOCC_NET_LIVENESS", "1s").start_bare([&](Rank &me) {
    Node node(me.rank, me.size);
    gate.pass(me.size);
    if (me.rank == 3) {
      EXPECT(contains(node.end_of(0).why, "given this rank up"));
      for (const int rank : {0, 1, 2, 4}) EXPECT(node.end_of(rank).end != LIVENESS_DEAD);
      return;
    }
    const Node::Heard heard = node.end_of(3);
    EXPECT(heard.end == LIVENESS_UNREACHABLE && contains(heard.why, "[net] liveness"));
    EXPECT(heard.at - start >= 1);
    gate.pass(2 * me.size - 1);
    for (const int rank : {0, 1, 2, 4}) EXPECT(node.of(rank).end < LIVENESS_DEAD);
  });
  gate.await(5);
  job.kill(3, SIGSTOP);
  gate.await(9);
  job.kill(3, SIGCONT);
  REQUIRE(job.wait().problems() == "");
}

TEST_CASE("nobody is lost when the whole job is suspended, or with no liveness time") {
  const bool whole_job = GENERATE(true, false);
  const Gate gate;
  Job job(3);
  job.env("FLOCC_NET_LIVENESS", whole_job ? "1s" : "0").start_bare([&](Rank &me) {
    Node node(me.rank, me.size);
    gate.pass(me.size + 1);
    for (const int rank : {1, 2})
      EXPECT(me.rank != 0 || node.end_of(rank).end == LIVENESS_FINISHED);
  });
  gate.await(3);
  for (int rank = whole_job ? 0 : 2; rank < 3; rank++) job.kill(rank, SIGSTOP);
  sleep_for(1.3);
  for (int rank = 0; rank < 3; rank++) {
    job.kill(rank, SIGCONT);
    sleep_for(0.05);
  }
  gate.pass(4);
  REQUIRE(job.wait().problems() == "");
}

TEST_CASE("control connections that are reset again and again cost no rank and no event") {
  constexpr int kRounds = 20;
  const Gate gate;
  const Outcome outcome = Job(4).run_bare([&](Rank &me) {
    Node node(me.rank, me.size);
    int resets = 0;
    for (int round = 1; round <= kRounds; round++) {
      node.tell(round, "before");
      service_lock(net_service(node.net));  // so that no descriptor changes its meaning
      for (const int fd : sockets_with(IPPROTO_TCP, TCP_NODELAY)) {
        const sockaddr nowhere{AF_UNSPEC, {}};
        if (me.rank == round % me.size && has_carried_records(fd)) {
          resets += connect(fd, &nowhere, sizeof nowhere) == 0;
        }
      }
      service_unlock(net_service(node.net));
      node.tell(round, "after");
      for (int rank = 0; rank < me.size; rank++) {
        EXPECT(eventually([&] { return node.of(rank).states[round] == "after"; }));
      }
    }
    sleep_for(2.0 * GRACE_PERIOD / SECOND);
    for (int rank = 0; rank < me.size; rank++) EXPECT(node.of(rank).end == LIVENESS_ALIVE);
    EXPECT(resets >= kRounds / me.size);
    gate.pass(me.size);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("strangers at a rank's listener are dropped, and the job goes on") {
  const Outcome outcome = Job(3).env("FLOCC_SHM_ENABLE", "false").run([](Rank &me) {
    std::vector<sockaddr_storage> listeners;
    for (const int fd : sockets_with(SOL_SOCKET, SO_ACCEPTCONN)) {
      if (socket_address(fd).ss_family != AF_UNIX) listeners.push_back(socket_address(fd));
    }
    EXPECT(listeners.size() == 1 && address_is_loopback(listeners.data()));
    const auto dial = [&] {
      pollfd connection{socket_dial(listeners.data(), nullptr), POLLOUT, 0};
      EXPECT(poll(&connection, 1, 30000) == 1);
      return connection.fd;
    };

    int brief = dial();
    fd_close(&brief);
    const int talker = dial();
    const std::string request = "GET / HTTP/1.0\r\n\r\n" + std::string(200, 'x');
    EXPECT(send(talker, request.data(), request.size(), MSG_NOSIGNAL) > 0 && is_hung_up(talker));
    for (const int version_step : {0, 1}) {
      const uint8_t other_key[HANDSHAKE_KEY_SIZE] = {1};
      const int32_t greeting[] = {(me.rank + 1) % me.size, me.rank, 1};
      handshake other_job;
      handshake_start(&other_job, dial(), HANDSHAKE_DIALER, other_key, greeting, sizeof greeting);
      other_job.mine.hello.version += version_step;
      EXPECT(eventually([&] { return handshake_step(&other_job) != HANDSHAKE_AGAIN; }));
      EXPECT(other_job.state != HANDSHAKE_DONE && is_hung_up(other_job.fd));
    }
    const int oldest_idler = dial();
    for (int i = 0; i < 100; i++) dial();
    EXPECT(is_hung_up(oldest_idler));
    expect_sum(me);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("[net] transport and cluster decide what each rank reports") {
  if (!net_test::has_io_uring()) return;
  const Outcome outcome = Job(4).run_bare([](Rank &me) {
    setenv("FLOCC_NET_TRANSPORT", me.rank < 2 ? "socket" : "io_uring", 1);
    setenv("FLOCC_NET_CLUSTER", me.rank % 2 ? "east" : "west", 1);
    const Node node(me.rank, me.size);
    const char *reason = nullptr;
    EXPECT(net_transport(node.net, (me.rank + 1) % me.size, &reason) ==
           std::string(me.rank < 2 ? "socket" : "io_uring"));
    EXPECT(contains(reason, "[net] transport"));
    for (int rank = 0; rank < me.size; rank++) EXPECT(net_clusters(node.net)[rank] == rank % 2);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("where io_uring is refused, auto uses sockets and forcing it fails on every rank") {
  if (!net_test::has_io_uring()) return;
  const uint32_t refused = GENERATE(SYS_io_uring_setup, SYS_io_uring_enter);
  const Outcome outcome = Job(3).env("FLOCC_SHM_ENABLE", "false").run_bare([&](Rank &me) {
    if (me.rank == 1) refuse_syscall(refused);
    if (const Node node(me.rank, me.size); me.rank == 1) {
      const char *reason = nullptr;
      EXPECT(net_transport(node.net, 0, &reason) != std::string("io_uring"));
      EXPECT(contains(reason, "refuses io_uring"));
    }
    EXPECT_OK(me.init());
    expect_sum(me);
    EXPECT_OK(flocc_destroy(me.comm));
    setenv("FLOCC_NET_TRANSPORT", "io_uring", 1);
    EXPECT_ERROR(me.init(), FLOCC_ERR_UNSUPPORTED, "refuses io_uring: Operation not permitted");
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a setting that cannot work fails flocc_init on every rank") {
  const auto [environment, text] = GENERATE(table<Environment, std::string>({
      {{{"FLOCC_NET_TRANSPORT", "verbs"}, {"FLOCC_VERBS_DEVICE", "absent"}}, "verbs cannot work"},
      {{{"FLOCC_NET_INTERFACE", "absent0"}}, "lo (127.0.0.1)"},
      {{{"FLOCC_NET_INTERFACE", "0.0.0.0"}}, "no interface or address"},
  }));
  const auto body = [&environment = environment, &text = text](Rank &me) {
    if (me.rank == 1 || environment.count("FLOCC_NET_TRANSPORT")) set_environment(environment);
    EXPECT(me.init() != FLOCC_OK);
    if (!contains(flocc_last_error(), text)) fail(__FILE__, __LINE__, flocc_last_error());
  };
  REQUIRE(Job(3).env("FLOCC_SHM_ENABLE", "false").run_bare(body).problems() == "");
}

TEST_CASE("[net] zero_copy asks the kernel for it, and changes no result") {
  const bool zero_copy = GENERATE(false, true);
  Job job(2);
  job.env("FLOCC_SHM_ENABLE", "false").env("FLOCC_NET_ZERO_COPY", zero_copy ? "true" : "false");
  const Outcome outcome = job.run([&](Rank &me) {
    std::vector<int> values(1 << 20, me.rank + 1);
    EXPECT_OK(flocc_allreduce(values.data(), values.data(), values.size(), FLOCC_I32, FLOCC_SUM,
                              me.comm));
    EXPECT(values == std::vector<int>(1 << 20, 3));
    if (me.rank == 0) EXPECT(sockets_with(SOL_SOCKET, SO_ZEROCOPY).size() == zero_copy);
    EXPECT_OK(flocc_barrier(me.comm));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("[net] chunk_size sets the size of the frames") {
  const size_t chunk = GENERATE(KIB, 256 * KIB);
  Job job(2);
  job.env("FLOCC_SHM_ENABLE", "false").env("FLOCC_NET_CHUNK_SIZE", std::to_string(chunk));
  const Outcome outcome = job.run([&](Rank &me) {
    std::vector<char> bytes(MIB);
    EXPECT_OK(flocc_broadcast(bytes.data(), MIB, FLOCC_U8, 0, me.comm));
    size_t received = 0;
    for (const int fd : sockets_with(IPPROTO_TCP, TCP_NODELAY)) {
      received += statistics_of(fd).tcpi_bytes_received;
    }
    const size_t framed = MIB + MIB / chunk * sizeof(frame);
    EXPECT(me.rank == 0 || (framed <= received && received < framed + 8 * KIB));
    EXPECT_OK(flocc_barrier(me.comm));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("data goes through the ring only with io_uring, whose later refusal is an error") {
  if (!net_test::has_io_uring()) return;
  const bool ring = GENERATE(false, true);
  Job job(3);
  job.env("FLOCC_SHM_ENABLE", "false").env("FLOCC_NET_TRANSPORT", ring ? "io_uring" : "socket");
  const Outcome outcome = job.run([&](Rank &me) {
    expect_sum(me);
    if (me.rank == 1) refuse_syscall(SYS_io_uring_enter);
    flocc_status status = FLOCC_OK;
    char blocks[3] = {};
    for (int i = 0; i < 3 && status == FLOCC_OK; i++) {
      status = flocc_alltoall(blocks, blocks, 1, FLOCC_U8, me.comm);
    }
    EXPECT_STATUS(status, ring ? FLOCC_ERR_PEER_LOST : FLOCC_OK);
    EXPECT(!ring || me.rank != 1 || contains(flocc_last_error(), "from 127.0.0.1 to 127.0.0.1"));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a rank that has no descriptor for a connection names the limit") {
  const Gate gate;
  const Outcome outcome = Job(2).env("FLOCC_SHM_ENABLE", "false").run([&](Rank &me) {
    if (me.rank == 0) {
      rlimit limit{};
      EXPECT(getrlimit(RLIMIT_NOFILE, &limit) == 0);
      const rlimit none{0, limit.rlim_max};
      EXPECT(setrlimit(RLIMIT_NOFILE, &none) == 0);
      const flocc_status status = flocc_barrier(me.comm);
      EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
      EXPECT_ERROR(status, FLOCC_ERR_SYSTEM, "RLIMIT_NOFILE");
    }
    gate.pass(me.size);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a rank that has no descriptor to accept a connection names the limit on both") {
  const Gate gate;
  const Outcome outcome = Job(2).env("FLOCC_SHM_ENABLE", "false").run([&](Rank &me) {
    rlimit limit{};
    EXPECT(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    const rlimit none{0, limit.rlim_max};
    EXPECT(me.rank == 1 || setrlimit(RLIMIT_NOFILE, &none) == 0);
    gate.pass(me.size);
    int value = 0;
    const flocc_status status =
        me.rank == 0 ? flocc_recv(&value, 1, FLOCC_I32, FLOCC_ANY_SOURCE, 0, me.comm, nullptr)
                     : flocc_barrier(me.comm);
    EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    EXPECT_ERROR(status, FLOCC_ERR_SYSTEM, "cannot accept a connection");
    EXPECT_ERROR(status, FLOCC_ERR_SYSTEM, "RLIMIT_NOFILE");
  });
  REQUIRE(outcome.problems() == "");
}
