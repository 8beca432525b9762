/* The operators, on a vector of lanes. */
#pragma once

#include <stdbool.h>

#include "shm/kernels/body/formats.h"

/* The result is finish(prepare(a) combine prepare(b) combine ...). */
struct operation {
  bool floating;
  vec (*prepare)(vec);
  vec (*combine)(vec, vec);
  vec (*finish)(vec, int ranks);
};

INLINE vec finished(vec v, __attribute__((unused)) int ranks) { return v; }

#define OPERATION(name, ...) static const struct operation operation_##name = {__VA_ARGS__};
#define SIMPLE_OPERATION(name, floating) OPERATION(name, floating, unchanged, name, finished)
#define INFIX_OPERATION(name, floating, lanes, symbol)                      \
  INLINE vec name(vec a, vec b) { return (vec)((lanes)a symbol(lanes) b); } \
  SIMPLE_OPERATION(name, floating)

INFIX_OPERATION(band, false, vec, &)
INFIX_OPERATION(bor, false, vec, |)
INFIX_OPERATION(bxor, false, vec, ^)

INLINE vec bxnor(vec a, vec b) { return ~(a ^ b); }

/* Sums and products wrap alike with and without a sign. Logic works on masks of the false lanes. */
#define INTEGER_OPERATIONS(bits)                                             \
  INFIX_OPERATION(sum_##bits, false, u##bits##s, +)                          \
  INFIX_OPERATION(prod_##bits, false, u##bits##s, *)                         \
  SIMPLE_OPERATION(min_i##bits, false)                                       \
  SIMPLE_OPERATION(max_i##bits, false)                                       \
  SIMPLE_OPERATION(min_u##bits, false)                                       \
  SIMPLE_OPERATION(max_u##bits, false)                                       \
  INLINE vec is_false_##bits(vec v) { return (vec)((u##bits##s)v == 0); }    \
  INLINE vec truth_##bits(vec is_false, __attribute__((unused)) int ranks) { \
    return (vec)((u##bits##s)is_false + 1);                                  \
  }                                                                          \
  OPERATION(land_##bits, false, is_false_##bits, bor, truth_##bits)          \
  OPERATION(lor_##bits, false, is_false_##bits, band, truth_##bits)          \
  OPERATION(lxor_##bits, false, is_false_##bits, bxnor, truth_##bits)

/* min: the two orders of comparison differ only for a NaN or two zeros, and "or" keeps the NaN or
 * the minus. max is min between negations.
 * avg: the reciprocal of a power of two is exact, and multiplying is several times faster.
 * complex_prod: (ac - bd, ad + bc), each product rounded. */
#define FLOAT_OPERATIONS(bits, scalar)                                                         \
  INFIX_OPERATION(sum_f##bits, true, f##bits##s, +)                                            \
  INFIX_OPERATION(prod_f##bits, true, f##bits##s, *)                                           \
  INLINE vec min_f##bits(vec a, vec b) { return lesser_f##bits(a, b) | lesser_f##bits(b, a); } \
  SIMPLE_OPERATION(min_f##bits, true)                                                          \
  INLINE vec negate_f##bits(vec v) { return (vec)(-(f##bits##s)v); }                           \
  INLINE vec negate_back_f##bits(vec v, __attribute__((unused)) int ranks) {                   \
    return negate_f##bits(v);                                                                  \
  }                                                                                            \
  OPERATION(max_f##bits, true, negate_f##bits, min_f##bits, negate_back_f##bits)               \
  INLINE vec divide_f##bits(vec v, int ranks) {                                                \
    const f##bits##s sum = (f##bits##s)v;                                                      \
    const scalar reciprocal = 1 / (scalar)ranks;                                               \
    return (vec)(ranks & (ranks - 1) ? sum / (scalar)ranks : sum * reciprocal);                \
  }                                                                                            \
  OPERATION(avg_f##bits, true, unchanged, sum_f##bits, divide_f##bits)                         \
  INLINE vec complex_prod_f##bits(vec a, vec b) {                                              \
    const vec is_real = real_lanes_##bits();                                                   \
    const vec a_real = CHOOSE(is_real, a, swap_##bits(a));                                     \
    const vec a_imaginary = CHOOSE(is_real, negate_f##bits(swap_##bits(a)), a);                \
    return sum_f##bits(prod_f##bits(a_real, b), prod_f##bits(a_imaginary, swap_##bits(b)));    \
  }                                                                                            \
  SIMPLE_OPERATION(complex_prod_f##bits, true)

INLINE vec real_lanes_32(void) { return (vec){0} + UINT32_MAX; }

INLINE vec real_lanes_64(void) {
  static const int64_t lanes[] = {-1, 0, -1, 0, -1, 0, -1, 0};
  return load((const char *)lanes, VECTOR_BYTES);
}

INTEGER_OPERATIONS(8)
INTEGER_OPERATIONS(16)
INTEGER_OPERATIONS(32)
INTEGER_OPERATIONS(64)
FLOAT_OPERATIONS(32, float)
FLOAT_OPERATIONS(64, double)
