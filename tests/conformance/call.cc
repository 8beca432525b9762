#include "tests/conformance/call.h"

#include <algorithm>

namespace conformance {
namespace {

// Keys of the seed's branches.
enum : uint64_t { kData = 1000, kCounts };

flocc_status ring(const Call &call, const Side &send, const Side &recv, flocc_comm *comm,
                  flocc_request **requests) {
  const int size = flocc_size(comm), tag = 7;
  const int next = (flocc_rank(comm) + call.root) % size;
  const int previous = (flocc_rank(comm) + size - call.root) % size;
  if (requests == nullptr) {
    return flocc_sendrecv(send.data, send.count, next, tag, recv.data, recv.count, previous, tag,
                          call.dtype, comm, nullptr);
  }
  const flocc_status status =
      flocc_isend(send.data, send.count, call.dtype, next, tag, comm, &requests[0]);
  if (status != FLOCC_OK) return status;
  return flocc_irecv(recv.data, recv.count, call.dtype, previous, tag, comm, &requests[1]);
}

}  // namespace

const Shape &shape(Kind kind) {
  static const Shape shapes[kKinds] = {
      {"allreduce", false, false, false},     {"reduce", false, false, false},
      {"scan", false, false, false},          {"exscan", false, false, false},
      {"reduce_scatter", true, false, false}, {"reduce_scatterv", true, false, true},
      {"broadcast", false, false, false},     {"allgather", false, true, false},
      {"allgatherv", false, true, true},      {"gather", false, true, false},
      {"gatherv", false, true, true},         {"scatter", true, false, false},
      {"scatterv", true, false, true},        {"alltoall", true, true, false},
      {"alltoallv", true, true, true},        {"a ring of sends", false, false, false},
      {"barrier", false, false, false}};
  return shapes[kind];
}

// Not commutative: an element is the map x -> first byte * x + other bytes, and maps compose.
void UserOperator::apply(void *self, void *left, const void *right, size_t count) {
  const auto &op = *static_cast<const UserOperator *>(self);
  auto *a = static_cast<uint8_t *>(left);
  const auto *b = static_cast<const uint8_t *>(right);
  for (; count > 0; count--, a += op.size, b += op.size) {
    const int scale = op.commutative ? 1 : b[0] | 1;
    for (size_t i = 1; i < op.size; i++) a[i] = a[i] * scale + b[i];
    a[0] = (a[0] | 1) * (b[0] | 1);
  }
}

size_t Call::block_bytes(int from, int to) const {
  const Shape &form = shape(kind);
  if (!form.varies) return kind == kBarrier ? 0 : units * unit_size();
  if (kind == kAlltoallv && in_place != kNobody && from > to) std::swap(from, to);
  Random random =
      seed.branch(kCounts).branch(form.receives_many ? from : 0).branch(form.sends_many ? to : 0);
  if (random.one_in(4)) return 0;
  return (random.one_in(2) ? units : random.below(units + 1)) * unit_size();
}

Bytes Call::input(int from, int to, int ranks) const {
  const size_t period = std::min<size_t>(units, unit_size() > 16 || ranks > 16 ? 7 : 67);
  const Random random = seed.branch(kData).branch(shape(kind).sends_many ? to : 0);
  if (!reduces() || user != nullptr) return random_bytes(random.branch(from), period * unit_size());
  return sample({type(), op}, values, random, from, ranks, period);
}

Bytes Call::reduction(int sources, int to, int ranks) const {
  std::vector<Bytes> inputs(sources);
  for (int from = 0; from < sources; from++) inputs[from] = input(from, to, ranks);
  if (user == nullptr) return oracle::reduce({type(), op}, inputs);
  UserOperator self = *user;
  for (int from = 1; from < sources; from++) {
    UserOperator::apply(&self, inputs[0].data(), inputs[from].data(), inputs[0].size() / self.size);
  }
  return inputs[0];
}

std::string Call::describe() const {
  std::string text = std::string(shape(kind).name) + "(" + (shape(kind).varies ? "up to " : "") +
                     std::to_string(units * unit_size() / type().size) + " x " + type().name;
  if (user != nullptr) {
    text += std::string(user->commutative ? ", a commutative" : ", an ordered") + " operator on " +
            std::to_string(user->size) + " bytes";
  } else if (reduces()) {
    text += std::string(", ") + flocc_op_name(op);
  }
  text += ", root " + std::to_string(root) + ")";
  for (const auto &[who, what] : {std::pair{in_place, "in place"},
                                  {in_arena, "in the arena"},
                                  {non_blocking, "non-blocking"},
                                  {odd_float_modes, "with odd float modes"}}) {
    if (who != kNobody)
      text += std::string(", ") + what + (who != kEverybody ? " on some ranks" : "");
  }
  return text;
}

#define EITHER(name, ...)                                           \
  (requests != nullptr ? flocc_i##name(__VA_ARGS__, comm, requests) \
                       : flocc_##name(__VA_ARGS__, comm))
#define BLOCKS(side) (side).data, (side).counts.data(), (side).displs.data()

flocc_status invoke(const Call &call, const Side &send, const Side &recv, flocc_comm *comm,
                    flocc_request **requests) {
  const flocc_dtype dtype = call.type().dtype;
  const flocc_op op = call.user != nullptr ? call.user->op : call.op;
  const size_t count = call.units * call.unit_size() / call.type().size;
  const int root = call.root;
  switch (call.kind) {
    case kAllreduce:
      return EITHER(allreduce, send.data, recv.data, count, dtype, op);
    case kReduce:
      return EITHER(reduce, send.data, recv.data, count, dtype, op, root);
    case kScan:
      return EITHER(scan, send.data, recv.data, count, dtype, op);
    case kExscan:
      return EITHER(exscan, send.data, recv.data, count, dtype, op);
    case kReduceScatter:
      return EITHER(reduce_scatter, send.data, recv.data, count, dtype, op);
    case kReduceScatterv:
      return EITHER(reduce_scatterv, BLOCKS(send), recv.data, recv.count, dtype, op);
    case kBroadcast:
      return EITHER(broadcast, recv.data, count, dtype, root);
    case kAllgather:
      return EITHER(allgather, send.data, recv.data, count, dtype);
    case kAllgatherv:
      return EITHER(allgatherv, send.data, send.count, BLOCKS(recv), dtype);
    case kGather:
      return EITHER(gather, send.data, recv.data, count, dtype, root);
    case kGatherv:
      return EITHER(gatherv, send.data, send.count, BLOCKS(recv), dtype, root);
    case kScatter:
      return EITHER(scatter, send.data, recv.data, count, dtype, root);
    case kScatterv:
      return EITHER(scatterv, BLOCKS(send), recv.data, recv.count, dtype, root);
    case kAlltoall:
      return EITHER(alltoall, send.data, recv.data, count, dtype);
    case kAlltoallv:
      return EITHER(alltoallv, BLOCKS(send), BLOCKS(recv), dtype);
    case kRing:
      return ring(call, send, recv, comm, requests);
    case kBarrier:
      break;
  }
  return requests != nullptr ? flocc_ibarrier(comm, requests) : flocc_barrier(comm);
}

}  // namespace conformance
