/* Communicator.report(). */
#include "bindings/python/core/core.h"

static PyObject *value_of(const flocc_field *field) {
  if (field->type == FLOCC_FIELD_FLAG) {
    return PyBool_FromLong(strcmp(field->value, "true") == 0);
  }
  PyObject *text = PyUnicode_DecodeFSDefault(field->value);
  if (!text || field->type != FLOCC_FIELD_NUMBER) {
    return text;
  }
  PyObject *number = strchr(field->value, '.') ? PyNumber_Float(text) : PyNumber_Long(text);
  Py_DECREF(text);
  return number;
}

static void add_record(void *records, const char *kind, const flocc_field *fields, size_t count) {
  const struct callback callback = callback_enter();
  PyObject *values = PyDict_New();
  for (size_t i = 0; i < count && !PyErr_Occurred(); i++) {
    PyObject *value = value_of(&fields[i]);
    if (value) {
      PyDict_SetItemString(values, fields[i].name, value);
      Py_DECREF(value);
    }
  }
  PyObject *record = PyErr_Occurred() ? NULL : Py_BuildValue("sO", kind, values);
  if (record) {
    PyList_Append(records, record);
  }
  Py_XDECREF(record);
  Py_XDECREF(values);
  callback_leave(callback);
}

PyObject *report_comm(struct comm *comm, PyObject *Py_UNUSED(unused)) {
  if (!comm_enter(comm, false)) {
    return NULL;
  }
  PyObject *records = PyList_New(0);
  flocc_status status = FLOCC_ERR_NO_MEMORY;
  if (records) {
    WITHOUT_GIL(status = flocc_report_comm(comm->handle, add_record, records));
  }
  if (!succeeded(comm->state, status)) {
    Py_CLEAR(records);
  }
  comm_leave(comm, false);
  return records;
}
