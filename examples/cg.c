/* Conjugate gradients for Poisson's equation, -laplace(u) = 1 on the unit square with u = 0 on its
 * edge. Each rank owns a band of the grid's rows; it exchanges edge rows with its neighbours, and
 * allreduce completes the dot products.
 *
 *   flocc run -n 4 cg [POINTS_A_SIDE] */
#include <err.h>
#include <flocc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SIDE = 255, MAX_SIDE = 16384 };
static const double tolerance = 1e-10;

/* A vector holds the band's rows, and has room for a neighbour's row before and after them. */
struct band {
  flocc_comm *comm;
  long side, length;
};

static void check(flocc_status status) {
  if (status != FLOCC_OK) errx(1, "%s", flocc_last_error());
}

static double all(const struct band *band, flocc_op op, double value) {
  check(flocc_allreduce(&value, &value, 1, FLOCC_F64, op, band->comm));
  return value;
}

static double dot(const struct band *band, const double *a, const double *b) {
  double sum = 0;
  for (long i = 0; i < band->length; i++) sum += a[i] * b[i];
  return all(band, FLOCC_SUM, sum);
}

static void exchange_row(const struct band *band, int peer, const double *own, double *theirs,
                         flocc_request *requests[2]) {
  if (peer < 0 || peer == flocc_size(band->comm)) return;
  check(flocc_irecv(theirs, band->side, FLOCC_F64, peer, 0, band->comm, &requests[0]));
  check(flocc_isend(own, band->side, FLOCC_F64, peer, 0, band->comm, &requests[1]));
}

/* out = A v, with the five-point stencil. */
static void multiply(const struct band *band, double *v, double *out) {
  const long side = band->side, length = band->length;
  const int rank = flocc_rank(band->comm);
  flocc_request *requests[4] = {NULL};
  exchange_row(band, rank - 1, v, v - side, requests);
  exchange_row(band, rank + 1, v + length - side, v + length, requests + 2);
  check(flocc_waitall(requests, 4, NULL));
  for (long row = 0; row < length; row += side) {
    for (long i = row; i < row + side; i++) {
      const double left = i > row ? v[i - 1] : 0, right = i + 1 < row + side ? v[i + 1] : 0;
      out[i] = 4 * v[i] - left - right - v[i - side] - v[i + side];
    }
  }
}

/* Solves A u = r for u, which starts at 0; p and ap are scratch. Returns the iterations. */
static int solve(const struct band *band, double *u, double *r, double *p, double *ap) {
  double rr = dot(band, r, r), beta = 0;
  const double goal = rr * tolerance * tolerance;
  int iterations = 0;
  for (; rr > goal; iterations++) {
    for (long i = 0; i < band->length; i++) p[i] = r[i] + beta * p[i];
    multiply(band, p, ap);
    const double alpha = rr / dot(band, p, ap), previous = rr;
    for (long i = 0; i < band->length; i++) {
      u[i] += alpha * p[i];
      r[i] -= alpha * ap[i];
    }
    rr = dot(band, r, r);
    beta = rr / previous;
  }
  return iterations;
}

int main(int argc, char **argv) {
  struct band band;
  check(flocc_init(NULL, &band.comm));
  const int rank = flocc_rank(band.comm), size = flocc_size(band.comm);
  char *rest = "";
  const long side = band.side = argc > 1 ? strtol(argv[1], &rest, 10) : DEFAULT_SIDE;
  if (argc > 2 || *rest || side < size || side > MAX_SIDE) {
    errx(2, "usage: cg [POINTS_A_SIDE], from the number of ranks (%d) to %d", size, MAX_SIDE);
  }
  band.length = (side * (rank + 1) / size - side * rank / size) * side;

  const long stride = band.length + 2 * side;
  double *memory = calloc(4 * stride, sizeof *memory);
  if (!memory) err(1, "a grid of %ld x %ld", side, side);
  double *u = memory + side, *r = u + stride;
  for (long i = 0; i < band.length; i++) r[i] = 1 / pow((double)side + 1, 2);
  const int iterations = solve(&band, u, r, r + stride, r + 2 * stride);

  double peak = 0;
  for (long i = 0; i < band.length; i++) peak = fmax(peak, u[i]);
  peak = all(&band, FLOCC_MAX, peak);
  const double norm = sqrt(dot(&band, u, u));
  if (rank == 0) printf("%d iterations: peak %.12f, norm %.12f\n", iterations, peak, norm);
  free(memory);
  check(flocc_destroy(band.comm));
}
