/* What makes one way to copy or sum quicker than another on this CPU. No result depends on it.
 * Measured on an Ice Lake, a Zen 3 and a Zen 5; each stands for its relatives. */
#pragma once

#include <stdint.h>

/* It has no padding, as part of struct machine. */
struct cpu {
  uint16_t slow_movsb;  /* a vector loop beats the `rep movsb` that memcpy uses from a few KiB */
  uint16_t slow_snoops; /* a line comes faster from the last cache than from another core's */
  uint16_t interleaves; /* a core reads memory faster from several pages at once than in order */
  uint16_t narrow_sums; /* a short burst of floating additions is quicker in 256 bits than in 512 */
};

/* Set as the library is loaded. */
extern struct cpu this_cpu __attribute__((visibility("hidden")));
