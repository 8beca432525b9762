/* Stands in for a thread that is asleep in flocc_wait, in a world with a progress thread. */
#pragma once

#include <flocc.h>
#include <stdbool.h>

void sleeper_begin(flocc_comm *comm);
/* Whether it would have been woken meanwhile. */
bool sleeper_end(flocc_comm *comm);
