/* How elements in memory become the lanes that arithmetic works on, and back. */
#pragma once

#include "shm/kernels/body/minifloat.h"

struct format {
  size_t shrink; /* a lane's size over an element's */
  vec (*widen)(vec);
  vec (*narrow)(vec);
};

INLINE vec unchanged(vec v) { return v; }

INLINE vec widen_bf16(vec v) { return (vec)((u32s)extend_u16_to_32(v) << 16); }

/* A NaN needs no care here or below: it stems from a bf16 or is the default one, so its low half is
 * zero and nothing carries out of it. */
INLINE vec narrow_bf16(vec v) {
  const u32s bits = (u32s)v;
  return pack_32_to_16((vec)((bits + 0x7fff + (bits >> 16 & 1)) >> 16));
}

/* Where the order of lanes does not matter, a whole vector of bf16 splits with no shuffle. */
INLINE vec widen_bf16_even(vec v) { return (vec)((u32s)v << 16); }
INLINE vec widen_bf16_odd(vec v) { return (vec)((u32s)v & 0xffff0000); }

/* e5m2 is the upper byte of an f16. */
INLINE vec widen_e5m2(vec v) { return widen_f16((vec)((u16s)extend_i8_to_16(v) << 8)); }
INLINE vec narrow_e5m2(vec v) { return pack_32_to_8(round_to_minifloat(v, 5, 2, 0x7c)); }

/* e4m3 with a zero before its exponent is an f16 of 1/256 the value. It has no infinity. */
INLINE vec widen_e4m3(vec v) {
  const u16s half = (u16s)extend_i8_to_16(v) << 7 & 0xbfff;
  const vec is_nan = (vec)((half & 0x7fff) == 0x7f << 7);
  return (vec)((f32s)widen_f16((vec)half | is_nan) * 256.0F);
}
INLINE vec narrow_e4m3(vec v) { return pack_32_to_8(round_to_minifloat(v, 4, 3, 0x7f)); }

static const struct format format_plain = {1, unchanged, unchanged};
static const struct format format_f16 = {2, widen_f16, narrow_f16};
static const struct format format_bf16 = {2, widen_bf16, narrow_bf16};
static const struct format format_e4m3 = {4, widen_e4m3, narrow_e4m3};
static const struct format format_e5m2 = {4, widen_e5m2, narrow_e5m2};
