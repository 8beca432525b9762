/* A byte-level bigram model: a softmax over the next byte, for each byte. Every rank reads its
 * share of the text and holds all the weights; allreduce sums the gradients. */
#pragma once

#include <err.h>
#include <flocc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { BYTES = 256, STEPS = 200 };
static const float rate = 2, momentum = 0.9F;

struct model {
  float weights[BYTES][BYTES], velocity[BYTES][BYTES], gradient[BYTES][BYTES];
  double pairs[BYTES][BYTES], starts[BYTES]; /* how often each occurs in this rank's share */
  double all_starts[BYTES];                  /* and in the whole text */
};

static inline void check(flocc_status status) {
  if (status != FLOCC_OK) errx(1, "%s", flocc_last_error());
}

/* Returns the number of pairs in the whole text. */
static inline long count_share(struct model *model, const char *path, int rank, int size) {
  struct stat about;
  if (stat(path, &about)) err(1, "%s", path);
  if (!S_ISREG(about.st_mode) || about.st_size < 2)
    errx(1, "%s: not a file of 2 bytes or more", path);
  const long pairs = about.st_size - 1, first = pairs * rank / size,
             end = pairs * (rank + 1) / size;
  FILE *text = fopen(path, "rb");
  if (!text || fseek(text, first, SEEK_SET)) err(1, "%s", path);
  memset(model->pairs, 0, sizeof model->pairs);
  memset(model->starts, 0, sizeof model->starts);
  int byte = getc(text);
  for (long i = first; i < end; i++) {
    const int next = getc(text);
    if (byte == EOF || next == EOF) errx(1, "%s: cannot read to its end", path);
    model->pairs[byte][next]++;
    model->starts[byte]++;
    byte = next;
  }
  fclose(text);
  return pairs;
}

/* Sets one row of the gradient, and returns that row's part of this rank's loss. */
static inline double differentiate(struct model *model, int byte) {
  const float *logits = model->weights[byte];
  double total = 0, loss = 0;
  for (int next = 0; next < BYTES; next++) total += expf(logits[next]);
  const double log_total = log(total);
  for (int next = 0; next < BYTES; next++) {
    const double seen = model->pairs[byte][next], likelihood = expf(logits[next]) / total;
    model->gradient[byte][next] =
        (float)((model->starts[byte] * likelihood - seen) / model->all_starts[byte]);
    loss += seen * (log_total - logits[next]);
  }
  return loss;
}

/* Gives the loss over the whole text before the step. A step that fails changes no weight. */
static inline flocc_status train_step(struct model *model, flocc_comm *comm, double *loss) {
  *loss = 0;
  for (int byte = 0; byte < BYTES; byte++) {
    if (model->all_starts[byte] > 0) *loss += differentiate(model, byte);
  }
  flocc_status status = flocc_allreduce(model->gradient, model->gradient, (size_t)BYTES * BYTES,
                                        FLOCC_F32, FLOCC_SUM, comm);
  if (status == FLOCC_OK) status = flocc_allreduce(loss, loss, 1, FLOCC_F64, FLOCC_SUM, comm);
  if (status != FLOCC_OK) return status;
  for (int byte = 0; byte < BYTES; byte++) {
    for (int next = 0; next < BYTES; next++) {
      float *velocity = &model->velocity[byte][next];
      *velocity = momentum * *velocity - rate * model->gradient[byte][next];
      model->weights[byte][next] += *velocity;
    }
  }
  return FLOCC_OK;
}
