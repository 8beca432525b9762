// What a link must do, as test cases. To run them on a link, define subjects().
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

extern "C" {
#include "runtime/base/backend.h"
}

namespace link_suite {

// The links of all ranks, which one thread at a time drives.
class Mesh {
 public:
  virtual ~Mesh() = default;
  virtual struct link *link(int rank) = 0;
  // Once the sinks are set.
  virtual void start() {}
  // The suite closes every link once, before it destroys the mesh.
  virtual void close(int rank) { link(rank)->ops->close(link(rank)); }
  // Called when no link has moved: waits until an armed one has been woken, or lets time pass.
  // False if no wake-up comes within the seconds.
  virtual bool sleep(double seconds) = 0;
};

struct Subject {
  std::string name;
  std::function<std::unique_ptr<Mesh>(int size)> make;
  bool reports_closing = true;  // its sink hears when a peer's link closes
  int effort = 4;               // scales the traffic; 1 for a slow link
  bool pins_pages = false;      // so it can withdraw a send under way only by breaking off
};

std::vector<Subject> subjects();

// Back ends joined pairwise by loopback TCP connections. The function may change the settings, and
// returns the back end that it opened.
using OpenBackend = std::function<backend *(const backend_parts &, settings &, backend_card &)>;
std::unique_ptr<Mesh> backend_mesh(int size, const OpenBackend &open);

}  // namespace link_suite
