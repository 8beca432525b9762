/* Frames over TCP. The io_uring and plain-socket transports differ only in how a batch of transfers
 * enters the kernel, so either can talk to the other. */
#pragma once

#include "runtime/base/backend.h"

/* The transport is TRANSPORT_IO_URING, which fails where the kernel refuses it, or
 * TRANSPORT_SOCKET. An attach is never refused, and needs no card. */
flocc_status tcp_open(const struct backend_parts *parts, enum transport transport,
                      struct backend **backend);
