/* The part of the PMIx standard's ABI that flocc uses. Distributions keep pmix.h off the include
 * path, each in a place of its own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PMIX_SONAME "libpmix.so.2"
enum { PMIX_SUCCESS = 0, PMIX_ERROR = -1, PMIX_OPERATION_SUCCEEDED = -157 };
enum { PMIX_BOOL = 1, PMIX_BYTE_OBJECT = 27 };
enum { PMIX_GLOBAL = 3 };

struct pmix_proc {
  char nspace[256];
  uint32_t rank;
};

struct pmix_value {
  uint16_t type;
  union {
    bool flag;
    struct {
      char *bytes;
      size_t size;
    } object;
    void *widest[3];
  } data;
};

struct pmix_info {
  char key[512];
  uint32_t flags;
  struct pmix_value value;
};

struct pmix_functions {
  int (*init)(struct pmix_proc *self, struct pmix_info *info, size_t count);
  int (*initialized)(void);
  int (*finalize)(const struct pmix_info *info, size_t count);
  int (*put)(uint8_t scope, const char *key, struct pmix_value *value);
  int (*commit)(void);
  int (*fence_nb)(const struct pmix_proc *procs, size_t proc_count, const struct pmix_info *info,
                  size_t count, void (*done)(int status, void *context), void *context);
  int (*get)(const struct pmix_proc *proc, const char *key, const struct pmix_info *info,
             size_t count, struct pmix_value **value);
  const char *(*error_string)(int status);
};
