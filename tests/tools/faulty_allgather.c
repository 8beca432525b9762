/* Linked with --wrap: rank 1's allgathers of 1000 elements come out with one wrong bit. */
#include <flocc.h>

__typeof__(flocc_allgather) __real_flocc_allgather;

flocc_status __wrap_flocc_allgather(const void *send, void *recv, size_t count, flocc_dtype dtype,
                                    flocc_comm *comm) {
  const flocc_status status = __real_flocc_allgather(send, recv, count, dtype, comm);
  if (count == 1000 && flocc_rank(comm) == 1) ((char *)recv)[1999 * flocc_dtype_size(dtype)] ^= 1;
  return status;
}
