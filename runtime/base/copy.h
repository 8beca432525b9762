/* Copies of payload. */
#pragma once

#include <emmintrin.h>
#include <string.h>

#include "runtime/base/cpu.h"
#include "runtime/base/numbers.h"

/* memcpy, but for one case. From a few KiB it uses `rep movsb`, which on AMD's Zen 3 takes 15 times
 * as long when `to` lies a few bytes further into its page than `from`: a large malloc and the
 * arena. */
static inline void copy_payload(void *destination, const void *source, size_t bytes) {
  char *to = (char *)destination;
  const char *from = (const char *)source;
  const size_t apart = ((uintptr_t)to - (uintptr_t)from) % PAGE;
  size_t done = 0;
  if (bytes >= 2 * KIB && apart > 0 && apart < CACHE_LINE && this_cpu.slow_movsb) {
    for (; done + CACHE_LINE <= bytes; done += CACHE_LINE) {
      __m128i line[CACHE_LINE / sizeof(__m128i)];
      __builtin_prefetch(from + done + 8 * CACHE_LINE);
      memcpy(line, from + done, sizeof line);
      memcpy(to + done, line, sizeof line);
    }
  }
  memcpy(to + done, from + done, bytes - done);
}

/* One or two numbers are copied without a call. */
ALWAYS_INLINE void copy_short(char *to, const char *from, size_t bytes) {
  if (bytes >= 8 && bytes <= 16) {
    memcpy(to, from, 8);
    memcpy(to + bytes - 8, from + bytes - 8, 8);
  } else if (bytes == 4) {
    memcpy(to, from, 4);
  } else if (bytes > 0) {
    copy_payload(to, from, bytes);
  }
}
