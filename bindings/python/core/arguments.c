/* Turns Python arguments into a call. Only here are the buffers' lengths known, so they are checked
 * here; the rest is left to the library. */
#include "bindings/python/core/core.h"
#include "bindings/python/core/operations.h"

enum { MOST_PARAMETERS = 6 };

static const struct operation {
  const char *name;
  int send, recv, required;
  enum parameter parameters[MOST_PARAMETERS + 1];
} operations[] = {
#define DESCRIBE(name, send, recv, required, ...) {#name, send, recv, required, {__VA_ARGS__}},
    OPERATIONS(DESCRIBE)};

static const char *const names[PARAMETER_COUNT] = {
    "",        "send",        "recv",        "buffer",      "op",
    "root",    "send_counts", "send_displs", "recv_counts", "recv_displs",
    "peer",    "tag",         "destination", "send_tag",    "source",
    "recv_tag"};

struct parser {
  struct comm *comm;
  const struct operation *operation;
  PyObject *given[PARAMETER_COUNT];
};

#define REFUSE(parser, format, ...)                                      \
  (raise_error((parser)->comm->state, FLOCC_ERR_ARGUMENT, "%s: " format, \
               (parser)->operation->name, __VA_ARGS__),                  \
   false)

static bool bind_keyword(struct parser *parser, PyObject *keyword, PyObject *value) {
  const char *name = PyUnicode_AsUTF8AndSize(keyword, NULL);
  if (!name) {
    return false;
  }
  const enum parameter *parameter = parser->operation->parameters;
  while (*parameter && strcmp(name, names[*parameter]) != 0) {
    parameter++;
  }
  if (!*parameter || parser->given[*parameter]) {
    PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", parser->operation->name,
                 *parameter ? "multiple values for" : "an unexpected keyword", keyword);
    return false;
  }
  parser->given[*parameter] = value;
  return true;
}

static bool bind(struct parser *parser, PyObject *const *values, Py_ssize_t count,
                 PyObject *keywords) {
  const struct operation *operation = parser->operation;
  for (Py_ssize_t i = 0; i < count; i++) {
    if (!operation->parameters[i]) {
      PyErr_Format(PyExc_TypeError, "%s() takes at most %zd arguments", operation->name, i);
      return false;
    }
    parser->given[operation->parameters[i]] = values[i];
  }
  for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(keywords); i++) {
    if (!bind_keyword(parser, PyTuple_GetItem(keywords, i), values[count + i])) {
      return false;
    }
  }
  for (int i = 0; i < operation->required; i++) {
    if (!parser->given[operation->parameters[i]]) {
      PyErr_Format(PyExc_TypeError, "%s() is missing the argument '%s'", operation->name,
                   names[operation->parameters[i]]);
      return false;
    }
  }
  return true;
}

static bool has(const struct parser *parser, enum parameter parameter) {
  return parser->given[parameter] && parser->given[parameter] != Py_None;
}

/* Leaves *number alone if the parameter was not given. */
static bool read_int(const struct parser *parser, enum parameter parameter, int *number) {
  PyObject *given = parser->given[parameter];
  if (!given) {
    return true;
  }
  const long value = PyLong_AsLong(given);
  if ((value == -1 && PyErr_Occurred()) || value != (int)value) {
    PyErr_Clear();
    return REFUSE(parser, "%s must be an integer of at most 32 bits, not %R", names[parameter],
                  given);
  }
  *number = (int)value;
  return true;
}

static bool read_op(const struct parser *parser, struct call *call) {
  PyObject *given = parser->given[OP];
  if (!given) {
    return true;
  }
  if (PyLong_Check(given)) {
    return read_int(parser, OP, &call->op) &&
           (flocc_op_name(call->op) || REFUSE(parser, "%R is not an operator", given));
  }
  if ((PyObject *)Py_TYPE(given) != parser->comm->state->operator_type ||
      PySequence_Contains(parser->comm->family, given) != 1) {
    return REFUSE(parser, "op must be a flocc.Op, or from create_op after the same init, not %R",
                  given);
  }
  call->user_operator = (struct user_operator *)given;
  call->op = call->user_operator->op;
  return true;
}

static bool read_numbers(const struct parser *parser, struct call *call) {
  const bool sends = call->kind == KIND_send;
  call->source = FLOCC_ANY_SOURCE;
  call->recv_tag = FLOCC_ANY_TAG;
  if (is_collective(call->kind)) {
    return read_int(parser, ROOT, &call->root) && read_op(parser, call);
  }
  call->receives = !sends;
  return read_int(parser, PEER, sends ? &call->destination : &call->source) &&
         read_int(parser, TAG, sends ? &call->send_tag : &call->recv_tag) &&
         read_int(parser, DESTINATION, &call->destination) &&
         read_int(parser, SEND_TAG, &call->send_tag) && read_int(parser, SOURCE, &call->source) &&
         read_int(parser, RECV_TAG, &call->recv_tag);
}

static bool read_sizes(const struct parser *parser, enum parameter parameter, size_t *sizes) {
  PyObject *given = parser->given[parameter];
  const int size = parser->comm->size;
  bool good = PySequence_Size(given) == size;
  for (int rank = 0; good && rank < size; rank++) {
    PyObject *item = PySequence_GetItem(given, rank);
    const Py_ssize_t value = item ? PyNumber_AsSsize_t(item, PyExc_OverflowError) : -1;
    Py_XDECREF(item);
    good = value >= 0;
    sizes[rank] = value;
  }
  PyErr_Clear();
  return good || REFUSE(parser, "%s must hold %d integers of 0 or more, one for each rank, not %R",
                        names[parameter], size, given);
}

static bool read_layout(const struct parser *parser, enum parameter parameter,
                        const struct view *view, size_t **layout) {
  const int size = parser->comm->size;
  size_t *counts = *layout = PyMem_Calloc(2 * (size_t)size, sizeof *counts);
  if (!counts) {
    return PyErr_NoMemory();
  }
  size_t *displs = counts + size;
  const bool packed = !has(parser, parameter + 1);
  if (!read_sizes(parser, parameter, counts) ||
      (!packed && !read_sizes(parser, parameter + 1, displs))) {
    return false;
  }
  for (int rank = 0; rank < size; rank++) {
    if (packed && rank > 0) {
      displs[rank] = displs[rank - 1] + counts[rank - 1];
    }
    if (counts[rank] > 0 && displs[rank] + counts[rank] > view->count) {
      return REFUSE(parser, "block %d of %s ends at element %zu, but the array has %zu", rank,
                    names[parameter], displs[rank] + counts[rank], view->count);
    }
  }
  return true;
}

static bool take(const struct parser *parser, enum parameter parameter, bool writable,
                 struct view *view) {
  parameter = parser->given[BUFFER] ? BUFFER : parameter;
  return view_take(parser->comm->state, parser->given[parameter], writable, parser->operation->name,
                   names[parameter], view);
}

static bool take_views(const struct parser *parser, struct call *call, int send, int recv) {
  if (send && recv && parser->operation->required == 1 && !has(parser, RECV)) { /* in place */
    const bool taken = take(parser, SEND, true, &call->send);
    call->recv.data = call->send.data;
    call->recv.count = call->send.count;
    call->recv.dtype = call->send.dtype;
    return taken;
  }
  const bool only_read = call->kind == KIND_broadcast && call->root == parser->comm->rank;
  return (!send || take(parser, SEND, false, &call->send)) &&
         (!recv || take(parser, RECV, !only_read, &call->recv));
}

static bool check_lengths(const struct parser *parser, struct call *call, int send, int recv) {
  const size_t size = parser->comm->size;
  if (send & BLOCKS && call->send.count % size != 0) {
    return REFUSE(parser, "the %zu elements of send do not divide among %zu ranks",
                  call->send.count, size);
  }
  call->count = send & SINGLE   ? call->send.count
                : send & BLOCKS ? call->send.count / size
                                : call->recv.count;
  const size_t expected = call->count * (recv & BLOCKS ? size : 1);
  if (recv & (SINGLE | BLOCKS) && is_collective(call->kind) && call->recv.count != expected) {
    return REFUSE(parser, "recv has %zu elements, but the result has %zu", call->recv.count,
                  expected);
  }
  return (!(send & UNEVEN) || read_layout(parser, SEND_COUNTS, &call->send, &call->send_counts)) &&
         (!(recv & UNEVEN) || read_layout(parser, RECV_COUNTS, &call->recv, &call->recv_counts));
}

static int side_here(int side, bool is_root) { return side & AT_ROOT && !is_root ? UNUSED : side; }

bool call_prepare(struct call *call, struct comm *comm, PyObject *const *values, Py_ssize_t count,
                  PyObject *keywords) {
  struct parser parser = {.comm = comm, .operation = &operations[call->kind]};
  if (!bind(&parser, values, count, keywords) || !read_numbers(&parser, call)) {
    return false;
  }
  const int send = side_here(parser.operation->send, call->root == comm->rank);
  const int recv = side_here(parser.operation->recv, call->root == comm->rank);
  if (!take_views(&parser, call, send, recv)) {
    return false;
  }
  if (send && recv && call->send.dtype != call->recv.dtype) {
    return REFUSE(&parser, "send is %s, but recv is %s", flocc_dtype_name(call->send.dtype),
                  flocc_dtype_name(call->recv.dtype));
  }
  call->dtype = send ? call->send.dtype : call->recv.dtype;
  return check_lengths(&parser, call, send, recv);
}

void call_release(struct call *call) {
  view_release(&call->send);
  view_release(&call->recv);
  PyMem_Free(call->send_counts);
  PyMem_Free(call->recv_counts);
}
