#include "runtime/progress/counts.h"

#include <inttypes.h>
#include <string.h>

static void add_tallies(void *context, void *left, const void *right, size_t count) {
  (void)context;
  (void)count; /* always 1 */
  struct tally sum;
  struct tally other;
  memcpy(&sum, left, sizeof sum);
  memcpy(&other, right, sizeof other);
  tally_add(&sum, &other);
  memcpy(left, &sum, sizeof sum);
}

struct call counts_sum(const flocc_comm *comm, const struct call *call, struct tally *tally) {
  static const struct user_op add = {
      .function = add_tallies, .element_size = sizeof *tally, .commutative = true};
  struct call sum =
      call_regular(COLLECTIVE_ALLREDUCE, &call->signature, tally, tally, sizeof *tally);
  sum.reducer.ranks = comm->size;
  reducer_user(&sum.reducer, &add);
  return sum;
}

struct call counts_exchange(const flocc_comm *comm, const struct call *call, uint64_t *sizes) {
  for (int rank = 0; rank < comm->size; rank++) {
    sizes[rank] = call_sends(call->kind, call, comm->rank, rank);
  }
  return call_regular(COLLECTIVE_ALLTOALL, &call->signature, sizes, sizes, sizeof *sizes);
}

flocc_status counts_compare(const flocc_comm *comm, const struct call *call,
                            const uint64_t *sizes) {
  const size_t element = size_max(dtype_size(signature_dtype(&call->signature)), 1);
  for (int rank = 0; rank < comm->size; rank++) {
    const size_t expected = call_expects(call->kind, call, comm->rank, rank);
    if (sizes[rank] != expected) {
      return error_set(FLOCC_ERR_MISMATCH,
                       "call %" PRIu64 " differs: in %s, rank %d sends %" PRIu64
                       " elements to rank %d, which expects %zu",
                       call->signature.number, signature_text(&call->signature).text, rank,
                       sizes[rank] / element, comm->rank, expected / element);
    }
  }
  return FLOCC_OK;
}
