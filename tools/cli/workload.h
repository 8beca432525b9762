/* One collective with its buffers: what the benchmark calls, checks and times. */
#pragma once

#include <flocc.h>
#include <stdbool.h>

enum collective {
  BARRIER,
  ALLREDUCE,
  REDUCE,
  BROADCAST,
  ALLGATHER,
  REDUCE_SCATTER,
  ALLTOALL,
  GATHER,
  SCATTER,
  SCAN,
  EXSCAN,
  ALLGATHERV, /* the v-variants get equal blocks */
  REDUCE_SCATTERV,
  ALLTOALLV,
  GATHERV,
  SCATTERV,
  SENDRECV, /* round a ring */
  COLLECTIVE_COUNT
};

struct shape {
  const char *name;
  bool reduces;
  bool send_blocks, recv_blocks; /* that buffer has a block for each rank */
  bool from_root, to_root;
};

const struct shape *shape_of(enum collective collective);

struct workload {
  enum collective collective;
  flocc_dtype dtype;
  flocc_op op;
  int root;
  size_t bytes; /* of the larger buffer; rounded down to whole elements, but not to none */
  bool in_place;
  bool arena; /* buffers from flocc_alloc */
};

/* With bytes rounded, and in_place as the collective has it. */
struct workload workload_as_run(struct workload workload, int ranks);

struct trial {
  struct workload workload; /* as run */
  flocc_comm *comm;
  int rank, size;
  size_t count; /* the elements of one block */
  char *send, *recv;
  size_t send_bytes, recv_bytes; /* what this rank gives and gets */
  void *memory[2];
  size_t *counts, *displs;
};

/* Collective. Dies on failure. */
struct trial trial_create(flocc_comm *comm, struct workload workload);
void trial_destroy(struct trial *trial);
/* Calls the collective once. */
flocc_status trial_call(const struct trial *trial);
/* Bus bandwidth over algorithm bandwidth, as nccl-tests defines them. */
double trial_bus_factor(const struct trial *trial);
