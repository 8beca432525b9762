#include "runtime/observe/observer.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/observe/trace.h"

struct tally {
  _Atomic uint64_t calls, failures, bytes, time, waited;
};

struct observer {
  struct trace *trace;
  uint64_t comm_id;
  struct tally tallies[OPERATION_COUNT][2]; /* by over_network */
  uint64_t sent_bytes[];                    /* by rank */
};

flocc_status observer_open(const struct settings *settings, struct trace *trace, uint64_t comm_id,
                           int size, struct observer **observer) {
  *observer = NULL;
  if (!settings->log.counters && !trace) {
    return FLOCC_OK;
  }
  *observer = calloc(1, sizeof **observer + (size_t)size * sizeof(uint64_t));
  if (!*observer) {
    return error_set(FLOCC_ERR_NO_MEMORY, "no memory for the counters of %d ranks", size);
  }
  (*observer)->trace = trace;
  (*observer)->comm_id = comm_id;
  return FLOCC_OK;
}

void observer_close(struct observer *observer) { free(observer); }

static void add(_Atomic uint64_t *total, uint64_t amount) {
  if (amount > 0) {
    atomic_fetch_add_explicit(total, amount, memory_order_relaxed);
  }
}

void observer_record(struct observer *observer, const struct observation *observation) {
  struct tally *tally = &observer->tallies[observation->operation][observation->over_network];
  const bool failed = observation->status != FLOCC_OK;
  add(&tally->calls, 1);
  add(&tally->failures, failed);
  add(&tally->bytes, failed ? 0 : observation->bytes);
  add(&tally->time, (uint64_t)(observation->end - observation->start));
  add(&tally->waited, (uint64_t)observation->waited);
  if (observer->trace) {
    trace_record(observer->trace, observer->comm_id, observation);
  }
}

uint64_t *observer_sent_bytes(struct observer *observer) {
  return observer ? observer->sent_bytes : NULL;
}

const char *operation_name(int operation) {
  static const char *const others[] = {"send", "recv", "sendrecv"};
  return operation < OPERATION_SEND ? collective_name((enum collective)operation)
                                    : others[operation - OPERATION_SEND];
}

struct counter observer_counter(const struct observer *observer, int operation, bool over_network) {
  const struct tally *tally = &observer->tallies[operation][over_network];
  return (struct counter){tally->calls, tally->failures, tally->bytes, tally->time, tally->waited};
}
