/* The kernels for AVX-512 F, BW, DQ and VL. */
#define VECTOR_BYTES 64
#include "shm/kernels/body/lanes.h"

MIN_MAX_BY_INSTRUCTION(_mm512, i8)
MIN_MAX_BY_INSTRUCTION(_mm512, u8)
MIN_MAX_BY_INSTRUCTION(_mm512, i16)
MIN_MAX_BY_INSTRUCTION(_mm512, u16)
MIN_MAX_BY_INSTRUCTION(_mm512, i32)
MIN_MAX_BY_INSTRUCTION(_mm512, u32)
MIN_MAX_BY_INSTRUCTION(_mm512, i64)
MIN_MAX_BY_INSTRUCTION(_mm512, u64)

#include "shm/kernels/body/table.h"

INLINE __m256i low_half(vec v) { return _mm512_castsi512_si256(v); }
INLINE __m128i low_quarter(vec v) { return _mm512_castsi512_si128(v); }
INLINE vec from_half(__m256i half) { return _mm512_zextsi256_si512(half); }
INLINE vec from_quarter(__m128i quarter) { return _mm512_zextsi128_si512(quarter); }

INLINE vec load(const char *from, size_t bytes) {
  if (bytes == 64) return _mm512_loadu_si512(from);
  if (bytes == 32) return from_half(_mm256_loadu_si256((const __m256i_u *)from));
  return from_quarter(load_128(from, bytes));
}

INLINE void store(char *to, vec v, size_t bytes) {
  if (bytes == 64) _mm512_storeu_si512(to, v);
  if (bytes == 32) _mm256_storeu_si256((__m256i_u *)to, low_half(v));
  if (bytes <= 16) store_128(to, low_quarter(v), bytes);
}

INLINE void store_stream(char *to, vec v, size_t bytes) {
  if (bytes == 64) _mm512_stream_si512((vec *)to, v);
  if (bytes == 32) _mm256_stream_si256((__m256i *)to, low_half(v));
  if (bytes <= 16) store_stream_128(to, low_quarter(v), bytes);
}

INLINE __mmask64 first_bytes(size_t bytes) { return (UINT64_C(1) << bytes) - 1; }

static inline vec load_part(const char *from, size_t bytes) {
  return _mm512_maskz_loadu_epi8(first_bytes(bytes), from);
}

static inline void store_part(char *to, vec v, size_t bytes) {
  _mm512_mask_storeu_epi8(to, first_bytes(bytes), v);
}

INLINE vec extend_i8_to_16(vec v) { return from_half(_mm256_cvtepi8_epi16(low_quarter(v))); }
INLINE vec extend_u16_to_32(vec v) { return _mm512_cvtepu16_epi32(low_half(v)); }
INLINE vec pack_32_to_16(vec v) { return from_half(_mm512_cvtepi32_epi16(v)); }
INLINE vec pack_32_to_8(vec v) { return from_quarter(_mm512_cvtepi32_epi8(v)); }
INLINE vec widen_f16(vec v) { return (vec)_mm512_cvtph_ps(low_half(v)); }

INLINE vec narrow_f16(vec v) {
  return from_half(_mm512_cvtps_ph((f32s)v, _MM_FROUND_TO_NEAREST_INT));
}

/* A masked shuffle gathers the high or the low halves in one step. A high half goes up if its low
 * one is above a tie, which an odd one's lowest bit makes a tie itself. */
INLINE vec narrow_bf16_both(vec even, vec odd) {
  const vec swap_halves = _mm512_set4_epi32(0x0d0c0f0e, 0x09080b0a, 0x05040706, 0x01000302);
  const vec high = _mm512_mask_shuffle_epi8(odd, 0x3333333333333333, even, swap_halves);
  const vec low = _mm512_mask_shuffle_epi8(even, 0xcccccccccccccccc, odd, swap_halves);
  const vec one = _mm512_set1_epi16(1);
  const __mmask32 up = _mm512_cmpgt_epu16_mask(low | (high & one), _mm512_set1_epi16(INT16_MIN));
  return _mm512_mask_add_epi16(high, up, high, one);
}

INLINE vec swap_32(vec v) { return _mm512_shuffle_epi32(v, _MM_PERM_CDAB); }
INLINE vec swap_64(vec v) { return _mm512_shuffle_epi32(v, _MM_PERM_BADC); }
INLINE vec lesser_f32(vec a, vec b) { return (vec)_mm512_min_ps((f32s)a, (f32s)b); }
INLINE vec lesser_f64(vec a, vec b) { return (vec)_mm512_min_pd((f64s)a, (f64s)b); }

const struct kernels kernels_avx512 = KERNELS(ISA_AVX512, "avx512");
