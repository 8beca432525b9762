/* A host's shared memory: one sealed, unnamed file that all its ranks map. Ranks name memory by its
 * offset in that file. Every function is thread-safe. */
#pragma once

#include <stdatomic.h>

#include "runtime/base/numbers.h"
#include "runtime/base/settings.h"

#define ARENA_NAME "flocc-arena"
#define ARENA_MAGIC UINT64_C(0x040063636f6c66) /* "flocc", then the layout's version */
enum { HOST_RANK_LIMIT = 256 };

/* At offset 0. */
struct arena_directory {
  uint64_t magic;
  _Atomic uint64_t end;                    /* offsets below this are taken */
  _Atomic uint64_t ranks[HOST_RANK_LIMIT]; /* of each struct host_rank; 0 until it exists */
};

struct extent {
  uint64_t offset;
  size_t bytes;
  char *address;
};

struct placement {
  int numa_node; /* -1: wherever the kernel likes */
  enum numa_policy policy;
  bool huge_pages;
};

struct arena;

flocc_status arena_create(struct arena **arena);
/* Takes over fd, another process's arena_fd, even when it fails. */
flocc_status arena_attach(int fd, struct arena **arena);
int arena_fd(const struct arena *arena);
/* Ranks in one process share one arena, and so one address for each offset. */
struct arena *arena_retain(struct arena *arena);
void arena_release(struct arena *arena);

struct arena_directory *arena_directory(const struct arena *arena);

/* Zeroed whole pages, backed now so that touching them cannot fault. */
flocc_status arena_reserve(struct arena *arena, size_t bytes, const struct placement *placement,
                           struct extent *extent);
/* Gives back an extent that this process reserved, once no rank writes it. An empty one is fine. */
void arena_return(struct arena *arena, const struct extent *extent);

/* This process's address for an offset in any rank's extent; the rest of that extent follows it.
 * NULL, with the error set, if it cannot be mapped. */
void *arena_at(struct arena *arena, uint64_t offset);
/* The offset of an address in the arena, or 0 for ordinary memory. */
uint64_t arena_offset(const struct arena *arena, const void *address);
