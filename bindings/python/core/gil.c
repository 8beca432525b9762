/* Crossing between Python and the library. */
#include "bindings/python/core/core.h"

static _Thread_local bool hook_called; /* since the GIL was released */
static _Thread_local int callback_depth;

PyThreadState *gil_release(void) {
  hook_called = false;
  return PyEval_SaveThread();
}

/* The first call comes microseconds into a wait, and the GIL can take milliseconds to get. */
static int run_signal_handlers(void *Py_UNUSED(context)) {
  if (!hook_called || !Py_IsInitialized()) {
    hook_called = true;
    return 0;
  }
  const PyGILState_STATE gil = PyGILState_Ensure();
  const bool raised = PyErr_Occurred() || PyErr_CheckSignals() != 0;
  PyGILState_Release(gil);
  return raised;
}

void watch_signals(flocc_comm *comm) {
  flocc_set_wait_hook(comm, run_signal_handlers, NULL, SIGNAL_INTERVAL_MICROSECONDS);
}

struct exception exception_suspend(void) {
  struct exception exception;
  PyErr_Fetch(&exception.type, &exception.value, &exception.traceback);
  return exception;
}

void exception_resume(struct exception suspended) {
  if (PyErr_Occurred()) {
    PyErr_WriteUnraisable(NULL);
  }
  PyErr_Restore(suspended.type, suspended.value, suspended.traceback);
}

PyObject *exception_take(void) {
  struct exception exception = exception_suspend();
  PyErr_NormalizeException(&exception.type, &exception.value, &exception.traceback);
  if (exception.traceback) {
    PyException_SetTraceback(exception.value, exception.traceback);
  }
  Py_XDECREF(exception.type);
  Py_XDECREF(exception.traceback);
  return exception.value;
}

PyObject *exception_raise(PyObject *exception) {
  PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
  return NULL;
}

/* No collection meanwhile: freeing an arena array would ask for the lock that this thread holds. */
struct callback callback_enter(void) {
  struct callback callback = {.gil = PyGILState_Ensure()};
  callback.suspended = exception_suspend();
  callback.collected = PyGC_Disable();
  callback_depth++;
  return callback;
}

void callback_leave(struct callback callback) {
  exception_resume(callback.suspended);
  callback_depth--;
  if (callback.collected) {
    PyGC_Enable();
  }
  PyGILState_Release(callback.gil);
}

bool check_outside_callback(const struct state *state) {
  return callback_depth == 0 ||
         raise_error(state, FLOCC_ERR_ARGUMENT, "an operator or log callback must not call flocc");
}
