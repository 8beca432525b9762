#include <catch2/catch.hpp>

#include "tests/shm/ring_traffic.h"

TEST_CASE(
    "a ring goes on carrying large pieces, wherever earlier messages have left its position") {
  CHECK(ring_pieces_after(0) == 4);
  CHECK(ring_pieces_after(GENERATE(1000, 10000, 100000)) <= 5);
}
