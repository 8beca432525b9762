/* Takes a scheduled run through its phases and rounds. */
#include "shm/collective.h"

#include "shm/phases.h"
#include "shm/schedule.h"

/* Runs phases up to the next round; false if there is none left. */
static bool work(struct group *group) {
  struct run *run = &group->run;
  (*run->next++)(group);
  if (*run->next) {
    return true;
  }
  if (run->start == 0) {
    return false;
  }
  run->start -= run->slice_size;
  run->phases[0](group);
  run->next = &run->phases[1];
  return true;
}

/* A member's own block needs no peer, and is copied while the flags travel. */
static void enter_chunk(struct group *group) {
  round_enter(group, &group->run.call->signature);
  if (group->run.end > 0 && group->run.state != RUN_CLOSING) {
    copy_own(group);
  }
}

static void begin(struct group *group, unsigned offers) {
  struct run *run = &group->run;
  run->state = RUN_WORKING;
  if (run->bounce == BOUNCE_STAGING) {
    group->unstaged_rounds += group->round - group->staged_round;
    expose_offer(group, offers);
    run->state = RUN_OPENING;
  }
  if (!run->phases) {
    flow_begin(group);
    round_enter(group, &run->call->signature);
    return;
  }
  run->next = run->phases;
  if (work(group)) {
    enter_chunk(group);
  } else {
    run->state = RUN_IDLE;
  }
}

/* A round before the call's own, in which each member's flag carries a number. */
static void enter_with_number(struct group *group, enum state state, size_t number) {
  memcpy(slot_of(group, group->index, group->round + 1)->tiny, &number, sizeof number);
  group->run.state = state;
  round_enter(group, &group->run.call->signature);
}

static size_t largest_number(const struct group *group, size_t own) {
  size_t largest = own;
  for (int m = 0; m < group->size; m++) {
    if (m != group->index) {
      size_t number = 0;
      memcpy(&number, slot_of(group, m, group->round)->tiny, sizeof number);
      largest = size_max(largest, number);
    }
  }
  return largest;
}

static bool staging_has_grown(const struct group *group) {
  return group->bounce_bytes > schedule_bounce_bytes(group, NULL, 1);
}

/* Directly after a round that used no staging memory, which has ended all earlier calls' reads. */
static void resize_staging(struct group *group, size_t bounce_bytes) {
  control_detach(group->host, group->control, ATTACHMENT_STAGING);
  group->bounce_bytes = bounce_bytes;
  group->staged = false;
}

static flocc_status start(struct group *group, const struct call *call, size_t threads) {
  const unsigned offers = schedule_run(group, call, threads);
  if (group->run.bounce == BOUNCE_STAGING && !group->staged) {
    /* All members get here in the same call; a round tells them whether the rest are ready. */
    const flocc_status status = group_reserve_staging(group);
    if (status != FLOCC_OK && !staging_has_grown(group)) {
      return status;
    }
    enter_with_number(group, RUN_WARMING, status != FLOCC_OK);
  } else {
    begin(group, offers);
  }
  return FLOCC_OK;
}

/* Whether a member has lent threads to an earlier call. The first to do so notes the round that it
 * is about to enter. A member that has ended that round sees the note, and one that has not ignores
 * it, so all answer alike in the same call. */
static bool lending_is_known(const struct group *group) {
  _Atomic uint64_t *since = &group->members[0].control->lent_since;
  const uint64_t round = atomic_load(since);
  if (round == 0 && workers_ready(&group->workers)) {
    atomic_compare_exchange_strong(since, &(uint64_t){0}, group->round + 1);
  }
  return round != 0 && round <= group->round;
}

/* From then on, a large call first spends a round on how many threads each member brings to it. */
static void poll_threads(struct group *group, const struct call *call) {
  const bool lends = workers_ready(&group->workers) && !call->reducer.user;
  const size_t threads = lends ? (size_t)group->workers.threads : 1;
  schedule_run(group, call, threads);
  enter_with_number(group, RUN_POLLING, threads);
}

static flocc_status start_polled(struct group *group) {
  const struct call *call = group->run.call;
  const size_t most = largest_number(group, group->run.threads);
  const size_t bounce_bytes = schedule_bounce_bytes(group, call, most);
  if (bounce_bytes > group->bounce_bytes) {
    resize_staging(group, bounce_bytes);
  }
  return start(group, call, most);
}

flocc_status shm_start(struct group *group, const struct call *call) {
  if (group->ahead.enabled && ahead_suits(group, call)) {
    ahead_start(group, call);
    return FLOCC_OK;
  }
  if (call->bytes > SLOT_PAYLOAD && group->size > 1 && lending_is_known(group) &&
      call->bytes >= WORKERS_MIN_BYTES) {
    poll_threads(group, call);
    return FLOCC_OK;
  }
  return start(group, call, 1);
}

void shm_adopt(struct group *group, const struct call *call) {
  if (call->uneven) {
    schedule_meeting(group, call);
  } else {
    schedule_run(group, call, 1);
  }
  group->run.next = &group->run.phases[1];
  group->run.state = RUN_WORKING;
}

static flocc_status map_staging(struct group *group) {
  group->single_copy = true;
  for (int m = 0; m < group->size; m++) {
    struct member *member = &group->members[m];
    member->staging =
        arena_at(group->host->arena, atomic_load(&member->control->attached[ATTACHMENT_STAGING]));
    if (!member->staging) {
      return error_last()->status;
    }
    group->single_copy &= atomic_load(&group->host->peers[member->host_index].shared->reads_peers);
  }
  group->staged = true;
  return FLOCC_OK;
}

static flocc_status start_warmed(struct group *group) {
  const struct run *run = &group->run;
  const bool has_none = !group->control->attachments[ATTACHMENT_STAGING].address;
  if (staging_has_grown(group) && largest_number(group, has_none)) {
    /* The usual size will do. The poll's round lets all give back before any reserves again. */
    group->short_of_memory = true;
    resize_staging(group, schedule_bounce_bytes(group, NULL, 1));
    poll_threads(group, run->call);
    return FLOCC_OK;
  }
  TRY(map_staging(group));
  /* The round may have made lent threads known. */
  return run->threads > 1 ? start(group, run->call, run->threads) : shm_start(group, run->call);
}

/* What follows the end of a round. */
static enum step after_round(struct group *group) {
  struct run *run = &group->run;
  if (run->state == RUN_RENEWING) {
    ahead_start(group, run->call);
    return ahead_step(group);
  }
  if (run->state == RUN_POLLING || run->state == RUN_WARMING) {
    const flocc_status status =
        run->state == RUN_POLLING ? start_polled(group) : start_warmed(group);
    return status == FLOCC_OK ? STEP_AGAIN : STEP_FAILED;
  }
  if (!run->phases) {
    run->state = RUN_FLOWING;
    group->stages_run++; /* the round's end is progress, even if no stage can run yet */
    return flow_step(group);
  }
  if (run->bounce == BOUNCE_STAGING) {
    group->staged_round = group->round;
  }
  if (run->state == RUN_CLOSING) {
    return expose_verify(group);
  }
  if (run->state == RUN_OPENING && expose_accept(group) != FLOCC_OK) {
    return STEP_FAILED;
  }
  run->state = RUN_WORKING;
  const bool more = work(group);
  if (run->state != RUN_WORKING) {
    return run->state == RUN_STUCK ? STEP_AGAIN : STEP_FAILED;
  }
  if (!more && !run->exposed) {
    return STEP_DONE;
  }
  run->state = more ? RUN_WORKING : RUN_CLOSING;
  enter_chunk(group);
  return STEP_AGAIN;
}

enum step shm_step(struct group *group) {
  struct run *run = &group->run;
  if (run->state == RUN_IDLE) {
    return STEP_DONE;
  }
  enum step step = STEP_AGAIN;
  if (run->state == RUN_FLOWING) {
    step = flow_step(group);
  } else if (run->state == RUN_AHEAD) {
    step = ahead_step(group);
  } else if (run->state != RUN_STUCK) {
    step = round_step(group, &run->call->signature);
    step = step == STEP_DONE ? after_round(group) : step;
  }
  if (step == STEP_DONE) {
    run->state = RUN_IDLE;
  }
  return step;
}
