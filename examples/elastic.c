/* The bigram training, surviving the loss of workers. Worker i kills itself at the i-th STEP; any
 * worker may also be killed from outside. The survivors reach the loss of an undisturbed run.
 *
 *   flocc run --keep-going -n 4 elastic FILE [STEP]... */
#include <signal.h>
#include <stdint.h>

#include "bigram.h"

struct worker {
  flocc_comm *comm;
  long fatal_step; /* -1: none */
  long step;       /* the next to take */
  struct model model;
};

/* A worker can die when some survivors have completed a call and others have not, so they may be a
 * step apart. All take the state of one that is furthest. */
static flocc_status resynchronise(struct worker *worker) {
  const int size = flocc_size(worker->comm);
  int64_t best = worker->step * size + flocc_rank(worker->comm);
  flocc_status status = flocc_allreduce(&best, &best, 1, FLOCC_I64, FLOCC_MAX, worker->comm);
  if (status != FLOCC_OK) return status;

  /* A call that fails leaves its buffer undefined, so it must not hold the only copy. */
  static struct model copy;
  copy = worker->model;
  status = flocc_broadcast(&copy, sizeof copy, FLOCC_U8, (int)(best % size), worker->comm);
  if (status != FLOCC_OK) return status;
  memcpy(worker->model.weights, copy.weights, sizeof copy.weights);
  memcpy(worker->model.velocity, copy.velocity, sizeof copy.velocity);
  worker->step = best / size;
  return FLOCC_OK;
}

/* Shares the text among the present workers, and trains to the end or to the next failure. */
static flocc_status train(struct worker *worker, const char *path) {
  struct model *model = &worker->model;
  const int rank = flocc_rank(worker->comm), size = flocc_size(worker->comm);
  const long pairs = count_share(model, path, rank, size);
  flocc_status status = resynchronise(worker);
  if (status != FLOCC_OK) return status;
  if (rank == 0) printf("%d of the workers go on from step %ld\n", size, worker->step);

  status =
      flocc_allreduce(model->starts, model->all_starts, BYTES, FLOCC_F64, FLOCC_SUM, worker->comm);
  while (status == FLOCC_OK && worker->step <= STEPS) {
    if (worker->step == worker->fatal_step) raise(SIGKILL);
    double loss;
    status = train_step(model, worker->comm, &loss);
    if (status != FLOCC_OK) break;
    if (rank == 0 && worker->step % 40 == 0) {
      printf("step %3ld: loss %.6f bits a byte\n", worker->step, loss / (double)pairs / log(2));
    }
    worker->step++;
  }
  return status;
}

static void replace_communicator(struct worker *worker) {
  flocc_comm *rest;
  check(flocc_shrink(worker->comm, NULL, 0, &rest));
  for (int rank = 0; flocc_rank(rest) == 0 && rank < flocc_size(worker->comm); rank++) {
    if (flocc_translate_rank(worker->comm, rank, rest) < 0) printf("rank %d is gone\n", rank);
  }
  check(flocc_destroy(worker->comm));
  worker->comm = rest;
}

static long parse_step(const char *text) {
  char *rest;
  const long step = strtol(text, &rest, 10);
  if (rest == text || *rest || step < 0 || step > STEPS) {
    errx(2, "\"%s\" is not a step from 0 to %d", text, STEPS);
  }
  return step;
}

int main(int argc, char **argv) {
  if (argc < 2) errx(2, "usage: elastic FILE [STEP]...");
  setvbuf(stdout, NULL, _IOLBF, 0); /* a killed worker flushes nothing */
  static struct worker worker = {.fatal_step = -1};
  check(flocc_init(NULL, &worker.comm));
  for (int i = 2; i < argc; i++) {
    const long step = parse_step(argv[i]);
    if (i - 2 == flocc_rank(worker.comm)) worker.fatal_step = step;
  }

  /* FLOCC_ERR_ABORTED means that another survivor has begun to shrink. */
  flocc_status status;
  while ((status = train(&worker, argv[1])) == FLOCC_ERR_PEER_LOST || status == FLOCC_ERR_ABORTED) {
    replace_communicator(&worker);
  }
  check(status);
  check(flocc_destroy(worker.comm));
}
