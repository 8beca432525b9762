/* flocc_report_job: what each rank is doing, and which ranks hold the others up. */
#include <stdlib.h>

#include "runtime/base/clock.h"
#include "runtime/report/record.h"
#include "runtime/report/snapshot.h"

static bool is_in_call(const struct seat_view *seat) {
  const struct standing *standing = &seat->standing;
  return standing->entered.number > standing->completed &&
         standing->entered.number > standing->rejected_to && seat->failure.status == FLOCC_OK;
}

static bool is_waiting(const struct rank_view *rank) {
  return rank->waiting_since != 0 && !rank->finished && rank->life != LIFE_DEAD;
}

/* The seat that says most about a rank: one in a call, else a failed one, else the busiest. */
static const struct seat_view *telling_seat(const struct snapshot *snapshot, int index) {
  const struct seat_view *best = NULL;
  uint64_t best_weight = 0;
  for (size_t i = 0; i < snapshot->seat_count; i++) {
    const struct seat_view *seat = &snapshot->seats[i];
    const uint64_t weight = (uint64_t)is_in_call(seat) << 63 |
                            (uint64_t)(seat->failure.status != FLOCC_OK) << 62 |
                            seat->standing.entered.number;
    if (seat->index == index && (!best || weight > best_weight)) {
      best = seat;
      best_weight = weight;
    }
  }
  return best;
}

static const char *state_of(const struct rank_view *rank, const struct seat_view *seat) {
  if (rank->finished) {
    return "finished";
  }
  if (rank->life == LIFE_DEAD || rank->life == LIFE_STOPPED) {
    return rank->life == LIFE_DEAD ? "dead" : "stopped";
  }
  if (is_waiting(rank)) {
    return "waiting";
  }
  if (seat && seat->failure.status != FLOCC_OK) {
    return "failed";
  }
  return rank->life == LIFE_RUNNING ? "running" : "unknown";
}

/* Marks the ranks that have yet to enter the stalled seat's collective, or cannot go on with it. */
static void mark_awaited(const struct snapshot *snapshot, const struct seat_view *stalled,
                         bool *awaited) {
  for (size_t i = 0; i < snapshot->seat_count; i++) {
    const struct seat_view *seat = &snapshot->seats[i];
    const enum life life = snapshot->ranks[seat->index].life;
    const bool halted = life == LIFE_STOPPED || life == LIFE_DEAD;
    const uint64_t reached = halted ? seat->standing.completed : seat->standing.entered.number;
    awaited[seat->index] |= seat != stalled && seat->comm_id == stalled->comm_id &&
                            reached < stalled->standing.entered.number;
  }
}

static struct call_text entered_call(const struct seat_view *seat) {
  const bool any = seat && seat->standing.entered.number > 0;
  return any ? signature_text(&seat->standing.entered) : (struct call_text){""};
}

static void report_rank(const struct reader *reader, int job, const struct snapshot *snapshot,
                        int index, bool awaited) {
  const struct rank_view *rank = &snapshot->ranks[index];
  const struct seat_view *seat = telling_seat(snapshot, index);
  const struct call_text call = entered_call(seat);
  const bool waiting = is_waiting(rank);
  const int64_t waited = waiting ? clock_now() - rank->waiting_since : 0;
  RECORD(reader, "rank", NUMBER("job", job), NUMBER("rank", rank->rank), NUMBER("pid", rank->pid),
         TEXT("state", state_of(rank, seat)), TEXT("last_collective", call.text),
         NUMBER("last_number", seat ? seat->standing.entered.number : 0),
         FLAG("in_collective", seat && is_in_call(seat)),
         TEXT("waiting_in", waiting ? rank->waiting_in : ""),
         NUMBER("waiting_ns", waited > 0 ? waited : 0),
         TEXT("waiting_for", waiting ? rank->waiting_for : ""), FLAG("awaited", awaited),
         TEXT("failure", seat ? seat->failure.text : ""));
}

static void report_seat(const struct reader *reader, int job, const struct snapshot *snapshot,
                        const struct seat_view *seat) {
  const struct id_text id = id_text(seat->comm_id);
  const struct call_text call = entered_call(seat);
  RECORD(reader, "membership", NUMBER("job", job),
         NUMBER("rank", snapshot->ranks[seat->index].rank), TEXT("communicator", id.text),
         NUMBER("member", seat->rank), NUMBER("size", seat->size),
         TEXT("last_collective", call.text), NUMBER("last_number", seat->standing.entered.number),
         NUMBER("completed", seat->standing.completed), TEXT("failure", seat->failure.text));
}

static void report_snapshot(const struct reader *reader, int job, const struct snapshot *snapshot) {
  RECORD(reader, "job", NUMBER("job", job), NUMBER("size", snapshot->ranks[0].size),
         NUMBER("ranks_here", snapshot->rank_count));
  bool awaited[HOST_RANK_LIMIT] = {false};
  for (size_t i = 0; i < snapshot->seat_count; i++) {
    const struct seat_view *seat = &snapshot->seats[i];
    if (is_in_call(seat) && is_waiting(&snapshot->ranks[seat->index])) {
      mark_awaited(snapshot, seat, awaited);
    }
  }
  for (int index = 0; index < snapshot->rank_count; index++) {
    report_rank(reader, job, snapshot, index, awaited[index]);
  }
  for (size_t i = 0; i < snapshot->seat_count; i++) {
    report_seat(reader, job, snapshot, &snapshot->seats[i]);
  }
}

static flocc_status report_arenas(const struct reader *reader, int pid, const struct arenas *arenas,
                                  struct snapshot *snapshot) {
  int jobs = 0;
  for (int i = 0; i < arenas->count; i++) {
    TRY(snapshot_take(snapshot, arenas->fds[i], arenas->inodes[i]));
    if (snapshot->rank_count > 0) {
      report_snapshot(reader, jobs++, snapshot);
    }
  }
  return jobs > 0
             ? FLOCC_OK
             : error_set(FLOCC_ERR_ARGUMENT, "the job of process %d is still in flocc_init", pid);
}

flocc_status flocc_report_job(int pid, flocc_record_fn record, void *context) {
  const struct reader reader = {record, context};
  struct arenas arenas;
  TRY(reader_check(&reader));
  TRY(arenas_find(pid, &arenas));
  struct snapshot *snapshot = calloc(1, sizeof *snapshot);
  const flocc_status status = snapshot ? report_arenas(&reader, pid, &arenas, snapshot)
                                       : error_set(FLOCC_ERR_NO_MEMORY, "no memory for the report");
  if (snapshot) {
    free(snapshot->seats);
  }
  free(snapshot);
  arenas_close(&arenas);
  return status;
}
