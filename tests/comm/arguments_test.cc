#include <catch2/catch.hpp>
#include <numeric>

#include "tests/comm/helpers.h"

using namespace support;

namespace {

void add_pairs(void * /*context*/, void *left, const void *right, size_t count) {
  for (size_t i = 0; i < 2 * count; i++) {
    static_cast<int32_t *>(left)[i] += static_cast<const int32_t *>(right)[i];
  }
}

void call_with_bad_arguments(flocc_comm *comm, float *a, float *b) {
  const auto bad = FLOCC_ERR_ARGUMENT;
  EXPECT_ERROR(flocc_allreduce(nullptr, b, 4, FLOCC_F32, FLOCC_SUM, comm), bad,
               "allreduce: the send buffer is NULL, with a count of 4");
  EXPECT_ERROR(flocc_allgather(a, nullptr, 4, FLOCC_F32, comm), bad, "recv buffer is NULL");
  EXPECT_ERROR(flocc_broadcast(a, 4, FLOCC_F32, 2, comm), bad, "root 2 is not among");
  EXPECT_ERROR(flocc_reduce(a, b, 4, FLOCC_F32, FLOCC_SUM, -1, comm), bad, "root -1");
  EXPECT_ERROR(flocc_alltoall(a, b, 4, flocc_dtype(31), comm), bad, "31 is not a dtype");
  EXPECT_ERROR(flocc_scan(a, b, 4, FLOCC_F32, 77, comm), bad, "77 is not an operator");
  EXPECT_ERROR(flocc_scan(a, b, 4, FLOCC_F32, -1, comm), bad, "-1 is not an operator");
  EXPECT_ERROR(flocc_allreduce(a, b, SIZE_MAX / 4 + 2, FLOCC_F32, FLOCC_SUM, comm), bad,
               "overflows");
  EXPECT_ERROR(flocc_allgather(a, b, SIZE_MAX / 8 + 1, FLOCC_F32, comm), bad, "overflows");
  EXPECT_ERROR(flocc_allreduce(a, a + 3, 4, FLOCC_F32, FLOCC_SUM, comm), bad, "overlap");
  EXPECT_ERROR(flocc_allgather(a + 1, a, 4, FLOCC_F32, comm), bad, "overlap");
  EXPECT_ERROR(flocc_reduce_scatter(a, a + 7, 4, FLOCC_F32, FLOCC_SUM, comm), bad, "overlap");
  EXPECT_ERROR(flocc_ibarrier(comm, nullptr), bad, "request is NULL");
  EXPECT_ERROR(flocc_split(comm, 0, 0, nullptr), bad, "part is NULL");
  EXPECT_ERROR(flocc_alloc(comm, 8, nullptr), bad, "buffer is NULL");

  const auto meaningless = FLOCC_ERR_UNSUPPORTED;
  EXPECT_ERROR(flocc_allreduce(a, b, 4, FLOCC_F32, FLOCC_BAND, comm), meaningless, "band");
  EXPECT_ERROR(flocc_allreduce(a, b, 4, FLOCC_I32, FLOCC_AVG, comm), meaningless, "i32");
  EXPECT_ERROR(flocc_allreduce(a, b, 2, FLOCC_C64, FLOCC_MIN, comm), meaningless, "c64");

  const size_t counts[] = {2, 2}, displs[] = {0, 2}, crossing[] = {1, 0}, huge[] = {0, SIZE_MAX};
  EXPECT_ERROR(flocc_allgatherv(a, 2, b, nullptr, displs, FLOCC_F32, comm), bad, "recv_counts");
  EXPECT_ERROR(flocc_allgatherv(a, 2, b, counts, crossing, FLOCC_F32, comm), bad,
               "recv block 0 overlaps recv block 1");
  EXPECT_ERROR(flocc_allgatherv(a, 2, b, counts, huge, FLOCC_F32, comm), bad, "overflows");
  EXPECT_ERROR(flocc_alltoallv(a, counts, displs, a + 1, counts, displs, FLOCC_F32, comm), bad,
               "send block 0 overlaps recv block 0");

  flocc_op pairs = 0;
  EXPECT_OK(flocc_op_create(comm, "pairs", 8, 1, add_pairs, nullptr, &pairs));
  EXPECT_ERROR(flocc_allreduce(a, b, 3, FLOCC_I32, pairs, comm), bad, "8-byte elements");
  EXPECT_ERROR(flocc_op_create(comm, "wide", 1025, 1, add_pairs, nullptr, &pairs), bad, "1024");
}

}  // namespace

TEST_CASE("a call that every rank rejects touches nothing, and the communicator goes on") {
  const Outcome outcome = Job(2).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    std::vector<float> memory(32);
    std::iota(memory.begin(), memory.end(), 1.0F);
    const std::vector<float> before = memory;
    call_with_bad_arguments(me.comm, memory.data(), memory.data() + 16);
    EXPECT(memory == before);
    EXPECT_OK(checked_sum(me.comm));
    EXPECT_OK(flocc_allreduce(nullptr, nullptr, 0, FLOCC_F32, FLOCC_SUM, me.comm));
    EXPECT_ERROR(flocc_barrier(nullptr), FLOCC_ERR_ARGUMENT, "communicator is NULL");
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("a call that one rank rejects never pairs with that rank's next") {
  const bool goes_on = GENERATE(true, false);
  Shared<std::atomic<int>> told;
  const Outcome outcome = Job(3).env(GENERATE(from_range(layouts()))).run([&](Rank &me) {
    if (me.rank == 1) {
      int32_t value = 0;
      EXPECT_STATUS(flocc_allreduce(nullptr, &value, 1, FLOCC_I32, FLOCC_SUM, me.comm),
                    FLOCC_ERR_ARGUMENT);
      EXPECT(goes_on || eventually([&] { return *told == 2; }));
    }
    EXPECT_ERROR(checked_sum(me.comm), FLOCC_ERR_MISMATCH, "call 1 differs");
    EXPECT(error_says("rank 1 had that call rejected"));
    ++*told;
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("flocc_free refuses what flocc_alloc did not give, or gave and took back") {
  const Outcome outcome = Job(1).run([](Rank &me) {
    void *buffer = nullptr;
    EXPECT_OK(flocc_alloc(me.comm, 10000, &buffer));
    std::vector<char> ordinary(64);
    EXPECT_STATUS(flocc_free(ordinary.data() + 1), FLOCC_ERR_ARGUMENT);
    EXPECT_STATUS(flocc_free(static_cast<char *>(buffer) + 4096), FLOCC_ERR_ARGUMENT);
    EXPECT_OK(flocc_free(buffer));
    EXPECT_ERROR(flocc_free(buffer), FLOCC_ERR_ARGUMENT, "not a live buffer");
    EXPECT_OK(flocc_free(nullptr));
  });
  REQUIRE(outcome.problems() == "");
}

namespace {

struct Disagreement {
  const char *usual, *odd;  // as the message spells the two calls
  std::function<flocc_status(flocc_comm *, bool odd, float *, float *)> call;
};

constexpr size_t LARGE = 100000;

const std::vector<Disagreement> &disagreements() {
  static const std::vector<Disagreement> all = {
      {"allreduce(4 x f32, sum)", "barrier()",
       [](auto comm, bool odd, auto a, auto b) {
         return odd ? flocc_barrier(comm) : flocc_allreduce(a, b, 4, FLOCC_F32, FLOCC_SUM, comm);
       }},
      {"allreduce(4 x f32, sum)", "allreduce(100000 x f32, sum)",
       [](auto comm, bool odd, auto a, auto b) {
         return flocc_allreduce(a, b, odd ? LARGE : 4, FLOCC_F32, FLOCC_SUM, comm);
       }},
      {"allreduce(100000 x f32, sum)", "allreduce(0 x f32, sum)",
       [](auto comm, bool odd, auto a, auto b) {
         return flocc_allreduce(a, b, odd ? 0 : LARGE, FLOCC_F32, FLOCC_SUM, comm);
       }},
      {"allgather(4 x f32)", "allgather(4 x i32)",
       [](auto comm, bool odd, auto a, auto b) {
         return flocc_allgather(a, b, 4, odd ? FLOCC_I32 : FLOCC_F32, comm);
       }},
      {"scan(4 x f32, sum)", "scan(4 x f32, max)",
       [](auto comm, bool odd, auto a, auto b) {
         return flocc_scan(a, b, 4, FLOCC_F32, odd ? FLOCC_MAX : FLOCC_SUM, comm);
       }},
      {"broadcast(4 x f32, root 0)", "broadcast(4 x f32, root 1)",  // two roots
       [](auto comm, bool odd, auto a, auto) {
         return flocc_broadcast(a, 4, FLOCC_F32, odd, comm);
       }},
      {"gather(4 x f32, root 1)", "gather(4 x f32, root 0)",  // no root
       [](auto comm, bool odd, auto a, auto b) {
         return flocc_gather(a, b, 4, FLOCC_F32, !odd, comm);
       }},
      {"allreduce(4 x i32, user operator", "allreduce(4 x i32, user operator",
       [](auto comm, bool odd, auto a, auto b) {
         flocc_op op = 0;
         EXPECT_OK(flocc_op_create(comm, odd ? "one" : "other", 8, 1, add_pairs, nullptr, &op));
         return flocc_allreduce(a, b, 4, FLOCC_I32, op, comm);
       }},
      {"rank 1 sends 3 elements to rank 0, which expects 2", "gatherv(f32, root 0)",
       [](auto comm, bool odd, auto a, auto b) {
         const std::vector<size_t> counts(flocc_size(comm), 2);
         std::vector<size_t> displs(counts.size());
         std::exclusive_scan(counts.begin(), counts.end(), displs.begin(), size_t{0});
         return flocc_gatherv(a, odd ? 3 : 2, b, counts.data(), displs.data(), FLOCC_F32, 0, comm);
       }},
  };
  return all;
}

}  // namespace

TEST_CASE("a rank's block for itself stays in its place, even if its two counts differ") {
  const int size = GENERATE(2, 3, 11);
  const Outcome outcome = Job(size).run([&](Rank &me) {
    std::vector<size_t> sent(size, 2), expected(size, 2), displs(size);
    for (int rank = 0; rank < size; rank++) displs[rank] = 4 * rank;
    if (me.rank == 1) sent[1] = 4;
    std::vector<char> send(4 * size, 's'), recv(4 * size, 'r');
    EXPECT_ERROR(flocc_alltoallv(send.data(), sent.data(), displs.data(), recv.data(),
                                 expected.data(), displs.data(), FLOCC_U8, me.comm),
                 FLOCC_ERR_MISMATCH, "rank 1 sends 4 elements to rank 1, which expects 2");
    for (int rank = 0; rank < size; rank++) {
      const size_t first = rank == me.rank ? 2 : 0;
      EXPECT(std::string(&recv[displs[rank] + first], 4 - first) == std::string(4 - first, 'r'));
    }
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("an operator's pointers are aligned like the blocks of a reduce_scatterv") {
  const Outcome outcome = Job(3).run([](Rank &me) {
    const auto note = [](void *bits, void *left, const void *right, size_t) {
      *static_cast<uintptr_t *>(bits) |=
          reinterpret_cast<uintptr_t>(left) | reinterpret_cast<uintptr_t>(right);
    };
    uintptr_t bits = 0;
    flocc_op op = 0;
    EXPECT_OK(flocc_op_create(me.comm, "note", 4, 1, note, &bits, &op));
    alignas(64) float send[48] = {};
    alignas(64) float recv[5];
    const size_t counts[] = {5, 5, 5}, displs[] = {0, 16, 32};
    EXPECT_OK(flocc_reduce_scatterv(send, counts, displs, recv, 5, FLOCC_F32, op, me.comm));
    EXPECT(bits != 0 && bits % 64 == 0);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("ranks that differ all get both calls, and the error sticks") {
  const int size = GENERATE(2, 3, 11);
  const Outcome outcome = Job(size).env(GENERATE(from_range(layouts()))).run([](Rank &me) {
    std::vector<float> a(LARGE), b(LARGE);
    for (const Disagreement &disagreement : disagreements()) {
      flocc_comm *part = nullptr;
      EXPECT_OK(flocc_split(me.comm, 0, 0, &part));
      EXPECT_OK(checked_sum(part));
      EXPECT_OK(flocc_barrier(me.comm));  // or a slow rank may hear of the failure in that call
      EXPECT_ERROR(disagreement.call(part, me.rank == 1, a.data(), b.data()), FLOCC_ERR_MISMATCH,
                   disagreement.usual);
      EXPECT_ERROR(flocc_barrier(part), FLOCC_ERR_MISMATCH, disagreement.odd);
      EXPECT(error_says("call 2 differs"));
      EXPECT_OK(flocc_destroy(part));
    }
  });
  REQUIRE(outcome.problems() == "");
}
