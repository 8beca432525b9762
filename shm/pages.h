/* Puts memory behind an extent of the arena's file, and takes it away. */
#pragma once

#include "shm/arena.h"

#define HUGE_PAGE (2 * MIB)

/* On failure, some pages may be backed. */
flocc_status pages_back(int fd, const struct extent *extent, const struct placement *placement);
void pages_drop(int fd, const struct extent *extent);
