// Puts the shared-memory link through the suite that every link passes.
#include "tests/link/suite.h"

extern "C" {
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
