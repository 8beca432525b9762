/* flocc_alloc and flocc_free. */
#include "runtime/api/arguments.h"
#include "runtime/comm/buffers.h"
#include "runtime/progress/operation.h"

flocc_status flocc_alloc(flocc_comm *comm, size_t bytes, void **buffer) {
  if (buffer) {
    *buffer = NULL;
  }
  TRY(comm_check(comm));
  if (!buffer || bytes >= BUFFER_LIMIT) {
    record_refusal(FLOCC_ERR_ARGUMENT, COLLECTIVE_ALLOC,
                   buffer ? "the size overflows" : "buffer is NULL");
    return operation_reject(comm);
  }
  const flocc_status mine = buffers_add(comm->world, bytes, buffer);
  const struct signature signature = {++comm->calls, 0, COLLECTIVE_ALLOC};
  const flocc_status status = operation_agree(comm, &signature, mine);
  if (status != FLOCC_OK) {
    flocc_free(*buffer);
    *buffer = NULL;
  }
  return status;
}

flocc_status flocc_free(void *buffer) { return buffer ? buffers_remove(buffer) : FLOCC_OK; }
