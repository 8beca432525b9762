/* How far apart two ranks' cores are. A hypervisor may move them at any time. */
#pragma once

/* Both ranks name the same file. Each opens it, and meets the other before the first trip. */
void distance_open(const char *path, int rank);
/* The nanoseconds in which a cache line goes to the other core and back. Both ranks call it. */
double distance_measure(void);
