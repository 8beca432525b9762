/* Runs on bare emulated hardware, and compares the AVX-512 kernels with the narrower ones, which
 * kernels_test compares with the oracle. */
#include <string.h>
#include <xmmintrin.h>

#include "runtime/base/cpu.h"
#include "runtime/base/error.h"
#include "runtime/base/numbers.h"
#include "shm/kernels/reduce.h"

enum { MOST_SOURCES = 8 }; /* of a call, which then takes the regions in turn */
enum { SOURCES = 3, WIDEST_BLOCK = 256, EXHAUSTIVE = 1 << 16, MARGIN = 64, MARK = 0x5a };
/* rom.S maps a region for each of these between two holes. */
enum region { SOURCE, PARTIAL = SOURCE + SOURCES, EXPECTED, DST, MIRROR };

extern uint8_t regions[];
static uint8_t *region_begin(int region) { return regions + 4 * MIB * (size_t)region; }
static uint8_t *region_end(int region) { return region_begin(region) + 2 * MIB; }

static void print(const char *text) {
  for (; *text; text++) __asm__ volatile("outb %0, $0xe9" : : "a"(*text));
}

static void print_number(size_t number) {
  char digits[24] = "";
  char *first = &digits[sizeof digits - 1];
  do {
    *--first = (char)('0' + number % 10);
  } while ((number /= 10) > 0);
  print(first);
}

/* What the kernels need of the C library and the runtime. */
void *memcpy(void *restrict dest, const void *restrict src, size_t n) {
  void *next = dest;
  __asm__ volatile("rep movsb" : "+D"(next), "+S"(src), "+c"(n) : : "memory");
  return dest;
}

struct cpu this_cpu;

flocc_status error_set(flocc_status status, const char *format, ...) {
  print(format);
  return status;
}

static uint64_t draw(uint64_t *state) { return *state = hash_mix(*state, 1); }

/* Random words, some close to the first source's, and some made of extreme values. */
static void fill_randomly(uint8_t *to, const uint8_t *first, size_t bytes, uint64_t *state) {
  static const uint64_t extremes[] = {0,
                                      0x8000000000000000,
                                      0x8000000000000000 >> 32,
                                      0x80008000,
                                      0x0080008000800080,
                                      0x7ff0000000000000,
                                      0x7f800000ff800000,
                                      0x7c00fc007f80ff80,
                                      1,
                                      UINT64_MAX};
  for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
    uint64_t word = draw(state);
    const uint64_t choice = draw(state) % 4;
    if (choice == 0) word = extremes[word % LENGTH(extremes)];
    if (choice == 1) word = *(const uint64_t *)(first + at) ^ (word & 0x83ff83ff83ff83ff);
    *(uint64_t *)(to + at) = word;
  }
}

/* The sources begin with every 16-bit value, and then every pair of bytes. */
static void fill_sources(uint64_t *state) {
  for (int s = 0; s < SOURCES; s++) {
    fill_randomly(region_begin(SOURCE + s), region_begin(SOURCE), (size_t)2 * EXHAUSTIVE, state);
    fill_randomly(region_end(SOURCE + s) - PAGE, region_end(SOURCE) - PAGE, PAGE, state);
  }
  for (int i = 0; i < EXHAUSTIVE; i++) {
    ((uint16_t *)region_begin(SOURCE))[i] = (uint16_t)i;
    region_begin(SOURCE)[2 * EXHAUSTIVE + i] = (uint8_t)i;
    region_begin(SOURCE + 1)[2 * EXHAUSTIVE + i] = (uint8_t)(i >> 8);
  }
}

static bool is_nan(flocc_dtype dtype, uint64_t bits, size_t size) {
  static const uint64_t largest[DTYPE_COUNT] = {
      [FLOCC_F16] = 0x7c00,     [FLOCC_BF16] = 0x7f80,
      [FLOCC_F32] = 0x7f800000, [FLOCC_F64] = 0x7ff0000000000000,
      [FLOCC_F8E4M3] = 0x7e,    [FLOCC_F8E5M2] = 0x7c};
  return largest[dtype] != 0 && (bits & UINT64_MAX >> (65 - 8 * size)) > largest[dtype];
}

static bool agree(flocc_dtype dtype, const uint8_t *got, const uint8_t *expected, size_t bytes) {
  const flocc_dtype part = dtype == FLOCC_C64 ? FLOCC_F32 : dtype == FLOCC_C128 ? FLOCC_F64 : dtype;
  const size_t size = dtype_size(part);
  for (size_t at = 0; at < bytes; at++) {
    if (got[at] == expected[at]) continue;
    uint64_t a = 0, b = 0;
    memcpy(&a, got + round_down(at, size), size);
    memcpy(&b, expected + round_down(at, size), size);
    if (is_nan(part, a, size) && is_nan(part, b, size)) continue;
    print("guest: number "), print_number(at / size), print(" has the bits "), print_number(a);
    print(", not "), print_number(b), print("\n");
    return false;
  }
  return true;
}

/* An output that ends at a hole or a little before it, with a mark on both sides. */
static uint8_t *marked(int region, size_t bytes, size_t gap) {
  uint8_t *data = region_end(region) - gap - bytes;
  data[-1] = MARK;
  if (gap > 0) data[bytes] = MARK;
  return data;
}

static bool is_marked(const uint8_t *data, size_t bytes, size_t gap) {
  return data[-1] == MARK && (gap == 0 || data[bytes] == MARK);
}

struct pair {
  flocc_dtype dtype;
  flocc_op op;
  struct reducer known, wide;
  uint64_t *state;
};

/* The sources start `offset` into their regions, or with SIZE_MAX end at the hole. */
static bool stage_agrees(struct pair *pair, enum reduce_stage stage, int n, size_t count,
                         size_t offset) {
  struct reducer *known = &pair->known, *wide = &pair->wide;
  size_t bytes = count * known->element_size;
  const void *sources[MOST_SOURCES];
  for (int s = 0; s < n; s++) {
    const int region = SOURCE + s % SOURCES;
    sources[s] = offset == SIZE_MAX ? region_end(region) - bytes : region_begin(region) + offset;
  }
  for (int s = 0; s < n && stage >= REDUCE_MIDDLE; s++) {
    uint8_t *partial = region_end(PARTIAL) - (size_t)(s + 1) * count * known->partial_size;
    reduce(known, REDUCE_FIRST, partial, NULL, &sources[s], 1, bytes);
    sources[s] = partial;
  }
  if (stage >= REDUCE_MIDDLE) bytes = count * known->partial_size;

  const bool widened = known->partial_size != known->element_size &&
                       (stage == REDUCE_FIRST || stage == REDUCE_MIDDLE);
  const flocc_dtype result = widened ? FLOCC_F32 : pair->dtype;
  const size_t out = count * dtype_size(result);
  const uint64_t choice = draw(pair->state);
  const size_t gap = choice & 1 ? 0 : (choice >> 8) % MARGIN;
  uint8_t *dst = marked(DST, out, gap), *mirror = marked(MIRROR, out, 0);
  const bool mirrored = choice & 2;
  wide->stream = choice & 4;
  wide->interleave = choice & 16;
  known->ranks = wide->ranks = n;
  reduce(known, stage, region_begin(EXPECTED), NULL, sources, n, bytes);
  if (choice & 8) _mm_setcsr(_MM_MASK_MASK | _MM_ROUND_UP | _MM_FLUSH_ZERO_ON);
  reduce(wide, stage, dst, mirrored ? mirror : NULL, sources, n, bytes);
  _mm_setcsr(_MM_MASK_MASK);
  if (agree(result, dst, region_begin(EXPECTED), out) && is_marked(dst, out, gap) &&
      (!mirrored || agree(FLOCC_U8, mirror, dst, out)) && is_marked(mirror, out, 0)) {
    return true;
  }
  const size_t facts[] = {pair->dtype, (size_t)pair->op, stage, (size_t)n, count};
  print("guest: a difference at dtype, operator, stage, sources, count:");
  for (size_t i = 0; i < LENGTH(facts); i++) print(" "), print_number(facts[i]);
  return false;
}

static bool pair_agrees(struct pair *pair) {
  const size_t size = pair->known.element_size, block = WIDEST_BLOCK / pair->known.partial_size;
  const bool staged = size != pair->known.partial_size || pair->op == FLOCC_AVG;
  for (enum reduce_stage stage = 0; stage < (staged ? REDUCE_STAGES : 1); stage++) {
    for (size_t i = 0; i < block + 32; i++) {
      const size_t count = i <= block ? i : block + draw(pair->state) % (3 * block);
      const int n = (int[]){1, 2, 3, MOST_SOURCES}[draw(pair->state) % 4];
      if (!stage_agrees(pair, stage, n, count, SIZE_MAX)) return false;
    }
  }
  if (size > 2) return stage_agrees(pair, REDUCE_WHOLE, 2, 8 * PAGE / size, 0);
  return stage_agrees(pair, REDUCE_WHOLE, 2, EXHAUSTIVE, size == 1 ? 2 * EXHAUSTIVE : 0);
}

static bool copies_agree(const struct kernels *wide) {
  for (size_t bytes = 0; bytes < (size_t)3 * WIDEST_BLOCK; bytes++) {
    const size_t gap = bytes % 7;
    uint8_t *dst = marked(DST, bytes, gap);
    wide->copy_stream(dst, region_end(SOURCE) - bytes, bytes, bytes % 2 ? INTERLEAVE : PAGE);
    if (!agree(FLOCC_U8, dst, region_end(SOURCE) - bytes, bytes) || !is_marked(dst, bytes, gap)) {
      print("guest: a streaming copy differs");
      return false;
    }
  }
  return true;
}

void guest_main(void) {
  const struct kernels *wide = NULL;
  if (kernels_select(ISA_AUTO, &wide) != FLOCC_OK) return;
  uint64_t state = 1;
  size_t pairs = 0;
  fill_sources(&state);
  for (flocc_dtype dtype = 0; (int)dtype < DTYPE_COUNT; dtype++) {
    for (flocc_op op = 0; op < OP_COUNT; op++) {
      struct pair pair = {.dtype = dtype, .op = op, .state = &state};
      /* Bochs 2.7's vcvtps2ph rounds ties away from zero, so f16 needs a peer that uses it too. */
      const struct kernels *known = dtype == FLOCC_F16 ? &kernels_avx2 : &kernels_scalar;
      if (!reducer_builtin(&pair.known, known, dtype, op)) continue;
      if (!reducer_builtin(&pair.wide, wide, dtype, op) || !pair_agrees(&pair)) return;
      pairs++;
    }
  }
  if (!copies_agree(wide)) return;
  print("guest: "), print(wide->name), print(" agrees for "), print_number(pairs),
      print(" pairs\n");
}
