/* flocc._core: what the extension's files share.
 *
 * The GIL guards every field here. It is released around each call of the library that can take
 * one of its locks, because an operator or a log callback asks for the GIL while holding that. */
#pragma once

#define Py_LIMITED_API 0x030b0000
#include <Python.h>
#include <flocc.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum { SIGNAL_INTERVAL_MICROSECONDS = 50000 };

struct dl_exchange;

struct state {
  PyObject *comm_type, *request_type, *operator_type, *memory_type, *fast_path_type, *mutex_type;
  PyObject *errors; /* exception classes, by status */
  PyObject *message_type;
  PyObject *exchange_name, *is_neg_name, *is_conj_name;
  PyObject *async_name, *timeout_name, *reduce_op_name, *root_name, *tensors_name;
  PyObject *profiling_name;
};

/* Threads that large blocking collectives may borrow. */
struct pool {
  int32_t (*run)(int64_t begin, int64_t end, int64_t grain,
                 void (*body)(int64_t begin, int64_t end, void *context), void *context);
  int32_t (*count_threads)(uint32_t *threads);
  unsigned long owner; /* the thread whose pool it is */
  int cores;           /* that this rank has for it */
};

struct comm {
  PyObject base;
  struct state *state;
  flocc_comm *handle;
  PyObject *family; /* a list of the callbacks of one flocc_init, shared by all that stem from it */
  int rank, size;
  pid_t process;
  int users;       /* calls under way; the last to leave a closed communicator destroys it */
  int collectives; /* that have a Request, and that nobody has seen end */
  bool closed, in_collective;
  unsigned long destroyer;   /* the thread that is in flocc_destroy, or 0 */
  struct call *last_dropped; /* a ring of the running calls whose Request is gone */
  struct pool pool;
};

struct user_operator {
  PyObject base;
  PyObject *function, *error;
  flocc_op op;
  size_t element_size;
  bool failed;
};

/* An array's memory, which stays valid until view_release. */
struct view {
  void *data;
  size_t count;
  flocc_dtype dtype;
  PyObject *owner;
  Py_buffer buffer;
};

/* The arguments of one operation, and while it runs, its request. */
struct call {
  int kind;
  struct view send, recv;
  size_t count;
  flocc_dtype dtype;
  flocc_op op;
  struct user_operator *user_operator;
  int root, destination, send_tag, source, recv_tag;
  size_t *send_counts, *recv_counts; /* each followed by its displacements */
  bool receives;
  flocc_message message;
  flocc_request *request;
  flocc_request *check; /* of whether user_operator failed on any rank */
  bool operator_failed;
  struct call *next;
};

#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* In place of the format "y#", which fails on 3.11 and 3.12 if built with a later Python. */
static inline PyObject *bytes_of(const void *data, size_t bytes) {
  return PyBytes_FromStringAndSize(data, (Py_ssize_t)bytes);
}

/* module.c. Both raise functions return NULL. */
PyObject *raise_error(const struct state *state, flocc_status status, const char *format, ...);
/* The library's last failure, unless a signal handler or a callback has already raised. */
PyObject *raise_status(const struct state *state, flocc_status status);
bool succeeded(const struct state *state, flocc_status status);
PyObject *object_new(PyObject *type);
void object_free(void *object);

/* gil.c */
PyThreadState *gil_release(void);
#define WITHOUT_GIL(statement)                    \
  do {                                            \
    PyThreadState *const thread_ = gil_release(); \
    statement;                                    \
    PyEval_RestoreThread(thread_);                \
  } while (0)
void watch_signals(flocc_comm *comm);

struct exception {
  PyObject *type, *value, *traceback;
};
struct exception exception_suspend(void);
/* Reports an exception that was raised meanwhile as unraisable. */
void exception_resume(struct exception suspended);
PyObject *exception_take(void);
PyObject *exception_raise(PyObject *exception);

/* Brackets Python code that the library calls, perhaps with a lock held. */
struct callback {
  PyGILState_STATE gil;
  struct exception suspended;
  bool collected;
};
struct callback callback_enter(void);
void callback_leave(struct callback callback);
bool check_outside_callback(const struct state *state);

/* view.c. `operation` and `name` are for the error. */
bool view_take(const struct state *state, PyObject *array, bool writable, const char *operation,
               const char *name, struct view *view);
/* How the arrays of a type describe themselves, or NULL. It lasts as long as the process. */
const struct dl_exchange *exchange_of(const struct state *state, PyObject *type);
/* For an array with no buffer protocol. It says not why it fails, and may leave an error set. */
bool view_try(const struct state *state, const struct dl_exchange *exchange, PyObject *array,
              struct view *view);
void view_release(struct view *view);

/* comm.c */
extern const PyType_Spec comm_spec;
/* Owns the handle, also if it fails. */
PyObject *comm_wrap(struct state *state, PyObject *type, flocc_comm *handle, PyObject *family);
bool comm_enter(struct comm *comm, bool collective);
void comm_leave(struct comm *comm, bool collective);
/* Spends a call number, so that the next collective cannot pair with the peers' current one. */
void comm_reject(struct comm *comm);

/* arguments.c */
bool call_prepare(struct call *call, struct comm *comm, PyObject *const *values, Py_ssize_t count,
                  PyObject *keywords);
void call_release(struct call *call);

/* calls.c */
PyObject *call_perform(struct comm *comm, int kind, bool blocking, PyObject *const *values,
                       Py_ssize_t count, PyObject *keywords);
/* Runs or starts a prepared call, and releases it. */
PyObject *call_submit(struct call *call, struct comm *comm, bool blocking);
/* Starts a prepared collective, releases it, and tests it for that long. None if it has succeeded
 * by then, and else its Request. With a negative time it takes any call, and never tests. */
PyObject *call_attempt(struct call *prepared, struct comm *comm, int64_t nanoseconds);
PyObject *call_result(const struct state *state, const struct call *call);

/* request.c */
extern const PyType_Spec request_spec;
/* Owns the running call, also if it fails. */
PyObject *request_wrap(struct comm *comm, struct call *call);
PyObject *request_wait(PyObject *object, PyObject *unused);
/* A Request whose wait raises the library's last failure. */
PyObject *request_failed(struct comm *comm, flocc_status status);
PyObject *requests_waitany(PyObject *module, PyObject *requests);
PyObject *requests_testany(PyObject *module, PyObject *requests);
/* Frees the dropped calls that have ended. */
void requests_reap(struct comm *comm);

/* operator.c */
extern const PyType_Spec operator_spec;
PyObject *operator_create(struct comm *comm, PyObject *arguments);

/* memory.c */
extern const PyType_Spec memory_spec;
PyObject *memory_allocate(struct comm *comm, PyObject *size);

/* pool.c */
PyObject *pool_borrow(struct comm *comm, PyObject *arguments);
/* Before a blocking collective: tells the library how many threads it has. */
void pool_update(struct comm *comm, const struct call *call);

/* mutex.c */
struct mutex {
  PyObject base;
  pthread_mutex_t mutex;
  pid_t process;
};
extern const PyType_Spec mutex_spec;
/* False if a signal handler raised while it waited. */
bool mutex_take(struct mutex *self);
static inline void mutex_give(struct mutex *self) { pthread_mutex_unlock(&self->mutex); }

/* fast_path.c */
extern const PyType_Spec fast_path_spec;

/* init.c */
PyObject *core_init(PyObject *module, PyObject *arguments);

/* report.c */
PyObject *report_comm(struct comm *comm, PyObject *unused);
