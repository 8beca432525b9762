#include <mpi.h>
#include <stdlib.h>

#include "benchmarks/library.h"

static int ranks;

void library_open(int *rank, int *size) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, size);
  ranks = *size;
}

float *library_allocate(size_t bytes, bool special) {
  void *memory = special ? NULL : aligned_alloc(4096, bytes);
  if (special) MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &memory);
  return memory;
}

void library_call(const struct call *call) {
  const void *send = call->send == call->recv ? MPI_IN_PLACE : call->send;
  const int block = (int)call->block;
  switch (call->collective) {
    case ALLREDUCE:
      MPI_Allreduce(send, call->recv, block * ranks, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      break;
    case REDUCE_SCATTER:
      MPI_Reduce_scatter_block(send, call->recv, block, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      break;
    case ALLGATHER:
      MPI_Allgather(send, block, MPI_FLOAT, call->recv, block, MPI_FLOAT, MPI_COMM_WORLD);
      break;
    case ALLTOALL:
      MPI_Alltoall(send, block, MPI_FLOAT, call->recv, block, MPI_FLOAT, MPI_COMM_WORLD);
      break;
    case BROADCAST:
      MPI_Bcast(call->recv, block * ranks, MPI_FLOAT, call->root, MPI_COMM_WORLD);
      break;
    default:
      MPI_Barrier(MPI_COMM_WORLD);
  }
}

void library_close(void) { MPI_Finalize(); }
