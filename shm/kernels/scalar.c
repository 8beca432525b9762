/* The kernels for any x86-64 CPU. Its floating point is SSE2's, so they use those registers. */
#define VECTOR_BYTES 16
#include "shm/kernels/body/ends.h"
#include "shm/kernels/body/lanes.h"

MIN_MAX_BY_COMPARISON(i8)
MIN_MAX_BY_INSTRUCTION(_mm, u8)
MIN_MAX_BY_INSTRUCTION(_mm, i16)
MIN_MAX_BY_COMPARISON(u16)
MIN_MAX_BY_COMPARISON(i32)
MIN_MAX_BY_COMPARISON(u32)
MIN_MAX_BY_COMPARISON(i64)
MIN_MAX_BY_COMPARISON(u64)

#include "shm/kernels/body/table.h"

INLINE vec load(const char *from, size_t bytes) { return load_128(from, bytes); }
INLINE void store(char *to, vec v, size_t bytes) { store_128(to, v, bytes); }
INLINE void store_stream(char *to, vec v, size_t bytes) { store_stream_128(to, v, bytes); }
static inline vec load_part(const char *from, size_t bytes) { return load_ends(from, bytes); }
static inline void store_part(char *to, vec v, size_t bytes) { store_ends(to, v, bytes); }

INLINE vec extend_i8_to_16(vec v) { return (vec)((i16s)_mm_unpacklo_epi8(v, v) >> 8); }
INLINE vec extend_u16_to_32(vec v) { return _mm_unpacklo_epi16(v, (vec){0}); }

/* The instruction saturates as signed, so the values get their sign first. */
INLINE vec pack_32_to_16(vec v) {
  return _mm_packs_epi32((vec)((i32s)((u32s)v << 16) >> 16), (vec){0});
}

INLINE vec pack_32_to_8(vec v) { return _mm_packus_epi16(_mm_packs_epi32(v, (vec){0}), (vec){0}); }

INLINE vec widen_f16(vec v) {
  const u32s half = (u32s)extend_u16_to_32(v);
  const i32s size = (i32s)half & 0x7fff;
  const i32s normal = ((size << 13) + ((127 - 15) << 23)) | ((size > 0x7bff) & 0x7f800000);
  const f32s subnormal = _mm_cvtepi32_ps((vec)size) * 0x1p-24F;
  return CHOOSE(size > 0x3ff, normal, subnormal) | (vec)(half >> 15 << 31);
}

INLINE vec narrow_f16(vec v) { return pack_32_to_16(round_to_minifloat(v, 5, 10, 0x7c00)); }

INLINE vec blend_16(vec even, vec odd) { return CHOOSE((u32s){0} + 0xffff, even, odd); }
NARROW_BF16_BY_BLENDS(_mm, blend_16)

INLINE vec swap_32(vec v) { return _mm_shuffle_epi32(v, _MM_SHUFFLE(2, 3, 0, 1)); }
INLINE vec swap_64(vec v) { return _mm_shuffle_epi32(v, _MM_SHUFFLE(1, 0, 3, 2)); }
INLINE vec lesser_f32(vec a, vec b) { return (vec)_mm_min_ps((f32s)a, (f32s)b); }
INLINE vec lesser_f64(vec a, vec b) { return (vec)_mm_min_pd((f64s)a, (f64s)b); }

const struct kernels kernels_scalar = KERNELS(ISA_SCALAR, "scalar");
