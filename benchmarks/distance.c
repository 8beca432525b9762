#include "benchmarks/distance.h"

#include <err.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/base/clock.h"

enum { BATCHES = 8, TRIPS = 200 };

static _Atomic unsigned *line;
static unsigned turn;

void distance_open(const char *path, int rank) {
  const int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0 || ftruncate(file, sizeof *line) != 0) err(1, "%s", path);
  line = mmap(NULL, sizeof *line, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (line == MAP_FAILED) err(1, "%s", path);
  close(file);
  *line = 0;
  turn = (unsigned)rank;
}

double distance_measure(void) {
  double least = 1e18;
  for (int batch = 0; batch < BATCHES; batch++) {
    const int64_t start = clock_now();
    for (int trip = 0; trip < TRIPS; trip++, turn += 2) {
      while (atomic_load_explicit(line, memory_order_acquire) != turn) continue;
      atomic_store_explicit(line, turn + 1, memory_order_release);
    }
    const double time = (double)(clock_now() - start) / TRIPS;
    least = time < least ? time : least;
  }
  return least;
}
