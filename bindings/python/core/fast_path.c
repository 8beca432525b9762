/* A method of a torch process group, for calls whose tensors flocc can use where they lie.
 *
 * It decides before it has done anything, and hands every other call to the general method in
 * flocc/torch/group.py, which also reports bad arguments. Both must give the library the same call,
 * since ranks may take different paths. */
#include "bindings/python/core/core.h"
#include "bindings/python/core/operations.h"

/* A small call is given this long to end, which is a little more than Python and torch spend on
 * work that still runs. With less, one such work would make a peer's next one the same, and so on.
 */
enum { PATIENCE_NANOSECONDS = 50000, SMALL_BYTES = 16384 };

struct fast_path {
  PyObject base;
  struct comm *comm;
  int kind;
  Py_ssize_t calls;
  const struct dl_exchange *exchange; /* of torch.Tensor */
  PyObject *keywords;                 /* owns the rest */
  PyObject *general;
  struct mutex *issuing;  /* under which the group issues collectives */
  PyObject *obstacles;    /* a list; calls are general while it holds anything */
  PyObject *profiler;     /* its module's variables; likewise while they say that it is on */
  PyObject *tensor_types; /* any other subclass may have no memory of its own */
  PyObject *operators;    /* bytes: flocc's operator, by the hash of torch's */
  PyObject *no_timeout;   /* what options hold if the call has no timeout of its own */
  PyObject *finished;     /* () -> work, which is then given its `tensors` */
  PyObject *pending;      /* (request, tensors, options) -> work */
  PyObject *translate;    /* flocc's error -> the one that torch's callers expect */
};

static bool in_place(int kind) { return kind == KIND_allreduce || kind == KIND_broadcast; }

/* The find and take functions may leave an error set. */

static bool find_operator(const struct fast_path *path, PyObject *options, flocc_op *op) {
  PyObject *given = PyObject_GetAttr(options, path->comm->state->reduce_op_name);
  const Py_hash_t index = given ? PyObject_Hash(given) : -1;
  Py_XDECREF(given);
  if (index < 0 || index >= Py_SIZE(path->operators)) {
    return false;
  }
  *op = (uint8_t)PyBytes_AsString(path->operators)[index];
  return *op != UINT8_MAX;
}

static bool find_root(const struct fast_path *path, PyObject *options, int *root) {
  PyObject *given = PyObject_GetAttr(options, path->comm->state->root_name);
  const long value = given ? PyLong_AsLong(given) : -1;
  Py_XDECREF(given);
  *root = (int)value;
  return value >= 0 && value < path->comm->size;
}

/* An asynchronous call's timeout is read only if its work is left running. */
static bool find_mode(const struct fast_path *path, PyObject *options, bool *blocking) {
  const struct state *state = path->comm->state;
  PyObject *async = PyObject_GetAttr(options, state->async_name);
  Py_XDECREF(async);
  *blocking = async == Py_False;
  if (!*blocking) {
    return async == Py_True;
  }
  PyObject *timeout = PyObject_GetAttr(options, state->timeout_name);
  const bool usual = timeout && PyObject_RichCompareBool(timeout, path->no_timeout, Py_EQ) == 1;
  Py_XDECREF(timeout);
  return usual;
}

static bool take(const struct fast_path *path, PyObject *tensor, struct view *view) {
  return PySequence_Contains(path->tensor_types, (PyObject *)Py_TYPE(tensor)) == 1 &&
         view_try(path->comm->state, path->exchange, tensor, view);
}

/* Whether the whole has such a block for each rank, and this one is its own or lies outside it. */
static bool is_block_of(const struct view *block, const struct view *whole,
                        const struct comm *comm) {
  const uintptr_t start = (uintptr_t)block->data;
  const uintptr_t base = (uintptr_t)whole->data;
  const size_t bytes = block->count * flocc_dtype_size(block->dtype);
  return block->dtype == whole->dtype && block->count * comm->size == whole->count &&
         (start == base + comm->rank * bytes || start + bytes <= base ||
          start >= base + comm->size * bytes);
}

static bool prepare_in_place(const struct fast_path *path, PyObject *tensors, PyObject *options,
                             struct call *call) {
  if (!PyList_CheckExact(tensors) || Py_SIZE(tensors) != 1 ||
      !take(path, PyList_GetItem(tensors, 0), &call->recv)) {
    return false;
  }
  if (call->kind == KIND_broadcast) {
    call->count = call->recv.count * flocc_dtype_size(call->recv.dtype);
    call->dtype = FLOCC_U8;
    return find_root(path, options, &call->root);
  }
  call->send.data = call->recv.data;
  call->count = call->recv.count;
  call->dtype = call->recv.dtype;
  return find_operator(path, options, &call->op);
}

/* The arguments are ([tensor], options) or (output, input, options). */
static bool prepare(const struct fast_path *path, PyObject *arguments, PyObject *options,
                    struct call *call) {
  PyObject *first = PyTuple_GetItem(arguments, 0);
  if (in_place(call->kind)) {
    return prepare_in_place(path, first, options, call);
  }
  if (!take(path, first, &call->recv) || !take(path, PyTuple_GetItem(arguments, 1), &call->send)) {
    return false;
  }
  const bool gathers = call->kind == KIND_allgather;
  const struct view *block = gathers ? &call->send : &call->recv;
  call->count = block->count;
  call->dtype = block->dtype;
  return is_block_of(block, gathers ? &call->recv : &call->send, path->comm) &&
         (gathers || find_operator(path, options, &call->op));
}

/* None, or a Request. */
static PyObject *submit(struct call *call, struct comm *comm, bool blocking) {
  if (blocking) {
    return call_submit(call, comm, true);
  }
  /* A program that has left work running means to overlap it. */
  const bool small = call->count * flocc_dtype_size(call->dtype) <= SMALL_BYTES;
  return call_attempt(call, comm, small && comm->collectives == 0 ? PATIENCE_NANOSECONDS : 0);
}

static PyObject *make_work(const struct fast_path *path, PyObject *outcome, PyObject *first,
                           PyObject *options) {
  /* A list that torch's C++ has made is nobody else's, so it cannot change. */
  PyObject *tensors = !in_place(path->kind)   ? Py_BuildValue("[O]", first)
                      : Py_REFCNT(first) == 1 ? Py_NewRef(first)
                                              : PyList_GetSlice(first, 0, 1);
  PyObject *work = NULL;
  if (tensors && outcome == Py_None) {
    work = PyObject_CallNoArgs(path->finished);
    if (work && PyObject_SetAttr(work, path->comm->state->tensors_name, tensors) != 0) {
      Py_CLEAR(work);
    }
  } else if (tensors) {
    work = PyObject_CallFunctionObjArgs(path->pending, outcome, tensors, options, NULL);
  }
  Py_XDECREF(tensors);
  return work;
}

/* Returns NULL with no error set if the call is not for this path. */
static PyObject *attempt(struct fast_path *path, PyObject *arguments, PyObject *options,
                         bool blocking) {
  struct call call = {.kind = path->kind};
  if (Py_SIZE(path->obstacles) != 0 || !comm_enter(path->comm, true)) {
    return NULL;
  }
  PyObject *outcome = NULL;
  if (prepare(path, arguments, options, &call)) {
    path->calls++;
    outcome = submit(&call, path->comm, blocking);
  } else {
    PyErr_Clear();
    call_release(&call);
  }
  comm_leave(path->comm, true);
  PyObject *work =
      outcome ? make_work(path, outcome, PyTuple_GetItem(arguments, 0), options) : NULL;
  Py_XDECREF(outcome);
  return work;
}

static PyObject *raise_translated(const struct fast_path *path, PyObject *error) {
  PyObject *translated = PyObject_CallFunctionObjArgs(path->translate, error, NULL);
  if (translated) {
    exception_raise(translated);
    Py_DECREF(translated);
  }
  Py_DECREF(error);
  return NULL;
}

static PyObject *fast_path_call(struct fast_path *path, PyObject *arguments, PyObject *keywords) {
  const Py_ssize_t count = in_place(path->kind) ? 2 : 3;
  bool blocking;
  PyObject *options =
      !keywords && Py_SIZE(arguments) == count ? PyTuple_GetItem(arguments, count - 1) : NULL;
  if (!options || !find_mode(path, options, &blocking) ||
      PyDict_GetItemWithError(path->profiler, path->comm->state->profiling_name) != Py_False) {
    PyErr_Clear();
    return PyObject_Call(path->general, arguments, keywords);
  }
  if (!mutex_take(path->issuing)) {
    return NULL;
  }
  PyObject *work = attempt(path, arguments, options, blocking);
  mutex_give(path->issuing);
  if (work) {
    return work;
  }
  return PyErr_Occurred() ? raise_translated(path, exception_take())
                          : PyObject_Call(path->general, arguments, NULL);
}

static int kind_named(const char *name) {
  return strcmp(name, "allreduce") == 0        ? KIND_allreduce
         : strcmp(name, "broadcast") == 0      ? KIND_broadcast
         : strcmp(name, "allgather") == 0      ? KIND_allgather
         : strcmp(name, "reduce_scatter") == 0 ? KIND_reduce_scatter
                                               : -1;
}

static PyObject *fast_path_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  static char *names[] = {
      "",          "",           "general",  "issuing", "obstacles", "profiler", "tensor_types",
      "operators", "no_timeout", "finished", "pending", "translate", NULL};
  const struct state *state = PyType_GetModuleState(type);
  struct fast_path *path = (struct fast_path *)object_new((PyObject *)type);
  PyObject *comm;
  const char *name;
  if (!path ||
      !PyArg_ParseTupleAndKeywords(
          arguments, keywords, "O!s$OO!O!O!O!SOOOO:FastPath", names, state->comm_type, &comm, &name,
          &path->general, state->mutex_type, &path->issuing, &PyList_Type, &path->obstacles,
          &PyDict_Type, &path->profiler, &PyTuple_Type, &path->tensor_types, &path->operators,
          &path->no_timeout, &path->finished, &path->pending, &path->translate) ||
      !(path->keywords = PyDict_Copy(keywords))) {
    Py_XDECREF((PyObject *)path);
    return NULL;
  }
  path->comm = (struct comm *)Py_NewRef(comm);
  PyObject *tensor_type = PyTuple_GetItem(path->tensor_types, 0);
  path->exchange = tensor_type ? exchange_of(state, tensor_type) : NULL;
  path->kind = kind_named(name);
  if (path->kind < 0) {
    Py_DECREF(&path->base);
    return PyErr_Format(PyExc_ValueError, "%s has no fast path", name);
  }
  return &path->base;
}

static void fast_path_dealloc(struct fast_path *path) {
  Py_XDECREF(path->keywords);
  Py_XDECREF((PyObject *)path->comm);
  object_free(path);
}

static PyObject *get_calls(struct fast_path *path, void *Py_UNUSED(context)) {
  return PyLong_FromSsize_t(path->calls);
}

static const PyGetSetDef attributes[] = {
    {"calls", (getter)get_calls, NULL, "How many calls it has taken.", NULL}, {0}};

static const PyType_Slot slots[] = {{Py_tp_new, fast_path_new},
                                    {Py_tp_call, fast_path_call},
                                    {Py_tp_dealloc, fast_path_dealloc},
                                    {Py_tp_getset, (void *)attributes},
                                    {0}};

const PyType_Spec fast_path_spec = {"flocc._core.FastPath", sizeof(struct fast_path), 0, 0,
                                    (PyType_Slot *)slots};
