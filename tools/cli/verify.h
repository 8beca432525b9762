/* Checking a collective's result. */
#pragma once

#include "tools/cli/workload.h"

/* Collective. Fills the input with a pattern that depends on the seed, calls the collective, and
 * dies naming the first wrong element of this rank's output. */
void trial_verify(const struct trial *trial, unsigned seed);
