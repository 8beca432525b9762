/* The one wait loop. While it waits for a request, it advances everything else in the world. All
 * but request_hand_out are called without the world's lock. */
#pragma once

#include "runtime/comm/request.h"

/* After transfers were cancelled: until no device reads their buffers, which takes at most 2 s. */
__attribute__((cold)) void world_await_release(struct world *world);
/* `handed_out`: it is the user's, and is released next. */
void request_await_end(struct flocc_request *request, bool handed_out);
/* One turn of that loop; true if the request has ended, and its buffers are released. */
bool request_test(struct flocc_request *request);
/* The same two for the first of several requests to end; its index, or `count` if none has. They
 * are of one world. Entries may be NULL, but not the first, whose communicator gives the wait hook.
 */
size_t request_await_any(struct flocc_request *const *requests, size_t count);
size_t request_test_any(struct flocc_request *const *requests, size_t count);
/* An ended request's status, with its sentence. Once for each request; message may be NULL. For one
 * that failed, this includes world_await_release. */
flocc_status request_conclude(struct flocc_request *request, flocc_message *message);
/* Awaits and concludes a request that lives on the caller's stack. */
flocc_status request_wait(struct flocc_request *request);

/* Gives a request from malloc or the pool to the user, for a wait or test to release. */
void request_hand_out(struct flocc_request *request, flocc_request **out);
