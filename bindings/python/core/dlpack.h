/* The parts of DLPack's binary interface, major version 1, that a reader of CPU tensors needs. */
#pragma once

#include <stdint.h>

enum { DL_MAJOR_VERSION = 1, DL_CPU = 1 };
enum dl_code {
  DL_INT = 0,
  DL_UINT = 1,
  DL_FLOAT = 2,
  DL_BFLOAT = 4,
  DL_COMPLEX = 5,
  DL_BOOL = 6,
  DL_E4M3FN = 10,
  DL_E5M2 = 12
};

/* Also the start of what a "dltensor" capsule holds. */
struct dl_tensor {
  char *data;
  int32_t device_type, device_id;
  int32_t dimensions;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t *shape, *strides; /* in elements; no strides means contiguous */
  uint64_t byte_offset;
};

/* What the capsule in a type's __dlpack_c_exchange_api__ holds. */
struct dl_exchange {
  uint32_t major, minor;
  const void *unused[4];
  int (*describe)(void *object, struct dl_tensor *tensor); /* may be NULL */
};
