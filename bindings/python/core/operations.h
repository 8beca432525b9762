/* The operations, with their Python parameters and the layout of their buffers. */
#pragma once

#include <stdbool.h>

enum parameter {
  END,
  SEND,
  RECV,
  BUFFER,
  OP,
  ROOT,
  SEND_COUNTS,
  SEND_DISPLS,
  RECV_COUNTS,
  RECV_DISPLS,
  PEER,
  TAG,
  DESTINATION,
  SEND_TAG,
  SOURCE,
  RECV_TAG,
  PARAMETER_COUNT
};

/* What a buffer holds; AT_ROOT is added where only the root has it. */
enum side { UNUSED = 0, SINGLE = 1, BLOCKS = 2, UNEVEN = 4, AT_ROOT = 8 };

/* X(name, send side, recv side, number of required parameters, parameters...) */
#define OPERATIONS(X)                                                                             \
  X(barrier, UNUSED, UNUSED, 0, END)                                                              \
  X(allreduce, SINGLE, SINGLE, 1, SEND, RECV, OP)                                                 \
  X(reduce, SINGLE, SINGLE | AT_ROOT, 1, SEND, RECV, OP, ROOT)                                    \
  X(broadcast, UNUSED, SINGLE, 1, BUFFER, ROOT)                                                   \
  X(scan, SINGLE, SINGLE, 1, SEND, RECV, OP)                                                      \
  X(exscan, SINGLE, SINGLE, 1, SEND, RECV, OP)                                                    \
  X(allgather, SINGLE, BLOCKS, 2, SEND, RECV)                                                     \
  X(reduce_scatter, BLOCKS, SINGLE, 2, SEND, RECV, OP)                                            \
  X(alltoall, BLOCKS, BLOCKS, 1, SEND, RECV)                                                      \
  X(gather, SINGLE, BLOCKS | AT_ROOT, 2, SEND, RECV, ROOT)                                        \
  X(scatter, BLOCKS | AT_ROOT, SINGLE, 2, SEND, RECV, ROOT)                                       \
  X(allgatherv, SINGLE, UNEVEN, 3, SEND, RECV, RECV_COUNTS, RECV_DISPLS)                          \
  X(reduce_scatterv, UNEVEN, SINGLE, 3, SEND, RECV, SEND_COUNTS, OP, SEND_DISPLS)                 \
  X(alltoallv, UNEVEN, UNEVEN, 4, SEND, RECV, SEND_COUNTS, RECV_COUNTS, SEND_DISPLS, RECV_DISPLS) \
  X(gatherv, SINGLE, UNEVEN | AT_ROOT, 3, SEND, RECV, RECV_COUNTS, ROOT, RECV_DISPLS)             \
  X(scatterv, UNEVEN | AT_ROOT, SINGLE, 3, SEND, RECV, SEND_COUNTS, ROOT, SEND_DISPLS)            \
  X(send, SINGLE, UNUSED, 2, BUFFER, PEER, TAG)                                                   \
  X(recv, UNUSED, SINGLE, 1, BUFFER, PEER, TAG)                                                   \
  X(sendrecv, SINGLE, SINGLE, 3, SEND, DESTINATION, RECV, SOURCE, SEND_TAG, RECV_TAG)

#define KIND(name, ...) KIND_##name,
enum kind { OPERATIONS(KIND) };
#undef KIND

static inline bool is_collective(enum kind kind) { return kind < KIND_send; }
