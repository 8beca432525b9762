/* A recursive mutex that C can take without a call through Python, which threading.RLock needs. */
#include "bindings/python/core/core.h"
#include "runtime/base/clock.h"

bool mutex_take(struct mutex *self) {
  int error = pthread_mutex_trylock(&self->mutex);
  if (error != 0 && self->process != getpid()) {
    return true; /* a forked child has none of the holders, and the library refuses its calls */
  }
  while (error != 0 && PyErr_CheckSignals() == 0) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const int64_t nanoseconds = now.tv_nsec + SIGNAL_INTERVAL_MICROSECONDS * MICROSECOND;
    const struct timespec until = {now.tv_sec + nanoseconds / SECOND, nanoseconds % SECOND};
    WITHOUT_GIL(error = pthread_mutex_timedlock(&self->mutex, &until));
  }
  return error == 0;
}

static PyObject *enter(struct mutex *self, PyObject *Py_UNUSED(unused)) {
  return mutex_take(self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *leave(struct mutex *self, PyObject *Py_UNUSED(exception)) {
  mutex_give(self);
  return Py_NewRef(Py_None);
}

static PyObject *mutex_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                           PyObject *Py_UNUSED(keywords)) {
  struct mutex *self = (struct mutex *)object_new((PyObject *)type);
  if (self) {
    self->mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    self->process = getpid();
  }
  return (PyObject *)self;
}

static const PyMethodDef methods[] = {{"__enter__", METHOD(enter), METH_NOARGS, NULL},
                                      {"__exit__", METHOD(leave), METH_VARARGS, NULL},
                                      {0}};

static const PyType_Slot slots[] = {{Py_tp_new, mutex_new}, {Py_tp_methods, (void *)methods}, {0}};

const PyType_Spec mutex_spec = {"flocc._core.Mutex", sizeof(struct mutex), 0, 0,
                                (PyType_Slot *)slots};
