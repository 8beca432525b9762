/* Collectives among the members of a group, one at a time. Each has at least one round in which
 * every member waits for every other and compares signatures, unless it runs ahead (shm/ahead.h).
 */
#pragma once

#include "runtime/base/call.h"
#include "runtime/base/step.h"

struct group;

/* The call's root and blocks count the group's members. It must stay in place until the call ends.
 * The first call too large for a slot reserves staging memory, which may fail. */
flocc_status shm_start(struct group *group, const struct call *call);
/* In place of shm_start, for a call that small_enter or uneven_enter has begun. */
void shm_adopt(struct group *group, const struct call *call);
enum step shm_step(struct group *group);
