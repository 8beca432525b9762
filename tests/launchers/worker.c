/* Joins the job twice, as a library inside a larger program might, and prints who it is.
 * With "before" or "after" and an MPI library, it also initialises MPI at that point; with
 * "absent", rank 1 never joins. */
#include <dlfcn.h>
#include <flocc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void check(flocc_status status) {
  if (status != FLOCC_OK) {
    fprintf(stderr, "%s\n", flocc_last_error());
    exit(1);
  }
}

static void call_mpi(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
  int (*function)(void *, void *) = handle ? (int (*)(void *, void *))dlsym(handle, name) : NULL;
  if (!function || function(NULL, NULL) != 0) {
    fprintf(stderr, "%s of %s failed\n", name, library);
    exit(1);
  }
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "", *rank = getenv("PMIX_RANK");
  if (strcmp(mode, "absent") == 0 && rank && strcmp(rank, "1") == 0) {
    pause();
  }
  if (strcmp(mode, "before") == 0) {
    call_mpi(argv[2], "MPI_Init");
  }
  flocc_comm *first = NULL, *second = NULL;
  check(flocc_init(NULL, &first));
  if (strcmp(mode, "after") == 0) {
    call_mpi(argv[2], "MPI_Init");
  }
  check(flocc_init(NULL, &second));
  int32_t sum = flocc_rank(first) + 1;
  check(flocc_allreduce(&sum, &sum, 1, FLOCC_I32, FLOCC_SUM, second));
  printf("rank %d of %d: sum %d\n", flocc_rank(second), flocc_size(second), sum);
  check(flocc_destroy(first));
  check(flocc_destroy(second));
  if (argc > 2) {
    call_mpi(argv[2], "MPI_Finalize");
  }
  return 0;
}
