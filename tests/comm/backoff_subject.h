/* The back-off of a world that has nothing else, for C++. Times are in nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct world Subject;

Subject *subject_create(int64_t spin_time, bool oversubscribed, bool short_of_quota);
void subject_free(Subject *subject);
int64_t subject_sleeps_after(const Subject *subject, int64_t now, bool resumed);
int64_t subject_yields_after(const Subject *subject, int64_t now, bool overlaps);
/* One turn of a wait in which nothing has moved for that long. */
void subject_idle(Subject *subject, int64_t idle, int64_t now);
