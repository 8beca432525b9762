// What is particular to the RDMA link; tests/link has what all links promise.
#include <unistd.h>

#include <random>

#include "tests/vm/ends.h"
#include "tests/vm/posts.h"

extern "C" {
#include "verbs/ports.h"
}

namespace guest {
namespace {

using Catch::Contains;

// Shared memory, as the arena's is.
struct Buffer : support::Shared<std::array<char, kMiB>> {
  explicit Buffer(const std::string &text) : bytes(text.copy(start(), kMiB)) {}
  char *start() const { return (*this)->data(); }
  std::string_view view() const { return {start(), bytes}; }
  region whole() const { return {start(), kMiB}; }
  size_t bytes;
};

bool same(const std::string &got, std::string_view wanted) { return got == wanted; }

ports probe(int numa_node) {
  settings wishes{};
  wishes.verbs.gid_index = -1;
  ports found{};
  REQUIRE(ports_probe(&wishes, numa_node, &found) == FLOCC_OK);
  return found;
}

TEST_CASE("probing finds active ports, and prefers a routable GID") {
  const ports both = probe(0);
  REQUIRE(both.count == 2);
  CHECK(std::string(both.list[0].device) == "rxe0");
  CHECK(both.list[0].mtu == 4096);
  CHECK(both.list[0].address.fabric == FABRIC_ROCE_V2_IPV4);
  CHECK(std::string(port_address_text(&both.list[1].address).text) == "192.0.2.2");

  const Change spare(
      "ip link add spare0 type veth peer name spare1;"
      "rdma link add rxe2 type rxe netdev spare0",
      "rdma link delete rxe2; ip link delete spare0");
  CHECK(std::string(probe(0).others) == "rxe2:1 is not active");
}

TEST_CASE("a rank takes the port nearest to its NUMA node") {
  // Soft-RoCE sits on no bus, so the file in which a card names its node has to be put there.
  const Change placed(
      "for n in 0 1; do d=/sys/class/infiniband/rxe$n/; mount -t tmpfs none $d;"
      "mkdir $d/device; echo $n >$d/device/numa_node; done",
      "umount /sys/class/infiniband/rxe0/ /sys/class/infiniband/rxe1/");
  for (const int node : {0, 1}) {
    const ports found = probe(node);
    REQUIRE(found.count == 2);
    CHECK(found.list[0].device == "rxe" + std::to_string(node));
    CHECK(found.list[0].distance == 10);
    CHECK(found.list[1].distance == 20);
  }
}

TEST_CASE("a path that drops full packets is refused by both ends, and the socket is left clean") {
  Star ends(2);
  // A queue hides each drop from its sender, as a switch would. Told of one, Soft-RoCE in Linux 6.1
  // sends the packet again at once, and can keep a CPU in that loop for good.
  const Change queues[] = {impair_cable("", "cable0"), impair_cable("", "cable1")};
  const Change narrow("ip link set cable1 mtu 1500", "ip link set cable1 mtu 4200");
  ends[0].attach(ends[1]);
  End::Peer &near = ends[0].peers[1], &far = ends[1].peers[0];
  ends.until([&] { return near.returned_socket >= 0 && far.returned_socket >= 0; });
  CHECK(!(near.ready || far.ready));
  CHECK_THAT(far.why, Contains("192.0.2.1") && Contains("192.0.2.2"));
  for (const End::Peer *end : {&near, &far}) {
    char unread = 0;
    CHECK(read(end->returned_socket, &unread, 1) == -1);
  }
  close(near.returned_socket);
  close(far.returned_socket);
}

TEST_CASE("frames of any size and source arrive whole over a path that loses packets") {
  Star ends(2);
  ends.connect();
  const Change lossy = impair_cable("loss 0.5%");
  const Buffer arena(pattern(kMiB, 1));
  std::mt19937 random(7);
  std::vector<std::string_view> sent;
  for (int i = 0; i < 300; i++) {
    sent.push_back(arena.view().substr(random() % 1000, random() % (2 << random() % 18)));
    for (End &end : ends) end.send(1 - end.rank, sent.back(), i % 2 ? arena.whole() : region{});
  }
  for (End &end : ends) {
    const End::Peer &peer = end.peers[1 - end.rank];
    ends.until([&] { return peer.payloads.size() == sent.size() || peer.closings > 0; });
    REQUIRE(peer.why == "");
    for (size_t i = 0; i < sent.size(); i++) REQUIRE(same(peer.payloads[i], sent[i]));
  }
}

TEST_CASE("short frames and credits are posted as one scatter entry each") {
  Star ends(2);
  ends.connect();
  const size_t sends = checked_sends, receives = checked_receives, count = 300;
  const std::string data = pattern(count, 5);
  for (size_t bytes = 0; bytes < count; bytes++) ends[0].send(1, {data.data(), bytes});
  const auto &payloads = ends[1].peers[0].payloads;
  ends.until([&] { return payloads.size() == count; });
  for (size_t bytes = 0; bytes < count; bytes++) REQUIRE(payloads[bytes] == data.substr(0, bytes));
  CHECK(checked_sends - sends > count + 5);  // the rest are credits
  CHECK(checked_receives > receives);
}

TEST_CASE("many peers share a few bulk rings, and each costs only its eager ring") {
  const size_t others = 35;  // more than there are rings, and than fit one completion queue
  const size_t at_first = pinned_bytes();
  {
    Star ends(others + 1);
    const size_t unconnected = pinned_bytes();
    ends.connect();
    const size_t connected = pinned_bytes();
    CHECK(connected - unconnected == 2 * others * 8 * kKiB);
    const std::string data = pattern(200 * kKiB, 2);
    const auto part = [&](size_t rank) { return std::string_view(data).substr(rank, 100 * kKiB); };
    for (size_t round = 1; round <= 3; round++) {
      for (size_t rank = 1; rank <= others; rank++) ends[rank].send(0, part(rank + round));
      for (size_t rank = 1; rank <= others; rank++) {
        const auto &payloads = ends[0].peers[rank].payloads;
        ends.until([&] { return payloads.size() == round; });
        REQUIRE(same(payloads.back(), part(rank + round)));
      }
    }
    CHECK(pinned_bytes() - connected == 8 * kMiB);

    // Whoever sends now gets a ring: only with one can this much leave before rank 0 looks.
    for (const size_t rank : {size_t{1}, others}) {
      for (int i = 0; i < 3; i++) {
        const size_t count = ends[0].peers[rank].payloads.size();
        ends[rank].send(0, data);
        ends.until([&] { return ends[0].peers[rank].payloads.size() > count; });
      }
      const Send &send = ends[rank].send(0, data);
      CHECK(support::eventually([&] { return ends[rank].call(&link_ops::poll), send.delivered; }));
    }
  }
  CHECK(pinned_bytes() == at_first);
}

TEST_CASE("a burst of frames earns a bulk ring, though each fits the eager ring") {
  Star ends(2);
  ends.connect();
  const std::string data = pattern(2000, 6);
  const auto burst = [&] {
    for (int i = 0; i < 20; i++) ends[0].send(1, data);
  };
  burst();
  ends.until([&] { return ends[1].peers[0].payloads.size() == 20; });
  burst();  // five times the eager ring, while the receiver does not look
  CHECK(support::eventually(
      [&] { return ends[0].call(&link_ops::poll), ends[0].call(&link_ops::flushed, 1); }));
  ends.until([&] { return ends[1].peers[0].payloads.size() == 40; });
  for (const std::string &payload : ends[1].peers[0].payloads) REQUIRE(same(payload, data));
}

TEST_CASE("a send that is withdrawn while the device reads it arrives as it was") {
  Star ends(2);
  ends.connect();
  const std::string original = pattern(GENERATE(20 * kKiB, kMiB), 3);
  const Buffer arena(original);
  ends[0].send(1, original);  // for a bulk ring, which the smaller fits whole
  ends.until(
      [&] { return ends[1].peers[0].payloads.size() == 1 && ends[0].call(&link_ops::flushed, 1); });
  {
    const Change slow = impair_cable("delay 20ms");
    Send &send = ends[0].send(1, arena.view(), arena.whole());
    ends[0].call(&link_ops::poll);
    REQUIRE(send.completions == 0);
    ends[0].call(&link_ops::withdraw, &send);
    CHECK(send.completions == 1);
    REQUIRE(support::eventually([&] { return ends[0].call(&link_ops::released); }));
    CHECK(ends[0].call(&link_ops::flushed, 1) == (original.size() < kMiB));
    arena->fill(0);
    ends[0].call(&link_ops::forget, arena.whole());
  }
  ends.until([&] { return ends[1].peers[0].payloads.size() == 2; });
  CHECK(same(ends[1].peers[0].payloads[1], original));
}

TEST_CASE("peers that acknowledge nothing leave send buffers for one that does") {
  constexpr int kSilent = 5, kHealthy = kSilent + 1;
  Star ends(0);
  for (int rank = 0; rank <= kHealthy; rank++) {
    ends.emplace_back(rank, kHealthy + 1, rank == 0 || rank == kHealthy ? "rxe0" : "rxe1");
  }
  ends.connect();
  const Change cut = impair_cable("loss 100%");
  const std::string data = pattern(400, 6);  // too long to go inline
  for (int rank = 1; rank <= kSilent; rank++) {
    for (int i = 0; i < 32; i++) ends[0].send(rank, data);
  }
  ends[0].call(&link_ops::poll);
  const Send &send = ends[0].send(kHealthy, data);
  ends[0].call(&link_ops::poll);
  CHECK(send.completions == 1);
  ends.until([&] { return ends[kHealthy].peers[0].payloads.size() == 1; });
  CHECK(same(ends[kHealthy].peers[0].payloads[0], data));
}

TEST_CASE("link loss completes every send once, and both ends hear why") {
  Star ends(2);
  ends.connect();
  const Buffer arena(pattern(kMiB, 4));
  const Change cut = impair_cable("loss 100%");
  std::vector<Send *> sends;
  for (int i = 0; i < 6; i++) {
    sends.push_back(&ends[0].send(1, arena.view().substr(0, i == 0 ? 20 * kKiB : kMiB),
                                  i % 2 ? region{} : arena.whole()));
  }
  ends[0].call(&link_ops::poll);
  const bool withdrawn = GENERATE(false, true);
  if (withdrawn) {
    ends[0].call(&link_ops::withdraw, sends[0]);
    REQUIRE(support::eventually([&] { return ends[0].call(&link_ops::released); }));
    CHECK(ends[0].call(&link_ops::flushed, 1));  // by giving up, and not before
  }
  ends.until([&] { return ends[0].peers[1].closings > 0 && ends[1].peers[0].closings > 0; });
  sends.push_back(&ends[0].send(1, "late"));
  ends.until([&] { return sends.back()->completions > 0; });
  for (const Send *send : sends) {
    CHECK(send->completions == 1);
    CHECK(send->delivered ==
          (withdrawn && send == sends[0]));  // that one ended before the loss showed
  }
  for (End &end : ends) {
    CHECK(end.peers[1 - end.rank].closings == 1);
    CHECK_THAT(end.peers[1 - end.rank].why,
               Contains("from rank 0 (rxe0:1, 192.0.2.1) to rank 1 (192.0.2.2)"));
  }
}

}  // namespace
}  // namespace guest
