// The fake link passes the same suite as the real ones.
#include "tests/link/suite.h"
#include "tests/simulation/fabric.h"

namespace {

class FabricMesh : public link_suite::Mesh {
 public:
  explicit FabricMesh(int size) : fabric_(size, 1, 6) {}
  struct link *link(int rank) override {
    return fabric_.link(rank);
  }
  bool sleep(double /*seconds*/) override {
    const bool waiting = fabric_.waiting();
    fabric_.tick();
    return waiting;
  }

 private:
  simulation::Fabric fabric_;
};

}  // namespace

std::vector<link_suite::Subject> link_suite::subjects() {
  return {{"fabric", [](int size) { return std::make_unique<FabricMesh>(size); }, false}};
}
