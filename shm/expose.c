#include "shm/expose.h"

#include <errno.h>

#include "shm/phases.h"

/* Arena offsets and an address; 0 for what is not offered. */
struct offered {
  uint64_t send, recv, foreign_send;
  bool skips_own;
};
_Static_assert(sizeof(struct offered) <= SLOT_INLINE, "an offer travels with the flag");

/* In place, or with a short block of its own. */
static bool skips_own(const struct group *group) {
  const struct call *call = group->run.call;
  return copies_own_block(call->kind) &&
         (call->send == call->recv ||
          call->send == call->recv + block_offset(&call->recv_blocks, group->index) ||
          block_bytes(&call->recv_blocks, group->index) + CACHE_LINE < call->bytes);
}

void expose_offer(struct group *group, unsigned allowed) {
  const struct call *call = group->run.call;
  group->skips_own |= skips_own(group);
  struct offered offered = {.skips_own = group->skips_own};
  if (allowed & OFFER_SEND) {
    offered.send = arena_offset(group->host->arena, call->send);
  }
  if (allowed & OFFER_RECV) {
    offered.recv = arena_offset(group->host->arena, call->recv);
  }
  if (allowed & OFFER_FOREIGN_SEND && group->single_copy && !offered.send) {
    offered.foreign_send = (uintptr_t)call->send;
  }
  group->run.offers = (offered.send ? OFFER_SEND : 0) | (offered.recv ? OFFER_RECV : 0) |
                      (offered.foreign_send ? OFFER_FOREIGN_SEND : 0);
  memcpy(slot_of(group, group->index, group->round + 1)->tiny, &offered, sizeof offered);
}

static bool locate(struct arena *arena, uint64_t offset, const char **address) {
  *address = offset ? arena_at(arena, offset) : NULL;
  return !offset || *address;
}

flocc_status expose_accept_member(struct group *group, int member) {
  struct member *owner = &group->members[member];
  if (owner->offered_in != group->round) {
    struct offered offered;
    memcpy(&offered, slot_of(group, member, group->round)->tiny, sizeof offered);
    if (!locate(group->host->arena, offered.send, &owner->send) ||
        !locate(group->host->arena, offered.recv, &owner->recv)) {
      return error_last()->status;
    }
    owner->foreign_send = offered.foreign_send;
    group->skips_own |= offered.skips_own;
    owner->offered_in = group->round;
  }
  return FLOCC_OK;
}

flocc_status expose_accept(struct group *group) {
  group->run.exposed = group->run.offers != 0;
  for (int m = 0; m < group->size; m++) {
    if (m != group->index) {
      TRY(expose_accept_member(group, m));
      const struct member *member = &group->members[m];
      group->run.exposed |= member->send || member->recv || member->foreign_send;
    }
  }
  return FLOCC_OK;
}

void expose_read(struct group *group, int member, void *to, size_t offset, size_t bytes) {
  const struct member *owner = &group->members[member];
  const int number =
      host_read(group->host, owner->host_index, to, owner->foreign_send + offset, bytes);
  if (number == ESRCH) {
    group->run.state = RUN_STUCK; /* it is dying; the wait loop will say so once it has */
  } else if (number != 0) {
    error_system(number, "cannot read rank %d's buffer (try [shm] single_copy = false)",
                 owner->rank);
    group->run.state = RUN_BROKEN;
  }
}

flocc_status expose_verify_member(const struct group *group, int member) {
  const uint64_t abandoned = atomic_load(&group->members[member].control->abandoned);
  if (abandoned != 0 && abandoned <= group->round) {
    return error_set(FLOCC_ERR_ABORTED, "rank %d gave up the call while its buffer was being read",
                     group->members[member].rank);
  }
  return FLOCC_OK;
}

enum step expose_verify(const struct group *group) {
  atomic_thread_fence(memory_order_seq_cst); /* the reads of the buffers come first */
  for (int m = 0; m < group->size; m++) {
    if (expose_verify_member(group, m) != FLOCC_OK) {
      return STEP_FAILED;
    }
  }
  return STEP_DONE;
}
