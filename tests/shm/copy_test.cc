#include "runtime/base/copy.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <numeric>
#include <vector>

TEST_CASE("a payload is copied exactly, however far apart the two lie within their pages") {
  const size_t apart = GENERATE(0, 1, 16, 63, 64), bytes = GENERATE(2047, 2048, 5001);
  std::vector<unsigned char> memory(5 * PAGE);
  std::iota(memory.begin(), memory.begin() + 2 * PAGE, 1);
  std::vector<unsigned char> wanted = memory;
  std::copy_n(&wanted[3], bytes, &wanted[3 + 2 * PAGE + apart]);
  copy_payload(&memory[3 + 2 * PAGE + apart], &memory[3], bytes);
  CHECK((memory == wanted));
}
