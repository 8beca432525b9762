/* Hands a call to the library. */
#include "bindings/python/core/core.h"
#include "bindings/python/core/operations.h"
#include "runtime/base/clock.h"

static const size_t *displs_of(const size_t *counts, const struct comm *comm) {
  return counts ? counts + comm->size : NULL;
}

#define SEND_LAYOUT call->send_counts, displs_of(call->send_counts, comm)
#define RECV_LAYOUT call->recv_counts, displs_of(call->recv_counts, comm)
#define EITHER(name, ...) \
  case KIND_##name:       \
    return request ? flocc_i##name(__VA_ARGS__, handle, request) : flocc_##name(__VA_ARGS__, handle)
#define RECEIVING(name, ...)                                     \
  case KIND_##name:                                              \
    return request ? flocc_i##name(__VA_ARGS__, handle, request) \
                   : flocc_##name(__VA_ARGS__, handle, &call->message)

/* Blocks if request is NULL. */
static flocc_status dispatch(struct call *call, const struct comm *comm, flocc_request **request) {
  flocc_comm *handle = comm->handle;
  const void *send = call->send.data;
  void *recv = call->recv.data;
  const size_t count = call->count;
  const flocc_dtype dtype = call->dtype;
  switch ((enum kind)call->kind) {
    EITHER(allreduce, send, recv, count, dtype, call->op);
    EITHER(reduce, send, recv, count, dtype, call->op, call->root);
    EITHER(broadcast, recv, count, dtype, call->root);
    EITHER(scan, send, recv, count, dtype, call->op);
    EITHER(exscan, send, recv, count, dtype, call->op);
    EITHER(allgather, send, recv, count, dtype);
    EITHER(reduce_scatter, send, recv, count, dtype, call->op);
    EITHER(alltoall, send, recv, count, dtype);
    EITHER(gather, send, recv, count, dtype, call->root);
    EITHER(scatter, send, recv, count, dtype, call->root);
    EITHER(allgatherv, send, count, recv, RECV_LAYOUT, dtype);
    EITHER(reduce_scatterv, send, SEND_LAYOUT, recv, count, dtype, call->op);
    EITHER(alltoallv, send, SEND_LAYOUT, recv, RECV_LAYOUT, dtype);
    EITHER(gatherv, send, count, recv, RECV_LAYOUT, dtype, call->root);
    EITHER(scatterv, send, SEND_LAYOUT, recv, count, dtype, call->root);
    EITHER(send, send, count, dtype, call->destination, call->send_tag);
    RECEIVING(recv, recv, count, dtype, call->source, call->recv_tag);
    RECEIVING(sendrecv, send, count, call->destination, call->send_tag, recv, call->recv.count,
              call->source, call->recv_tag, dtype);
    case KIND_barrier:
      break;
  }
  return request ? flocc_ibarrier(handle, request) : flocc_barrier(handle);
}

/* An operator cannot fail its collective, and a peer would take what it left for a result. So a
 * second collective, which starts when the first has ended here, tells every rank. */
static flocc_status start(struct call *call, const struct comm *comm) {
  const flocc_status status = dispatch(call, comm, &call->request);
  if (status != FLOCC_OK || !call->user_operator) {
    return status;
  }
  const flocc_status second =
      flocc_iallreduce(&call->user_operator->failed, &call->operator_failed, 1, FLOCC_BOOL,
                       FLOCC_LOR, comm->handle, &call->check);
  if (second != FLOCC_OK) {
    flocc_wait(call->request, NULL); /* the communicator has failed, so this returns */
  }
  return second;
}

PyObject *call_result(const struct state *state, const struct call *call) {
  const flocc_message *message = &call->message;
  return call->receives ? PyObject_CallFunction(state->message_type, "iin", message->source,
                                                message->tag, (Py_ssize_t)message->count)
                        : Py_NewRef(Py_None);
}

static PyObject *run(struct call *call, struct comm *comm) {
  flocc_status status;
  pool_update(comm, call);
  WITHOUT_GIL(status = dispatch(call, comm, NULL));
  PyObject *result = succeeded(comm->state, status) ? call_result(comm->state, call) : NULL;
  call_release(call);
  return result;
}

/* Sets *request to NULL if it ends. The clock is read only after every few tests. */
static flocc_status test_for(flocc_request **request, int64_t nanoseconds) {
  int64_t until = 0;
  for (unsigned tests = 1;; tests++) {
    int done = 0;
    const flocc_status status = flocc_test(*request, &done, NULL);
    if (done || status != FLOCC_OK) {
      *request = NULL;
      return status;
    }
    if (nanoseconds > 0 && tests % 8 != 0) {
      continue;
    }
    const int64_t now = clock_now();
    until = until ? until : now + nanoseconds;
    if (now >= until) {
      return FLOCC_OK;
    }
  }
}

PyObject *call_attempt(struct call *prepared, struct comm *comm, int64_t nanoseconds) {
  struct call *call = PyMem_Malloc(sizeof *call);
  if (!call) {
    WITHOUT_GIL(flocc_abort(comm->handle));
    call_release(prepared);
    return PyErr_NoMemory();
  }
  *call = *prepared;
  requests_reap(comm);
  PyThreadState *thread = gil_release();
  const flocc_status started = start(call, comm);
  const flocc_status ended =
      started == FLOCC_OK && nanoseconds >= 0 ? test_for(&call->request, nanoseconds) : FLOCC_OK;
  PyEval_RestoreThread(thread);
  if (started == FLOCC_OK && call->request) {
    return request_wrap(comm, call);
  }
  PyObject *result = started != FLOCC_OK ? raise_status(comm->state, started)
                     : ended != FLOCC_OK ? request_failed(comm, ended)
                                         : Py_NewRef(Py_None);
  call_release(call);
  PyMem_Free(call);
  return result;
}

static PyObject *issue(struct call *call, struct comm *comm) {
  return call_attempt(call, comm, -1);
}

static PyObject *issue_and_wait(struct call *call, struct comm *comm) {
  PyObject *request = issue(call, comm);
  PyObject *result = request ? request_wait(request, NULL) : NULL;
  Py_XDECREF(request);
  return result;
}

PyObject *call_submit(struct call *call, struct comm *comm, bool blocking) {
  if (!blocking) {
    return issue(call, comm);
  }
  return call->user_operator ? issue_and_wait(call, comm) : run(call, comm);
}

PyObject *call_perform(struct comm *comm, int kind, bool blocking, PyObject *const *values,
                       Py_ssize_t count, PyObject *keywords) {
  const bool collective = is_collective(kind);
  if (!comm_enter(comm, collective)) {
    return NULL;
  }
  struct call call = {.kind = kind};
  PyObject *result = NULL;
  if (!call_prepare(&call, comm, values, count, keywords)) {
    call_release(&call);
    if (collective) {
      comm_reject(comm);
    }
  } else {
    result = call_submit(&call, comm, blocking);
  }
  comm_leave(comm, collective);
  return result;
}
