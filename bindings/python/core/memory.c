/* Arena memory, which is freed with the last array that views it. */
#include "bindings/python/core/core.h"

struct memory {
  PyObject base;
  void *data;
  Py_ssize_t bytes;
  PyObject *family; /* freeing may log */
};

static bool allocate(struct comm *comm, PyObject *size, struct memory *memory) {
  if (memory) {
    memory->family = Py_NewRef(comm->family);
    memory->bytes = PyNumber_AsSsize_t(size, NULL);
  }
  if (!memory || memory->bytes < 0) {
    PyErr_Clear();
    comm_reject(comm);
    return raise_error(comm->state, FLOCC_ERR_ARGUMENT, "alloc: cannot allocate %R bytes", size);
  }
  flocc_status status;
  WITHOUT_GIL(status = flocc_alloc(comm->handle, memory->bytes, &memory->data));
  return succeeded(comm->state, status);
}

PyObject *memory_allocate(struct comm *comm, PyObject *size) {
  if (!comm_enter(comm, true)) {
    return NULL;
  }
  PyObject *memory = object_new(comm->state->memory_type);
  PyObject *view =
      allocate(comm, size, (struct memory *)memory) ? PyMemoryView_FromObject(memory) : NULL;
  Py_XDECREF(memory);
  comm_leave(comm, true);
  return view;
}

static int memory_export(struct memory *memory, Py_buffer *buffer, int flags) {
  return PyBuffer_FillInfo(buffer, &memory->base, memory->data ? memory->data : memory,
                           memory->bytes, /* readonly */ 0, flags);
}

static void memory_dealloc(struct memory *memory) {
  WITHOUT_GIL(flocc_free(memory->data));
  Py_XDECREF(memory->family);
  object_free(memory);
}

static const PyType_Slot slots[] = {
    {Py_tp_dealloc, memory_dealloc}, {Py_bf_getbuffer, memory_export}, {0}};

const PyType_Spec memory_spec = {"flocc._core.Memory", sizeof(struct memory), 0,
                                 Py_TPFLAGS_DISALLOW_INSTANTIATION, (PyType_Slot *)slots};
