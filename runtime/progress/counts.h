/* Checks that the sender and the receiver of every block of a v-variant agree on its size. Each
 * rank adds a hash of every block it sends and subtracts one of every block it expects; over all
 * ranks that comes to 0. Only if it does not are the counts themselves exchanged, to name the pair.
 */
#pragma once

#include "runtime/comm/comm.h"
#include "shm/uneven.h"

static inline uint64_t block_hash(int from, int to, size_t bytes) {
  return hash_mix((uint64_t)from * RANK_LIMIT + (uint64_t)to, bytes);
}

/* `kind` is the call's. */
ALWAYS_INLINE struct tally counts_tally(const flocc_comm *comm, enum collective kind,
                                        const struct call *call) {
  struct tally tally = {0};
  for (int rank = 0; rank < comm->size; rank++) {
    const size_t sent = call_sends(kind, call, comm->rank, rank);
    tally.balance += block_hash(comm->rank, rank, sent) -
                     block_hash(rank, comm->rank, call_expects(kind, call, comm->rank, rank));
    tally.largest_block = size_max(tally.largest_block, sent);
  }
  return tally;
}

/* The allreduce that sums the ranks' tallies in place. */
struct call counts_sum(const flocc_comm *comm, const struct call *call, struct tally *tally);
/* The alltoall that tells each rank what the others send it; `sizes` has an entry for each rank. */
struct call counts_exchange(const flocc_comm *comm, const struct call *call, uint64_t *sizes);
/* FLOCC_ERR_MISMATCH if this rank expects something else. */
flocc_status counts_compare(const flocc_comm *comm, const struct call *call, const uint64_t *sizes);
