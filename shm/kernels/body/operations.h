/* The operators, on a vector of lanes. */
#pragma once

#include "shm/kernels/body/formats.h"

/* COMMON operations are worth the code of more special cases. */
enum { INTEGER = 0, FLOAT = 1, COMMON = 2 };

/* The result is finish(prepare(a) combine prepare(b) combine ...). */
struct operation {
  int traits;
  vec (*prepare)(vec);
  vec (*combine)(vec, vec);
  vec (*finish)(vec, int ranks);
};

INLINE vec finished(vec v, __attribute__((unused)) int ranks) { return v; }

#define OPERATION(name, ...) static const struct operation operation_##name = {__VA_ARGS__};
#define SIMPLE_OPERATION(name, traits) OPERATION(name, traits, unchanged, name, finished)
#define INFIX_OPERATION(name, traits, lanes, symbol)                        \
  INLINE vec name(vec a, vec b) { return (vec)((lanes)a symbol(lanes) b); } \
  SIMPLE_OPERATION(name, traits)

INFIX_OPERATION(band, INTEGER, vec, &)
INFIX_OPERATION(bor, INTEGER, vec, |)
INFIX_OPERATION(bxor, INTEGER, vec, ^)

INLINE vec bxnor(vec a, vec b) { return ~(a ^ b); }

/* Sums and products wrap alike with and without a sign. Logic works on masks of the false lanes. */
#define INTEGER_OPERATIONS(bits)                                             \
  INFIX_OPERATION(sum_##bits, COMMON | INTEGER, u##bits##s, +)               \
  INFIX_OPERATION(prod_##bits, INTEGER, u##bits##s, *)                       \
  SIMPLE_OPERATION(min_i##bits, INTEGER)                                     \
  SIMPLE_OPERATION(max_i##bits, INTEGER)                                     \
  SIMPLE_OPERATION(min_u##bits, INTEGER)                                     \
  SIMPLE_OPERATION(max_u##bits, INTEGER)                                     \
  INLINE vec is_false_##bits(vec v) { return (vec)((u##bits##s)v == 0); }    \
  INLINE vec truth_##bits(vec is_false, __attribute__((unused)) int ranks) { \
    return (vec)((u##bits##s)is_false + 1);                                  \
  }                                                                          \
  OPERATION(land_##bits, INTEGER, is_false_##bits, bor, truth_##bits)        \
  OPERATION(lor_##bits, INTEGER, is_false_##bits, band, truth_##bits)        \
  OPERATION(lxor_##bits, INTEGER, is_false_##bits, bxnor, truth_##bits)

/* min: the two orders of comparison differ only for a NaN or two zeros, and "or" keeps the NaN or
 * the minus. max is min between negations.
 * avg: the reciprocal of a power of two is exact, and multiplying is several times faster.
 * complex_prod: (ac - bd, ad + bc), each product rounded. */
#define FLOAT_OPERATIONS(bits, scalar)                                                         \
  INFIX_OPERATION(sum_f##bits, COMMON | FLOAT, f##bits##s, +)                                  \
  INFIX_OPERATION(prod_f##bits, FLOAT, f##bits##s, *)                                          \
  INLINE vec min_f##bits(vec a, vec b) { return lesser_f##bits(a, b) | lesser_f##bits(b, a); } \
  SIMPLE_OPERATION(min_f##bits, FLOAT)                                                         \
  INLINE vec negate_f##bits(vec v) { return (vec)(-(f##bits##s)v); }                           \
  INLINE vec negate_back_f##bits(vec v, __attribute__((unused)) int ranks) {                   \
    return negate_f##bits(v);                                                                  \
  }                                                                                            \
  OPERATION(max_f##bits, FLOAT, negate_f##bits, min_f##bits, negate_back_f##bits)              \
  INLINE vec divide_f##bits(vec v, int ranks) {                                                \
    const f##bits##s sum = (f##bits##s)v;                                                      \
    const scalar reciprocal = 1 / (scalar)ranks;                                               \
    return (vec)(ranks & (ranks - 1) ? sum / (scalar)ranks : sum * reciprocal);                \
  }                                                                                            \
  OPERATION(avg_f##bits, COMMON | FLOAT, unchanged, sum_f##bits, divide_f##bits)               \
  INLINE vec complex_prod_f##bits(vec a, vec b) {                                              \
    const vec is_real = real_lanes_##bits();                                                   \
    const vec a_real = CHOOSE(is_real, a, swap_##bits(a));                                     \
    const vec a_imaginary = CHOOSE(is_real, negate_f##bits(swap_##bits(a)), a);                \
    return sum_f##bits(prod_f##bits(a_real, b), prod_f##bits(a_imaginary, swap_##bits(b)));    \
  }                                                                                            \
  SIMPLE_OPERATION(complex_prod_f##bits, FLOAT)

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
