/* Chooses how a call runs. */
#pragma once

#include "shm/group.h"

/* Below this many bytes, plan_run has an allreduce exchange its data through the slots. */
size_t plan_small_limit(const struct group *group);

/* Fills in the run's phases and geometry, which depend only on what all members agree on. Returns
 * the offers (enum offer) that this member may make, if the run stages. */
unsigned plan_run(struct group *group, const struct call *call);
