/* Large calls without staging. In a call's first round each member says which of its buffers the
 * others may read where they lie, so members are free to differ. Only reads cross between ranks,
 * and a closing round keeps a buffer's owner in the call until they are over. */
#pragma once

#include "runtime/base/step.h"
#include "shm/group.h"

enum offer {
  OFFER_SEND = 1,         /* in the arena */
  OFFER_RECV = 2,         /* in the arena: holds this member's slice of an allreduce */
  OFFER_FOREIGN_SEND = 4, /* in ordinary memory, through process_vm_readv */
};

/* Narrows `allowed` to what this member's buffers permit, and writes that for the coming round. */
void expose_offer(struct group *group, unsigned allowed);
/* After that round: fills in the members' buffers and run.exposed. */
flocc_status expose_accept(struct group *group);
/* Copies from a member's foreign send buffer. A failure is left in run.state. */
void expose_read(struct group *group, int member, void *to, size_t offset, size_t bytes);
/* After the closing round: fails if a member gave up, and so may have changed what was read. */
enum step expose_verify(const struct group *group);
