/* The module, and its errors. */
#include "bindings/python/core/core.h"

static PyObject *raise_sentence(const struct state *state, flocc_status status,
                                PyObject *sentence) {
  if (sentence) {
    const Py_ssize_t index = status < PyTuple_Size(state->errors) ? status : 0;
    PyErr_SetObject(PyTuple_GetItem(state->errors, index), sentence);
    Py_DECREF(sentence);
  }
  return NULL;
}

PyObject *raise_error(const struct state *state, flocc_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  PyObject *text = PyUnicode_FromFormatV(format, arguments);
  va_end(arguments);
  PyObject *sentence = text ? PyUnicode_FromFormat("flocc: %U", text) : NULL;
  Py_XDECREF(text);
  return raise_sentence(state, status, sentence);
}

PyObject *raise_status(const struct state *state, flocc_status status) {
  return PyErr_Occurred()
             ? NULL
             : raise_sentence(state, status, PyUnicode_FromFormat("%s", flocc_last_error()));
}

bool succeeded(const struct state *state, flocc_status status) {
  return status == FLOCC_OK ? !PyErr_Occurred() : raise_status(state, status) != NULL;
}

PyObject *object_new(PyObject *type) { return PyType_GenericAlloc((PyTypeObject *)type, 0); }

void object_free(void *object) {
  PyTypeObject *type = Py_TYPE((PyObject *)object);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF((PyObject *)type);
}

static bool add_type(PyObject *module, const PyType_Spec *spec, PyObject **type) {
  *type = PyType_FromModuleAndSpec(module, (PyType_Spec *)spec, NULL);
  return *type && PyModule_AddType(module, (PyTypeObject *)*type) == 0;
}

/* The state is never cleared: its types keep the module for as long as any object needs it. */
static int execute(PyObject *module) {
  struct state *state = PyModule_GetState(module);
  PyObject *types = PyImport_ImportModule("flocc._types");
  const bool good =
      types && (state->errors = PyObject_GetAttrString(types, "ERRORS")) &&
      (state->message_type = PyObject_GetAttrString(types, "Message")) &&
      (state->exchange_name = PyUnicode_InternFromString("__dlpack_c_exchange_api__")) &&
      (state->is_neg_name = PyUnicode_InternFromString("is_neg")) &&
      (state->is_conj_name = PyUnicode_InternFromString("is_conj")) &&
      (state->async_name = PyUnicode_InternFromString("asyncOp")) &&
      (state->timeout_name = PyUnicode_InternFromString("timeout")) &&
      (state->reduce_op_name = PyUnicode_InternFromString("reduceOp")) &&
      (state->root_name = PyUnicode_InternFromString("rootRank")) &&
      (state->tensors_name = PyUnicode_InternFromString("tensors")) &&
      (state->profiling_name = PyUnicode_InternFromString("_is_profiler_enabled")) &&
      add_type(module, &fast_path_spec, &state->fast_path_type) &&
      add_type(module, &mutex_spec, &state->mutex_type) &&
      add_type(module, &comm_spec, &state->comm_type) &&
      add_type(module, &request_spec, &state->request_type) &&
      add_type(module, &operator_spec, &state->operator_type) &&
      add_type(module, &memory_spec, &state->memory_type) &&
      PyModule_AddStringConstant(module, "version", flocc_version()) == 0;
  Py_XDECREF(types);
  return good ? 0 : -1;
}

PyMODINIT_FUNC PyInit__core(void) {
  static PyMethodDef functions[] = {
      {"init", core_init, METH_VARARGS, NULL},
      {"waitany", requests_waitany, METH_O,
       "Waits until a request has ended, and returns its index."},
      {"testany", requests_testany, METH_O, "The index of a request that has ended, or None."},
      {0}};
  static PyModuleDef_Slot slots[] = {{Py_mod_exec, execute}, {0}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "flocc._core",
                                   .m_size = sizeof(struct state), .m_methods = functions,
                                   .m_slots = slots};
  return PyModuleDef_Init(&definition);
}
