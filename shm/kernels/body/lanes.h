/* A vector, and its views as lanes. Each instruction set's file defines VECTOR_BYTES, includes
 * this, supplies what is declared below, and then includes table.h to get its kernels. */
#pragma once

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define LANES(type) type __attribute__((vector_size(VECTOR_BYTES)))

typedef LANES(long long) vec;
typedef LANES(uint8_t) u8s;
typedef LANES(uint16_t) u16s;
typedef LANES(uint32_t) u32s;
typedef LANES(uint64_t) u64s;
typedef LANES(int8_t) i8s;
typedef LANES(int16_t) i16s;
typedef LANES(int32_t) i32s;
typedef LANES(int64_t) i64s;
typedef LANES(float) f32s;
typedef LANES(double) f64s;

/* The first `bytes` of a vector, which are a power of two from 4 up. A load zeroes the rest. A
 * streaming store goes past the cache, to an address that is a multiple of `bytes`. */
INLINE vec load(const char *from, size_t bytes);
INLINE void store(char *to, vec v, size_t bytes);
INLINE void store_stream(char *to, vec v, size_t bytes);
/* Any number of bytes below VECTOR_BYTES. The elements may land in any lanes, as long as the store
 * puts them back, also after a change of element size. */
static inline vec load_part(const char *from, size_t bytes);
static inline void store_part(char *to, vec v, size_t bytes);

/* The narrow lanes are at the start of the vector. Values to pack fit without their sign. */
INLINE vec extend_i8_to_16(vec v);
INLINE vec extend_u16_to_32(vec v);
INLINE vec pack_32_to_16(vec v);
INLINE vec pack_32_to_8(vec v);
INLINE vec widen_f16(vec v);
INLINE vec narrow_f16(vec v);

/* Rounds two vectors of f32 to bf16, into the even and the odd lanes. */
INLINE vec narrow_bf16_both(vec even, vec odd);
/* Exchanges the two parts of each complex number. */
INLINE vec swap_32(vec v);
INLINE vec swap_64(vec v);
/* a < b ? a : b. Each set also has min_T and max_T for the integer types, i8 to u64. */
INLINE vec lesser_f32(vec a, vec b);
INLINE vec lesser_f64(vec a, vec b);

#define CHOOSE(mask, yes, no) (((vec)(mask) & (vec)(yes)) | (~(vec)(mask) & (vec)(no)))

#define MIN_MAX_BY_COMPARISON(type)                                                     \
  INLINE vec min_##type(vec a, vec b) { return CHOOSE((type##s)a > (type##s)b, b, a); } \
  INLINE vec max_##type(vec a, vec b) { return CHOOSE((type##s)a > (type##s)b, a, b); }

#define MIN_MAX_BY_INSTRUCTION(prefix, type)                                  \
  INLINE vec min_##type(vec a, vec b) { return prefix##_min_ep##type(a, b); } \
  INLINE vec max_##type(vec a, vec b) { return prefix##_max_ep##type(a, b); }

/* Rounds half up, which leaves a low half of zero exactly on a tie; those are then made even.
 * `blend` takes the even 16-bit lanes of one vector and the odd lanes of another. */
#define NARROW_BF16_BY_BLENDS(prefix, blend)                               \
  INLINE vec narrow_bf16_both(vec even, vec odd) {                         \
    const u32s even_up = (u32s)even + 0x8000, odd_up = (u32s)odd + 0x8000; \
    const vec high = blend((vec)(even_up >> 16), (vec)odd_up);             \
    const vec low = blend((vec)even_up, (vec)(odd_up << 16));              \
    return high & ~prefix##_subs_epu16(prefix##_set1_epi16(1), low);       \
  }

/* load, store and store_stream up to 16 bytes, which all instruction sets share. */
INLINE __m128i load_128(const char *from, size_t bytes) {
  if (bytes == 16) return _mm_loadu_si128((const __m128i_u *)from);
  long long word = 0;
  memcpy(&word, from, bytes);
  return _mm_cvtsi64_si128(word);
}

INLINE void store_128(char *to, __m128i v, size_t bytes) { memcpy(to, &v, bytes); }

INLINE void store_stream_128(char *to, __m128i v, size_t bytes) {
  if (bytes == 16) _mm_stream_si128((__m128i *)to, v);
  if (bytes == 8) _mm_stream_si64((long long *)to, _mm_cvtsi128_si64(v));
  if (bytes == 4) _mm_stream_si32((int *)to, _mm_cvtsi128_si32(v));
}
