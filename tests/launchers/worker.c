/* Joins the job twice, as a library inside a larger program might, and prints who it is. */
#include <flocc.h>
#include <stdio.h>
#include <stdlib.h>

static void check(flocc_status status) {
  if (status != FLOCC_OK) {
    fprintf(stderr, "%s\n", flocc_last_error());
    exit(1);
  }
}

int main(void) {
  flocc_comm *first = NULL, *second = NULL;
  check(flocc_init(NULL, &first));
  check(flocc_init(NULL, &second));
  int32_t sum = flocc_rank(first) + 1;
  check(flocc_allreduce(&sum, &sum, 1, FLOCC_I32, FLOCC_SUM, second));
  printf("rank %d of %d: sum %d\n", flocc_rank(second), flocc_size(second), sum);
  check(flocc_destroy(first));
  check(flocc_destroy(second));
  return 0;
}
