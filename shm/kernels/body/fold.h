/* The one loop behind every kernel. Each inlines it with a constant recipe. A position counts bytes
 * of lanes, so an element's offset in memory is its position over the format's `shrink`. */
#pragma once

#include "runtime/base/numbers.h"
#include "shm/kernels/body/operations.h"
#include "shm/kernels/modes.h"
#include "shm/kernels/reduce.h"

enum { BLOCK_VECTORS = 4, BLOCK_BYTES = BLOCK_VECTORS * VECTOR_BYTES, UNROLL_LIMIT = 8 };

#define UNROLLED _Pragma("GCC unroll 8")
#define EACH_VECTOR(i, count) UNROLLED for (size_t i = 0; i < (count); i++)
/* Or GCC loads it again for each use, or keeps a copy for each type that it is viewed as. */
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))

enum { INTERLEAVED_PARTS = 8, INTERLEAVED_AHEAD = 512 };

/* Beyond a page, an odd number of blocks, so that the parts fall in different sets of the caches.
 */
INLINE size_t stride_for(size_t bytes, size_t block, bool interleave) {
  const size_t blocks = divide_up(bytes, INTERLEAVED_PARTS * block);
  return interleave ? (blocks | (blocks * block > PAGE)) * block : block;
}

INLINE void fetch_in_part(const char *block, size_t bytes) {
  UNROLLED for (size_t line = 0; line < bytes; line += CACHE_LINE) {
    __builtin_prefetch(block + INTERLEAVED_AHEAD + line, 0, 2);
  }
}

/* Each block once: in order, or a block of each part in turn. */
#define EACH_BLOCK(at, begin, end, block, interleave)                                   \
  for (size_t stride = stride_for((end) - (begin), block, interleave), first = (begin); \
       first < (begin) + stride; first += (block))                                      \
    for (size_t at = first; (at) < (end); (at) += stride)

struct recipe {
  const struct format *from, *to;
  const struct operation *operation;
};

struct operands {
  char *dst, *mirror;
  const void *const *sources;
  int n, ranks;
};

INLINE bool is_common(struct recipe recipe) { return recipe.operation->traits & COMMON; }

/* Partial results must keep the elements' order; bf16 to bf16 need not. */
INLINE bool splits_even_odd(struct recipe recipe) {
  return recipe.from == &format_bf16 && recipe.to == &format_bf16;
}

/* A block's vectors of lanes. */
INLINE size_t block_vectors(struct recipe recipe) {
  return splits_even_odd(recipe) ? 2 * BLOCK_VECTORS : BLOCK_VECTORS;
}

INLINE vec read_in_block(struct recipe recipe, const char *block, size_t i) {
  const size_t bytes = VECTOR_BYTES / recipe.from->shrink;
  if (!splits_even_odd(recipe)) {
    return recipe.operation->prepare(recipe.from->widen(load(block + i * bytes, bytes)));
  }
  const char *from = block + i / 2 * VECTOR_BYTES;
  if (i / 2 * VECTOR_BYTES % CACHE_LINE != 0) {
    /* One element earlier, the even ones are odd, and a mask runs on more ports than a shift. */
    return recipe.operation->prepare(widen_bf16_odd(load(i % 2 ? from : from - 2, VECTOR_BYTES)));
  }
  vec both = load(from, VECTOR_BYTES);
  KEEP_IN_REGISTER(both);
  return recipe.operation->prepare(i % 2 ? widen_bf16_odd(both) : widen_bf16_even(both));
}

INLINE void add_block(struct recipe recipe, vec *lanes, const char *block) {
  EACH_VECTOR(i, block_vectors(recipe)) {
    lanes[i] = recipe.operation->combine(lanes[i], read_in_block(recipe, block, i));
    KEEP_IN_REGISTER(lanes[i]);
  }
}

INLINE void write_block(struct recipe recipe, struct operands on, size_t offset, vec *lanes,
                        bool stream) {
  const bool split = splits_even_odd(recipe);
  const size_t bytes = split ? VECTOR_BYTES : VECTOR_BYTES / recipe.to->shrink;
  EACH_VECTOR(i, block_vectors(recipe)) lanes[i] = recipe.operation->finish(lanes[i], on.ranks);
  EACH_VECTOR(i, BLOCK_VECTORS) {
    lanes[i] =
        split ? narrow_bf16_both(lanes[2 * i], lanes[2 * i + 1]) : recipe.to->narrow(lanes[i]);
  }
  if (on.mirror)
    EACH_VECTOR(i, BLOCK_VECTORS) store(on.mirror + offset + i * bytes, lanes[i], bytes);
  if (__builtin_expect(stream, false)) {
    EACH_VECTOR(i, BLOCK_VECTORS) store_stream(on.dst + offset + i * bytes, lanes[i], bytes);
  } else {
    EACH_VECTOR(i, BLOCK_VECTORS) store(on.dst + offset + i * bytes, lanes[i], bytes);
  }
}

/* Sums of 2 sources, and floating sums of 8, the ranks of one L3 cache, get a loop with no loop
 * inside it. fp8 spends its time elsewhere. */
INLINE bool has_unrolled_loops(struct recipe recipe) {
  return is_common(recipe) && recipe.from->shrink < 4 && recipe.to->shrink < 4;
}

/* Conversions fill the CPU's window after a few loads, too few to hide a read from another core's
 * cache. So their sources are fetched ahead, by about this much in all. */
enum { FETCH_BYTES = 4096 };

/* Starts on each source's first bytes, and returns how far ahead to keep. */
static size_t begin_fetching(const void *const *sources, int n, size_t begin, size_t end) {
  const size_t ahead = size_max(FETCH_BYTES >> (31 - __builtin_clz((unsigned)n)), 2 * CACHE_LINE);
  for (size_t in = begin; in < size_min(begin + ahead, end); in += CACHE_LINE) {
    for (int s = 0; s < n; s++) __builtin_prefetch((const char *)sources[s] + in);
  }
  return ahead;
}

INLINE const char *block_at(struct recipe recipe, const char *source, size_t in, size_t fetch_at) {
  const size_t shrink = recipe.from->shrink;
  const size_t bytes = shrink > 1 ? block_vectors(recipe) * VECTOR_BYTES / shrink : 0;
  UNROLLED for (size_t line = 0; line < bytes; line += CACHE_LINE) {
    __builtin_prefetch(source + fetch_at + line);
  }
  return source + in;
}

/* The positions are whole blocks apart. `unrolled` is the number of sources as a constant, or 0. */
INLINE void fold_blocks(struct recipe recipe, struct operands on, size_t begin, size_t end,
                        bool stream, bool interleave, int unrolled) {
  const char *sources[UNROLL_LIMIT] = {on.sources[0]};
  UNROLLED for (int s = 1; s < unrolled; s++) sources[s] = on.sources[s];
  const size_t from = recipe.from->shrink, to = recipe.to->shrink;
  const size_t step = block_vectors(recipe) * VECTOR_BYTES / from;
  const size_t ahead = from > 1 ? begin_fetching(on.sources, on.n, begin / from, end / from) : 0;
  EACH_BLOCK(in, begin / from, end / from, step, interleave) {
    if (interleave && !stream && from == to) fetch_in_part(on.dst + in, BLOCK_BYTES);
    /* Not past the end: a peer may be writing there. */
    const size_t fetch_at = size_min(in + ahead, end / from - step);
    const char *block = block_at(recipe, sources[0], in, fetch_at);
    vec lanes[2 * BLOCK_VECTORS];
    EACH_VECTOR(i, block_vectors(recipe)) lanes[i] = read_in_block(recipe, block, i);
    UNROLLED for (int s = 1; s < unrolled; s++) {
      add_block(recipe, lanes, block_at(recipe, sources[s], in, fetch_at));
    }
    for (int s = 1; !unrolled && s < on.n; s++) {
      block = block_at(recipe, on.sources[s], in, fetch_at);
      __asm__("" : "+r"(block)); /* or GCC keeps an offset for each vector, on the stack */
      add_block(recipe, lanes, block);
    }
    write_block(recipe, on, from == to ? in : in * from / to, lanes, stream);
  }
}

INLINE vec read_vector(struct recipe recipe, const char *source, size_t at, size_t length,
                       bool exact) {
  const size_t shrink = recipe.from->shrink;
  const char *from = source + at / shrink;
  const vec raw = exact                    ? load(from, length / shrink)
                  : length == VECTOR_BYTES ? load(from, VECTOR_BYTES / shrink)
                                           : load_part(from, length / shrink);
  return recipe.operation->prepare(recipe.from->widen(raw));
}

INLINE void write_vector(struct recipe recipe, char *target, size_t at, size_t length, bool exact,
                         vec raw) {
  const size_t shrink = recipe.to->shrink;
  char *to = target + at / shrink;
  if (exact || length == VECTOR_BYTES) {
    store(to, raw, (exact ? length : VECTOR_BYTES) / shrink);
  } else {
    store_part(to, raw, length / shrink);
  }
}

/* Up to one vector, with the arithmetic of a block, so that a tail gets the same bits. `exact` says
 * that the length is a constant power of two. */
INLINE void fold_vector(struct recipe recipe, struct operands on, size_t at, size_t length,
                        bool exact) {
  vec lanes = read_vector(recipe, on.sources[0], at, length, exact);
  for (int s = 1; s < on.n; s++) {
    lanes = recipe.operation->combine(lanes, read_vector(recipe, on.sources[s], at, length, exact));
  }
  const vec raw = recipe.to->narrow(recipe.operation->finish(lanes, on.ranks));
  if (on.mirror) write_vector(recipe, on.mirror, at, length, exact, raw);
  write_vector(recipe, on.dst, at, length, exact, raw);
}

/* A few numbers, without the set-up of the general loop. False for any other length. */
INLINE bool fold_few(struct recipe recipe, struct operands on, size_t bytes) {
  if (recipe.from != &format_plain || recipe.to != &format_plain) return false;
  if (bytes == 8) {
    fold_vector(recipe, on, 0, 8, true);
  } else if (bytes == 4) {
    fold_vector(recipe, on, 0, 4, true);
  } else if (is_common(recipe) && bytes == 16) {
    fold_vector(recipe, on, 0, 16, true);
  } else if (is_common(recipe) && bytes == 32 && VECTOR_BYTES >= 32) {
    fold_vector(recipe, on, 0, 32, true);
  } else {
    return false;
  }
  return true;
}

static inline size_t bytes_to_line(const void *address) { return -(uintptr_t)address % CACHE_LINE; }

INLINE void fold(struct recipe recipe, const struct reducer *reducer, struct operands on,
                 size_t bytes) {
  const size_t end = bytes * recipe.from->shrink, block = block_vectors(recipe) * VECTOR_BYTES;
  size_t at = 0, edge_end = end;
  bool stream = false;
  if (end >= block) {
    /* Streaming starts on a cache line, which is out of reach if that splits an element. */
    const size_t head = bytes_to_line(on.dst) * recipe.to->shrink;
    stream = reducer->stream && head < end && (head & (reducer->partial_size - 1)) == 0;
    edge_end = stream ? head : 0;
  }
  /* Edge, blocks, edge: as a loop, so that the edge's code is there once. */
  for (;;) {
    for (; at < edge_end; at += VECTOR_BYTES) {
      fold_vector(recipe, on, at, size_min(edge_end - at, VECTOR_BYTES), false);
    }
    if (edge_end == end) return;
    at = edge_end + round_down(end - edge_end, block);
    if (has_unrolled_loops(recipe) && on.n == 2) {
      fold_blocks(recipe, on, edge_end, at, stream, reducer->interleave, 2);
    } else if (has_unrolled_loops(recipe) && recipe.operation->traits & FLOAT &&
               on.n == UNROLL_LIMIT) {
      fold_blocks(recipe, on, edge_end, at, stream, false, UNROLL_LIMIT);
    } else {
      fold_blocks(recipe, on, edge_end, at, stream, false, 0);
    }
    if (stream) _mm_sfence();
    edge_end = end;
  }
}

#define KERNEL(name, from, op, to)                                                             \
  static const struct recipe name##_recipe = {&format_##from, &format_##to, &operation_##op};  \
  __attribute__((noinline)) static void name##_any(const struct reducer *reducer, void *dst,   \
                                                   void *mirror, const void *const *sources,   \
                                                   int n, size_t bytes) {                      \
    fold(name##_recipe, reducer, (struct operands){dst, mirror, sources, n, reducer->ranks},   \
         bytes);                                                                               \
  }                                                                                            \
  static void name(const struct reducer *reducer, void *dst, void *mirror,                     \
                   const void *const *sources, int n, size_t bytes) {                          \
    if ((operation_##op.traits & FLOAT) && !modes_are_default()) {                             \
      reduce_in_default_modes(reducer, dst, mirror, sources, n, bytes, name##_any);            \
    } else if (!fold_few(name##_recipe,                                                        \
                         (struct operands){dst, mirror, sources, n, reducer->ranks}, bytes)) { \
      name##_any(reducer, dst, mirror, sources, n, bytes);                                     \
    }                                                                                          \
  }

INLINE void copy_blocks(void *dst, const void *src, size_t bytes, uintptr_t ahead, bool streams) {
  char *to = dst;
  const char *from = src;
  const size_t begin = size_min(bytes_to_line(to), bytes);
  const size_t end = begin + round_down(bytes - begin, BLOCK_BYTES);
  memcpy(to, from, begin);
  EACH_BLOCK(at, begin, end, BLOCK_BYTES, ahead == INTERLEAVE) {
    for (size_t line = 0; ahead != INTERLEAVE && line < BLOCK_BYTES; line += CACHE_LINE) {
      __builtin_prefetch((const void *)(ahead + at + line));
    }
    vec block[BLOCK_VECTORS];
    EACH_VECTOR(i, BLOCK_VECTORS) block[i] = load(from + at + i * VECTOR_BYTES, VECTOR_BYTES);
    EACH_VECTOR(i, BLOCK_VECTORS) {
      if (streams) {
        store_stream(to + at + i * VECTOR_BYTES, block[i], VECTOR_BYTES);
      } else {
        store(to + at + i * VECTOR_BYTES, block[i], VECTOR_BYTES);
      }
    }
  }
  memcpy(to + end, from + end, bytes - end);
}

static void copy_stream(void *dst, const void *src, size_t bytes, uintptr_t ahead) {
  copy_blocks(dst, src, bytes, ahead, true);
  _mm_sfence();
}

static void copy_cached(void *dst, const void *src, size_t bytes, uintptr_t ahead) {
  copy_blocks(dst, src, bytes, ahead, false);
}
