/* The shared-memory links of a host whose ranks are all in this thread. */
#pragma once

#include "runtime/base/link.h"

struct shm_mesh;

struct shm_mesh *shm_mesh_open(int size);
/* After its links have been closed. */
void shm_mesh_close(struct shm_mesh *mesh);
struct link *shm_mesh_link(struct shm_mesh *mesh, int rank);
/* Whether any rank's bell has rung since the last call, which armed them all. */
bool shm_mesh_rung(struct shm_mesh *mesh);
