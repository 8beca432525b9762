/* flocc_send, flocc_recv, flocc_sendrecv and their non-blocking variants. Each tries the
 * messenger's fast path, and leaves all else to calls.c, which also explains bad arguments. */
#include "runtime/message/fast.h"

#include "runtime/p2p/exchange.h"
#include "runtime/progress/progress.h"
#include "runtime/progress/thread.h"

#define FLATTEN __attribute__((flatten, hot))

enum { FAST_SPINS = 128 };

/* How often a wait looks at one ring alone. It holds the lock meanwhile, for a few microseconds. */
static inline int fast_spins(const struct world *world) {
  return world_spins(world) && !world->busy ? FAST_SPINS : 0;
}

/* Once in a while, so that a run of fast waits does not starve other requests and senders. */
ALWAYS_INLINE void serve_others(struct world *world) {
  if (__builtin_expect(!may_wait_fast(world), false)) {
    messenger_skip_busy_rings(world->messenger);
    progress_once(world);
  }
}

/* Whether the call is right, and names a rank of a healthy communicator that nobody observes. */
ALWAYS_INLINE bool is_plain(const flocc_comm *comm, const void *buffer, size_t count,
                            flocc_dtype dtype, int peer) {
  return comm && comm->world->generation == fork_generation && !comm->observer &&
         !comm_alarmed(comm) && (unsigned)peer < (unsigned)comm->size &&
         (unsigned)dtype < DTYPE_COUNT && count <= UINT32_MAX && buffer;
}

ALWAYS_INLINE struct user_message message_of(const void *buffer, size_t count, flocc_dtype dtype,
                                             int peer, int tag) {
  return (struct user_message){(void *)buffer, count * dtype_size(dtype), dtype, peer, tag};
}

ALWAYS_INLINE bool receive_now(flocc_comm *comm, struct user_message receive,
                               flocc_message *message) {
  serve_others(comm->world);
  if (!channel_receive_now(comm->channel, &receive, fast_spins(comm->world))) {
    return false;
  }
  if (message) {
    *message =
        (flocc_message){receive.rank, receive.tag, elements_in(receive.bytes, receive.dtype)};
  }
  return true;
}

/* The pool's next request, or NULL. It stays there until hand_out. */
ALWAYS_INLINE struct exchange *spare_exchange(const struct world *world) {
  return world->pool.count > 0 ? world->pool.spares[world->pool.count - 1] : NULL;
}

ALWAYS_INLINE void hand_out(struct exchange *exchange, int operation, enum outcome outcome,
                            flocc_comm *comm, flocc_request **request) {
  struct world *world = comm->world;
  exchange->request = exchange_blank;
  exchange->request.comm = comm;
  exchange->request.observation.operation = operation;
  atomic_store_explicit(&exchange->request.outcome, outcome, memory_order_relaxed);
  *request = &exchange->request;
  world->pool.count--;
  world->requests++;
  comm->references++;
  if (world->progress_thread) {
    progress_thread_nudge(world);
  }
}

/* Out of line and cold, so that the compiler arranges each call for its fast path. */
#define GENERAL __attribute__((noinline, cold)) static

GENERAL flocc_status send_generally(const void *buffer, size_t count, flocc_dtype dtype, int peer,
                                    int tag, flocc_comm *comm) {
  struct arguments arguments;
  arguments_fill(&arguments, SEND, buffer, count, dtype, peer, tag);
  return exchange_run(&arguments, false, comm, NULL);
}

GENERAL flocc_status receive_generally(void *buffer, size_t count, flocc_dtype dtype, int peer,
                                       int tag, flocc_comm *comm, flocc_message *message) {
  struct arguments arguments;
  arguments_fill(&arguments, RECEIVE, buffer, count, dtype, peer, tag);
  return exchange_run(&arguments, false, comm, message);
}

GENERAL flocc_status launch_generally(const void *buffer, size_t count, flocc_dtype dtype, int peer,
                                      int tag, flocc_comm *comm, flocc_request **request,
                                      enum direction direction) {
  struct arguments arguments;
  arguments_fill(&arguments, direction, buffer, count, dtype, peer, tag);
  return exchange_launch(&arguments, comm, request);
}

FLATTEN flocc_status flocc_send(const void *buffer, size_t count, flocc_dtype dtype, int peer,
                                int tag, flocc_comm *comm) {
  if (is_plain(comm, buffer, count, dtype, peer) && tag >= 0 && world_try_lock(comm->world)) {
    const struct user_message send = message_of(buffer, count, dtype, peer, tag);
    const bool done = channel_send_now(comm->channel, &send);
    world_unlock(comm->world);
    if (done) {
      return FLOCC_OK;
    }
  }
  return send_generally(buffer, count, dtype, peer, tag, comm);
}

FLATTEN flocc_status flocc_recv(void *buffer, size_t count, flocc_dtype dtype, int peer, int tag,
                                flocc_comm *comm, flocc_message *message) {
  if (is_plain(comm, buffer, count, dtype, peer) && tag >= FLOCC_ANY_TAG &&
      world_try_lock(comm->world)) {
    const bool done = receive_now(comm, message_of(buffer, count, dtype, peer, tag), message);
    world_unlock(comm->world);
    if (done) {
      return FLOCC_OK;
    }
  }
  return receive_generally(buffer, count, dtype, peer, tag, comm, message);
}

FLATTEN flocc_status flocc_isend(const void *buffer, size_t count, flocc_dtype dtype, int peer,
                                 int tag, flocc_comm *comm, flocc_request **request) {
  if (is_plain(comm, buffer, count, dtype, peer) && tag >= 0 && request &&
      world_try_lock(comm->world)) {
    const struct user_message send = message_of(buffer, count, dtype, peer, tag);
    struct exchange *exchange = spare_exchange(comm->world);
    const bool done = exchange && channel_send_now(comm->channel, &send);
    if (done) {
      hand_out(exchange, OPERATION_SEND, OUTCOME_SUCCEEDED, comm, request);
    }
    world_unlock(comm->world);
    if (done) {
      return FLOCC_OK;
    }
  }
  return launch_generally(buffer, count, dtype, peer, tag, comm, request, SEND);
}

FLATTEN flocc_status flocc_irecv(void *buffer, size_t count, flocc_dtype dtype, int peer, int tag,
                                 flocc_comm *comm, flocc_request **request) {
  if (is_plain(comm, buffer, count, dtype, peer) && tag >= 0 && request &&
      world_try_lock(comm->world)) {
    const struct user_message receive = message_of(buffer, count, dtype, peer, tag);
    struct exchange *exchange = spare_exchange(comm->world);
    const bool done =
        exchange && channel_post_now(comm->channel, &receive, &exchange->transfers[RECEIVE]);
    if (done) {
      arguments_fill(&exchange->arguments, RECEIVE, buffer, count, dtype, peer, tag);
      transfer_make_null(&exchange->transfers[SEND]);
      hand_out(exchange, OPERATION_RECV, OUTCOME_RUNNING, comm, request);
    }
    world_unlock(comm->world);
    if (done) {
      return FLOCC_OK;
    }
  }
  return launch_generally(buffer, count, dtype, peer, tag, comm, request, RECEIVE);
}

#define SENDRECV_ARGUMENTS                                                        \
  (&(struct arguments){"sendrecv",                                                \
                       OPERATION_SENDRECV,                                        \
                       dtype,                                                     \
                       {[SEND] = {true, send, send_count, destination, send_tag}, \
                        [RECEIVE] = {true, recv, recv_count, source, recv_tag}}})

FLATTEN flocc_status flocc_sendrecv(const void *send, size_t send_count, int destination,
                                    int send_tag, void *recv, size_t recv_count, int source,
                                    int recv_tag, flocc_dtype dtype, flocc_comm *comm,
                                    flocc_message *message) {
  bool sent = false;
  if (is_plain(comm, send, send_count, dtype, destination) && send_tag >= 0 &&
      is_plain(comm, recv, recv_count, dtype, source) && recv_tag >= FLOCC_ANY_TAG &&
      !overlap(send, send_count * dtype_size(dtype), recv, recv_count * dtype_size(dtype)) &&
      world_try_lock(comm->world)) {
    const struct user_message out = message_of(send, send_count, dtype, destination, send_tag);
    const struct user_message in = message_of(recv, recv_count, dtype, source, recv_tag);
    sent = channel_send_now(comm->channel, &out);
    const bool done = sent && receive_now(comm, in, message);
    world_unlock(comm->world);
    if (done) {
      return FLOCC_OK;
    }
  }
  return exchange_run(SENDRECV_ARGUMENTS, sent, comm, message);
}

flocc_status flocc_isendrecv(const void *send, size_t send_count, int destination, int send_tag,
                             void *recv, size_t recv_count, int source, int recv_tag,
                             flocc_dtype dtype, flocc_comm *comm, flocc_request **request) {
  return exchange_launch(SENDRECV_ARGUMENTS, comm, request);
}

ALWAYS_INLINE bool succeeds_now(struct exchange *exchange, struct world *world) {
  const enum outcome outcome = request_outcome(&exchange->request);
  if (outcome != OUTCOME_RUNNING) {
    return outcome == OUTCOME_SUCCEEDED;
  }
  struct transfer *receive = &exchange->transfers[RECEIVE];
  if (exchange_is_pending(exchange, SEND) || world_lock_is_wanted(world)) {
    return false;
  }
  if (receive->state == TRANSFER_POSTED) {
    transfer_receive_now(receive, fast_spins(world));
  }
  return receive->state == TRANSFER_DONE;
}

FLATTEN size_t exchanges_finish_now(flocc_request *const *requests, size_t count,
                                    flocc_message *messages) {
  struct world *world = requests[0]->comm->world;
  if (world->generation != fork_generation || !world_try_lock(world)) {
    return 0;
  }
  serve_others(world);
  size_t done = 0;
  for (; done < count; done++) {
    flocc_request *request = requests[done];
    if (!request || request->kind != &exchange_kind) {
      break;
    }
    flocc_comm *comm = request->comm;
    if (comm->world != world || comm->observer || comm->references == 1 || request->stalled_since ||
        !succeeds_now((struct exchange *)request, world)) {
      break;
    }
    if (messages) {
      exchange_fill_message((struct exchange *)request);
      messages[done] = request->message;
    }
    comm->references--;
    world->requests--;
    request_pool_give(&world->pool, request);
  }
  world_unlock(world);
  return done;
}
