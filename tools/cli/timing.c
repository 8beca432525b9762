#include "tools/cli/timing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/fatal.h"
#include "tools/cli/stopwatch.h"

enum { MIN_SAMPLES = 5, MAX_SAMPLES = 100000, CACHE_LINE = 64 };

/* Reading the clock takes a good part of a short call, so the median is of batches this long. */
static const double batch_seconds = 20e-6;

static void take_slowest(const struct trial *trial, double *seconds, size_t count) {
  check(flocc_allreduce(seconds, seconds, count, FLOCC_F64, FLOCC_MAX, trial->comm));
}

static void read_output(const struct trial *trial) {
  const volatile char *output = trial->recv;
  for (size_t i = 0; i < trial->recv_bytes; i += CACHE_LINE) (void)output[i];
}

static double time_calls(const struct trial *trial, long calls, bool fresh) {
  if (fresh && trial->send_bytes) memset(trial->send, 0, trial->send_bytes);
  const double start = seconds_now();
  for (long i = 0; i < calls; i++) check(trial_call(trial));
  const double seconds = seconds_now() - start;
  if (fresh) read_output(trial);
  return seconds;
}

/* Returns the seconds that a call takes, roughly. */
static double warm_up(const struct trial *trial, struct effort effort) {
  double best = INFINITY;
  for (long calls = 1;; calls *= 2) {
    const double start = seconds_now();
    for (long i = 0; i < calls; i++) time_calls(trial, 1, effort.fresh);
    double seconds = seconds_now() - start;
    take_slowest(trial, &seconds, 1);
    best = fmin(best, seconds / (double)calls);
    if (effort.calls ? calls * 10 >= effort.calls : seconds * 20 >= effort.seconds) return best;
  }
}

static int ascending(const void *left, const void *right) {
  const double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static struct latency sample(const struct trial *trial, long samples, long batch, bool fresh) {
  double *seconds = allocate(samples, sizeof *seconds);
  check(flocc_barrier(trial->comm));
  for (long i = 0; i < samples; i++) seconds[i] = time_calls(trial, batch, fresh) / (double)batch;
  qsort(seconds, samples, sizeof *seconds, ascending);
  double quantiles[] = {seconds[samples / 2], seconds[samples * 99 / 100]};
  free(seconds);
  take_slowest(trial, quantiles, 2);
  return (struct latency){quantiles[0] * 1e6, quantiles[1] * 1e6};
}

struct latency trial_time(const struct trial *trial, struct effort effort) {
  const double pace = fmax(warm_up(trial, effort), 1e-9);
  const bool batched = !effort.fresh && 2 * pace <= batch_seconds;
  const double affordable = effort.seconds / pace / (batched ? 2 : 1);
  const long calls = effort.calls ? effort.calls : lround(fmax(affordable, MIN_SAMPLES));
  const long singles = effort.calls || calls < MAX_SAMPLES ? calls : MAX_SAMPLES;
  struct latency latency = sample(trial, singles, 1, effort.fresh);
  if (batched) {
    const long least = lround(fmax(batch_seconds / pace, (double)calls / MAX_SAMPLES));
    const long batch = least < calls ? least : calls;
    latency.median_us = sample(trial, calls / batch, batch, false).median_us;
    latency.p99_us = fmax(latency.p99_us, latency.median_us);
  }
  return latency;
}
