#include <catch2/catch.hpp>

#include "tests/shm/ring_traffic.h"

TEST_CASE(
    "a ring goes on carrying large pieces, wherever earlier messages have left its position") {
  CHECK(ring_pieces_after({2, false}, 0) == 4);
  CHECK(ring_pieces_after({2, false}, GENERATE(1000, 10000, 100000)) <= 5);
}

TEST_CASE("a large message takes as few pieces on a host of any size") {
  const int size = GENERATE(2, 5, 9, 10, 18, 64, 192, 256), earlier = GENERATE(0, 1000);
  CHECK(ring_pieces_after({size, false}, earlier) <= 5);
  CHECK(ring_pieces_after({size, true}, earlier) <= 4);
}

TEST_CASE("a reply is written where its sender has just read") {
  const size_t bytes = GENERATE(1024, 5000, 65536, 128 << 10);
  const ring_counts counts = ring_converse({2, GENERATE(false, true)}, 100, 1, bytes, false);
  CHECK(counts.rewritten == counts.pieces - counts.pieces / 100);  // all but the first message
  CHECK(counts.wrong == 0);
}

TEST_CASE("messages arrive whole as swap buffers pile up on one side, run out and come back") {
  const int host_size = GENERATE(2, 8, 16, 64, 256), burst = GENERATE(1, 3, 40);
  const bool one_way = GENERATE(false, true);
  const ring_counts counts =
      ring_converse({host_size, GENERATE(false, true)}, 100, burst, 0, one_way);
  CHECK(counts.wrong == 0);
  CHECK(counts.pieces >= 100U * burst);
  CHECK(counts.forwards > 0);
  if (one_way || host_size < 256) {  // there, hardly a size suits a swap buffer
    CHECK((counts.rewritten == 0) == one_way);
  }
}

TEST_CASE("a buffer that the producer cannot have had is refused") {
  const unsigned number = GENERATE(range(1U, 64U));
  const bool pooled = number >= 17 && number < 17 + 32;
  CHECK(ring_accepts_buffer({2, false}, number, 4096) == (number <= 8 && number != 2));
  CHECK(ring_accepts_buffer({192, false}, number, 1024) == (number == 1 || pooled));
  CHECK(ring_accepts_buffer({192, false}, number, 32768) == pooled);
  CHECK(!ring_accepts_buffer({192, false}, number, 32769));
}
