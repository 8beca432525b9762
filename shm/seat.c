#include "shm/seat.h"

#include <string.h>

/* Repeats the private list of seats as offsets, for `flocc status`. */
static void publish_link(struct host *host, struct seat *before, const struct seat *seat) {
  _Atomic uint64_t *link =
      before ? &before->next_seat : &host->peers[host->index].shared->first_seat;
  atomic_store(link, seat ? seat->extent.offset : 0);
}

flocc_status seat_reserve(struct host *host, struct seat **seat) {
  struct extent extent;
  TRY(arena_reserve(host->arena, sizeof(struct seat), &host->placement, &extent));
  *seat = (struct seat *)extent.address;
  (*seat)->extent = extent;
  /* Until its group is known, any rank that learns the offset may use it. */
  memset((*seat)->users, 0xff, sizeof(*seat)->users);
  (*seat)->next = host->seats;
  publish_link(host, *seat, host->seats);
  host->seats = *seat;
  publish_link(host, NULL, *seat);
  return FLOCC_OK;
}

void seat_retire(struct host *host, struct seat *seat) {
  struct seat *before = NULL;
  struct seat **link = &host->seats;
  for (; *link != seat; link = &before->next) {
    before = *link;
  }
  *link = seat->next;
  publish_link(host, before, seat->next);
  atomic_store(&seat->left, true);
  seat->next = host->retired;
  host->retired = seat;
  seats_reclaim(host);
}

static bool in_use(const struct host *host, const struct seat *seat, const bool *dead) {
  for (int index = 0; index < host->size; index++) {
    const uint64_t users = seat->users[index / 64] & ~atomic_load(&seat->departed[index / 64]);
    if (index != host->index && users >> index % 64 & 1 && !dead[index] &&
        !atomic_load(&host->peers[index].shared->finished)) {
      return true;
    }
  }
  return false;
}

void seats_reclaim(struct host *host) {
  if (!host->retired) {
    return;
  }
  bool dead[HOST_RANK_LIMIT];
  host_find_dead(host, dead);
  for (struct seat **link = &host->retired; *link;) {
    struct seat *seat = *link;
    if (in_use(host, seat, dead)) {
      link = &seat->next;
      continue;
    }
    *link = seat->next;
    arena_return(host->arena, &seat->staging_extent);
    arena_return(host->arena, &seat->extent);
  }
}

struct standing seat_standing(const struct seat *seat) {
  /* `left` first: once it is set, the rest is final. */
  struct standing standing = {.left = atomic_load(&seat->left)};
  standing.shrunk = atomic_load(&seat->shrunk);
  standing.waiting = clock_now() - atomic_load(&seat->watched_at) < 8 * WATCH_INTERVAL;
  standing.entered.number = atomic_load(&seat->entered_number);
  standing.entered.count = atomic_load(&seat->entered_count);
  standing.entered.shape = atomic_load(&seat->entered_shape);
  standing.completed = atomic_load(&seat->completed);
  /* The owner stores `from` first, so a torn pair is an empty range, never a wider one. */
  standing.rejected_to = atomic_load(&seat->rejected_to);
  standing.rejected_from = atomic_load(&seat->rejected_from);
  return standing;
}

void seat_reject(struct seat *seat, uint64_t number) {
  if (number == 1 || atomic_load(&seat->rejected_to) != number - 1) {
    atomic_store(&seat->rejected_from, number);
  }
  atomic_store(&seat->rejected_to, number);
}

void seat_notify(struct seat *seat, const struct notice *notice) {
  uint32_t none = ALARM_NONE;
  if (atomic_compare_exchange_strong(&seat->alarm, &none, ALARM_WRITING)) {
    seat->notice = *notice;
    atomic_store(&seat->alarm, ALARM_RAISED);
  }
}
