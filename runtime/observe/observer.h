/* Counters and the trace. Both objects are NULL when off, and callers then skip them. */
#pragma once

#include "runtime/base/settings.h"

/* One flocc_init's trace file. The settings must outlive it. Closing NULL is allowed. */
struct trace;
flocc_status trace_open(const struct settings *settings, int rank, struct trace **trace);
void trace_close(struct trace *trace);

/* One communicator's counters. */
struct observer;
flocc_status observer_open(const struct settings *settings, struct trace *trace, uint64_t comm_id,
                           int size, struct observer **observer);
void observer_close(struct observer *observer);

/* What is counted: the values of enum collective, and then these. */
enum { OPERATION_SEND = COLLECTIVE_COUNT, OPERATION_RECV, OPERATION_SENDRECV, OPERATION_COUNT };

struct observation {
  int operation;
  uint64_t number; /* of the call; 0 for point to point */
  size_t bytes;    /* of this rank's larger buffer */
  int64_t start, end;
  int64_t waited;    /* with nothing to do */
  bool over_network; /* a peer that it needed is on another host */
  flocc_status status;
};

/* Any thread. */
void observer_record(struct observer *observer, const struct observation *observation);
/* For channel_open; NULL for a NULL observer. */
uint64_t *observer_sent_bytes(struct observer *observer);

/* "allreduce", "send" and so on. */
const char *operation_name(int operation);

/* Times are in nanoseconds. */
struct counter {
  uint64_t calls, failures, bytes, time, waited;
};
/* Any thread. Its fields may be one call apart. */
struct counter observer_counter(const struct observer *observer, int operation, bool over_network);
