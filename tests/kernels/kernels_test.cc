// Every kernel of every instruction set that the CPU has, against the oracle.
#include <xmmintrin.h>

#include <algorithm>
#include <array>
#include <catch2/catch.hpp>
#include <cstring>
#include <deque>

#include "tests/support/guarded.h"
#include "tests/support/samples.h"

extern "C" {
#include "shm/kernels/reduce.h"
}

namespace {

using oracle::Bytes;
using oracle::Pair;
using oracle::Random;

std::vector<const kernels *> available() {
  std::vector<const kernels *> sets;
  for (const isa wanted : {ISA_SCALAR, ISA_AVX2, ISA_AVX512}) {
    const kernels *set = nullptr;
    if (kernels_select(wanted, &set) == FLOCC_OK) sets.push_back(set);
  }
  return sets;
}

std::vector<Bytes> samples(Pair pair, int n, size_t count, const Random &seed) {
  std::vector<Bytes> sources(n);
  for (int s = 0; s < n; s++) sources[s] = sample(pair, oracle::Values::kAny, seed, s, n, count);
  return sources;
}

// Hands out buffers that end at a guard page, start at one, or are misaligned between marked bytes.
class Scratch {
 public:
  uint8_t *take(size_t bytes) {
    if (used_.size() == pages_.size()) pages_.emplace_back(kCapacity);
    const support::Guarded &pages = pages_[used_.size()];
    const size_t gap = random.one_in(2) ? 0 : random.below(kMargin);
    uint8_t *data = random.one_in(2) ? pages.begin() + gap : pages.end() - gap - bytes;
    const Use use{std::max(pages.begin(), data - kMargin), data, data + bytes,
                  std::min(pages.end(), data + bytes + kMargin)};
    std::fill(use.begin, use.end, kMark);
    used_.push_back(use);
    return data;
  }

  uint8_t *copy(const Bytes &bytes) {
    uint8_t *data = take(bytes.size());
    std::copy(bytes.begin(), bytes.end(), data);
    return data;
  }

  // Takes the buffers back. False if a byte beside one has changed.
  bool release() {
    static const Bytes marks(kMargin, kMark);
    const bool intact = std::all_of(used_.begin(), used_.end(), [](const Use &use) {
      return std::equal(use.begin, use.data, marks.data()) &&
             std::equal(use.data_end, use.end, marks.data());
    });
    used_.clear();
    return intact;
  }

  Random random{1};

 private:
  static constexpr size_t kCapacity = 1 << 20, kMargin = 64;
  static constexpr uint8_t kMark = 0x5a;
  struct Use {
    uint8_t *begin, *data, *data_end, *end;
  };
  std::deque<support::Guarded> pages_;
  std::vector<Use> used_;
};

// Runs a stage with a random choice of addresses, aliasing, mirror, streaming and interleaving.
Bytes run_stage(reducer with, reduce_stage stage, const std::vector<Bytes> &inputs) {
  static Scratch scratch;
  Random &random = scratch.random;
  const size_t bytes = inputs[0].size();
  const size_t count = bytes / (stage <= REDUCE_FIRST ? with.element_size : with.partial_size);
  const bool rounds = stage == REDUCE_WHOLE || stage == REDUCE_LAST;
  const size_t out_bytes = count * (rounds ? with.element_size : with.partial_size);
  std::vector<uint8_t *> sources(inputs.size());
  for (size_t s = 0; s < inputs.size(); s++) sources[s] = scratch.copy(inputs[s]);
  uint8_t *dst = scratch.take(out_bytes), *mirror = scratch.take(out_bytes);
  if (out_bytes == bytes && random.one_in(2))
    (random.one_in(2) ? dst : mirror) = random.pick(sources);
  if (random.one_in(2)) mirror = nullptr;
  with.stream = random.one_in(2);
  with.interleave = random.one_in(2);

  const std::vector<const void *> pointers(sources.begin(), sources.end());
  reduce(&with, stage, dst, mirror, pointers.data(), static_cast<int>(pointers.size()), bytes);

  if (mirror != nullptr && !std::equal(dst, dst + out_bytes, mirror)) FAIL("the mirror differs");
  for (size_t s = 0; s < inputs.size(); s++) {
    const bool is_output = sources[s] == dst || sources[s] == mirror;
    if (!is_output && Bytes(sources[s], sources[s] + bytes) != inputs[s]) FAIL("a source changed");
  }
  if (!scratch.release()) FAIL("a byte outside the buffers changed");
  return {dst, dst + out_bytes};
}

// The serial order in stages: the first ranks together, then one at a time.
Bytes run_staged(const reducer &with, const std::vector<Bytes> &sources) {
  const auto rest = sources.begin() + static_cast<ptrdiff_t>(sources.size() + 1) / 2;
  std::vector<Bytes> partials = {run_stage(with, REDUCE_FIRST, {sources.begin(), rest})};
  for (auto source = rest; source != sources.end(); ++source) {
    if (partials.size() == 2) partials = {run_stage(with, REDUCE_MIDDLE, partials)};
    partials.push_back(run_stage(with, REDUCE_FIRST, {*source}));
  }
  return run_stage(with, REDUCE_LAST, partials);
}

unsigned modes() { return _mm_getcsr() & ~_MM_EXCEPT_MASK; }

void check(Pair pair, const std::vector<Bytes> &sources, unsigned callers_modes = modes()) {
  static const std::vector<const kernels *> sets = available();
  const Bytes expected = oracle::reduce(pair, sources);
  for (const kernels *set : sets) {
    reducer with{};
    with.ranks = static_cast<int>(sources.size());
    reducer_builtin(&with, set, pair.type.dtype, pair.op);
    const unsigned usual = modes();
    _mm_setcsr(callers_modes);
    const Bytes results[] = {run_stage(with, REDUCE_WHOLE, sources), run_staged(with, sources)};
    const unsigned afterwards = modes();
    _mm_setcsr(usual);
    if (afterwards != callers_modes) FAIL("the floating-point modes changed");
    for (const Bytes &result : results) {
      const std::string wrong =
          difference(pair.type, result.data(), expected.data(), expected.size());
      if (wrong.empty()) continue;
      FAIL(set->name << ", " << flocc_op_name(pair.op) << " of " << sources.size() << " sources of "
                     << expected.size() / pair.type.size << " x " << pair.type.name
                     << (&result == results ? "" : " in stages") << ": " << wrong);
    }
  }
  SUCCEED();
}

// Two sources that hold every pair of the values.
std::vector<Bytes> all_pairs(const Bytes &values, size_t size) {
  std::vector<Bytes> sources(2);
  for (size_t at = 0; at < values.size(); at += size) {
    sources[0].insert(sources[0].end(), values.begin(), values.end());
  }
  sources[1].resize(sources[0].size());
  for (size_t at = 0; at < sources[1].size(); at += size) {
    std::memcpy(&sources[1][at], &values[at / values.size() * size], size);
  }
  return sources;
}

uint32_t code_of(flocc_dtype dtype, double value) {
  uint32_t code = 0;
  write_number(oracle::types()[dtype], value, reinterpret_cast<uint8_t *>(&code));
  return code;
}

void append_digit(void *size, void *left, const void *right, size_t count) {
  for (size_t i = 0; i < count * *static_cast<size_t *>(size); i++) {
    uint8_t &number = static_cast<uint8_t *>(left)[i];
    number = number * 3 + static_cast<const uint8_t *>(right)[i];
  }
}

}  // namespace

TEST_CASE("the oracle gives the formats' published codes") {
  CHECK(code_of(FLOCC_F16, 65504) == 0x7bff);
  CHECK(code_of(FLOCC_F16, 65520) == 0x7c00);
  CHECK(code_of(FLOCC_F16, -0x1p-24) == 0x8001);
  CHECK(code_of(FLOCC_F16, 0x1p-25) == 0);
  CHECK(code_of(FLOCC_BF16, 1 + 0x1p-8) == 0x3f80);
  CHECK(code_of(FLOCC_BF16, 1 + 0x3p-8) == 0x3f82);
  CHECK(code_of(FLOCC_F8E4M3, 464) == 0x7e);
  CHECK(code_of(FLOCC_F8E4M3, 465) == 0x7f);
  CHECK(code_of(FLOCC_F8E4M3, 0x1p-9) == 1);
  CHECK(code_of(FLOCC_F8E5M2, 57344) == 0x7b);
  CHECK(code_of(FLOCC_F8E5M2, -61440) == 0xfc);
}

TEST_CASE("exactly the meaningful pairs have kernels") {
  for (const kernels *set : available()) {
    for (const bool meaningful : {true, false}) {
      for (const Pair pair : oracle::pairs(meaningful)) {
        CAPTURE(set->name, pair.type.name, pair.op);
        reducer with{};
        CHECK(reducer_builtin(&with, set, pair.type.dtype, pair.op) == meaningful);
      }
    }
  }
}

TEST_CASE("every length is right at any address, and touches nothing beyond it") {
  Random random(2);
  for (const Pair pair : oracle::pairs()) {
    // Every tail of the widest block, which is 256 bytes of lanes or of bf16; then several blocks.
    const bool widened = pair.type.is_narrow() && pair.type.dtype != FLOCC_BF16;
    const size_t block = 256 / (widened ? sizeof(float) : pair.type.size);
    for (size_t count = 0; count <= block + 16; count++) {
      const int n = random.pick(std::array{1, 2, 3, 4, 8});
      check(pair, samples(pair, n, count <= block ? count : block + random.below(3 * block),
                          Random(random.next())));
    }
  }
}

TEST_CASE("many sources are combined in order", "[brief]") {
  for (const Pair pair : oracle::pairs()) {
    for (const int n : {1, 2, 3, 7, 8, 9, 16}) check(pair, samples(pair, n, 301, Random(n)));
  }
  const Pair average{oracle::types()[FLOCC_BF16], FLOCC_AVG};
  check(average, samples(average, 256, 301, Random(3)));
}

TEST_CASE("every pair of special values, and of 8-bit values, is right") {
  for (const Pair pair : oracle::pairs()) {
    check(pair, all_pairs(special_values(pair.type), pair.type.size));
  }
}

TEST_CASE("every 16-bit float is right, alone and with others") {
  Bytes all;
  for (int code = 0; code < 2 << 16; code++) all.push_back(code / 2 >> code % 2 * 8);
  for (const Pair pair : oracle::pairs()) {
    if (!pair.type.is_narrow() || pair.type.size != 2) continue;
    check(pair, {all});
    check(pair, {all, random_bytes(Random(4), all.size())});
    check(pair, {all, all, samples(pair, 1, all.size() / 2, Random(5))[0]});
  }
}

TEST_CASE("the caller's rounding, flushing and traps change no result, and are kept") {
  const unsigned denormals_are_zero = 0x40;
  const unsigned odd = GENERATE_COPY(
      values<unsigned>({_MM_MASK_MASK | _MM_ROUND_UP, _MM_MASK_MASK | _MM_ROUND_DOWN,
                        _MM_MASK_MASK | _MM_ROUND_TOWARD_ZERO, _MM_MASK_MASK | _MM_FLUSH_ZERO_ON,
                        _MM_MASK_MASK | denormals_are_zero, 0}));
  for (const Pair pair : oracle::pairs()) {
    if (!pair.type.is_float() && pair.type.family != oracle::Family::kIndexed) continue;
    for (const size_t count : {1, 2, 333}) check(pair, samples(pair, 3, count, Random(count)), odd);
    if (pair.type.size > 1) check(pair, all_pairs(special_values(pair.type), pair.type.size), odd);
  }
}

TEST_CASE("a user operator gets whole elements in rank order, whichever source dst is") {
  size_t size = GENERATE(1, 3, 24, 1000, 1024);
  const user_op op{append_digit, &size, size, 0, false};
  reducer with{};
  reducer_user(&with, &op);
  CHECK(with.ordered);
  for (int round = 0; round < 24; round++) {
    std::vector<Bytes> sources(1 + round % 4);
    const size_t count = round * round * 50 / size;
    for (size_t s = 0; s < sources.size(); s++) sources[s] = random_bytes(Random(s), count * size);
    Bytes expected = sources[0];
    for (size_t s = 1; s < sources.size(); s++) {
      append_digit(&size, expected.data(), sources[s].data(), count);
    }
    REQUIRE((run_stage(with, REDUCE_WHOLE, sources) == expected));
  }
}

TEST_CASE("a streaming or interleaved copy is a copy", "[brief]") {
  const auto copy = GENERATE(&kernels::copy_stream, &kernels::copy_cached);
  const uintptr_t ahead = GENERATE(INTERLEAVE, uintptr_t{4096});
  Scratch scratch;
  for (const kernels *set : available()) {
    for (size_t bytes = 0; bytes < 7000; bytes += bytes < 1000 ? 1 : 97) {
      const Bytes data = random_bytes(Random(bytes), bytes);
      uint8_t *to = scratch.take(bytes);
      (set->*copy)(to, scratch.copy(data), bytes, ahead);
      REQUIRE((std::equal(data.begin(), data.end(), to) && scratch.release()));
    }
  }
}

TEST_CASE("short sums keep a set that was named, and never take a wider one", "[brief]") {
  for (const kernels *set : available()) {
    CHECK(kernels_for_short_sums(set->isa, set) == set);
    CHECK(kernels_for_short_sums(ISA_AUTO, set)->isa >= set->isa);
  }
}

// dispatch_test.sh reads what this prints.
TEST_CASE("auto is the widest set that the CPU has", "[brief]") {
  const kernels *set = nullptr;
  REQUIRE(kernels_select(ISA_AUTO, &set) == FLOCC_OK);
  CHECK(set == available().back());
  CHECK((set->isa == ISA_AVX512) ==
        (__builtin_cpu_supports("avx512vl") != 0));  // or it goes untested
  std::printf("auto is %s\n", set->name);
  if (set->isa == ISA_AVX512) return;
  CHECK(kernels_select(static_cast<isa>(set->isa - 1), &set) == FLOCC_ERR_CONFIG);
  std::printf("%s\n", flocc_last_error());
}
