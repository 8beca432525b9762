/* The one loop behind every kernel. Each inlines it with a constant recipe. A position counts bytes
 * of lanes, so an element's offset in memory is its position over the format's `shrink`. */
#pragma once

#include "runtime/base/numbers.h"
#include "shm/kernels/body/operations.h"
#include "shm/kernels/modes.h"

enum { BLOCK_VECTORS = 4, BLOCK_BYTES = BLOCK_VECTORS * VECTOR_BYTES };

#define EACH_VECTOR(i, count) _Pragma("GCC unroll 4") for (size_t i = 0; i < (count); i++)

struct recipe {
  const struct format *from, *to;
  const struct operation *operation;
};

struct operands {
  char *dst, *mirror;
  const void *const *sources;
  int n, ranks;
};

/* Partial results must keep the elements' order; bf16 to bf16 need not. */
INLINE bool splits_even_odd(struct recipe recipe) {
  return recipe.from == &format_bf16 && recipe.to == &format_bf16;
}

INLINE vec read_in_block(struct recipe recipe, const char *block, size_t i) {
  const size_t bytes = VECTOR_BYTES / recipe.from->shrink;
  if (!splits_even_odd(recipe)) {
    return recipe.operation->prepare(recipe.from->widen(load(block + i * bytes, bytes)));
  }
  const vec both = load(block + i / 2 * VECTOR_BYTES, VECTOR_BYTES);
  return recipe.operation->prepare(i % 2 ? widen_bf16_odd(both) : widen_bf16_even(both));
}

INLINE void add_block(struct recipe recipe, vec *lanes, const char *block) {
  EACH_VECTOR(i, BLOCK_VECTORS) {
    lanes[i] = recipe.operation->combine(lanes[i], read_in_block(recipe, block, i));
  }
}

INLINE void write_block(struct recipe recipe, struct operands on, size_t offset, vec *lanes,
                        bool stream) {
  const bool split = splits_even_odd(recipe);
  const size_t count = split ? BLOCK_VECTORS / 2 : BLOCK_VECTORS;
  const size_t bytes = split ? VECTOR_BYTES : VECTOR_BYTES / recipe.to->shrink;
  EACH_VECTOR(i, BLOCK_VECTORS) lanes[i] = recipe.operation->finish(lanes[i], on.ranks);
  EACH_VECTOR(i, count) {
    lanes[i] =
        split ? narrow_bf16_both(lanes[2 * i], lanes[2 * i + 1]) : recipe.to->narrow(lanes[i]);
  }
  if (on.mirror) EACH_VECTOR(i, count) store(on.mirror + offset + i * bytes, lanes[i], bytes);
  if (__builtin_expect(stream, false)) {
    EACH_VECTOR(i, count) store_stream(on.dst + offset + i * bytes, lanes[i], bytes);
  } else {
    EACH_VECTOR(i, count) store(on.dst + offset + i * bytes, lanes[i], bytes);
  }
}

/* Positions are whole blocks apart. */
INLINE void fold_blocks(struct recipe recipe, struct operands on, size_t begin, size_t end,
                        bool stream) {
  const char *first = on.sources[0], *second = on.sources[on.n > 1];
  const size_t from_shrink = recipe.from->shrink, to_shrink = recipe.to->shrink;
  for (size_t in = begin / from_shrink; in < end / from_shrink; in += BLOCK_BYTES / from_shrink) {
    vec lanes[BLOCK_VECTORS];
    EACH_VECTOR(i, BLOCK_VECTORS) lanes[i] = read_in_block(recipe, first + in, i);
    if (__builtin_expect(on.n > 1, true)) add_block(recipe, lanes, second + in);
    for (int s = 2; __builtin_expect(s < on.n, false); s++) {
      add_block(recipe, lanes, (const char *)on.sources[s] + in);
    }
    write_block(recipe, on, from_shrink == to_shrink ? in : in * from_shrink / to_shrink, lanes,
                stream);
  }
  if (stream) _mm_sfence();
}

/* One number is the commonest small reduction, so 4 and 8 bytes have paths of their own. */
INLINE vec read_some(struct recipe recipe, const char *source, size_t at, size_t length) {
  const size_t shrink = recipe.from->shrink, bytes = length / shrink;
  const char *from = source + at / shrink;
  const vec raw = bytes == 8               ? load(from, 8)
                  : bytes == 4             ? load(from, 4)
                  : length == VECTOR_BYTES ? load(from, VECTOR_BYTES / shrink)
                                           : load_part(from, bytes);
  return recipe.operation->prepare(recipe.from->widen(raw));
}

INLINE void write_some(struct recipe recipe, char *target, size_t at, size_t length, vec raw) {
  const size_t shrink = recipe.to->shrink, bytes = length / shrink;
  char *to = target + at / shrink;
  if (bytes == 8) {
    store(to, raw, 8);
  } else if (bytes == 4) {
    store(to, raw, 4);
  } else if (length == VECTOR_BYTES) {
    store(to, raw, VECTOR_BYTES / shrink);
  } else {
    store_part(to, raw, bytes);
  }
}

/* A vector at a time, with the same arithmetic as a block, so that a tail gets the same bits. */
INLINE void fold_edge(struct recipe recipe, struct operands on, size_t begin, size_t end) {
  for (size_t at = begin; at < end; at += VECTOR_BYTES) {
    const size_t length = size_min(end - at, VECTOR_BYTES);
    vec lanes = read_some(recipe, on.sources[0], at, length);
    for (int s = 1; s < on.n; s++) {
      lanes = recipe.operation->combine(lanes, read_some(recipe, on.sources[s], at, length));
    }
    const vec raw = recipe.to->narrow(recipe.operation->finish(lanes, on.ranks));
    if (on.mirror) write_some(recipe, on.mirror, at, length, raw);
    write_some(recipe, on.dst, at, length, raw);
  }
}

static inline size_t bytes_to_line(const void *address) { return -(uintptr_t)address % CACHE_LINE; }

INLINE void fold(struct recipe recipe, const struct reducer *reducer, struct operands on,
                 size_t bytes) {
  const size_t end = bytes * recipe.from->shrink;
  size_t at = 0, edge_end = end;
  bool stream = false;
  if (end >= BLOCK_BYTES) {
    /* Streaming starts on a cache line, which is out of reach if that splits an element. */
    const size_t head = bytes_to_line(on.dst) * recipe.to->shrink;
    stream = reducer->stream && head < end && (head & (reducer->partial_size - 1)) == 0;
    edge_end = stream ? head : 0;
  }
  /* Edge, blocks, edge: as a loop, so that the edge's code is there once. */
  for (;;) {
    fold_edge(recipe, on, at, edge_end);
    if (edge_end == end) return;
    at = edge_end + round_down(end - edge_end, BLOCK_BYTES);
    fold_blocks(recipe, on, edge_end, at, stream);
    edge_end = end;
  }
}

#define KERNEL(name, from, op, to)                                                  \
  static void name(const struct reducer *reducer, void *dst, void *mirror,          \
                   const void *const *sources, int n, size_t bytes) {               \
    if (operation_##op.floating && __builtin_expect(!modes_are_default(), false)) { \
      reduce_in_default_modes(reducer, dst, mirror, sources, n, bytes, name);       \
      return;                                                                       \
    }                                                                               \
    fold((struct recipe){&format_##from, &format_##to, &operation_##op}, reducer,   \
         (struct operands){dst, mirror, sources, n, reducer->ranks}, bytes);        \
  }

static void copy_stream(void *dst, const void *src, size_t bytes) {
  char *to = dst;
  const char *from = src;
  size_t at = size_min(bytes_to_line(to), bytes);
  memcpy(to, from, at);
  for (; bytes - at >= BLOCK_BYTES; at += BLOCK_BYTES) {
    vec block[BLOCK_VECTORS];
    EACH_VECTOR(i, BLOCK_VECTORS) block[i] = load(from + at + i * VECTOR_BYTES, VECTOR_BYTES);
    EACH_VECTOR(i, BLOCK_VECTORS) store_stream(to + at + i * VECTOR_BYTES, block[i], VECTOR_BYTES);
  }
  memcpy(to + at, from + at, bytes - at);
  _mm_sfence();
}
