#include "tests/comm/backoff_subject.h"

#include <stdlib.h>

#include "runtime/progress/backoff.h"

Subject *subject_create(int64_t spin_time, bool oversubscribed, bool short_of_quota) {
  struct world *world = calloc(1, sizeof *world);
  world->settings.runtime.spin_time = spin_time;
  world->host.machine.oversubscribed = oversubscribed;
  world->host.short_of_quota = short_of_quota;
  return world;
}

void subject_free(Subject *subject) { free(subject); }

int64_t subject_sleeps_after(const Subject *subject, int64_t now, bool resumed) {
  return backoff_of_waits(subject, now, (struct wait_traits){.resumed = resumed}).sleep_after;
}

int64_t subject_yields_after(const Subject *subject, int64_t now, bool overlaps) {
  return backoff_of_waits(subject, now, (struct wait_traits){.overlaps = overlaps}).yield_after;
}

void subject_idle(Subject *subject, int64_t idle, int64_t now) {
  back_off(subject, backoff_of_waits(subject, now, (struct wait_traits){0}), now - idle, now);
}
