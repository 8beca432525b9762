#include <poll.h>

#include <deque>
#include <stdexcept>

#include "tests/link/suite.h"
#include "tests/support/process.h"

extern "C" {
#include "runtime/base/fork.h"
#include "runtime/bootstrap/sockets.h"
}

#include <netinet/in.h>

namespace link_suite {
namespace {

class BackendMesh : public Mesh {
 public:
  BackendMesh(int size, const OpenBackend &open) : ends_(size) {
    for (int rank = 0; rank < size; rank++) {
      End &end = ends_[rank];
      const backend_parts parts{&end.options, rank, size, -1, {this, ready, refused}};
      end.opened = open(parts, end.options, end.card);
      if (!end.opened) throw std::runtime_error(flocc_last_error());
    }
  }

  struct link *link(int rank) override {
    return &ends_[rank].opened->link;
  }

  void start() override {
    const int size = static_cast<int>(ends_.size());
    for (int low = 0; low < size; low++) {
      for (int high = low + 1; high < size; high++) connect(low, high);
    }
    const bool all_ready = support::eventually([&] {
      for (int rank = 0; rank < size; rank++) link(rank)->ops->poll(link(rank));
      return ready_ == size * (size - 1) || !refusal_.empty();
    });
    if (!all_ready || !refusal_.empty()) throw std::runtime_error("not ready: " + refusal_);
  }

  void close(int rank) override {
    Mesh::close(rank);
    ends_[rank].opened = nullptr;
  }

  bool sleep(double seconds) override {
    std::vector<pollfd> descriptors;
    for (const End &end : ends_) {
      if (end.opened) descriptors.push_back({end.opened->descriptor, POLLIN, 0});
    }
    return poll(descriptors.data(), descriptors.size(), static_cast<int>(seconds * 1000)) != 0;
  }

 private:
  struct End {
    settings options{};
    backend_card card{};
    backend *opened = nullptr;
  };

  static void ready(void *mesh, int) { static_cast<BackendMesh *>(mesh)->ready_++; }
  static void refused(void *mesh, int, int socket, const failure *why) {
    fd_close(&socket);
    static_cast<BackendMesh *>(mesh)->refusal_ = why->text;
  }

  void connect(int low, int high) {
    union {
      sockaddr_storage any;
      sockaddr_in v4;
    } address{};
    address.v4 = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    pollfd listener{socket_listen(&address.any), POLLIN, 0};
    const int dialled = socket_dial(&address.any, nullptr);
    poll(&listener, 1, 30000);
    const int accepted = socket_accept(listener.fd, nullptr);
    fd_close(&listener.fd);
    if (dialled < 0 || accepted < 0) throw std::runtime_error("cannot connect over loopback");
    ends_[low].opened->attach(ends_[low].opened, high, dialled, &ends_[high].card);
    ends_[high].opened->attach(ends_[high].opened, low, accepted, &ends_[low].card);
  }

  std::deque<End> ends_;
  int ready_ = 0;
  std::string refusal_;
};

}  // namespace

std::unique_ptr<Mesh> backend_mesh(int size, const OpenBackend &open) {
  return std::make_unique<BackendMesh>(size, open);
}

}  // namespace link_suite
