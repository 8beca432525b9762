#include "tests/conformance/trial.h"

#include <sched.h>
#include <xmmintrin.h>

#include <stdexcept>

namespace conformance {
namespace {

// While it lives, this thread rounds upward and treats subnormals as zero.
class OddFloatModes {
 public:
  explicit OddFloatModes(bool enable) {
    const unsigned denormals_are_zero = 0x40;
    if (enable) _mm_setcsr(saved_ | _MM_ROUND_UP | _MM_FLUSH_ZERO_ON | denormals_are_zero);
  }
  ~OddFloatModes() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
};

flocc_status poll(flocc_request *request) {
  for (int done = 0; request != nullptr && done == 0; sched_yield()) {
    const flocc_status status = flocc_test(request, &done, nullptr);
    if (status != FLOCC_OK) return status;
  }
  return FLOCC_OK;
}

}  // namespace

bool Trial::sends() const {
  const Kind kind = call_.kind;
  return rank_ == call_.root || (kind != kBroadcast && kind != kScatter && kind != kScatterv);
}

bool Trial::receives() const {
  const Kind kind = call_.kind;
  if (kind == kExscan) return rank_ > 0;
  return rank_ == call_.root || (kind != kReduce && kind != kGather && kind != kGatherv);
}

// Blocks that vary lie in a rotated order, with gaps. Equal sizes give an equal layout, as
// alltoallv needs in place.
Trial::Layout Trial::lay_out(bool sending) const {
  if (!(sending ? sends() : receives())) return {};
  const Shape &form = shape(call_.kind);
  const int blocks = (sending ? form.sends_many : form.receives_many) ? size_ : 1;
  Layout layout{std::vector<size_t>(blocks), std::vector<size_t>(blocks)};
  Random random = call_.seed.branch(rank_);
  const bool scattered = form.varies && blocks > 1 && !random.one_in(3);
  const int first = scattered ? static_cast<int>(random.below(blocks)) : 0;
  for (int i = 0; i < blocks; i++) {
    const int peer = (first + i) % blocks;
    if (scattered) layout.bytes += random.below(3) * call_.unit_size();
    layout.offsets[peer] = layout.bytes;
    layout.sizes[peer] = sending ? call_.block_bytes(rank_, peer) : call_.block_bytes(peer, rank_);
    layout.bytes += layout.sizes[peer];
  }
  return layout;
}

Side Trial::side(const Layout &layout, uint8_t *data) const {
  const size_t element = call_.type().size;
  Side side{layout.bytes > 0 ? data : nullptr, layout.bytes / element, layout.sizes,
            layout.offsets};
  for (size_t &count : side.counts) count /= element;
  for (size_t &displacement : side.displs) displacement /= element;
  return side;
}

Trial::Trial(const Call &call, flocc_comm *comm, ArenaSpace &arena)
    : call_(call),
      comm_(comm),
      rank_(flocc_rank(comm)),
      size_(flocc_size(comm)),
      random_(call.seed.branch(size_ + rank_)),
      inputs_(lay_out(true)),
      outputs_(lay_out(false)) {
  const auto make = [&](std::optional<Buffer> &buffer, size_t bytes) {
    const bool in_arena =
        call.in_arena == kEverybody || (includes(call.in_arena, rank_) && !random_.one_in(3));
    return buffer.emplace(bytes, in_arena ? &arena : nullptr, Random(random_.next())).data();
  };
  const size_t in_blocks = inputs_.sizes.size(), out_blocks = outputs_.sizes.size();
  const bool in_place = sends() && receives() && call.kind != kRing &&
                        (call.kind == kBroadcast || includes(call.in_place, rank_));
  uint8_t *send = nullptr, *recv = nullptr;
  if (in_place) {
    send = recv = make(recv_buffer_, std::max(inputs_.bytes, outputs_.bytes));
    if (in_blocks < out_blocks) send += outputs_.offsets[rank_];
    if (in_blocks > out_blocks) recv += inputs_.offsets[rank_];
  } else {
    send = make(send_buffer_, inputs_.bytes);
    recv = make(recv_buffer_, outputs_.bytes);
  }
  Buffer &source = in_place ? *recv_buffer_ : *send_buffer_;
  for (size_t to = 0; to < in_blocks; to++) {
    source.write({send - source.data() + inputs_.offsets[to], inputs_.sizes[to],
                  call.input(rank_, static_cast<int>(to), size_)});
  }
  if (!in_place) source.make_read_only();
  send_ = side(inputs_, send);
  recv_ = side(outputs_, recv);
}

Bytes Trial::expected(int block) const {
  const Kind kind = call_.kind;
  if (call_.reduces()) {
    return call_.reduction(kind == kScan     ? rank_ + 1
                           : kind == kExscan ? rank_
                                             : size_,
                           rank_, size_);
  }
  if (kind == kRing) return call_.input((rank_ + size_ - call_.root) % size_, rank_, size_);
  return call_.input(shape(kind).receives_many ? block : call_.root, rank_, size_);
}

void Trial::start() {
  const OddFloatModes modes(includes(call_.odd_float_modes, rank_));
  const bool later = includes(call_.non_blocking, rank_);
  if (invoke(call_, send_, recv_, comm_, later ? requests_ : nullptr) != FLOCC_OK) {
    fail(flocc_last_error());
  }
}

void Trial::wait() {
  const OddFloatModes modes(includes(call_.odd_float_modes, rank_));
  if (requests_[0] != nullptr && random_.one_in(2)) {
    const bool polls = random_.one_in(4);
    if ((polls ? poll(requests_[0]) : flocc_wait(requests_[0], nullptr)) != FLOCC_OK) {
      fail(flocc_last_error());
    }
    requests_[0] = nullptr;
  }
  if (flocc_waitall(requests_, 2, nullptr) != FLOCC_OK) fail(flocc_last_error());
}

void Trial::finish() {
  wait();
  for (size_t block = 0; block < outputs_.sizes.size() && recv_.data != nullptr; block++) {
    recv_buffer_->expect({recv_.data - recv_buffer_->data() + outputs_.offsets[block],
                          outputs_.sizes[block], expected(static_cast<int>(block))});
  }
  check_buffers();
}

Bytes Trial::output() {
  wait();
  return {recv_.data, recv_.data + outputs_.bytes};
}

void Trial::refuse(flocc_status expected) {
  const flocc_status status = invoke(call_, send_, recv_, comm_, nullptr);
  if (status != expected) {
    fail(std::string("it gave ") + flocc_status_name(status) + ", not " +
         flocc_status_name(expected));
  }
  check_buffers();
}

void Trial::check_buffers() const {
  const bool numbers = call_.reduces() && call_.user == nullptr;
  const oracle::Type &type = numbers ? call_.type() : oracle::types()[FLOCC_U8];
  // The sign of a zero in a complex product depends on the order of the factors.
  const bool any_zero = type.family == oracle::Family::kComplex && call_.op == FLOCC_PROD &&
                        call_.values != oracle::Values::kAny;
  const std::string output = recv_buffer_->fault(type, any_zero);
  if (!output.empty()) fail((numbers ? "in the output, " : "in the output's bytes, ") + output);
  const std::string input = send_buffer_ ? send_buffer_->fault(type, false) : "";
  if (!input.empty()) fail("the input changed: " + input);
}

void Trial::fail(const std::string &what) const {
  throw std::runtime_error("rank " + std::to_string(rank_) + " of " + std::to_string(size_) + ": " +
                           call_.describe() + ": " + what);
}

}  // namespace conformance
