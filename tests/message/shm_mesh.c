#include "tests/message/shm_mesh.h"

#include <err.h>
#include <stdlib.h>

#include "shm/link/link.h"

struct shm_mesh {
  int size;
  struct host_peer peers[HOST_RANK_LIMIT];
  struct host hosts[HOST_RANK_LIMIT];
  struct link *links[HOST_RANK_LIMIT];
};

static void check(flocc_status status) {
  if (status != FLOCC_OK) {
    errx(1, "%s", flocc_last_error());
  }
}

struct shm_mesh *shm_mesh_open(int size) {
  static const struct placement anywhere = {.numa_node = -1, .policy = NUMA_POLICY_OFF};
  struct shm_mesh *mesh = calloc(1, sizeof *mesh);
  struct arena *arena = NULL;
  check(arena_create(&arena));
  mesh->size = size;
  for (int rank = 0; rank < size; rank++) {
    struct extent own;
    check(arena_reserve(arena, sizeof(struct host_rank), &anywhere, &own));
    mesh->peers[rank] = (struct host_peer){.rank = rank, .shared = (struct host_rank *)own.address};
    mesh->hosts[rank] = (struct host){
        .arena = arena, .placement = anywhere, .index = rank, .size = size, .peers = mesh->peers};
  }
  for (int rank = 0; rank < size; rank++) {
    check(shm_link_open(&mesh->hosts[rank], &mesh->links[rank]));
  }
  return mesh;
}

void shm_mesh_close(struct shm_mesh *mesh) {
  arena_release(mesh->hosts[0].arena);
  free(mesh);
}

struct link *shm_mesh_link(struct shm_mesh *mesh, int rank) {
  return mesh->links[rank];
}

bool shm_mesh_rung(struct shm_mesh *mesh) {
  bool rung = false;
  for (int rank = 0; rank < mesh->size; rank++) {
    struct bell *bell = &mesh->peers[rank].shared->bell;
    rung |= atomic_load(&bell->state) % 2 == 0;
    bell_arm(bell);
  }
  return rung;
}
