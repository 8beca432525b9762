/* A user's program, in C or C++. It defines a name that the library also uses inside. */
#include <flocc.h>
#include <stdio.h>

int error_set(void) { return fprintf(stderr, "%s\n", flocc_last_error()); }

int main(void) {
  flocc_comm *comm;
  if (flocc_init(NULL, &comm)) return error_set();
  int32_t sum = flocc_rank(comm) + 1;
  if (flocc_allreduce(&sum, &sum, 1, FLOCC_I32, FLOCC_SUM, comm)) return error_set();
  if (flocc_rank(comm) == 0) printf("%d\n", sum);
  return flocc_destroy(comm);
}
