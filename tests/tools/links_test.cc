// flocc bench links: on real faults between network namespaces, and its reasoning on 1,000 hosts.
#include <filesystem>
#include <fstream>
#include <random>

#include "tests/net/network.h"
#include "tests/tools/shell.h"

extern "C" {
#include "tools/cli/links.h"
#include "tools/cli/links_schedule.h"
}

using Catch::Contains;
using net_test::Network;

namespace {

// Data goes by eth1, unless a test says otherwise.
struct Cluster : Network {
  explicit Cluster(int size) : Cluster(first_numbers(size), false) {}
  Cluster(const std::vector<int> &hosts, bool ipv6) : Network(hosts, ipv6), size(hosts.size()) {}

  static std::vector<int> first_numbers(int size) {
    std::vector<int> numbers(size);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  void on_all(const std::string &command) const {
    for (int host = 0; host < size; host++) run_on(host, command);
  }

  // Rank 0's status and output. `before` is shell code for each rank.
  support::CommandResult test(const std::string &options, const std::string &before = ":") const {
    const std::string file = std::filesystem::temp_directory_path() / support::unique_name();
    support::Job job(size);
    job.env("FLOCC_NET_INTERFACE", "eth1").env("FLOCC_RUNTIME_WAITING", "sleep").deadline(200);
    const support::Outcome outcome = place(job).run_program(
        {"bash", "-c",
         "flocc=" + flocc + "; " + before + "; exec $flocc bench links -t 6ms --slow 0 " + options +
             " >>" + file + " 2>&1"});
    const std::string out = output_of("cat " + file + "; rm " + file);
    for (const auto &rank : outcome.ranks) REQUIRE_FALSE(rank.overdue);
    return {outcome.ranks[0], false, out, ""};
  }

  // As "KIND PROBLEM RANK [PEER]; ...", from the JSON. Latency depends on the machine's load.
  std::string findings(const std::string &options, const std::string &before = ":") const {
    const auto result = test("--json " + options, before);
    UNSCOPED_INFO(result.out);
    CHECK(result.code == 1);
    const auto found = support::run_command({"python3", "-c", R"(import json, sys
for row in json.loads(sys.argv[1]):
    if row["kind"] != "measurement" and row["problem"] != "latency":
        peer = f" {row['peer_rank']}" if row["kind"] == "pair" else ""
        print(f"{row['kind']} {row['problem']} {row['rank']}{peer}; ", end=""))",
                                             result.out});
    return found.out + found.err + (found.code ? result.out : "");
  }

  int size;
};

const std::string kShortTimeout = "--timeout 3s";

std::string limit_rate(const std::string &rate) {
  return "tc qdisc replace dev eth1 root tbf burst 4k latency 1s rate " + rate;
}

}  // namespace

TEST_CASE("a sound network passes, and every pair of hosts is measured once") {
  if (!Network::can_be_made()) return;
  const Cluster cluster(4);
  const auto result = cluster.test("--csv");
  INFO(result.out);
  CHECK(result.code == 0);
  std::set<std::string> pairs;
  const auto lines = split(result.out);
  REQUIRE(lines.size() == 1 + 6);
  for (size_t i = 1; i < lines.size(); i++) {
    const auto cells = split(lines[i], ',');
    pairs.insert(cells.at(4) + " " + cells.at(8));
    CHECK(cells.at(0) + cells.at(1) + " " + cells.at(10) + " " + cells.at(11) ==
          "measurement tcp 1500");
    for (const int figure : {13, 14, 15}) CHECK(std::stod(cells.at(figure)) > 0);
  }
  CHECK(pairs.size() == 6);
  CHECK(pairs.count("10.88.0.2 10.88.0.4"));
}

TEST_CASE("a host's lowest rank tests for it, over IPv6 too") {
  if (!Network::can_be_made()) return;
  const Cluster cluster({0, 0, 1, 2, 1}, true);
  cluster.run_on(1, "ip link set eth0 mtu 1400");
  CHECK(cluster.findings("", "unset FLOCC_NET_INTERFACE") == "host mtu 2; ");
}

TEST_CASE("a pair whose packets are dropped is named, even on the network of the rendezvous") {
  if (!Network::can_be_made()) return;
  const Cluster cluster(4);
  cluster.filter(1, "ip saddr " + cluster.address(3) + " drop");
  const auto result = cluster.test(kShortTimeout, "unset FLOCC_NET_INTERFACE");
  CHECK(result.code == 1);
  CHECK_THAT(result.out, Contains("! broken: pair ") && Contains("(rank 1, 10.77.0.2) and ") &&
                             Contains("(rank 3, 10.77.0.4)") && Contains("it does not answer\n") &&
                             Contains("1 finding in 6 pairs"));
}

TEST_CASE("a host without a link is told from a pair, and is then left out") {
  if (!Network::can_be_made()) return;
  const Cluster cluster(6);
  cluster.filter(2, "iifname eth1 drop");
  const auto result = cluster.test(kShortTimeout);
  CHECK(result.code == 1);
  CHECK_THAT(result.out, Contains("! broken: host ") &&
                             Contains("(rank 2, 10.88.0.3), in 4 of 4") &&
                             Contains("1 finding in 14 pairs"));
}

TEST_CASE("a path that drops large packets is named with their size") {
  if (!Network::can_be_made()) return;
  const Cluster cluster(3);
  cluster.on_all("ip link set eth0 mtu 9000 gso_max_segs 1");
  cluster.set_switch_mtu(9000);
  cluster.filter(2, "ip saddr " + cluster.address(0) + " meta length > 1500 drop");
  const auto result = cluster.test(kShortTimeout, "unset FLOCC_NET_INTERFACE");
  CHECK(result.code == 1);
  CHECK_THAT(result.out, Contains("! black_hole: pair ") && Contains("1 finding in 3 pairs") &&
                             Contains("messages of 1024 bytes pass, but none of 2048") &&
                             Contains("MTUs of 9000 and 9000"));
}

TEST_CASE("a host or a route with another MTU is named") {
  if (!Network::can_be_made()) return;
  const Cluster cluster(4);
  cluster.run_on(3, "ip link set eth1 mtu 1400");
  cluster.run_on(0, "ip route add 10.88.0.2 dev eth1 mtu 1300");
  CHECK(cluster.findings("") == "host mtu 3; pair mtu 0 1; ");
}

TEST_CASE("a host that sends slowly is named") {
  if (!Network::can_be_made()) return;
  const Cluster cluster(3);
  cluster.on_all(limit_rate("40mbit"));
  cluster.run_on(1, limit_rate("500kbit"));
  CHECK(cluster.findings("--slow 20") == "host bandwidth 1; ");
}

TEST_CASE("data that arrives changed is named") {
  if (!Network::can_be_made()) return;
  CHECK(Cluster(3).findings("", "((FLOCC_RANK != 2)) || flocc=tests/tools/flocc_with_fault") ==
        "host corrupt 2; ");
}

TEST_CASE("a rank that dies ends the test, which still reports") {
  if (!Network::can_be_made()) return;
  const Cluster cluster(4);
  cluster.filter(3, "iifname eth1 drop");  // keeps it in its first pair until it is killed
  const auto result = cluster.test(kShortTimeout, R"sh(((FLOCC_RANK != 3)) ||
      { until ss -Htn state syn-sent dst 10.88.0.0/24 | grep -q .; do sleep 0.1; done; kill -9 $$; } &
      :)sh");
  CHECK(result.code == 1);
  CHECK_THAT(result.out, Contains("rank 3") && Contains("before the test ended early"));
}

TEST_CASE("the link test refuses what it cannot do") {
  const std::string links = flocc + " bench links";
  check_refusals(2, {{links, "needs several hosts"},
                     {flocc + " run -n 2 " + links, "all ranks are on one"},
                     {links + " allreduce", "either links or collectives"},
                     {links + " --peers 2", "from 3"},
                     {links + " --timeout 0", "at least 1ms"}});
}

TEST_CASE("the rounds pair every two hosts exactly once") {
  const int hosts = GENERATE(2, 3, 4, 5, 16, 33, 1000);
  std::vector<int> meetings(hosts * hosts);
  bool mutual = true;
  for (int turn = 0; turn < full_rounds(hosts); turn++) {
    const int round = sampled_round(hosts, full_rounds(hosts), turn, 5);
    for (int host = 0; host < hosts; host++) {
      const int partner = partner_in_round(host, hosts, round);
      mutual &= partner_in_round(partner, hosts, round) == host;
      meetings.at(host * hosts + partner) += partner != host;
    }
  }
  CHECK(mutual);
  CHECK(std::count(meetings.begin(), meetings.end(), 1) == hosts * (hosts - 1));
}

TEST_CASE("among 1,000 hosts of four cards, each fault is put down to its cause alone") {
  constexpr int kHosts = 1000, kCards = 4, kTurns = 32;
  std::vector<host_info> hosts(kHosts);
  for (host_info &host : hosts) host.card_count = kCards;
  hosts[40].card_count = 3;
  hosts[50].card_count = 0;
  const int lonely = partner_in_round(700, kHosts, sampled_round(kHosts, kTurns, 9, 1));
  std::mt19937 random(1);
  std::vector<pair> pairs;
  for (int rail = 0; rail < kCards; rail++) {
    for (int i = 0; i < kTurns * kHosts; i++) {
      const int host = i % kHosts;
      const int partner =
          partner_in_round(host, kHosts, sampled_round(kHosts, kTurns, i / kHosts, rail));
      if (partner <= host) continue;
      const auto has = [&](int one) { return host == one || partner == one; };
      measurement seen = {0, 4096, 2e-6F, (20 + random() % 4) * 1e9F, true, false};
      if (rail == 3) seen.bandwidth /= 2;  // on every host, as behind the other socket
      if (has(7) && rail == 2) seen.bandwidth /= 2;
      if (has(20)) seen.mtu = 1024;
      if (has(30) && rail == 1) seen.latency = 1e-3F;
      if (has(50) || (has(700) && has(lonely) && rail == 1))
        seen = {0, 1500, 3e-5F, 1e9F, false, false};
      if (has(10) || (has(11) && rail == 0)) seen.failure = 1 << BROKEN;
      pairs.push_back({{host, partner}, rail, 1, {seen, seen}, nullptr, 0});
    }
  }
  survey cluster = {kHosts, kCards, hosts.data(), pairs.size(), pairs.data(), 0.7};
  judge_pairs(&cluster);
  size_t count = 0;
  finding *found = find_causes(&cluster, &count);
  std::vector<std::array<int, 4>> causes;
  for (const finding *one = found; one < found + count; one++) {
    const bool of_pair = one->scope == SCOPE_PAIR;
    causes.push_back({one->problem, one->scope, of_pair ? one->example->hosts[0] : one->host,
                      one->scope >= SCOPE_CARD ? one->example->rail : -1});
  }
  free(found);
  CHECK(causes == decltype(causes){{BROKEN, SCOPE_HOST, 10, -1},
                                   {BROKEN, SCOPE_CARD, 11, 0},
                                   {ON_TCP, SCOPE_HOST, 50, -1},
                                   {ON_TCP, SCOPE_PAIR, std::min(700, lonely), 1},
                                   {OTHER_MTU, SCOPE_HOST, 20, -1},
                                   {SLOW, SCOPE_CARD, 7, 2},
                                   {LATE, SCOPE_CARD, 30, 1},
                                   {CARDS, SCOPE_HOST, 40, -1}});
}
