/* The RDMA transport: reliable queue pairs on InfiniBand and RoCE. */
#pragma once

#include "runtime/base/backend.h"

/* Opens the best port. A failure says why this rank cannot use RDMA. */
flocc_status verbs_open(const struct backend_parts *parts, struct backend_card *mine,
                        struct backend **backend);
/* Whether both ranks have a port, on fabrics that might be the same one. Pure and symmetric. */
bool verbs_compatible(const struct backend_card *a, const struct backend_card *b);
