// Whole jobs over TCP: what io_uring leaves behind, and connections that stall.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <fstream>
#include <future>
#include <set>

#include "tests/net/network.h"
#include "tests/support/descriptors.h"

using namespace support;
using net_test::Network;

namespace {

// Sends and receives at once. Among three ranks, that is enough to go through a ring.
void exchange(Rank &me, size_t count = 1000) {
  const int next = (me.rank + 1) % me.size, previous = (me.rank + me.size - 1) % me.size;
  for (int i = 0; i < 10; i++) {
    const std::vector<int> mine(count, me.rank + i);
    std::vector<int> theirs(count);
    EXPECT_OK(flocc_sendrecv(mine.data(), count, next, 0, theirs.data(), count, previous, 0,
                             FLOCC_I32, me.comm, nullptr));
    EXPECT(theirs == std::vector<int>(count, previous + i));
  }
}

void run_whole_job(Rank &me) {
  EXPECT_OK(me.init());
  exchange(me);
  EXPECT_OK(flocc_destroy(me.comm));
}

// The kernel restarts most calls that it interrupts, but never this one.
void expect_undisturbed_wait() {
  const int epoll = epoll_create1(EPOLL_CLOEXEC);
  epoll_event event;
  EXPECT(epoll_wait(epoll, &event, 1, 500) == 0);
  close(epoll);
}

// Each has two mappings.
int rings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) count += line.find("[io_uring]") != line.npos;
  return (count + 1) / 2;
}

// Of this process's TCP connections.
std::set<std::string> congestion_controls() {
  std::set<std::string> names;
  for (const auto &[fd, target] : open_descriptors()) {
    char name[16] = "";
    socklen_t length = sizeof name;
    if (getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &length) == 0) {
      names.insert(name);
    }
  }
  return names;
}

const Environment kRing = {{"FLOCC_SHM_ENABLE", "false"}, {"FLOCC_NET_TRANSPORT", "io_uring"}};

}  // namespace

TEST_CASE("no thread that drove io_uring is interrupted when the communicator goes") {
  if (!net_test::has_io_uring()) return;
  const bool as_before_linux_5_18 = GENERATE(false, true);
  const Outcome outcome = Job(3).env(kRing).run_bare([&](Rank &me) {
    if (as_before_linux_5_18) refuse_syscall(SYS_io_uring_register);
    const size_t at_first = open_descriptors().size();
    EXPECT_OK(me.init());
    exchange(me);
    std::promise<void> driven;
    std::atomic<bool> destroyed{false};
    std::thread second([&] {
      exchange(me);
      driven.set_value();
      while (!destroyed) expect_undisturbed_wait();
      expect_undisturbed_wait();
    });
    driven.get_future().wait();
    EXPECT(rings() == 2);
    EXPECT_OK(flocc_destroy(me.comm));
    destroyed = true;
    expect_undisturbed_wait();
    second.join();
    expect_undisturbed_wait();

    run_whole_job(me);
    EXPECT(rings() == 1);
    EXPECT(open_descriptors().size() == at_first + as_before_linux_5_18);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a report on the machine and a failed init interrupt nothing, and leave no ring") {
  if (!net_test::has_io_uring()) return;
  const Outcome outcome = Job(2).env(kRing).run_bare([](Rank &me) {
    EXPECT_OK(flocc_report_machine(
        nullptr, [](auto...) {}, nullptr));
    expect_undisturbed_wait();
    if (me.rank == 1) refuse_syscall(SYS_io_uring_enter);  // so both have made a ring
    EXPECT_ERROR(me.init(), FLOCC_ERR_UNSUPPORTED, "refuses io_uring");
    expect_undisturbed_wait();
    EXPECT(rings() == 0);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a forked child makes a ring of its own, and a thread that can have none does without") {
  if (!net_test::has_io_uring()) return;
  const Outcome outcome = Job(3).env(kRing).run_bare([](Rank &me) {
    run_whole_job(me);
    const pid_t child = spawn([&] {
      EXPECT_OK(me.init());
      exchange(me);
      std::thread([&] {
        refuse_syscall(SYS_io_uring_setup);
        exchange(me);
      }).join();
      EXPECT(rings() == 1);
      EXPECT_OK(flocc_destroy(me.comm));
    });
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("data between machines keeps the system's congestion control, and within one uses Reno") {
  std::string usual;
  std::ifstream("/proc/sys/net/ipv4/tcp_congestion_control") >> usual;
  if (!Network::can_be_made()) return;
  const int second_host = GENERATE(0, 1);
  const Network network({0, second_host});
  const Job::Body body = [&](Rank &me) {
    exchange(me);
    EXPECT(congestion_controls() ==
           std::set<std::string>({usual, second_host == 0 ? "reno" : usual}));
    EXPECT_OK(flocc_barrier(me.comm));
  };
  Job job(2);
  REQUIRE(network.place(job).env("FLOCC_SHM_ENABLE", "false").run(body).problems() == "");
}

TEST_CASE("both ends name a path that drops large packets, even while the sender computes") {
  if (!Network::can_be_made()) return;
  const std::string fault = GENERATE("black hole", "resets vanish too", "the switch's MTU is less");
  CAPTURE(fault);
  const Network network({0, 1});
  if (fault != "the switch's MTU is less") network.set_switch_mtu(9000);
  const Shared<std::atomic<int>> stage;
  const Job::Body body = [&](Rank &me) {
    exchange(me, 1);
    ++*stage;
    EXPECT(eventually([&] { return *stage >= 3; }));
    std::vector<char> bytes(6000);
    if (me.rank == 0) {
      EXPECT_OK(flocc_send(bytes.data(), bytes.size(), FLOCC_U8, 1, 0, me.comm));
      EXPECT(eventually([&] { return *stage == 4; }));
    }
    const double start = now();
    const flocc_status status =
        flocc_recv(bytes.data(), bytes.size(), FLOCC_U8, 1 - me.rank, 0, me.comm, nullptr);
    for (const char *part : {"10.77.0.1", "10.77.0.2", "MTU (9000 bytes"}) {
      EXPECT_ERROR(status, FLOCC_ERR_PEER_LOST, part);
    }
    EXPECT(now() - start < 10);
    ++*stage;
    EXPECT(eventually([&] { return *stage == 5; }));
  };
  const Job::Body widen = [](Rank &) {
    EXPECT(run_command({"ip", "link", "set", "eth0", "mtu", "9000", "gso_max_segs", "1"}).code ==
           0);
  };
  Job job(2);
  network.place(job, widen).env("FLOCC_NET_LIVENESS", "1s").start(body);
  REQUIRE(eventually([&] { return *stage == 2; }));
  if (fault == "black hole") network.filter(1, "ip length > 1500 drop");
  if (fault == "resets vanish too") network.filter(1, "ip length > 1500 drop; tcp flags rst drop");
  ++*stage;
  REQUIRE(job.wait().problems() == "");
}

TEST_CASE("a closed window is no stall, whether the receiver computes or the job is suspended") {
  const Shared<std::atomic<bool>> sending, sent, may_receive;
  const Job::Body body = [&](Rank &me) {
    exchange(me, 1);
    std::vector<int> values(1000);
    if (me.rank == 0) *sending = true;
    if (me.rank == 1) EXPECT(eventually([&] { return may_receive->load(); }));
    for (int i = 0; i < 8000; i++) {
      values.back() = me.rank == 0 ? i : -1;
      EXPECT_OK(me.rank == 0
                    ? flocc_send(values.data(), values.size(), FLOCC_I32, 1, 0, me.comm)
                    : flocc_recv(values.data(), values.size(), FLOCC_I32, 0, 0, me.comm, nullptr));
      EXPECT(values.back() == i);
    }
    *sent = true;
  };
  Job job(2);
  job.env("FLOCC_SHM_ENABLE", "false").env("FLOCC_NET_LIVENESS", "1s");
  job.env("FLOCC_RUNTIME_EARLY_BYTES", "256MiB").start(body);  // so only TCP holds the sender back
  REQUIRE(eventually([&] { return sending->load(); }));
  sleep_for(4.5);
  for (const int signal : {SIGSTOP, SIGCONT}) {
    for (const int rank : {0, 1}) job.kill(rank, signal);
    sleep_for(signal == SIGSTOP ? 3 : 0.5);
  }
  CHECK_FALSE(*sent);
  *may_receive = true;
  REQUIRE(job.wait().problems() == "");
}
