#pragma once

#include <flocc.h>

/* How often the ranks of this host have waited for each other: once a chunk and phase. */
uint64_t rounds_so_far(const flocc_comm *comm);
/* Makes this rank behave as on an Intel server with a core for each rank. All ranks must call it.
 */
void assume_fast_snoops(flocc_comm *comm);
