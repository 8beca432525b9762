/* The kernels for AVX2 with F16C. */
#define VECTOR_BYTES 32
#include "shm/kernels/body/ends.h"
#include "shm/kernels/body/lanes.h"

MIN_MAX_BY_INSTRUCTION(_mm256, i8)
MIN_MAX_BY_INSTRUCTION(_mm256, u8)
MIN_MAX_BY_INSTRUCTION(_mm256, i16)
MIN_MAX_BY_INSTRUCTION(_mm256, u16)
MIN_MAX_BY_INSTRUCTION(_mm256, i32)
MIN_MAX_BY_INSTRUCTION(_mm256, u32)
MIN_MAX_BY_COMPARISON(i64)
MIN_MAX_BY_COMPARISON(u64)

#include "shm/kernels/body/table.h"

INLINE __m128i low_half(vec v) { return _mm256_castsi256_si128(v); }
INLINE __m128i high_half(vec v) { return _mm256_extracti128_si256(v, 1); }
INLINE vec from_half(__m128i half) { return _mm256_zextsi128_si256(half); }

INLINE vec load(const char *from, size_t bytes) {
  if (bytes == 32) return _mm256_loadu_si256((const __m256i_u *)from);
  return from_half(load_128(from, bytes));
}

INLINE void store(char *to, vec v, size_t bytes) {
  if (bytes == 32) _mm256_storeu_si256((__m256i_u *)to, v);
  if (bytes <= 16) store_128(to, low_half(v), bytes);
}

INLINE void store_stream(char *to, vec v, size_t bytes) {
  if (bytes == 32) _mm256_stream_si256((vec *)to, v);
  if (bytes <= 16) store_stream_128(to, low_half(v), bytes);
}

static inline vec load_part(const char *from, size_t bytes) {
  if (bytes <= 16) return from_half(load_ends(from, bytes));
  return _mm256_set_m128i(load_128(from + bytes - 16, 16), load_128(from, 16));
}

static inline void store_part(char *to, vec v, size_t bytes) {
  if (bytes <= 16) {
    store_ends(to, low_half(v), bytes);
  } else {
    store_128(to, low_half(v), 16);
    store_128(to + bytes - 16, high_half(v), 16);
  }
}

INLINE vec extend_i8_to_16(vec v) { return from_half(_mm_cvtepi8_epi16(low_half(v))); }
INLINE vec extend_u16_to_32(vec v) { return _mm256_cvtepu16_epi32(low_half(v)); }
INLINE vec pack_32_to_16(vec v) { return from_half(_mm_packus_epi32(low_half(v), high_half(v))); }

INLINE vec pack_32_to_8(vec v) {
  return from_half(_mm_packus_epi16(low_half(pack_32_to_16(v)), _mm_setzero_si128()));
}

INLINE vec widen_f16(vec v) { return (vec)_mm256_cvtph_ps(low_half(v)); }

INLINE vec narrow_f16(vec v) {
  return from_half(_mm256_cvtps_ph((f32s)v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vec blend_16(vec even, vec odd) { return _mm256_blend_epi16(even, odd, 0xaa); }
NARROW_BF16_BY_BLENDS(_mm256, blend_16)

INLINE vec swap_32(vec v) { return _mm256_shuffle_epi32(v, _MM_SHUFFLE(2, 3, 0, 1)); }
INLINE vec swap_64(vec v) { return _mm256_shuffle_epi32(v, _MM_SHUFFLE(1, 0, 3, 2)); }
INLINE vec lesser_f32(vec a, vec b) { return (vec)_mm256_min_ps((f32s)a, (f32s)b); }
INLINE vec lesser_f64(vec a, vec b) { return (vec)_mm256_min_pd((f64s)a, (f64s)b); }

const struct kernels kernels_avx2 = KERNELS(ISA_AVX2, "avx2");
