#include <algorithm>
#include <catch2/catch.hpp>
#include <numeric>
#include <random>
#include <vector>

#include "runtime/base/copy.h"

extern "C" {
#include "shm/gaps.h"
}

TEST_CASE("a payload is copied exactly, however far apart the two lie within their pages") {
  const size_t apart = GENERATE(0, 1, 16, 63, 64), bytes = GENERATE(2047, 2048, 5001);
  std::vector<unsigned char> memory(5 * PAGE);
  std::iota(memory.begin(), memory.begin() + 2 * PAGE, 1);
  std::vector<unsigned char> wanted = memory;
  std::copy_n(&wanted[3], bytes, &wanted[3 + 2 * PAGE + apart]);
  const cpu real = this_cpu;
  this_cpu.slow_movsb = GENERATE(0, 1);
  copy_payload(&memory[3 + 2 * PAGE + apart], &memory[3], bytes);
  this_cpu = real;
  CHECK((memory == wanted));
}

TEST_CASE("the gaps are the runs of free offsets, in the order of their sizes") {
  using Runs = std::vector<std::pair<uint64_t, uint64_t>>;  // size and start
  std::mt19937 random(1);
  std::vector<bool> is_free(400);
  gaps set = {};
  for (int turn = 0; turn < 2000; turn++) {
    Runs wanted, got;
    for (size_t at = 0; at < is_free.size(); at++) {
      if (is_free[at] && (at == 0 || !is_free[at - 1])) wanted.emplace_back(0, at);
      if (is_free[at]) wanted.back().first++;
    }
    std::sort(wanted.begin(), wanted.end());
    for (gap next = {}; gaps_next(&set, &next);)
      got.emplace_back(next.end - next.start, next.start);
    REQUIRE((got == wanted));

    const bool takes = !got.empty() && random() % 3 == 0;
    gap range = {random() % is_free.size(), 0};
    if (takes) {
      const auto [size, start] = got[random() % got.size()];
      gaps_remove(&set, range = {start, start + size});
    } else {
      const size_t limit = std::min(range.start + random() % 8, is_free.size());
      for (range.end = range.start; range.end < limit && !is_free[range.end];) range.end++;
      gaps_add(&set, range);
    }
    std::fill(is_free.begin() + range.start, is_free.begin() + range.end, !takes);
  }
  gaps_free(&set);
}
