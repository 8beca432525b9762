/* flocc: collective communication for CPU workers on Linux.
 *
 * These rules hold for every function below.
 *
 * Buffers.  Counts and displacements are in elements of the dtype. Any alignment works, and a
 *   buffer may be NULL where its count is 0. Input and output must not overlap, except exactly as
 *   the function's "in place" says.
 * Order.  Every rank of a communicator issues the same collectives in the same order. None
 *   completes a collective before all have entered it, unless [runtime] run_ahead is set.
 * Errors.  A function that fails returns a status and leaves a sentence in flocc_last_error().
 *   FLOCC_ERR_ARGUMENT and FLOCC_ERR_UNSUPPORTED touch no buffer; the communicator goes on if
 *   every rank rejected that collective, and otherwise fails with FLOCC_ERR_MISMATCH. Any other
 *   failure of an operation leaves its outputs undefined and is sticky: from then on every
 *   operation on that communicator returns it, on all ranks.
 * Threads.  Different communicators may be used from different threads at once. On one
 *   communicator, one thread at a time issues collectives; send, receive, probe, test, wait, cancel
 *   and abort may be called from any thread at any time before flocc_destroy. One thread at a time
 *   uses a request. */
#ifndef FLOCC_H
#define FLOCC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define FLOCC_VERSION "0.1.0"

typedef struct flocc_comm flocc_comm;
typedef struct flocc_request flocc_request;
typedef struct flocc_options flocc_options;

typedef enum {
  FLOCC_OK,
  FLOCC_ERR_ARGUMENT,
  FLOCC_ERR_CONFIG,
  FLOCC_ERR_MISMATCH,
  FLOCC_ERR_PEER_LOST,
  FLOCC_ERR_TIMEOUT,
  FLOCC_ERR_ABORTED,
  FLOCC_ERR_NO_MEMORY,
  FLOCC_ERR_SYSTEM,
  FLOCC_ERR_UNSUPPORTED
} flocc_status;

typedef enum {
  FLOCC_BOOL,
  FLOCC_I8,
  FLOCC_U8,
  FLOCC_I16,
  FLOCC_U16,
  FLOCC_I32,
  FLOCC_U32,
  FLOCC_I64,
  FLOCC_U64,
  FLOCC_F16,
  FLOCC_BF16,
  FLOCC_F32,
  FLOCC_F64,
  FLOCC_C64,
  FLOCC_C128,
  FLOCC_F8E4M3,
  FLOCC_F8E5M2,
  /* For FLOCC_MINLOC and FLOCC_MAXLOC: a value and then its index, laid out as a C struct. So
   * FLOCC_F64_I32 is struct { double value; int32_t index; }, of 16 bytes. */
  FLOCC_F32_I32,
  FLOCC_F64_I32,
  FLOCC_F64_I64,
  FLOCC_I32_I32,
  FLOCC_I64_I32,
  FLOCC_I64_I64
} flocc_dtype;

/* One of the operators below, or one from flocc_op_create. */
typedef int32_t flocc_op;
enum {
  FLOCC_SUM,
  FLOCC_PROD,
  FLOCC_MIN,
  FLOCC_MAX,
  FLOCC_AVG,
  FLOCC_BAND,
  FLOCC_BOR,
  FLOCC_BXOR,
  FLOCC_LAND,
  FLOCC_LOR,
  FLOCC_LXOR,
  /* The least or greatest value with its index; among equal values, the lowest index. */
  FLOCC_MINLOC,
  FLOCC_MAXLOC
};

enum { FLOCC_ANY_SOURCE = -1, FLOCC_ANY_TAG = -1 };
/* As a destination or source: nothing is sent, or nothing is received, from FLOCC_NULL_PEER with
 * FLOCC_ANY_TAG. That direction of the call ends at once. */
enum { FLOCC_NULL_PEER = INT32_MIN };

/* What a receive got: the sender's rank, its tag, and the number of elements. */
typedef struct {
  int source, tag;
  size_t count;
} flocc_message;

/* ---- Names ---- */

/* The version of the library that is loaded. */
const char *flocc_version(void);
/* This thread's last failure, as a sentence. Valid until the thread's next flocc call. */
const char *flocc_last_error(void);
/* "FLOCC_ERR_TIMEOUT", "f32", "sum" and so on; NULL for a value that is none of the constants. */
const char *flocc_status_name(flocc_status status);
const char *flocc_dtype_name(flocc_dtype dtype);
const char *flocc_op_name(flocc_op op);
/* The bytes of one element; 0 for an unknown dtype. */
size_t flocc_dtype_size(flocc_dtype dtype);

/* ---- Options for flocc_init. Setters copy their strings. ---- */

flocc_status flocc_options_create(flocc_options **options);
/* NULL is allowed. Communicators made from the options do not need them. */
void flocc_options_destroy(flocc_options *options);
/* Sets "section.key", above the environment and the file. A bad key or value: FLOCC_ERR_CONFIG. */
flocc_status flocc_options_set(flocc_options *options, const char *key, const char *value);
/* In place of FLOCC_CONFIG. */
flocc_status flocc_options_set_config(flocc_options *options, const char *path);
/* In place of FLOCC_RANK and FLOCC_SIZE. */
flocc_status flocc_options_set_rank(flocc_options *options, int rank, int size);
/* In place of FLOCC_RENDEZVOUS: tcp://host:port, file:///dir or redis://host:port. */
flocc_status flocc_options_set_rendezvous(flocc_options *options, const char *url);
/* In place of FLOCC_JOB: keeps jobs that share a rendezvous apart. */
flocc_status flocc_options_set_job(flocc_options *options, const char *job);
/* In place of FLOCC_SECRET: every connection between ranks proves that it knows this. */
flocc_status flocc_options_set_secret(flocc_options *options, const char *secret);

/* The caller's own key-value store. Both return 0, or anything else for a failure. set replaces an
 * earlier value. get waits up to timeout_ms, which may be 0, for the key, copies at most capacity
 * bytes, and sets *bytes to the value's length; it returns FLOCC_ERR_TIMEOUT while the key is
 * absent. */
typedef int (*flocc_store_set_fn)(void *context, const char *key, const void *value, size_t bytes);
typedef int (*flocc_store_get_fn)(void *context, const char *key, void *value, size_t capacity,
                                  size_t *bytes, int timeout_ms);
/* Meet through that store, which must be private to the job. Called only within flocc_init. */
flocc_status flocc_options_set_store(flocc_options *options, flocc_store_set_fn set,
                                     flocc_store_get_fn get, void *context);

/* The caller's own allgather of `bytes` from each rank, in rank order. Returns 0 on success. */
typedef int (*flocc_allgather_fn)(void *context, const void *send, void *recv, size_t bytes);
/* Meet through that allgather. Called only within flocc_init. */
flocc_status flocc_options_set_allgather(flocc_options *options, flocc_allgather_fn allgather,
                                         void *context);

typedef enum {
  FLOCC_LOG_ERROR = 1,
  FLOCC_LOG_WARN,
  FLOCC_LOG_INFO,
  FLOCC_LOG_DEBUG
} flocc_log_level;
/* Gets each line up to [log] level, in place of stderr. Runs on any thread; must not call flocc. */
typedef void (*flocc_log_fn)(void *context, flocc_log_level level, const char *line);
flocc_status flocc_options_set_log(flocc_options *options, flocc_log_fn log, void *context);

/* ---- Communicators ---- */

/* Joins the job; collective. With NULL options the launcher's variables say who this rank is, and
 * without a launcher it is a job of one. May be called repeatedly. */
flocc_status flocc_init(const flocc_options *options, flocc_comm **comm);
/* Leaves the communicator and frees it; local. It waits for what it has sent to reach other hosts,
 * but never for a dead peer. Requests that are still running fail with FLOCC_ERR_ABORTED and must
 * still be waited for. NULL is allowed. */
flocc_status flocc_destroy(flocc_comm *comm);
/* This rank, and the number of ranks; -1 for NULL. */
int flocc_rank(const flocc_comm *comm);
int flocc_size(const flocc_comm *comm);

/* Collective. Ranks of one color form a communicator, ordered by key and then by rank. With
 * color < 0, *part is NULL. A part outlives comm, and fails on its own. */
flocc_status flocc_split(flocc_comm *comm, int color, int key, flocc_comm **part);
/* As flocc_split, with a color for each host: the ranks of a part share memory. */
flocc_status flocc_split_by_host(flocc_comm *comm, int key, flocc_comm **part);
/* Called by the listed ranks of comm alone (as MPI_Comm_create_group), all with the same list and
 * tag; rank i of the result is members[i]. It is no collective of comm, and any thread may call it:
 * tag >= 0 keeps concurrent creations apart. If one member is short of memory, all fail, and comm
 * goes on. The result outlives comm, and fails on its own. */
flocc_status flocc_create_group(flocc_comm *comm, const int *members, int count, int tag,
                                flocc_comm **group);
/* Called by the survivors, also after a failure: a working communicator, in the same order, without
 * the ranks that any survivor excluded or knew to be lost. A live rank that is excluded gets
 * FLOCC_ERR_ABORTED, as does a side that does not outnumber the ranks that it leaves out and that
 * may still be running ([runtime] quorum). comm can afterwards only be queried and destroyed; after
 * a shrink that failed, all survivors may try again. */
flocc_status flocc_shrink(flocc_comm *comm, const int *excluded, int count, flocc_comm **rest);
/* Fails the communicator with FLOCC_ERR_ABORTED on all ranks, releasing their waits. Any thread. */
flocc_status flocc_abort(flocc_comm *comm);
/* Sets *count to the number of ranks known to be dead or unreachable, and lists up to capacity of
 * them, ascending. */
flocc_status flocc_lost_ranks(flocc_comm *comm, int *ranks, int capacity, int *count);
/* The rank in `to` of the worker that has `rank` in `from`, or -1. Both stem from one flocc_init.
 */
int flocc_translate_rank(const flocc_comm *from, int rank, const flocc_comm *to);

/* Local, from any thread. This communicator's timeout, and that of those later made from it, in
 * place of [runtime] timeout; 0: none. */
flocc_status flocc_set_timeout(flocc_comm *comm, uint64_t milliseconds);

/* Called by a thread that has waited for a while, holding none of flocc's locks. Returning other
 * than 0 aborts the communicator. It must not issue operations on that communicator. */
typedef int (*flocc_wait_hook_fn)(void *context);
/* Waits on comm, and on communicators later made from it, call the hook at least every interval_us
 * microseconds once spinning has failed. With 0 they call it as they spin, and never sleep. NULL
 * removes it. Not while another thread uses comm. */
flocc_status flocc_set_wait_hook(flocc_comm *comm, flocc_wait_hook_fn hook, void *context,
                                 uint32_t interval_us);

/* Calls function(task, index) once for each index below count, on any threads and in any order,
 * and returns when all those calls have. They wait for nothing, so one thread may make several. */
typedef void (*flocc_task_fn)(void *task, size_t index);
typedef void (*flocc_parallel_for_fn)(void *context, size_t count, flocc_task_fn function,
                                      void *task);
/* Local. Lends `threads` >= 1 threads, the caller's included, to the large blocking collectives of
 * comm and of communicators later made from it. The thread that is in such a call calls
 * parallel_for, holding none of flocc's locks, with count <= threads. Results keep their bits, and
 * ranks may lend different numbers or none. NULL removes it. Not while another thread uses comm. */
flocc_status flocc_set_parallel_for(flocc_comm *comm, flocc_parallel_for_fn parallel_for,
                                    void *context, int threads);

/* ---- Arena memory ---- */

/* Collective; sizes may differ. Zeroed, page-aligned memory that large collectives read where it
 * lies, on any communicator. If one rank is short of memory, all fail, and comm goes on. */
flocc_status flocc_alloc(flocc_comm *comm, size_t bytes, void **buffer);
/* Local. A buffer outlives failure and flocc_destroy. NULL is allowed. */
flocc_status flocc_free(void *buffer);

/* ---- User operators ---- */

/* Sets left[i] = left[i] op right[i] for count operator elements, where left stems from the lower
 * ranks. The operator must be associative, and must not call flocc. The pointers are aligned like
 * the caller's buffers. */
typedef void (*flocc_op_fn)(void *context, void *left, const void *right, size_t count);
/* Local. The operator serves every communicator that stems from the same flocc_init, for as long as
 * one exists. Ranks compare its name and element_size (1 to 1024 bytes). A call's count is still in
 * elements of its dtype, and must cover whole operator elements. */
flocc_status flocc_op_create(flocc_comm *comm, const char *name, size_t element_size,
                             int commutative, flocc_op_fn function, void *context, flocc_op *op);

/* ---- Collectives ---- */

/* Returns once every rank has entered. */
flocc_status flocc_barrier(flocc_comm *comm);
/* Every rank gets the reduction of all ranks' send. In place: send == recv. */
flocc_status flocc_allreduce(const void *send, void *recv, size_t count, flocc_dtype dtype,
                             flocc_op op, flocc_comm *comm);
/* As allreduce, for the root alone; recv is ignored elsewhere. */
flocc_status flocc_reduce(const void *send, void *recv, size_t count, flocc_dtype dtype,
                          flocc_op op, int root, flocc_comm *comm);
/* Every rank gets the root's buffer. */
flocc_status flocc_broadcast(void *buffer, size_t count, flocc_dtype dtype, int root,
                             flocc_comm *comm);
/* Rank r gets the reduction over ranks 0..r. In place: send == recv. */
flocc_status flocc_scan(const void *send, void *recv, size_t count, flocc_dtype dtype, flocc_op op,
                        flocc_comm *comm);
/* Rank r gets the reduction over ranks 0..r-1; rank 0's recv is ignored. In place: send == recv. */
flocc_status flocc_exscan(const void *send, void *recv, size_t count, flocc_dtype dtype,
                          flocc_op op, flocc_comm *comm);

/* In the next five, count is one rank's block. */

/* Block r of every recv is rank r's send. In place: send == recv + rank*count. */
flocc_status flocc_allgather(const void *send, void *recv, size_t count, flocc_dtype dtype,
                             flocc_comm *comm);
/* Rank r gets the reduction of every send's block r. In place: recv == send + rank*count. */
flocc_status flocc_reduce_scatter(const void *send, void *recv, size_t count, flocc_dtype dtype,
                                  flocc_op op, flocc_comm *comm);
/* Block r of rank s's send becomes block s of rank r's recv. In place: send == recv. */
flocc_status flocc_alltoall(const void *send, void *recv, size_t count, flocc_dtype dtype,
                            flocc_comm *comm);
/* As allgather, for the root alone; recv is ignored elsewhere. */
flocc_status flocc_gather(const void *send, void *recv, size_t count, flocc_dtype dtype, int root,
                          flocc_comm *comm);
/* Rank r gets block r of the root's send, which is ignored elsewhere.
 * In place: recv == send + rank*count. */
flocc_status flocc_scatter(const void *send, void *recv, size_t count, flocc_dtype dtype, int root,
                           flocc_comm *comm);

/* The same with blocks of any size: block r has counts[r] elements and starts at displs[r]. The
 * arrays have flocc_size entries and are ignored where their buffer is. A sender and its receiver
 * that disagree about a count get FLOCC_ERR_MISMATCH. Blocks that are received must not overlap.
 * In place: the single block is this rank's own block of the other buffer; for alltoallv,
 * send == recv with equal counts and displacements. */

flocc_status flocc_allgatherv(const void *send, size_t send_count, void *recv,
                              const size_t *recv_counts, const size_t *recv_displs,
                              flocc_dtype dtype, flocc_comm *comm);
flocc_status flocc_reduce_scatterv(const void *send, const size_t *send_counts,
                                   const size_t *send_displs, void *recv, size_t recv_count,
                                   flocc_dtype dtype, flocc_op op, flocc_comm *comm);
flocc_status flocc_alltoallv(const void *send, const size_t *send_counts, const size_t *send_displs,
                             void *recv, const size_t *recv_counts, const size_t *recv_displs,
                             flocc_dtype dtype, flocc_comm *comm);
flocc_status flocc_gatherv(const void *send, size_t send_count, void *recv,
                           const size_t *recv_counts, const size_t *recv_displs, flocc_dtype dtype,
                           int root, flocc_comm *comm);
flocc_status flocc_scatterv(const void *send, const size_t *send_counts, const size_t *send_displs,
                            void *recv, size_t recv_count, flocc_dtype dtype, int root,
                            flocc_comm *comm);

/* ---- Point to point. Messages with one sender and tag arrive in order. ---- */

/* Sends to peer, which may be this rank, with a tag >= 0. Returns once the buffer may be reused,
 * which for a large message is after the peer has called its receive. */
flocc_status flocc_send(const void *buffer, size_t count, flocc_dtype dtype, int peer, int tag,
                        flocc_comm *comm);
/* Receives at most count elements; peer and tag may be FLOCC_ANY_SOURCE and FLOCC_ANY_TAG. A longer
 * message, or one of another dtype, is FLOCC_ERR_MISMATCH. message may be NULL. */
flocc_status flocc_recv(void *buffer, size_t count, flocc_dtype dtype, int peer, int tag,
                        flocc_comm *comm, flocc_message *message);
/* A send and a receive at once, so that a ring of them cannot deadlock. */
flocc_status flocc_sendrecv(const void *send, size_t send_count, int destination, int send_tag,
                            void *recv, size_t recv_count, int source, int recv_tag,
                            flocc_dtype dtype, flocc_comm *comm, flocc_message *message);
/* Waits for a message that a receive with this peer and tag would take, and describes it without
 * receiving it. Another thread's receive may then take it first. message and dtype may be NULL. */
flocc_status flocc_probe(int peer, int tag, flocc_comm *comm, flocc_message *message,
                         flocc_dtype *dtype);
/* Sets *found to 1 and acts as flocc_probe if such a message has come, else to 0. */
flocc_status flocc_iprobe(int peer, int tag, flocc_comm *comm, int *found, flocc_message *message,
                          flocc_dtype *dtype);

/* ---- Non-blocking variants ----
 * Each starts the operation above and returns a request, or fails and sets *request to NULL. The
 * buffers and count arrays belong to flocc until the request is done. Requests advance whenever a
 * thread tests or waits on anything that stems from the same flocc_init, and with [runtime]
 * progress_thread whenever a peer needs them to. */

flocc_status flocc_ibarrier(flocc_comm *comm, flocc_request **request);
flocc_status flocc_iallreduce(const void *send, void *recv, size_t count, flocc_dtype dtype,
                              flocc_op op, flocc_comm *comm, flocc_request **request);
flocc_status flocc_ireduce(const void *send, void *recv, size_t count, flocc_dtype dtype,
                           flocc_op op, int root, flocc_comm *comm, flocc_request **request);
flocc_status flocc_ibroadcast(void *buffer, size_t count, flocc_dtype dtype, int root,
                              flocc_comm *comm, flocc_request **request);
flocc_status flocc_iscan(const void *send, void *recv, size_t count, flocc_dtype dtype, flocc_op op,
                         flocc_comm *comm, flocc_request **request);
flocc_status flocc_iexscan(const void *send, void *recv, size_t count, flocc_dtype dtype,
                           flocc_op op, flocc_comm *comm, flocc_request **request);
flocc_status flocc_iallgather(const void *send, void *recv, size_t count, flocc_dtype dtype,
                              flocc_comm *comm, flocc_request **request);
flocc_status flocc_ireduce_scatter(const void *send, void *recv, size_t count, flocc_dtype dtype,
                                   flocc_op op, flocc_comm *comm, flocc_request **request);
flocc_status flocc_ialltoall(const void *send, void *recv, size_t count, flocc_dtype dtype,
                             flocc_comm *comm, flocc_request **request);
flocc_status flocc_igather(const void *send, void *recv, size_t count, flocc_dtype dtype, int root,
                           flocc_comm *comm, flocc_request **request);
flocc_status flocc_iscatter(const void *send, void *recv, size_t count, flocc_dtype dtype, int root,
                            flocc_comm *comm, flocc_request **request);
flocc_status flocc_iallgatherv(const void *send, size_t send_count, void *recv,
                               const size_t *recv_counts, const size_t *recv_displs,
                               flocc_dtype dtype, flocc_comm *comm, flocc_request **request);
flocc_status flocc_ireduce_scatterv(const void *send, const size_t *send_counts,
                                    const size_t *send_displs, void *recv, size_t recv_count,
                                    flocc_dtype dtype, flocc_op op, flocc_comm *comm,
                                    flocc_request **request);
flocc_status flocc_ialltoallv(const void *send, const size_t *send_counts,
                              const size_t *send_displs, void *recv, const size_t *recv_counts,
                              const size_t *recv_displs, flocc_dtype dtype, flocc_comm *comm,
                              flocc_request **request);
flocc_status flocc_igatherv(const void *send, size_t send_count, void *recv,
                            const size_t *recv_counts, const size_t *recv_displs, flocc_dtype dtype,
                            int root, flocc_comm *comm, flocc_request **request);
flocc_status flocc_iscatterv(const void *send, const size_t *send_counts, const size_t *send_displs,
                             void *recv, size_t recv_count, flocc_dtype dtype, int root,
                             flocc_comm *comm, flocc_request **request);
flocc_status flocc_isend(const void *buffer, size_t count, flocc_dtype dtype, int peer, int tag,
                         flocc_comm *comm, flocc_request **request);
flocc_status flocc_irecv(void *buffer, size_t count, flocc_dtype dtype, int peer, int tag,
                         flocc_comm *comm, flocc_request **request);
flocc_status flocc_isendrecv(const void *send, size_t send_count, int destination, int send_tag,
                             void *recv, size_t recv_count, int source, int recv_tag,
                             flocc_dtype dtype, flocc_comm *comm, flocc_request **request);

/* Waits for the request, releases it and returns its status. message may be NULL; it is filled for
 * a receive. */
flocc_status flocc_wait(flocc_request *request, flocc_message *message);
/* Never blocks. Sets *done to 1 and acts as flocc_wait if the request has ended, else to 0. */
flocc_status flocc_test(flocc_request *request, int *done, flocc_message *message);
/* Waits for and releases all requests, skipping NULL ones, and returns the first failure. messages
 * is NULL or has count entries. */
flocc_status flocc_waitall(flocc_request *const *requests, size_t count, flocc_message *messages);
/* Acts as flocc_wait on the first of the requests to end, sets *index to its place, also if it has
 * failed, and sets that entry to NULL. NULL entries are skipped; if all are, *index is count. The
 * requests stem from one flocc_init. */
flocc_status flocc_waitany(flocc_request **requests, size_t count, size_t *index,
                           flocc_message *message);
/* Never blocks. Sets *done to 1 and acts as flocc_waitany if that would return at once; else sets
 * *done to 0 and *index to count. */
flocc_status flocc_testany(flocc_request **requests, size_t count, size_t *index, int *done,
                           flocc_message *message);
/* For a request from flocc_irecv. If no message has matched it, sets *cancelled to 1 and ends it as
 * a receive from FLOCC_NULL_PEER; else sets it to 0, and the receive goes on. Either way the
 * request must still be released by a wait or test. cancelled may be NULL. */
flocc_status flocc_cancel(flocc_request *request, int *cancelled);

/* ---- Looking at a job ----
 * A report is a list of records, each a list of named values. Later versions add records and
 * fields; readers skip those they do not know. */

typedef enum { FLOCC_FIELD_TEXT, FLOCC_FIELD_NUMBER, FLOCC_FIELD_FLAG } flocc_field_type;
typedef struct {
  const char *name, *value; /* a number is in decimal, a flag is "true" or "false" */
  flocc_field_type type;
} flocc_field;
/* Gets one record, which is valid during the call. */
typedef void (*flocc_record_fn)(void *context, const char *kind, const flocc_field *fields,
                                size_t count);

/* This machine, and the settings that flocc_init would use with these options (NULL: none). */
flocc_status flocc_report_machine(const flocc_options *options, flocc_record_fn record,
                                  void *context);
/* The communicator's hierarchy, this rank's link to each peer, and its counters. Local. */
flocc_status flocc_report_comm(flocc_comm *comm, flocc_record_fn record, void *context);
/* What each rank is doing in the job that process pid, of this user, belongs to or launched. */
flocc_status flocc_report_job(int pid, flocc_record_fn record, void *context);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
