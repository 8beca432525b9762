#include "tools/cli/workload.h"

#include <stdlib.h>
#include <string.h>

#include "tools/cli/fatal.h"

const struct shape *shape_of(enum collective collective) {
  static const struct shape shapes[COLLECTIVE_COUNT] = {
      [BARRIER] = {.name = "barrier"},
      [ALLREDUCE] = {"allreduce", .reduces = true},
      [REDUCE] = {"reduce", .reduces = true, .to_root = true},
      [BROADCAST] = {"broadcast", .from_root = true},
      [ALLGATHER] = {"allgather", .recv_blocks = true},
      [REDUCE_SCATTER] = {"reduce_scatter", .reduces = true, .send_blocks = true},
      [ALLTOALL] = {"alltoall", .send_blocks = true, .recv_blocks = true},
      [GATHER] = {"gather", .recv_blocks = true, .to_root = true},
      [SCATTER] = {"scatter", .send_blocks = true, .from_root = true},
      [SCAN] = {"scan", .reduces = true},
      [EXSCAN] = {"exscan", .reduces = true},
      [ALLGATHERV] = {"allgatherv", .recv_blocks = true},
      [REDUCE_SCATTERV] = {"reduce_scatterv", .reduces = true, .send_blocks = true},
      [ALLTOALLV] = {"alltoallv", .send_blocks = true, .recv_blocks = true},
      [GATHERV] = {"gatherv", .recv_blocks = true, .to_root = true},
      [SCATTERV] = {"scatterv", .send_blocks = true, .from_root = true},
      [SENDRECV] = {.name = "sendrecv"},
  };
  return &shapes[collective];
}

static size_t blocks_of(const struct shape *shape, int ranks) {
  return shape->send_blocks || shape->recv_blocks ? ranks : 1;
}

struct workload workload_as_run(struct workload workload, int ranks) {
  const size_t unit =
      flocc_dtype_size(workload.dtype) * blocks_of(shape_of(workload.collective), ranks);
  workload.bytes = workload.bytes && workload.bytes < unit ? unit : workload.bytes / unit * unit;
  if (workload.collective == BARRIER) workload.bytes = 0;
  if (workload.collective == BROADCAST) workload.in_place = true;
  if (workload.collective == SENDRECV) workload.in_place = false;
  return workload;
}

static void *new_buffer(const struct trial *trial, size_t bytes) {
  enum { PAGE = 4096 };
  void *buffer;
  if (trial->workload.arena) {
    check(flocc_alloc(trial->comm, bytes, &buffer));
  } else if (posix_memalign(&buffer, PAGE, bytes)) {
    die("cannot allocate a buffer of %zu bytes", bytes);
  }
  return bytes ? memset(buffer, 0, bytes) : buffer;
}

static void place_buffers(struct trial *trial, const struct shape *shape, size_t block) {
  if (!trial->workload.in_place) {
    trial->send = trial->memory[0] = new_buffer(trial, trial->send_bytes);
    trial->recv = trial->memory[1] = new_buffer(trial, trial->recv_bytes);
    return;
  }
  trial->send = trial->recv = trial->memory[0] = new_buffer(trial, trial->workload.bytes);
  if (shape->recv_blocks && !shape->send_blocks) trial->send += trial->rank * block;
  if (shape->send_blocks && !shape->recv_blocks) trial->recv += trial->rank * block;
}

struct trial trial_create(flocc_comm *comm, struct workload workload) {
  const struct shape *shape = shape_of(workload.collective);
  struct trial trial = {.comm = comm, .rank = flocc_rank(comm), .size = flocc_size(comm)};
  trial.workload = workload_as_run(workload, trial.size);
  const size_t block = trial.workload.bytes / blocks_of(shape, trial.size);
  trial.count = block / flocc_dtype_size(workload.dtype);

  const bool is_root = trial.rank == workload.root;
  const bool gives = is_root || !shape->from_root;
  const bool gets = workload.collective == EXSCAN ? trial.rank > 0 : is_root || !shape->to_root;
  if (gives) trial.send_bytes = shape->send_blocks ? trial.workload.bytes : block;
  if (gets) trial.recv_bytes = shape->recv_blocks ? trial.workload.bytes : block;
  place_buffers(&trial, shape, block);

  trial.counts = allocate(trial.size, sizeof *trial.counts);
  trial.displs = allocate(trial.size, sizeof *trial.displs);
  for (int rank = 0; rank < trial.size; rank++) {
    trial.counts[rank] = trial.count;
    trial.displs[rank] = rank * trial.count;
  }
  return trial;
}

void trial_destroy(struct trial *trial) {
  for (int i = 0; i < 2; i++) {
    if (trial->workload.arena) {
      check(flocc_free(trial->memory[i]));
    } else {
      free(trial->memory[i]);
    }
  }
  free(trial->counts);
  free(trial->displs);
}

flocc_status trial_call(const struct trial *trial) {
  void *send = trial->send, *recv = trial->recv;
  const size_t count = trial->count, *counts = trial->counts, *displs = trial->displs;
  const flocc_dtype dtype = trial->workload.dtype;
  const flocc_op op = trial->workload.op;
  const int root = trial->workload.root;
  flocc_comm *comm = trial->comm;
  switch (trial->workload.collective) {
    case ALLREDUCE:
      return flocc_allreduce(send, recv, count, dtype, op, comm);
    case REDUCE:
      return flocc_reduce(send, recv, count, dtype, op, root, comm);
    case BROADCAST:
      return flocc_broadcast(recv, count, dtype, root, comm);
    case ALLGATHER:
      return flocc_allgather(send, recv, count, dtype, comm);
    case REDUCE_SCATTER:
      return flocc_reduce_scatter(send, recv, count, dtype, op, comm);
    case ALLTOALL:
      return flocc_alltoall(send, recv, count, dtype, comm);
    case GATHER:
      return flocc_gather(send, recv, count, dtype, root, comm);
    case SCATTER:
      return flocc_scatter(send, recv, count, dtype, root, comm);
    case SCAN:
      return flocc_scan(send, recv, count, dtype, op, comm);
    case EXSCAN:
      return flocc_exscan(send, recv, count, dtype, op, comm);
    case ALLGATHERV:
      return flocc_allgatherv(send, count, recv, counts, displs, dtype, comm);
    case REDUCE_SCATTERV:
      return flocc_reduce_scatterv(send, counts, displs, recv, count, dtype, op, comm);
    case ALLTOALLV:
      return flocc_alltoallv(send, counts, displs, recv, counts, displs, dtype, comm);
    case GATHERV:
      return flocc_gatherv(send, count, recv, counts, displs, dtype, root, comm);
    case SCATTERV:
      return flocc_scatterv(send, counts, displs, recv, count, dtype, root, comm);
    case SENDRECV:
      return flocc_sendrecv(send, count, (trial->rank + 1) % trial->size, 0, recv, count,
                            (trial->rank + trial->size - 1) % trial->size, 0, dtype, comm, NULL);
    default:
      return flocc_barrier(comm);
  }
}

double trial_bus_factor(const struct trial *trial) {
  const struct shape *shape = shape_of(trial->workload.collective);
  const double remote_share = (trial->size - 1.0) / trial->size;
  if (trial->workload.collective == ALLREDUCE) return 2 * remote_share;
  return shape->send_blocks || shape->recv_blocks ? remote_share : 1;
}
