/* The entry points of the collectives. */
#include "runtime/api/arguments.h"
#include "runtime/progress/operation.h"

ALWAYS_INLINE flocc_status run(flocc_comm *comm, const struct arguments *given) {
  TRY(comm_check(comm));
  struct call call;
  if (check_arguments(comm, given, &call) != FLOCC_OK) {
    return operation_reject(comm);
  }
  comm->calls++;
  return given->uneven ? operation_run_uneven(comm, given->kind, &call)
                       : operation_run_regular(comm, given->kind, &call);
}

static flocc_status issue(flocc_comm *comm, const struct arguments *given,
                          flocc_request **request) {
  if (request) {
    *request = NULL;
  }
  TRY(comm_check(comm));
  struct call call;
  if (!request) {
    record_refusal(FLOCC_ERR_ARGUMENT, given->kind, "request is NULL");
  }
  if (!request || check_arguments(comm, given, &call) != FLOCC_OK) {
    return operation_reject(comm);
  }
  comm->calls++;
  return operation_issue(comm, &call, request);
}

#define LIST(...) __VA_ARGS__

/* Defines flocc_NAME and flocc_iNAME from their own parameters and the fields of struct arguments.
 */
#define COLLECTIVE(name, parameters, ...)                                                  \
  flocc_status flocc_##name(LIST parameters, flocc_comm *comm) {                           \
    return run(comm, &(struct arguments){__VA_ARGS__});                                    \
  }                                                                                        \
  flocc_status flocc_i##name(LIST parameters, flocc_comm *comm, flocc_request **request) { \
    return issue(comm, &(struct arguments){__VA_ARGS__}, request);                         \
  }

flocc_status flocc_barrier(flocc_comm *comm) {
  return run(comm, &(struct arguments){.kind = COLLECTIVE_BARRIER});
}

flocc_status flocc_ibarrier(flocc_comm *comm, flocc_request **request) {
  return issue(comm, &(struct arguments){.kind = COLLECTIVE_BARRIER}, request);
}

COLLECTIVE(allreduce, (const void *send, void *recv, size_t count, flocc_dtype dtype, flocc_op op),
           .kind = COLLECTIVE_ALLREDUCE, .send = send, .recv = recv, .count = count, .dtype = dtype,
           .op = op)

COLLECTIVE(reduce,
           (const void *send, void *recv, size_t count, flocc_dtype dtype, flocc_op op, int root),
           .kind = COLLECTIVE_REDUCE, .send = send, .recv = recv, .count = count, .dtype = dtype,
           .op = op, .root = root)

COLLECTIVE(broadcast, (void *buffer, size_t count, flocc_dtype dtype, int root),
           .kind = COLLECTIVE_BROADCAST, .send = buffer, .recv = buffer, .count = count,
           .dtype = dtype, .root = root)

COLLECTIVE(scan, (const void *send, void *recv, size_t count, flocc_dtype dtype, flocc_op op),
           .kind = COLLECTIVE_SCAN, .send = send, .recv = recv, .count = count, .dtype = dtype,
           .op = op)

COLLECTIVE(exscan, (const void *send, void *recv, size_t count, flocc_dtype dtype, flocc_op op),
           .kind = COLLECTIVE_EXSCAN, .send = send, .recv = recv, .count = count, .dtype = dtype,
           .op = op)

COLLECTIVE(allgather, (const void *send, void *recv, size_t count, flocc_dtype dtype),
           .kind = COLLECTIVE_ALLGATHER, .send = send, .recv = recv, .count = count, .dtype = dtype)

COLLECTIVE(reduce_scatter,
           (const void *send, void *recv, size_t count, flocc_dtype dtype, flocc_op op),
           .kind = COLLECTIVE_REDUCE_SCATTER, .send = send, .recv = recv, .count = count,
           .dtype = dtype, .op = op)

COLLECTIVE(alltoall, (const void *send, void *recv, size_t count, flocc_dtype dtype),
           .kind = COLLECTIVE_ALLTOALL, .send = send, .recv = recv, .count = count, .dtype = dtype)

COLLECTIVE(gather, (const void *send, void *recv, size_t count, flocc_dtype dtype, int root),
           .kind = COLLECTIVE_GATHER, .send = send, .recv = recv, .count = count, .dtype = dtype,
           .root = root)

COLLECTIVE(scatter, (const void *send, void *recv, size_t count, flocc_dtype dtype, int root),
           .kind = COLLECTIVE_SCATTER, .send = send, .recv = recv, .count = count, .dtype = dtype,
           .root = root)

COLLECTIVE(allgatherv,
           (const void *send, size_t send_count, void *recv, const size_t *recv_counts,
            const size_t *recv_displs, flocc_dtype dtype),
           .kind = COLLECTIVE_ALLGATHER, .uneven = true, .send = send, .count = send_count,
           .recv = recv, .recv_counts = recv_counts, .recv_displs = recv_displs, .dtype = dtype)

COLLECTIVE(reduce_scatterv,
           (const void *send, const size_t *send_counts, const size_t *send_displs, void *recv,
            size_t recv_count, flocc_dtype dtype, flocc_op op),
           .kind = COLLECTIVE_REDUCE_SCATTER, .uneven = true, .send = send,
           .send_counts = send_counts, .send_displs = send_displs, .recv = recv,
           .count = recv_count, .dtype = dtype, .op = op)

COLLECTIVE(alltoallv,
           (const void *send, const size_t *send_counts, const size_t *send_displs, void *recv,
            const size_t *recv_counts, const size_t *recv_displs, flocc_dtype dtype),
           .kind = COLLECTIVE_ALLTOALL, .uneven = true, .send = send, .send_counts = send_counts,
           .send_displs = send_displs, .recv = recv, .recv_counts = recv_counts,
           .recv_displs = recv_displs, .dtype = dtype)

COLLECTIVE(gatherv,
           (const void *send, size_t send_count, void *recv, const size_t *recv_counts,
            const size_t *recv_displs, flocc_dtype dtype, int root),
           .kind = COLLECTIVE_GATHER, .uneven = true, .send = send, .count = send_count,
           .recv = recv, .recv_counts = recv_counts, .recv_displs = recv_displs, .dtype = dtype,
           .root = root)

COLLECTIVE(scatterv,
           (const void *send, const size_t *send_counts, const size_t *send_displs, void *recv,
            size_t recv_count, flocc_dtype dtype, int root),
           .kind = COLLECTIVE_SCATTER, .uneven = true, .send = send, .send_counts = send_counts,
           .send_displs = send_displs, .recv = recv, .count = recv_count, .dtype = dtype,
           .root = root)
