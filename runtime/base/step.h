/* Resumable operations: a step does what it can and never waits. */
#pragma once

/* After STEP_FAILED, error_last() says why. */
enum step { STEP_DONE, STEP_AGAIN, STEP_FAILED };

/* A step function that reads as straight-line code. `point` is an int in the operation's state, 0
 * at first; locals do not survive an AWAIT.
 *
 *   RESUME(op->point) {
 *     AWAIT(op->point, shm_step(&op->local));
 *   }
 *   return STEP_DONE;
 */
#define RESUME(point) \
  switch (point)      \
  case 0:

#define AWAIT(point, call)            \
  do {                                \
    (point) = __LINE__;               \
    __attribute__((fallthrough));     \
    case __LINE__: {                  \
      const enum step awaited = call; \
      if (awaited != STEP_DONE) {     \
        return awaited;               \
      }                               \
    }                                 \
  } while (0)
