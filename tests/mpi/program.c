/* An ordinary MPI program. It makes each call twice, as MPI_ and as PMPI_, which the preload leaves
 * to the MPI library, and compares the two. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 8, ROOM = 1 << 18 };

struct buffers {
  int send[ROOM], got[ROOM], wanted[ROOM];
};

static void expect(bool holds, const char *what, int line) {
  if (!holds) {
    fprintf(stderr, "program.c:%d: %s\n", line, what);
    PMPI_Abort(MPI_COMM_WORLD, 1);
  }
}
#define EXPECT(condition) expect(condition, #condition, __LINE__)

static void fill(struct buffers *b, MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  for (int i = 0; i < ROOM; i++) {
    b->send[i] = i * 7 + rank;
    b->got[i] = b->wanted[i] = i * 3 - rank * 1000;
  }
}

/* The arguments say `recv` for the output, of which the first `defined` ints are compared. */
#define COMPARE_FIRST(defined, name, ...)                                                     \
  do {                                                                                        \
    fill(b, comm);                                                                            \
    int *recv = b->got;                                                                       \
    EXPECT(MPI_##name(__VA_ARGS__, comm) == MPI_SUCCESS);                                     \
    recv = b->wanted;                                                                         \
    PMPI_##name(__VA_ARGS__, comm);                                                           \
    expect(memcmp(b->got, b->wanted, (size_t)(defined) * sizeof(int)) == 0, #name, __LINE__); \
  } while (0)
#define COMPARE(...) COMPARE_FIRST(ROOM, __VA_ARGS__)

/* Four ints, described in a different way by each rank. */
static MPI_Datatype own_type(int rank, int *per_four) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  *per_four = rank % 3 == 0 ? 4 : 1;
  if (rank % 3 == 0) {
    return MPI_INT;
  }
  if (rank % 3 == 1) {
    MPI_Type_vector(2, 2, 3, MPI_INT, &type);
  } else { /* as long as its extent, but out of order */
    MPI_Type_create_indexed_block(4, 1, (int[]){3, 1, 0, 2}, MPI_INT, &type);
  }
  MPI_Type_commit(&type);
  return type;
}

static void moves(struct buffers *b, MPI_Comm comm, int fours, bool in_place) {
  int rank = 0;
  int size = 0;
  int scale = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  MPI_Datatype type = own_type(rank, &scale);
  const int root = size - 1;
  const int count = fours * scale;
  const void *send = in_place ? MPI_IN_PLACE : b->send;
  const void *root_send = rank == root ? send : b->send;
  const bool keeps = in_place && rank == root;
  int counts[MOST_RANKS];
  int pairs[MOST_RANKS];
  int displs[MOST_RANKS];
  for (int r = 0; r < size; r++) {
    counts[r] = r == 1 ? 0 : count;
    pairs[r] = (r + rank) % 3 * count;
    displs[r] = (size - 1 - r) * (2 * count + scale);
  }
  COMPARE(Bcast, recv, count, type, root);
  COMPARE(Allgather, send, 4 * fours, MPI_INT, recv, count, type);
  COMPARE(Gather, root_send, count, type, recv, count, type, root);
  COMPARE(Scatter, b->send, count, type, keeps ? MPI_IN_PLACE : recv, count, type, root);
  COMPARE(Alltoall, send, count, type, recv, count, type);
  COMPARE(Allgatherv, send, counts[rank], type, recv, counts, displs, type);
  COMPARE(Gatherv, root_send, counts[rank], type, recv, counts, displs, type, root);
  COMPARE(Scatterv, b->send, counts, displs, type, keeps ? MPI_IN_PLACE : recv, counts[rank], type,
          root);
  COMPARE(Alltoallv, send, pairs, displs, type, recv, pairs, displs, type);
  if (type != MPI_INT) {
    MPI_Type_free(&type);
  }
}

static void reductions(struct buffers *b, MPI_Comm comm, int count, bool in_place) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  const void *send = in_place ? MPI_IN_PLACE : b->send;
  const int counts[MOST_RANKS] = {count, 0, count + 1, 1, 1, 1, 1, 1};
  COMPARE(Allreduce, send, recv, count, MPI_INT, MPI_SUM);
  COMPARE(Allreduce, send, recv, count, MPI_INT64_T, MPI_BXOR);
  COMPARE(Reduce, rank == 0 ? send : b->send, recv, count, MPI_INT, MPI_MIN, 0);
  COMPARE(Scan, send, recv, count, MPI_INT, MPI_MAX);
  COMPARE_FIRST(rank ? count : 0, Exscan, send, recv, count, MPI_INT, MPI_SUM);
  COMPARE_FIRST(count, Reduce_scatter_block, send, recv, count, MPI_INT, MPI_SUM);
  COMPARE_FIRST(counts[rank], Reduce_scatter, send, recv, counts, MPI_INT, MPI_SUM);
}

/* Rank 1 cannot enter the barrier until rank 0's MPI has answered its send, from inside it. */
static void progress(struct buffers *b, int rank) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) {
    MPI_Irecv(b->got, ROOM, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    MPI_Send(b->send, 0, MPI_INT, 1, 1, MPI_COMM_WORLD);
  } else if (rank == 1) {
    MPI_Recv(b->got, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Ssend(b->send, ROOM, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int mapped_arenas(void) {
  FILE *maps = fopen("/proc/self/maps", "re");
  int count = 0;
  for (char line[512]; fgets(line, sizeof line, maps);) {
    count += strstr(line, "flocc-arena") != NULL;
  }
  fclose(maps);
  return count;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  struct buffers *b = malloc(sizeof *b);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int arenas = mapped_arenas();
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
  for (int in_place = 0; in_place < 2; in_place++) { /* 2 x 2 x 16 calls that flocc takes */
    moves(b, MPI_COMM_WORLD, 1, in_place);
    moves(b, comm, 1000, in_place); /* from 32 KiB on, MPICH mishandles the mixed types */
    reductions(b, comm, 1, in_place);
    reductions(b, MPI_COMM_WORLD, 20000, in_place);
  }
  EXPECT(mapped_arenas() > arenas);

  COMPARE(Allreduce, b->send, recv, 5, MPI_2INT, MPI_MAXLOC); /* passed on */
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  EXPECT(MPI_Bcast(b->got, 1, MPI_INT, MOST_RANKS, comm) != MPI_SUCCESS); /* passed on */
#if MPI_VERSION >= 4
  b->got[0] = rank;
  EXPECT((rank == 0 ? MPI_Bcast(b->got, 1, MPI_INT, 1, MPI_COMM_WORLD)
                    : MPI_Bcast_c(b->got, 1, MPI_INT, 1, MPI_COMM_WORLD)) == MPI_SUCCESS);
  EXPECT(b->got[0] == 1);
#else
  MPI_Barrier(MPI_COMM_WORLD);
#endif
  EXPECT(MPI_Allreduce(b->send, b->got, 1 + rank, MPI_INT, MPI_SUM, comm) != MPI_SUCCESS);
  MPI_Comm_free(&comm);
  EXPECT(mapped_arenas() == arenas);
  progress(b, rank);
  free(b);
  return MPI_Finalize();
}
