// Seeded inputs for reductions. Any rank can make any other rank's.
#pragma once

#include "tests/support/oracle.h"

namespace oracle {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}
  uint64_t next() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    const uint64_t mixed = (state_ ^ state_ >> 29) * 0xbf58476d1ce4e5b9U;
    return mixed ^ mixed >> 32;
  }
  uint64_t below(uint64_t limit) { return next() % limit; }
  bool one_in(uint64_t odds) { return below(odds) == 0; }
  template <typename List>
  const auto &pick(const List &list) {
    return list[below(std::size(list))];
  }
  // Another sequence, which depends on the key and leaves this one as it is.
  Random branch(uint64_t key) const { return Random(Random(state_ + Random(key).next()).next()); }

 private:
  uint64_t state_;
};

// What floating sums and products may depend on. Other reductions depend on neither.
enum class Values {
  kExact,       // on nothing: every partial result fits the dtype
  kExactInF32,  // on how often a narrow float is rounded
  kAny          // also on the order; with zeros, subnormals, infinities and NaNs
};

Bytes random_bytes(Random random, size_t bytes);
// The elements of one of `ranks` sources, such that the result depends on all of them.
Bytes sample(Pair pair, Values values, const Random &seed, int rank, int ranks, size_t count);
// Zeros, extremes and their neighbours, as elements; for a type of one byte, every value.
Bytes special_values(const Type &type);

}  // namespace oracle
