/* A call's schedule: its phases, and how its data is cut. */
#pragma once

#include "shm/group.h"

/* Of all that a schedule depends on beside the call. Never 0. */
uint64_t schedule_digest(const struct group *group);

/* Below this many bytes, schedule_run has an allreduce exchange its data through the slots. */
size_t schedule_small_limit(const struct group *group);

/* Whether the call's buffers lie in memory, on a machine that then gains by interleaving. */
bool schedule_interleaves(const struct group *group, const struct call *call);

/* The bounce buffer that a call uses if some member lends it that many threads. With 1, the call
 * may be NULL. */
size_t schedule_bounce_bytes(const struct group *group, const struct call *call, size_t threads);

/* Fills in the run's phases and geometry, which depend only on what all members agree on. Returns
 * the offers (enum offer) that this member may make, if the run stages. */
unsigned schedule_run(struct group *group, const struct call *call, size_t threads);
/* A run that is one round, and moves nothing. */
void schedule_meeting(struct group *group, const struct call *call);
