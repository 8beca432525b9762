/* Who this rank is and where it meets the others, from the options and the environment. */
#pragma once

#include "runtime/base/clock.h"
#include "runtime/bootstrap/handshake.h"
#include "runtime/bootstrap/url.h"
#include "runtime/config/options.h"

enum { JOB_ID_SIZE = 16 };

struct plan {
  const struct settings *settings;
  struct meeting_options options;
  int rank, size;
  struct url url;  /* SCHEME_NONE with callbacks, or for a job of one */
  bool supervised; /* by `flocc run`, which says which ranks have ended */
  bool has_secret;
  uint8_t secret[HANDSHAKE_KEY_SIZE]; /* a hash; of the empty string if there is none */
  uint8_t job[JOB_ID_SIZE];           /* a hash of the job's name */
};

flocc_status plan_make(const struct meeting_options *options, const struct settings *settings,
                       struct plan *plan);

static inline int64_t plan_deadline(const struct plan *plan) {
  return deadline_after(clock_now(), plan->settings->runtime.timeout);
}
