// One rank's part in one call: its buffers, the call itself, and the verdict.
#pragma once

#include <optional>

#include "tests/conformance/buffer.h"
#include "tests/conformance/call.h"

namespace conformance {

class Trial {
 public:
  Trial(const Call &call, flocc_comm *comm, ArenaSpace &arena);

  // Each throws a sentence if the call fails or, in finish, if its result is wrong.
  void start();
  void finish();
  // For a call whose result the oracle cannot predict: waits, and returns the output.
  Bytes output();
  // Makes the call, which must be refused with that status and touch nothing.
  void refuse(flocc_status expected);

 private:
  // Where each rank's block lies in one buffer, in bytes. No blocks: the buffer is ignored.
  struct Layout {
    std::vector<size_t> offsets, sizes;
    size_t bytes = 0;
  };

  bool sends() const;
  bool receives() const;
  Layout lay_out(bool sending) const;
  Side side(const Layout &layout, uint8_t *data) const;
  Bytes expected(int block) const;
  void wait();
  void check_buffers() const;
  [[noreturn]] void fail(const std::string &what) const;

  Call call_;
  flocc_comm *comm_;
  int rank_, size_;
  Random random_;  // this rank's own choices
  Layout inputs_, outputs_;
  std::optional<Buffer> send_buffer_, recv_buffer_;  // in place, there is only the second
  Side send_, recv_;
  flocc_request *requests_[2] = {};
};

}  // namespace conformance
