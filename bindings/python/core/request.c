/* Requests. A running call keeps its arrays alive, whatever becomes of its Request. */
#include "bindings/python/core/core.h"
#include "bindings/python/core/operations.h"

enum { POLL_MICROSECONDS = 50 };

struct request {
  PyObject base;
  struct comm *comm;
  struct call *call;        /* NULL once it has ended */
  PyObject *result, *error; /* then one of these is set */
  unsigned long waiter;     /* the thread that is in the library with it, or 0 */
};

static flocc_status advance_one(flocc_request **request, bool blocking, flocc_message *message) {
  int done = 1;
  flocc_status status = FLOCC_OK;
  if (*request) {
    status = blocking ? flocc_wait(*request, message) : flocc_test(*request, &done, message);
  }
  if (done || status != FLOCC_OK) {
    *request = NULL;
  }
  return status;
}

/* A failure ends the check too, with the same sentence, so the later status stands for both. */
static flocc_status advance(struct call *call, bool blocking) {
  flocc_status status;
  PyThreadState *thread = gil_release();
  status = advance_one(&call->request, blocking, &call->message);
  if (!call->request && call->check) {
    const flocc_status second = advance_one(&call->check, blocking || status != FLOCC_OK, NULL);
    status = second == FLOCC_OK ? status : second;
  }
  PyEval_RestoreThread(thread);
  return status;
}

static bool running(const struct call *call) { return call->request || call->check; }

static void discard(struct comm *comm, struct call *call) {
  comm->collectives -= is_collective(call->kind);
  call_release(call);
  PyMem_Free(call);
}

static void keep(struct comm *comm, struct call *call) {
  struct call *last = comm->last_dropped;
  call->next = last ? last->next : call;
  if (last) {
    last->next = call;
  }
  comm->last_dropped = call;
}

/* Stops at the second call that still runs. One would do to pass a receive that never ends, but
 * then the ring could grow as fast as it is looked at. */
void requests_reap(struct comm *comm) {
  for (int kept = 0; comm->last_dropped && kept < 2;) {
    struct call *call = comm->last_dropped->next;
    comm->last_dropped->next = call->next;
    if (call == comm->last_dropped) {
      comm->last_dropped = NULL;
    }
    advance(call, !comm->handle);
    if (running(call)) {
      keep(comm, call);
      kept++;
    } else {
      discard(comm, call);
    }
  }
}

PyObject *request_wrap(struct comm *comm, struct call *call) {
  comm->collectives += is_collective(call->kind);
  struct request *request = (struct request *)object_new(comm->state->request_type);
  if (!request) {
    keep(comm, call);
    return NULL;
  }
  request->comm = (struct comm *)Py_NewRef(&comm->base);
  request->call = call;
  return &request->base;
}

PyObject *request_failed(struct comm *comm, flocc_status status) {
  raise_status(comm->state, status);
  PyObject *error = exception_take();
  struct request *request = (struct request *)object_new(comm->state->request_type);
  if (!request) {
    Py_DECREF(error);
    return NULL;
  }
  request->comm = (struct comm *)Py_NewRef(&comm->base);
  request->error = error;
  return &request->base;
}

static PyObject *raise_operator_failure(const struct state *state, const struct call *call) {
  PyObject *error = call->user_operator->error;
  return error ? exception_raise(error)
               : raise_error(state, FLOCC_ERR_ABORTED, "the operator raised on another rank");
}

/* Records the outcome. A signal handler's exception stays raised, for this wait alone. */
static void conclude(struct request *request, flocc_status status) {
  const struct state *state = request->comm->state;
  const struct exception interruption = exception_suspend();
  struct call *call = request->call;
  request->result = status != FLOCC_OK      ? raise_status(state, status)
                    : call->operator_failed ? raise_operator_failure(state, call)
                                            : call_result(state, call);
  request->error = exception_take();
  request->call = NULL;
  discard(request->comm, call);
  exception_resume(interruption);
}

static void claim(struct request *request) {
  request->waiter = PyThread_get_thread_ident();
  request->comm->users++;
}

static void unclaim(struct request *request) {
  request->waiter = 0;
  comm_leave(request->comm, false);
}

/* Raises only what keeps it from looking, or what a signal handler raised. */
static bool look(struct request *request, bool blocking) {
  struct comm *comm = request->comm;
  const unsigned long self = PyThread_get_thread_ident();
  if (!check_outside_callback(comm->state)) {
    return false;
  }
  while (request->call && (request->waiter || comm->destroyer)) {
    if (!blocking) {
      return true;
    }
    if (request->waiter == self || comm->destroyer == self || comm->process != getpid()) {
      return raise_error(comm->state, FLOCC_ERR_ARGUMENT,
                         "a signal handler or a forked child cannot take over a wait");
    }
    WITHOUT_GIL(usleep(POLL_MICROSECONDS));
    if (PyErr_CheckSignals() != 0) {
      return false;
    }
  }
  if (request->call) {
    claim(request);
    const flocc_status status = advance(request->call, blocking);
    if (!running(request->call)) {
      conclude(request, status);
    }
    unclaim(request);
  }
  return !PyErr_Occurred();
}

PyObject *request_wait(PyObject *object, PyObject *Py_UNUSED(unused)) {
  struct request *request = (struct request *)object;
  if (!look(request, true)) {
    return NULL;
  }
  return request->error ? exception_raise(request->error) : Py_NewRef(request->result);
}

static PyObject *request_test(PyObject *object, PyObject *Py_UNUSED(unused)) {
  struct request *request = (struct request *)object;
  if (!look(request, false)) {
    return NULL;
  }
  return request->error ? exception_raise(request->error) : PyBool_FromLong(!request->call);
}

static PyObject *request_cancel(PyObject *object, PyObject *Py_UNUSED(unused)) {
  struct request *request = (struct request *)object;
  struct comm *comm = request->comm;
  if (!check_outside_callback(comm->state)) {
    return NULL;
  }
  if (!request->call || comm->destroyer) {
    return Py_NewRef(Py_False);
  }
  if (request->waiter) {
    return raise_error(comm->state, FLOCC_ERR_ARGUMENT,
                       "cancel: a thread is waiting for the request");
  }
  int cancelled = 0;
  flocc_status status;
  claim(request);
  WITHOUT_GIL(status = flocc_cancel(request->call->request, &cancelled));
  const bool good = succeeded(comm->state, status);
  unclaim(request);
  return good ? PyBool_FromLong(cancelled) : NULL;
}

static struct request *request_at(PyObject *tuple, size_t index) {
  return (struct request *)PyTuple_GetItem(tuple, (Py_ssize_t)index);
}

/* Waits for one of the library's requests. A call with a check has two, so it may still run. */
static bool await_one(const struct state *state, PyObject *tuple, size_t count) {
  flocc_request **handles = PyMem_Calloc(count, sizeof(flocc_request *));
  if (!handles) {
    return PyErr_NoMemory();
  }
  for (size_t i = 0; i < count; i++) {
    struct request *request = request_at(tuple, i);
    handles[i] = request->call->request ? request->call->request : request->call->check;
    claim(request);
  }
  size_t index = count;
  flocc_message message = {0};
  flocc_status status;
  WITHOUT_GIL(status = flocc_waitany(handles, count, &index, &message));
  PyMem_Free(handles);
  if (index == count) {
    raise_status(state, status);
  } else {
    struct call *call = request_at(tuple, index)->call;
    call->message = message;
    *(call->request ? &call->request : &call->check) = NULL;
    if (status != FLOCC_OK && running(call)) {
      advance(call, true);
    }
    if (!running(call)) {
      conclude(request_at(tuple, index), status);
    }
  }
  for (size_t i = 0; i < count; i++) {
    unclaim(request_at(tuple, i));
  }
  return !PyErr_Occurred();
}

static PyObject *find_ended(const struct state *state, PyObject *tuple, bool blocking) {
  const size_t count = (size_t)PyTuple_Size(tuple);
  for (size_t i = 0; i < count; i++) {
    if (!Py_IS_TYPE(&request_at(tuple, i)->base, (PyTypeObject *)state->request_type)) {
      return PyErr_Format(PyExc_TypeError, "entry %zu is not a flocc.Request", i);
    }
  }
  if (blocking && count == 0) {
    return raise_error(state, FLOCC_ERR_ARGUMENT, "waitany: there are no requests");
  }
  for (;;) {
    for (size_t i = 0; i < count; i++) {
      if (!look(request_at(tuple, i), false)) {
        return NULL;
      }
      if (!request_at(tuple, i)->call) {
        return PyLong_FromSize_t(i);
      }
    }
    if (!blocking) {
      return Py_NewRef(Py_None);
    }
    bool taken = false; /* by another thread, also while this one looked without the GIL */
    for (size_t i = 0; i < count; i++) {
      const struct request *request = request_at(tuple, i);
      taken |= !request->call || request->waiter || request->comm->destroyer;
    }
    if (taken) {
      WITHOUT_GIL(usleep(POLL_MICROSECONDS));
    }
    if (taken ? PyErr_CheckSignals() != 0 : !await_one(state, tuple, count)) {
      return NULL;
    }
  }
}

static PyObject *any_of(PyObject *module, PyObject *requests, bool blocking) {
  PyObject *tuple = PySequence_Tuple(requests);
  PyObject *index = tuple ? find_ended(PyModule_GetState(module), tuple, blocking) : NULL;
  Py_XDECREF(tuple);
  return index;
}

PyObject *requests_waitany(PyObject *module, PyObject *requests) {
  return any_of(module, requests, true);
}

PyObject *requests_testany(PyObject *module, PyObject *requests) {
  return any_of(module, requests, false);
}

/* Waiting here could deadlock, so the communicator inherits a call that still runs. */
static void request_dealloc(struct request *request) {
  struct comm *comm = request->comm;
  PyObject_GC_UnTrack(request);
  if (request->call) {
    const struct exception suspended = exception_suspend();
    keep(comm, request->call);
    if (!comm->handle && !comm->destroyer) {
      requests_reap(comm);
    }
    exception_resume(suspended);
  }
  Py_XDECREF(request->result);
  Py_XDECREF(request->error);
  Py_DECREF(&comm->base);
  object_free(request);
}

/* The error's traceback holds the frame that holds the request. */
static int request_traverse(struct request *request, visitproc visit, void *arg) {
  Py_VISIT(request->error);
  return 0;
}

static const PyMethodDef methods[] = {
    {"wait", request_wait, METH_NOARGS, "Waits for the operation; a receive returns its Message."},
    {"test", request_test, METH_NOARGS, "Whether the operation is done. Raises if it failed."},
    {"cancel", request_cancel, METH_NOARGS, "Ends a receive that has no message, and says so."},
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, NULL},
    {0}};

static const PyType_Slot slots[] = {{Py_tp_dealloc, request_dealloc},
                                    {Py_tp_traverse, request_traverse},
                                    {Py_tp_methods, (void *)methods},
                                    {Py_tp_doc, "An operation that was started."},
                                    {0}};

const PyType_Spec request_spec = {"flocc.Request", sizeof(struct request), 0,
                                  Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_GC,
                                  (PyType_Slot *)slots};
