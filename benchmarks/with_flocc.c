#include <flocc.h>
#include <stdio.h>
#include <stdlib.h>

#include "benchmarks/library.h"

static flocc_comm *comm;
static size_t ranks;

static void check(flocc_status status) {
  if (status != FLOCC_OK) {
    fprintf(stderr, "%s\n", flocc_last_error());
    exit(EXIT_FAILURE);
  }
}

void library_open(int *rank, int *size) {
  check(flocc_init(NULL, &comm));
  *rank = flocc_rank(comm);
  *size = flocc_size(comm);
  ranks = (size_t)*size;
}

float *library_allocate(size_t bytes, bool special) {
  void *memory = special ? NULL : aligned_alloc(4096, bytes);
  if (special) check(flocc_alloc(comm, bytes, &memory));
  return memory;
}

static flocc_status issue(const struct call *c) {
  switch (c->collective) {
    case ALLREDUCE:
      return flocc_allreduce(c->send, c->recv, c->block * ranks, FLOCC_F32, FLOCC_SUM, comm);
    case REDUCE_SCATTER:
      return flocc_reduce_scatter(c->send, c->recv, c->block, FLOCC_F32, FLOCC_SUM, comm);
    case ALLGATHER:
      return flocc_allgather(c->send, c->recv, c->block, FLOCC_F32, comm);
    case ALLTOALL:
      return flocc_alltoall(c->send, c->recv, c->block, FLOCC_F32, comm);
    case BROADCAST:
      return flocc_broadcast(c->recv, c->block * ranks, FLOCC_F32, c->root, comm);
    default:
      return flocc_barrier(comm);
  }
}

void library_call(const struct call *call) { check(issue(call)); }

void library_close(void) { check(flocc_destroy(comm)); }
