#include <catch2/catch.hpp>
#include <thread>

#include "tests/link/user.h"
#include "tests/support/process.h"

namespace link_suite {
namespace {

constexpr double kPatience = 60;
// More frames of the largest size than any link takes in before its receiver polls.
constexpr int kBacklog = 12;

class Users : public std::deque<User> {
 public:
  Users(const Subject &subject, int size) : mesh_(subject.make(size)) {
    for (int rank = 0; rank < size; rank++) emplace_back(rank, size, mesh_->link(rank));
    mesh_->start();
  }
  ~Users() {
    for (User &user : *this) close(user);
  }

  void close(User &user) {
    if (user.open) mesh_->close(user.rank);
    user.open = false;
  }

  bool poll() {
    bool moved = false;
    for (User &user : *this) moved |= user.open && user.poll();
    return moved;
  }

  // Sleeps whenever all links allow it, so that a lost wake-up fails the test. A condition that no
  // wake-up announces needs `napping`.
  void until(const std::function<bool()> &condition, bool napping = false) {
    const double deadline = support::now() + kPatience;
    while (!condition()) {
      if (support::now() > deadline) FAIL("the links never got there\n" << faults());
      if (poll() || condition()) continue;
      if (!std::all_of(begin(), end(), [](User &user) { return !user.open || user.arm(); })) {
        mesh_->sleep(0);
      } else if (!mesh_->sleep(napping ? 0.002 : kPatience / 2) && !napping) {
        FAIL("no link was woken\n" << faults());
      }
    }
    REQUIRE(faults() == "");
  }

  void until_all_arrived() {
    until([&] {
      for (const User &from : *this) {
        for (const User &to : *this) {
          if (from.pending || to.peers[from.rank].arrived < from.peers[to.rank].sent) return false;
        }
      }
      return true;
    });
    for (const User &user : *this) {
      REQUIRE(std::all_of(user.sends.begin(), user.sends.end(),
                          [](const Send &send) { return send.delivered; }));
    }
  }

  // The receiver takes no part.
  void until_flushed(int from, int to) {
    REQUIRE(support::eventually([&] {
      at(from).poll();
      mesh_->sleep(0);
      return at(from).flushed(to);
    }));
  }

  void connect(int a, int b) {
    at(a).send(b, 1);
    until_all_arrived();
  }

  std::string faults() const {
    std::string all;
    for (const User &user : *this) all += user.faults;
    return all;
  }

 private:
  std::unique_ptr<Mesh> mesh_;
};

// Runs the body for each subject.
#define LINK_TEST_CASE(name) LINK_TEST_CASE_AS(name, INTERNAL_CATCH_UNIQUE_NAME(check))
#define LINK_TEST_CASE_AS(title, function)                    \
  void function(const Subject &subject);                      \
  TEST_CASE(title) {                                          \
    const Subject subject = GENERATE(from_range(subjects())); \
    INFO(subject.name);                                       \
    function(subject);                                        \
  }                                                           \
  void function(const Subject &subject)

LINK_TEST_CASE("frames of every size arrive whole and in order, both ways at once") {
  Users users(subject, 2);
  for (size_t power = 1; power <= FRAME_PAYLOAD_LIMIT; power *= subject.effort > 1 ? 2 : 4) {
    for (const size_t bytes : {power - 1, power, std::min(power + 1, FRAME_PAYLOAD_LIMIT)}) {
      users[0].send(1, bytes);
      users[1].send(0, bytes, true);
    }
  }
  users.until_all_arrived();
  for (User &user : users) user.forget();
}

LINK_TEST_CASE("random traffic among several ranks keeps each pair's order") {
  const int size = subject.effort > 1 ? 20 : 4;
  Users users(subject, size);
  std::mt19937 random(7);
  for (int i = 0; i < 500 * subject.effort; i++) {
    const int from = random() % 2 ? 0 : static_cast<int>(random() % size);
    const int to = static_cast<int>((from + 1 + random() % (size - 1)) % size);
    users[from].send(to, random() % (size_t{1} << random() % 18), random() % 4 == 0);
    if (random() % 8 == 0) users[random() % size].poll();
  }
  users.until_all_arrived();
  for (User &user : users) user.forget();
}

LINK_TEST_CASE("a receiver that does not poll holds the sender back, and loses nothing") {
  Users users(subject, 2);
  users.connect(0, 1);
  for (int i = 0; i < kBacklog; i++) users[0].send(1, FRAME_PAYLOAD_LIMIT);
  while (users[0].poll()) continue;
  REQUIRE_FALSE(users[0].flushed(1));
  users.until_all_arrived();
  users.until([&] { return users[0].flushed(1); }, true);
}

LINK_TEST_CASE("receivers that do not poll hold up no other, and keep what they were sent") {
  const int size = subject.effort > 1 ? 20 : 3;
  Users users(subject, size);
  for (int rank = 1; rank < size; rank++) users.connect(0, rank);
  for (int rank = 2; rank < size; rank++) {
    users[0].send(rank, FRAME_PAYLOAD_LIMIT);
    users[rank].open = false;
  }
  for (int i = 0; i < 3; i++) users[0].send(1, FRAME_PAYLOAD_LIMIT);
  users.until([&] { return users[1].peers[0].arrived == 4; });
  for (User &user : users) user.open = true;
  users.until_all_arrived();
}

LINK_TEST_CASE("a sink may send") {
  Users users(subject, 3);
  for (User &user : users) {
    user.after_arrival = [&](int, const frame &frame) {
      if (frame.words[0] < 30) user.send((user.rank + 1) % 3, frame.words[0] * 100);
    };
  }
  users[0].send(1, 0);
  users.until([&] { return users[1].peers[0].arrived == 31; });
  users.until_all_arrived();
}

LINK_TEST_CASE("a payload with no place is dropped, and the next is not") {
  Users users(subject, 2);
  users[1].drops = [](uint64_t number) { return number % 2 == 0; };
  for (const size_t bytes : {0, 1, 5000, 300000}) {
    for (int i = 0; i < 4; i++) users[0].send(1, bytes);
  }
  users.until_all_arrived();
}

LINK_TEST_CASE("a withdrawn send completes at once, and its frame still arrives in its turn") {
  for (const bool under_way : {false, true}) {
    Users users(subject, 2);
    if (under_way) users.connect(0, 1);
    for (int i = 0; i < kBacklog; i++) {
      users[0].send(1, i % 4 == 3 ? 10 : FRAME_PAYLOAD_LIMIT);
    }
    while (under_way && !subject.pins_pages && users[0].poll()) continue;
    int turn = 0;
    for (Send &send : users[0].sends) {
      if (send.completions || ++turn % 3 == 0) continue;
      users[0].withdraw(send);
      REQUIRE(send.completions == 1);
      REQUIRE(users[0].release());
    }
    users[0].send(1, 100);
    users.until([&] { return users[1].peers[0].arrived == users[0].peers[1].sent; });
    users.until([&] { return users[0].pending == 0; });
  }
}

LINK_TEST_CASE("lent pages are released once the peer has them, or else by a reset") {
  if (!subject.pins_pages) return;
  for (const bool peer_reads : {false, true}) {
    Users users(subject, 2);
    users.connect(0, 1);
    Send &send = users[0].send(1, FRAME_PAYLOAD_LIMIT);
    while (users[0].poll()) continue;
    users[0].withdraw(send);
    REQUIRE(send.completions == 1);
    REQUIRE(users[0].peers[1].closings == 0);
    if (peer_reads) {
      users.until([&] { return users[1].peers[0].arrived == 2 && users[0].flushed(1); }, true);
    }
    REQUIRE(support::eventually([&] { return users[0].release(); }));
    REQUIRE(users[0].peers[1].closings == !peer_reads);
    users.until([&] { return users[1].peers[0].closings == !peer_reads; });
    REQUIRE(users[1].peers[0].arrived == 1U + peer_reads);
  }
}

LINK_TEST_CASE("after discard a payload is left alone, and later frames are whole") {
  Users users(subject, 2);
  User::Peer &incoming = users[1].peers[0];
  int discarded = 0;
  for (int round = 0; round < 8 && discarded < 2; round++) {
    for (int i = 0; i < kBacklog / 2; i++) users[0].send(1, FRAME_PAYLOAD_LIMIT - 1);
    users.until([&] {
      if (incoming.placed > incoming.arrived && incoming.placed % 2 && !incoming.dropping) {
        users[1].discard(0);
        discarded++;
      }
      return incoming.arrived == users[0].peers[1].sent;
    });
  }
  REQUIRE(discarded > 0);
  users.until_all_arrived();
}

LINK_TEST_CASE("a link may pass between threads that then exit") {
  Users users(subject, 2);
  for (int i = 0; i < 10; i++) {
    std::thread([&] {
      users[i % 2].send(1 - i % 2, FRAME_PAYLOAD_LIMIT / 2);
      users.poll();
      for (User &user : users) user.arm();
    }).join();
  }
  users.until_all_arrived();
}

LINK_TEST_CASE("a frame over the limit is refused") {
  Users users(subject, 2);
  users.connect(0, 1);
  const Send &send = users[0].send(1, FRAME_PAYLOAD_LIMIT + 1);
  users.until([&] { return send.completions == 1; });
  REQUIRE_FALSE(send.delivered);
  REQUIRE(users[1].peers[0].placed == 1);
}

LINK_TEST_CASE("closing completes what is queued") {
  Users users(subject, 2);
  users.connect(0, 1);
  for (int i = 0; i < kBacklog; i++) users[0].send(1, FRAME_PAYLOAD_LIMIT);
  users.close(users[0]);
  REQUIRE(users[0].pending == 0);
  REQUIRE_FALSE(users[0].sends.back().delivered);
  REQUIRE(users.faults() == "");
}

LINK_TEST_CASE("flushed frames outlive their sender, though it leaves input unread") {
  Users users(subject, 3);
  users.connect(0, 1);
  for (int i = 0; i < 4; i++) users[0].send(1, 1500);  // the smallest ring holds these
  if (subject.reports_closing) users.until_flushed(0, 1);
  users.until([&] { return users[0].flushed(1); }, true);
  users[1].send(0, 100);
  users[1].poll();
  users.close(users[0]);
  users.until([&] { return users[1].peers[0].arrived == 5; });
  if (!subject.reports_closing) return;

  users.until([&] { return users[1].peers[0].closings == 1; });
  const Send &late = users[1].send(0, 10);
  users[1].send(2, 10);
  users.until([&] { return users[1].pending == 0 && users[2].peers[1].arrived == 1; });
  REQUIRE_FALSE(late.delivered);
  REQUIRE(users[1].flushed(0));
}

LINK_TEST_CASE("sends to a peer that closes all complete") {
  if (!subject.reports_closing) return;
  Users users(subject, 2);
  users.connect(0, 1);
  for (int i = 0; i < kBacklog; i++) users[0].send(1, FRAME_PAYLOAD_LIMIT);
  while (users[0].poll()) continue;
  users.close(users[1]);
  users.until([&] { return users[0].pending == 0 && users[0].peers[1].closings == 1; });
  REQUIRE_FALSE(users[0].sends.back().delivered);
}

}  // namespace
}  // namespace link_suite
