/* Drives both ends of the rings of the on-host link. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ring_host {
  int size;
  bool longer_pieces; /* its CPU takes pieces of 64 KiB, and not of 32 */
};

/* After that many messages of seeded sizes, the number of pieces that 128 KiB takes. */
size_t ring_pieces_after(struct ring_host host, int messages);

struct ring_counts {
  size_t pieces;
  size_t rewritten; /* pieces written where their producer was the last to read */
  size_t forwards;  /* messages of several pieces whose first came first */
  size_t wrong;     /* messages that arrived changed */
};

/* Two ranks on that host. Each sends `burst` messages of that many bytes, or of seeded
 * sizes if 0, and then the other does unless `one_way`. A rank reads only if its peer lacks room,
 * or has ended its burst. */
struct ring_counts ring_converse(struct ring_host host, int turns, int burst, size_t bytes,
                                 bool one_way);

/* Whether a consumer that has no ring of its own accepts a piece in the buffer of that number,
 * after it has got swap buffer 2. */
bool ring_accepts_buffer(struct ring_host host, unsigned number, size_t bytes);

#ifdef __cplusplus
}
#endif
