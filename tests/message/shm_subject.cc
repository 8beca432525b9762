// Puts the shared-memory link through the suite that every link passes, and tests its own copies.
#include <catch2/catch.hpp>
#include <numeric>

#include "tests/link/suite.h"

extern "C" {
#include "shm/pieces.h"
#include "tests/message/shm_mesh.h"
}

namespace link_suite {
namespace {

class ShmMesh : public Mesh {
 public:
  explicit ShmMesh(int size) : mesh_(shm_mesh_open(size), shm_mesh_close) {}
  struct link *link(int rank) override {
    return shm_mesh_link(mesh_.get(), rank);
  }
  bool sleep(double /*seconds*/) override { return shm_mesh_rung(mesh_.get()); }

 private:
  std::unique_ptr<shm_mesh, decltype(&shm_mesh_close)> mesh_;
};

}  // namespace

std::vector<Subject> subjects() {
  return {{"shm", [](int size) { return std::make_unique<ShmMesh>(size); }, false}};
}

}  // namespace link_suite

TEST_CASE("a producer changes its way of writing only after three clear trials in a row") {
  piece_writer writer = {};
  const auto streams_after = [&](std::initializer_list<int64_t> cached_times) {
    for (const int64_t cached : cached_times) piece_writer_judge(&writer, 100, cached);
    return writer.streams;
  };
  CHECK(!streams_after({180, 180, 180, 180}));
  CHECK(writer.countdown > 0);
  CHECK(!streams_after({9000, 300, 50, 300, 300}));
  CHECK(writer.countdown == 0);
  CHECK(streams_after({300}));
  CHECK(streams_after({180, 180, 180, 120, 120}));
  CHECK(!streams_after({120}));
}

TEST_CASE("trials come soon at first, and then once in 8 MiB whatever the pieces' size") {
  const kernels *set;
  REQUIRE(kernels_select(ISA_AUTO, &set) == FLOCC_OK);
  piece_writer writer = {};
  piece_writer_judge(&writer, 100, 100);
  CHECK(writer.countdown == 128 << 10);
  for (int trial = 0; trial < 20; trial++) piece_writer_judge(&writer, 100, 100);
  std::string from(GENERATE(4 << 10, 256 << 10), 'x'), to = from;
  size_t passed = 0;
  while (passed < 9 << 20 && !piece_try_stream(&writer, set, to.data(), from.data(), from.size()))
    passed += from.size();
  CHECK(passed == 8 << 20);
}

TEST_CASE("a piece is written whole either way, and in a trial") {
  const kernels *set;
  REQUIRE(kernels_select(ISA_AUTO, &set) == FLOCC_OK);
  piece_writer writer = {GENERATE(false, true), 0, GENERATE(0U, 1U), GENERATE(false, true), 0};
  std::string from(GENERATE(1024, 4095, 4097, 20001, 70001), 0);
  std::iota(from.begin(), from.end(), 1);
  std::string to(from.size() + 6, '#');
  piece_write(&writer, set, &to[3], from.data(), from.size());
  CHECK((to == "###" + from + "###"));
}
