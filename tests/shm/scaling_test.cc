// The levels, flows and the flag tree, on hosts larger than any test machine.
#include <algorithm>
#include <catch2/catch.hpp>
#include <deque>
#include <memory>
#include <random>
#include <vector>

#include "tests/shm/simulated_host.h"

namespace {

using Host = std::unique_ptr<simulated_host, decltype(&simulated_host_close)>;
using Places = std::vector<simulated_place>;

constexpr size_t MIB = 1 << 20;

Host open_host(const Places &places, size_t chunk_size = 0, simulated_quirk quirk = SIMULATED_ALIKE,
               bool run_ahead = false) {
  Host host(simulated_host_open(places.data(), static_cast<int>(places.size()), chunk_size, quirk,
                                run_ahead),
            simulated_host_close);
  INFO(flocc_last_error());
  REQUIRE(host != nullptr);
  return host;
}

Places on_nodes(const std::vector<int> &nodes) {
  Places places;
  for (const int node : nodes) places.push_back({-1, node, -1});
  return places;
}

// Ranks go round the nodes, so that neighbours in rank order are never on the same one.
Places dealt(int size, int node_count) {
  std::vector<int> nodes(size);
  for (int rank = 0; rank < size; rank++) nodes[rank] = rank % node_count;
  return on_nodes(nodes);
}

// The same on two sockets, with 8 ranks to an L3.
Places server(int size, int node_count) {
  Places places = dealt(size, node_count);
  for (int rank = 0; rank < size; rank++) {
    places[rank].socket = places[rank].node / (node_count / 2);
    places[rank].cache = rank / node_count / 8;
  }
  return places;
}

struct Shape {
  simulated_kind kind;
  size_t count;
  int root = 0;
  bool mixed = false;  // every third rank's buffers are in the arena
  bool in_place = false, ordered = false;
  std::vector<size_t> counts = {};  // as in simulated_call
  size_t operator_size = 0;
};

// The buffers of one u32 collective, and what it should leave in them.
class Trial {
 public:
  Trial(const Host &host, size_t size, const Shape &shape, uint32_t salt = 0)
      : shape_(shape), size_(size), salt_(salt), ordinary_(size), send_(size), recv_(size) {
    const simulated_kind kind = shape.kind;
    for (size_t rank = 0; rank < size; rank++) {
      const bool splits = kind == SIMULATED_REDUCE_SCATTER || kind == SIMULATED_ALLTOALL ||
                          kind == SIMULATED_SCATTER;
      const bool joins =
          kind == SIMULATED_ALLGATHER || kind == SIMULATED_ALLTOALL || kind == SIMULATED_GATHER;
      const size_t inputs = splits ? sent_before(rank, size) : count(rank, rank);
      size_t outputs = joins ? 0 : count(rank, rank);
      for (size_t from = 0; joins && from < size; from++) outputs += count(from, rank);
      uint32_t *data = nullptr;
      if (shape.mixed && rank % 3 == 0) {
        data =
            static_cast<uint32_t *>(simulated_host_alloc(host.get(), 4 * (inputs + outputs) + 4));
      } else {
        ordinary_[rank].resize(inputs + outputs + 16);
        data = ordinary_[rank].data();
        data += -reinterpret_cast<uintptr_t>(data) % 64 / 4;
      }
      for (size_t i = 0; i < inputs; i++) data[i] = input(rank, i);
      const bool may_share = splits == joins && shape.counts.empty();
      send_[rank] = data;
      recv_[rank] =
          kind == SIMULATED_BROADCAST || (shape.in_place && may_share) ? data : data + inputs;
    }
  }

  simulated_call call() const {
    return {shape_.kind,         FLOCC_U32,
            shape_.count,        send_.data(),
            recv_.data(),        shape_.root,
            shape_.ordered,      shape_.counts.empty() ? nullptr : shape_.counts.data(),
            shape_.operator_size};
  }

  size_t wrong(size_t rank) const {
    const simulated_kind kind = shape_.kind;
    const size_t root = shape_.root;
    if ((kind == SIMULATED_REDUCE || kind == SIMULATED_GATHER) && rank != root) return 0;
    const auto *got = static_cast<const uint32_t *>(recv_[rank]);
    size_t wrong = 0;
    // Compares the next elements with the sum over `n` ranks' inputs, from `start` on.
    const auto expect = [&](size_t first, size_t n, size_t start) {
      const uint32_t ranks = n * first + n * (n - 1) / 2;
      for (size_t i = 0, end = n ? count(first, rank) : 0; i < end; i++)
        wrong += *got++ != static_cast<uint32_t>(n * ((start + i) * 1000 + salt_) + ranks);
    };
    switch (kind) {
      case SIMULATED_BROADCAST:
        expect(root, 1, 0);
        break;
      case SIMULATED_SCAN:
        expect(0, rank + 1, 0);
        break;
      case SIMULATED_EXSCAN:
        expect(0, rank, 0);
        break;
      case SIMULATED_REDUCE_SCATTER:
        expect(0, size_, sent_before(0, rank));
        break;
      case SIMULATED_SCATTER:
        expect(root, 1, sent_before(root, rank));
        break;
      case SIMULATED_ALLGATHER:
      case SIMULATED_GATHER:
      case SIMULATED_ALLTOALL:
        for (size_t from = 0; from < size_; from++)
          expect(from, 1, kind == SIMULATED_ALLTOALL ? sent_before(from, rank) : 0);
        break;
      default:
        expect(0, size_, 0);
    }
    return wrong;
  }

  size_t wrong() const {
    size_t total = 0;
    for (size_t rank = 0; rank < size_; rank++) total += wrong(rank);
    return total;
  }

 private:
  uint32_t input(size_t rank, size_t i) const { return i * 1000 + salt_ + rank; }
  size_t count(size_t from, size_t to) const {
    return shape_.counts.empty() ? shape_.count : shape_.counts[from * size_ + to];
  }
  size_t sent_before(size_t from, size_t to) const {
    size_t total = 0;
    for (size_t earlier = 0; earlier < to; earlier++) total += count(from, earlier);
    return total;
  }

  Shape shape_;
  size_t size_;
  uint32_t salt_;
  std::vector<std::vector<uint32_t>> ordinary_;
  std::vector<void *> send_, recv_;
};

simulated_counts run_integers(const Host &host, size_t size, const Shape &shape) {
  const Trial trial(host, size, shape);
  const simulated_call call = trial.call();
  REQUIRE(simulated_host_run(host.get(), &call, 1) == static_cast<int>(size));
  CHECK(trial.wrong() == 0);
  return simulated_host_counts(host.get());
}

Shape random_shape(std::mt19937 &random, size_t size) {
  Shape shape = {static_cast<simulated_kind>(random() % (SIMULATED_SCATTER + 1)), 0};
  const bool has_blocks = shape.kind >= SIMULATED_ALLGATHER;
  if (shape.kind != SIMULATED_BARRIER)
    shape.count = 1 + random() % (1 << random() % 17) / (has_blocks ? size : 1);
  shape.root = random() % size;
  shape.mixed = random() % 2;
  shape.in_place = random() % 2;
  shape.ordered = random() % 4 == 0;
  if (has_blocks && random() % 2) {
    std::vector<size_t> lengths(size * size);
    for (size_t &length : lengths) length = random() % 3 ? shape.count >> random() % 6 : 0;
    const bool by_sender = shape.kind == SIMULATED_ALLGATHER || shape.kind == SIMULATED_GATHER;
    for (size_t pair = 0; pair < size * size; pair++)
      shape.counts.push_back(lengths[shape.kind == SIMULATED_ALLTOALL ? pair
                                     : by_sender                      ? pair / size
                                                                      : pair % size]);
  }
  return shape;
}

bool is_small_and_rooted(const Shape &shape) {
  const bool rooted = shape.kind == SIMULATED_BROADCAST || shape.kind == SIMULATED_REDUCE ||
                      shape.kind >= SIMULATED_GATHER;
  return rooted && shape.counts.empty() && shape.count <= 2048;
}

}  // namespace

TEST_CASE("collectives are right on uneven NUMA layouts") {
  const int layout = GENERATE(0, 1, 2, 3);
  const Places places =
      std::vector{on_nodes({0, 0, 1}), on_nodes({3, 1, 1, 1}), dealt(7, 3), dealt(19, 9)}[layout];
  const Host host = open_host(places, GENERATE(0, 4096));
  for (const auto kind :
       {SIMULATED_ALLREDUCE, SIMULATED_REDUCE, SIMULATED_REDUCE_SCATTER, SIMULATED_ALLGATHER}) {
    for (const size_t count : {1, 9, 513, 8191, 8192, 33001}) {
      CAPTURE(layout, kind, count);
      run_integers(host, places.size(),
                   {kind, count, static_cast<int>(places.size()) - 1, count == 33001});
    }
  }
}

TEST_CASE("random programs are right on random hosts, and no rank sleeps through its turn") {
  const unsigned seed = GENERATE(range(0, 120));
  std::mt19937 random(seed);
  Places places(3 + random() % (seed % 8 ? 14 : 70));
  const unsigned sockets = 1 + random() % 2, nodes = 1 + random() % 3, caches = 1 + random() % 4;
  for (simulated_place &place : places) {
    place.socket = random() % sockets;
    place.node = place.socket * nodes + random() % nodes;
    place.cache = random() % caches;
  }
  const bool run_ahead = seed % 3 == 0;
  const Host host =
      open_host(places, random() % 3 ? 1024 << random() % 6 : 0,
                random() % 2 ? SIMULATED_ALIKE : SIMULATED_ALL_HAVE_TINY_CACHES, run_ahead);
  std::deque<Trial> trials;
  std::vector<simulated_call> calls;
  for (uint32_t i = 0; i < (run_ahead ? 200 : 24); i++) {
    Shape shape = random_shape(random, places.size());
    while (run_ahead && i >= 16 && i < 192 && !is_small_and_rooted(shape))  // past a full log
      shape = random_shape(random, places.size());
    calls.push_back(trials.emplace_back(host, places.size(), shape, 77 * i).call());
  }
  CAPTURE(seed);
  REQUIRE(simulated_host_run(host.get(), calls.data(), calls.size()) ==
          static_cast<int>(places.size()));
  for (size_t i = 0; i < calls.size(); i++) {
    CAPTURE(i, calls[i].kind, calls[i].count);
    CHECK(trials[i].wrong() == 0);
  }
}

TEST_CASE("the largest user operator works among the most ranks") {
  const Host host = open_host(dealt(256, 2));
  Shape shape = {SIMULATED_ALLREDUCE, 256 * 300};
  shape.operator_size = 1024;
  run_integers(host, 256, shape);
}

TEST_CASE("after the round, a rank waits only for those whose data it needs") {
  constexpr int SIZE = 16, ABSENT = 12;
  const Host host = open_host(dealt(SIZE, 2), 8192);
  run_integers(host, SIZE, {SIMULATED_ALLREDUCE, 100000});
  // The scan fits its rings, so that the absent reader holds up no writer.
  Shape shape = {GENERATE(SIMULATED_SCAN, SIMULATED_ALLTOALL), 4000};
  if (shape.kind == SIMULATED_ALLTOALL) {  // neighbours exchange blocks
    for (int pair = 0; pair < SIZE * SIZE; pair++)
      shape.counts.push_back(pair / SIZE == (pair % SIZE ^ 1) ? shape.count : 0);
  }
  const Trial trial(host, SIZE, shape);
  const simulated_call call = trial.call();
  simulated_host_set_mode(host.get(), {false, false, ABSENT, 0});
  simulated_host_run(host.get(), &call, 1);
  for (int rank = 0; rank < SIZE; rank++) {
    CAPTURE(shape.kind, rank);
    if (shape.kind == SIMULATED_SCAN ? rank < ABSENT : rank / 2 != ABSENT / 2) {
      CHECK(simulated_host_completed(host.get(), rank));
      CHECK(trial.wrong(rank) == 0);
    }
  }
  CHECK(!simulated_host_completed(host.get(), ABSENT));
}

TEST_CASE("no rank completes with what it read from a buffer whose owner had given up") {
  constexpr int SIZE = 12;
  const auto kind =
      GENERATE(SIMULATED_BROADCAST, SIMULATED_ALLGATHER, SIMULATED_ALLREDUCE, SIMULATED_SCAN);
  int refused = 0;
  for (int steps = 1; steps < 8; steps++) {
    const Host host = open_host(dealt(SIZE, 2), 0, SIMULATED_ALL_HAVE_TINY_CACHES);
    run_integers(host, SIZE, {SIMULATED_ALLREDUCE, 100000});
    const Trial trial(host, SIZE, {kind, 5000, 0, true});
    const simulated_call call = trial.call();
    simulated_host_set_mode(host.get(), {false, false, 0, steps});
    refused += SIZE - 1 - simulated_host_run(host.get(), &call, 1) > 0;
    for (int rank = 1; rank < SIZE; rank++) {
      CAPTURE(kind, steps, rank);
      CHECK((!simulated_host_completed(host.get(), rank) || trial.wrong(rank) == 0));
    }
  }
  CHECK(refused > 0);
}

TEST_CASE("bf16 rounds once on a host, through the tree and the nodes alike") {
  constexpr size_t SIZE = 18;
  const size_t count = GENERATE(3, 1000, 40000);
  const Host host = open_host(dealt(SIZE, 2));
  // The sum is 273, which rounds to 272. Rounding each node's sum first would give 264 + 10 = 274.
  constexpr uint16_t ONE = 0x3f80, TWO = 0x4000, BIG = 0x4380, TOTAL = 0x4388;
  std::vector<std::vector<uint16_t>> data(SIZE, std::vector<uint16_t>(count, ONE));
  data[0].assign(count, BIG);
  data[1].assign(count, TWO);
  data[2].assign(count, 0);
  std::vector<void *> buffers;
  for (auto &one : data) buffers.push_back(one.data());
  const simulated_call call = {SIMULATED_ALLREDUCE, FLOCC_BF16, count, buffers.data(),
                               buffers.data()};
  REQUIRE(simulated_host_run(host.get(), &call, 1) == SIZE);
  CHECK((data == std::vector(SIZE, std::vector(count, TOTAL))));
}

TEST_CASE("a small call touches few of the others' cache lines") {
  const auto [size, nodes, has_l3] =
      GENERATE(table<int, int, bool>({{64, 2, true}, {192, 8, true}, {256, 4, false}}));
  const Host host = open_host(has_l3 ? server(size, nodes) : dealt(size, nodes));
  simulated_host_set_mode(host.get(), {false, true});
  for (const Shape &shape : {Shape{SIMULATED_BARRIER, 0}, Shape{SIMULATED_ALLREDUCE, 2},
                             Shape{SIMULATED_BROADCAST, 2, size - 1}}) {
    const simulated_counts counts = run_integers(host, size, shape);
    CAPTURE(size, nodes, shape.kind);
    CHECK(counts.rounds == 1);
    CHECK(counts.most_lines <= 2 * (8 + 1));  // a flag and a bell of each child, and of the parent
    CHECK(counts.far_lines == 4 * (nodes - 1));
    CHECK(counts.far_bytes ==
          (shape.kind == SIMULATED_ALLREDUCE ? 2 : 1) * (nodes - 1) * 4 * shape.count);
  }
}

TEST_CASE("a small call that runs ahead keeps to the tree") {
  const auto [size, nodes] = GENERATE(table<int, int>({{64, 2}, {192, 8}}));
  const Host host = open_host(server(size, nodes), 0, SIMULATED_ALIKE, true);
  simulated_host_set_mode(host.get(), {false, true});
  for (const auto kind : {SIMULATED_BROADCAST, SIMULATED_REDUCE}) {
    const simulated_counts counts = run_integers(host, size, {kind, 2, size - 3});
    CAPTURE(size, kind);
    CHECK(counts.rounds == 0);
    CHECK(counts.most_lines <= 8 + 1);
    CHECK(counts.far_bytes == (nodes - 1) * 8U);
  }
}

TEST_CASE("lent threads do nearly all of a large call's work, much of it at a time") {
  const auto [size, threads] = GENERATE(table<int, int>({{2, 96}, {2, 32}, {4, 48}, {8, 24}}));
  Places places;
  for (int rank = 0; rank < size; rank++) places.push_back({rank * 2 / size, rank, -1});
  const Host host = open_host(places);
  simulated_host_set_mode(host.get(), {true, false, 0, 0, threads});
  const std::unique_ptr<char[]> untouched(new char[128 * MIB]);
  const std::vector<void *> send(size, untouched.get()), recv(size, untouched.get() + 64 * MIB);
  for (int kind = SIMULATED_ALLREDUCE; kind <= SIMULATED_SCATTER; kind++) {
    const size_t count = 64 * MIB / 4 / (kind >= SIMULATED_ALLGATHER ? size : 1);
    const simulated_call call = {simulated_kind(kind), FLOCC_U32, count, send.data(), recv.data()};
    REQUIRE(simulated_host_run(host.get(), &call, 1) == size);
    const simulated_counts counts = simulated_host_counts(host.get());
    CAPTURE(size, threads, kind);
    CHECK(counts.moved_by_lent >= counts.moved * 0.99);
    CHECK(counts.moved_by_lent >= counts.forks * threads * 24 * 1024);
  }
}

TEST_CASE("inexact sums have the same bits with lent threads, on levels too") {
  const int size = GENERATE(2, 3, 6);
  const flocc_dtype dtype = GENERATE(FLOCC_BF16, FLOCC_F32);
  const size_t words = 700001;
  std::mt19937 random(size);
  std::vector<std::vector<uint32_t>> inputs(size, std::vector<uint32_t>(words));
  for (auto &input : inputs)
    for (uint32_t &word : input) word = (random() & 0x83ff83ff) | 0x3c003c00;
  const Host host = open_host(dealt(size, 2));
  const auto sum = [&](int threads) {
    auto data = inputs;
    std::vector<void *> buffers;
    for (auto &one : data) buffers.push_back(one.data());
    const simulated_call call = {SIMULATED_ALLREDUCE, dtype, words * 4 / flocc_dtype_size(dtype),
                                 buffers.data(), buffers.data()};
    simulated_host_set_mode(host.get(), {false, false, 0, 0, threads});
    REQUIRE(simulated_host_run(host.get(), &call, 1) == size);
    return data;
  };
  const auto alone = sum(0);
  for (const int threads : {3, 3, 40}) CHECK((sum(threads) == alone));
  CHECK(simulated_host_counts(host.get()).moved_by_lent > 0);
  CHECK((sum(0) == alone));
}

TEST_CASE("payload enters a node at most once in each direction") {
  const auto [size, nodes] = GENERATE(table<size_t, size_t>({{64, 2}, {192, 8}, {256, 4}}));
  const Host host = open_host(server(size, nodes));
  const size_t block = GENERATE(64, 512), bytes = size * block, others = nodes - 1;
  const auto check = [&, size = size, nodes = nodes](simulated_kind kind, size_t count,
                                                     size_t crossing) {
    const simulated_counts counts = run_integers(host, size, {kind, count / 4, 5});
    CAPTURE(size, block, kind);
    CHECK(counts.far_read == crossing);
    CHECK(counts.far_bytes == crossing);
    CHECK(counts.most_far_combined <= bytes);
    CHECK(counts.most_far_copied <= (kind == SIMULATED_ALLTOALL ? crossing / nodes : bytes));
    CHECK(counts.most_sources <= 8);
  };
  check(SIMULATED_ALLREDUCE, bytes, 2 * others * bytes);
  check(SIMULATED_REDUCE, bytes, others * bytes + others * bytes / nodes);
  check(SIMULATED_BROADCAST, bytes, others * bytes);
  check(SIMULATED_REDUCE_SCATTER, block, others * bytes);
  check(SIMULATED_ALLGATHER, block, others * bytes);
  check(SIMULATED_ALLTOALL, block, size * others * bytes / nodes);
  check(SIMULATED_GATHER, block, others * bytes / nodes);
  check(SIMULATED_SCATTER, block, others * bytes / nodes);
}

TEST_CASE("a reduction with too few cache lines for all ranks still loads the nodes evenly") {
  const auto [size, nodes] = GENERATE(table<size_t, size_t>({{64, 2}, {192, 8}}));
  const Host host = open_host(server(size, nodes));
  for (size_t lines = 33; lines < 3 * size; lines += lines / 3) {
    const simulated_counts counts = run_integers(host, size, {SIMULATED_ALLREDUCE, lines * 16});
    CAPTURE(size, lines);
    CHECK(counts.most_far_combined <= lines * 64);
  }
}

TEST_CASE("a large call takes one round, and another if it is the first to stage") {
  const auto [size, nodes] = GENERATE(table<int, int>({{64, 2}, {192, 8}}));
  const Host host = open_host(server(size, nodes));
  simulated_host_set_mode(host.get(), {true});
  const std::unique_ptr<char[]> untouched(new char[128 * MIB]);
  const std::vector<void *> send(size, untouched.get()), recv(size, untouched.get() + 64 * MIB);
  simulated_call call = {SIMULATED_ALLREDUCE, FLOCC_U32, 64 * MIB / 4, send.data(), recv.data()};
  REQUIRE(simulated_host_run(host.get(), &call, 1) == size);
  CHECK(simulated_host_counts(host.get()).rounds == 2);
  CHECK(simulated_host_counts(host.get()).far_bytes == 2 * (nodes - 1) * 64 * MIB);

  std::vector<size_t> counts(size * size, 1);
  call.kind = SIMULATED_ALLTOALL;
  call.count = counts[3 * size + 40] = 8 * MIB / 4;
  call.counts = counts.data();
  REQUIRE(simulated_host_run(host.get(), &call, 1) == size);
  CHECK(simulated_host_counts(host.get()).rounds == 1);
}

TEST_CASE("a rank that sees another machine schedules as its host's first rank does") {
  const Host host = open_host(dealt(4, 1), 0, SIMULATED_SEES_OTHER_MACHINE);
  for (const size_t count : {1024, 4096, 1000000})
    run_integers(host, 4, {SIMULATED_ALLREDUCE, count});
}

TEST_CASE("ranks whose schedules would differ get an error, and no communicator") {
  const auto quirk =
      GENERATE(SIMULATED_SCHEDULES_FOR_OTHER_CACHES, SIMULATED_SCHEDULES_FOR_OTHER_NODES,
               SIMULATED_SCHEDULES_FOR_OTHER_L3);
  REQUIRE(simulated_host_open(Places(4).data(), 4, 0, quirk, false) == nullptr);
  CHECK_THAT(flocc_last_error(),
             Catch::Contains("ranks 0 and 1 would schedule collectives differently"));
}
