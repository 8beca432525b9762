/* Up to 16 bytes without masks: a range is moved as its two ends, which overlap in the middle. Each
 * is the largest power of two below the length, so both start on an element or together make one.
 */
#pragma once

#include "shm/kernels/body/lanes.h"

INLINE __m128i load_ends(const char *from, size_t bytes) {
  const char *end = from + bytes;
  if (bytes > 8) return _mm_unpacklo_epi64(load_128(from, 8), load_128(end - 8, 8));
  if (bytes > 4) return _mm_unpacklo_epi32(load_128(from, 4), load_128(end - 4, 4));
  if (bytes > 2) return _mm_unpacklo_epi16(load_128(from, 2), load_128(end - 2, 2));
  return _mm_unpacklo_epi8(load_128(from, 1), load_128(end - 1, 1));
}

INLINE void store_both(char *to, __m128i v, size_t bytes, size_t each) {
  memcpy(to, &v, each);
  memcpy(to + bytes - each, (const char *)&v + each, each);
}

INLINE void store_ends(char *to, __m128i v, size_t bytes) {
  if (bytes > 8) {
    store_both(to, v, bytes, 8);
  } else if (bytes > 4) {
    store_both(to, v, bytes, 4);
  } else if (bytes > 2) {
    store_both(to, v, bytes, 2);
  } else if (bytes == 2) {
    store_128(to, v, 2);
  } else {
    store_128(to, v, 1);
  }
}
