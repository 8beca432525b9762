// Hosts of a test's own: network namespaces joined by two switches. They have no names, and vanish
// with this object and the processes in them.
//
// Host h has eth0 at 10.77.0.(h+1) and fd77::(h+1), as the families say, and eth1 at 10.88.0.(h+1).
// Like hosts that run containers, each also has the same address on a bridge that leads nowhere.
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <thread>

#include "tests/net/node.h"
#include "tests/support/command.h"

namespace net_test {

class Network {
 public:
  static bool can_be_made() {
    bool allowed = false;
    std::thread([&] { allowed = unshare(CLONE_NEWNET) == 0; }).join();
    return available(allowed, "root, to make network namespaces");
  }

  // hosts[r] is rank r's host.
  explicit Network(std::vector<int> hosts, bool ipv6 = false)
      : hosts_(std::move(hosts)), ipv6_(ipv6), switches_(make_namespace()) {
    std::string wiring = "link add s0 up type bridge\nlink add s1 up type bridge\n";
    for (int host = 0; host <= *std::max_element(hosts_.begin(), hosts_.end()); host++) {
      namespaces_.push_back(make_namespace());
      const std::string there =
          "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(namespaces_.back());
      for (const std::string side : {"0", "1"}) {
        const std::string port = "p" + side + "h" + std::to_string(host);
        wiring += "link add " + port + " type veth peer name eth" + side + " netns " + there + "\n";
        wiring += "link set " + port + " master s" + side + " up\n";
      }
    }
    run(switches_, "ip -batch -", wiring);
    for (int host = 0; host < static_cast<int>(namespaces_.size()); host++) {
      std::string setup = "link set lo up\nlink set eth0 up\nlink set eth1 up\n";
      setup += "addr add " + address(host) + (ipv6 ? "/64 nodad" : "/24") + " dev eth0\n";
      if (!ipv6) setup += "addr add " + second_address(host) + "/24 dev eth1\n";
      setup += "link add idle up type bridge\naddr add 10.1.0.1/16 dev idle\n";
      run(namespaces_[host], "ip -batch -", setup);
    }
  }
  ~Network() {
    close(switches_);
    for (const int fd : namespaces_) close(fd);
  }
  Network(const Network &) = delete;
  Network &operator=(const Network &) = delete;

  std::string address(int host) const {
    return (ipv6_ ? "fd77::" : "10.77.0.") + std::to_string(host + 1);
  }
  static std::string second_address(int host) { return "10.88.0." + std::to_string(host + 1); }

  // Puts each rank on its host, with a rendezvous on rank 0's eth0.
  support::Job &place(support::Job &job, const support::Job::Body &then = nullptr) const {
    const std::string first = address(hosts_[0]);
    job.env("FLOCC_RENDEZVOUS", "tcp://" + (ipv6_ ? "[" + first + "]" : first) + ":29500");
    return job.before([this, then](support::Rank &me) {
      EXPECT(setns(namespaces_[hosts_[me.rank]], CLONE_NEWNET) == 0);
      if (then) then(me);
    });
  }

  // Applies an nftables rule to the packets that reach the host.
  void filter(int host, const std::string &rule) const {
    run(namespaces_[host], "nft -f -",
        "table inet test {\n chain in {\n type filter hook input priority 0\n" + rule + "\n}\n}\n");
  }
  void clear_filters(int host) const { run(namespaces_[host], "nft flush ruleset", ""); }

  // Cuts the host's eth0 off both ways, at the switch, so that its link stays up.
  void cut_off(int host) const {
    run(switches_, "ip link set p0h" + std::to_string(host) + " nomaster", "");
  }

  // Of the ports that the hosts' eth0 are plugged into.
  void set_switch_mtu(int mtu) const {
    for (size_t host = 0; host < namespaces_.size(); host++) {
      run(switches_, "ip link set p0h" + std::to_string(host) + " mtu " + std::to_string(mtu), "");
    }
  }

  // Runs a shell command on the host, and returns its output.
  std::string run_on(int host, const std::string &command) const {
    return run(namespaces_[host], "sh -es", command);
  }

  // The bytes that have left an interface of the host.
  uint64_t bytes_sent(int host, const std::string &interface) const {
    return std::stoull(run(namespaces_[host],
                           "awk '$1 == \"" + interface + ":\" { print $10 }' /proc/net/dev", ""));
  }

 private:
  static int make_namespace() {
    int fd = -1;
    std::thread([&] {
      if (unshare(CLONE_NEWNET) == 0) fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    }).join();
    REQUIRE(fd >= 0);
    return fd;
  }

  static std::string run(int where, const std::string &command, const std::string &input) {
    const support::CommandResult result =
        support::Command({"sh", "-c", "printf %s \"$0\" | PATH=$PATH:/usr/sbin " + command, input},
                         {}, [&] { EXPECT(setns(where, CLONE_NEWNET) == 0); })
            .wait();
    INFO(command << ": " << result.err);
    REQUIRE(result.code == 0);
    return result.out;
  }

  std::vector<int> hosts_;
  bool ipv6_;
  int switches_;
  std::vector<int> namespaces_;
};

}  // namespace net_test
