#include <errno.h>
#include <stdlib.h>

#include "runtime/api/arguments.h"
#include "runtime/api/lifetime.h"
#include "runtime/progress/operation.h"

struct wish {
  int32_t color, key;
  int64_t rank;     /* in the parent */
  uint64_t control; /* 0 if the rank could not reserve one */
};

static int compare_wishes(const void *left, const void *right) {
  const struct wish *a = left;
  const struct wish *b = right;
  if (a->key != b->key) {
    return a->key < b->key ? -1 : 1;
  }
  return a->rank < b->rank ? -1 : 1;
}

/* Takes over the control block. Makes nothing if a member has no control block: that rank reports
 * it. */
static flocc_status make_part(flocc_comm *comm, struct wish *wishes, struct control_block **control,
                              flocc_comm **part) {
  const int color = wishes[comm->rank].color;
  int size = 0;
  for (int rank = 0; rank < comm->size; rank++) {
    if (wishes[rank].color == color && !wishes[rank].control) {
      control_mark_unused(*control);
      return FLOCC_OK;
    }
    if (wishes[rank].color == color) {
      wishes[size++] = wishes[rank];
    }
  }
  qsort(wishes, (size_t)size, sizeof *wishes, compare_wishes);

  uint64_t *controls = calloc((size_t)comm->size, sizeof(uint64_t) + sizeof(int));
  if (!controls) {
    return error_system(ENOMEM, "cannot allocate a list of %d ranks", size);
  }
  int *members = (int *)(controls + size);
  for (int rank = 0; rank < size; rank++) {
    controls[rank] = wishes[rank].control;
    members[rank] = comm->members[wishes[rank].rank];
  }
  const uint64_t id = hash_mix(hash_mix(comm->id, comm->calls), (uint64_t)color);
  const flocc_status status =
      comm_create(comm->world, comm, id, members, controls, size, *control, part);
  *control = NULL;
  free(controls);
  return status;
}

static flocc_status exchange_and_make(flocc_comm *comm, enum collective collective,
                                      struct wish *wishes, struct control_block **control,
                                      flocc_comm **part) {
  const struct signature signature = {comm->calls, 0, collective};
  struct wish *own = &wishes[comm->rank];
  flocc_status mine = FLOCC_OK;
  if (own->color >= 0) {
    world_lock(comm->world);
    mine = control_reserve(&comm->world->host, control);
    world_unlock(comm->world);
    own->control = mine == FLOCC_OK ? (*control)->extent.offset : 0;
  }
  const struct failure no_control = *error_last();
  const struct call call = call_regular(COLLECTIVE_ALLGATHER, &signature, own, wishes, sizeof *own);
  TRY(operation_run(comm, &call, OPERATION_CONTINUES | OPERATION_UNOBSERVED));
  if (mine != FLOCC_OK) {
    error_restore(&no_control);
  } else if (own->color >= 0) {
    mine = make_part(comm, wishes, control, part);
  }
  return operation_agree(comm, &signature, mine);
}

static flocc_status split(flocc_comm *comm, enum collective collective, int color, int key,
                          flocc_comm **part) {
  if (part) {
    *part = NULL;
  }
  TRY(comm_check(comm));
  if (!part) {
    record_refusal(FLOCC_ERR_ARGUMENT, collective, "part is NULL");
    return operation_reject(comm);
  }
  struct wish *wishes = calloc((size_t)comm->size, sizeof *wishes);
  if (!wishes) {
    error_system(ENOMEM, "split: cannot allocate a list of %d ranks", comm->size);
    return operation_reject(comm);
  }
  if (collective == COLLECTIVE_SPLIT_BY_HOST) {
    color = comm->world->host.peers[0].rank;
  }
  comm->calls++;
  wishes[comm->rank] = (struct wish){color, key, comm->rank, 0};
  struct control_block *control = NULL;
  const flocc_status status = exchange_and_make(comm, collective, wishes, &control, part);
  free(wishes);
  if (control) {
    world_lock(comm->world);
    control_retire(&comm->world->host, control);
    world_unlock(comm->world);
  }
  if (status != FLOCC_OK) {
    comm_discard(part);
    error_on_rank(comm->rank);
  }
  return status;
}

flocc_status flocc_split(flocc_comm *comm, int color, int key, flocc_comm **part) {
  return split(comm, COLLECTIVE_SPLIT, color, key, part);
}

flocc_status flocc_split_by_host(flocc_comm *comm, int key, flocc_comm **part) {
  return split(comm, COLLECTIVE_SPLIT_BY_HOST, 0, key, part);
}
