/* Data-parallel training of a byte-level bigram model: a softmax over the next byte, for each byte.
 * Every rank reads its share of the text and holds all the weights; allreduce sums the gradients.
 *
 *   flocc run -n 4 bigram FILE */
#include "bigram.h"

int main(int argc, char **argv) {
  if (argc != 2) errx(2, "usage: bigram FILE");
  flocc_comm *comm;
  check(flocc_init(NULL, &comm));
  const int rank = flocc_rank(comm), size = flocc_size(comm);

  static struct model model;
  const long pairs = count_share(&model, argv[1], rank, size);
  check(flocc_allreduce(model.starts, model.all_starts, BYTES, FLOCC_F64, FLOCC_SUM, comm));
  if (rank == 0) printf("%ld byte pairs on %d rank%s\n", pairs, size, size == 1 ? "" : "s");
  for (int step = 0; step <= STEPS; step++) {
    double loss;
    check(train_step(&model, comm, &loss));
    const double bits = loss / (double)pairs / log(2);
    if (rank == 0 && step % 40 == 0) printf("step %3d: loss %.6f bits a byte\n", step, bits);
  }
  check(flocc_destroy(comm));
}
