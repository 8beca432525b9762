/* Rounds f32 to a small floating-point format, for which there is no instruction. */
#pragma once

#include "shm/kernels/body/lanes.h"

/* The nearest code, ties to even, in each 32-bit lane. Too large a value gets the code `overflow`.
 * All ones below the sign is a NaN in each format. */
INLINE vec round_to_minifloat(vec v, int exponent_bits, int fraction_bits, int overflow) {
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int dropped = 23 - fraction_bits;
  const int sign_bit = exponent_bits + fraction_bits;
  const i32s size = (i32s)v & INT32_MAX;

  const uint32_t rebias = (uint32_t)(127 - bias) << 23;
  const u32s is_odd = (u32s)size >> dropped & 1;
  const i32s normal = (i32s)((u32s)size + ((1U << (dropped - 1)) - 1 - rebias) + is_odd) >> dropped;
  /* The last place of `magic` is the smallest subnormal, so the addition does the rounding. */
  const i32s magic = (i32s){0} + ((127 + 1 - bias + dropped) << 23);
  const i32s subnormal = (i32s)((f32s)size + (f32s)magic) - magic;

  vec code = CHOOSE(size > (int32_t)rebias + (1 << 23), normal, subnormal);
  code = min_i32(code, (vec)((i32s){0} + overflow));
  code |= (vec)((size > 0x7f800000) & ((1 << sign_bit) - 1));
  return code | (vec)((u32s)v >> 31 << sign_bit);
}
