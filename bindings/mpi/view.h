/* An MPI buffer as the bytes that flocc moves. Data movement takes every datatype this way, so
 * ranks that describe the same data differently still make the same flocc call. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

/* An array of int, or of the 64-bit integers of MPI 4's large-count functions. */
struct numbers {
  const void *values;
  bool wide;
};

static inline MPI_Count number_at(struct numbers numbers, int index) {
  return numbers.wide ? ((const MPI_Count *)numbers.values)[index]
                      : ((const int *)numbers.values)[index];
}

/* One side of a collective: blocks of `count` elements, or as the two arrays say. */
struct buffer {
  const void *address;
  MPI_Datatype type;
  MPI_Count count;
  struct numbers counts, displs;
};

struct view {
  char *data;
  size_t bytes;            /* of each block, if they are equal */
  size_t *counts, *displs; /* in bytes, if they are not */

  const struct buffer *buffer;
  int blocks;
  size_t element;
  bool packed; /* data is a copy */
};

/* Whether MPI would refuse the buffer; it is then left to say so. */
bool buffer_is_invalid(const struct buffer *buffer, int blocks);

/* `reads`: the call needs the buffer's contents. Aborts the job if memory runs out. */
void view_open(struct view *view, const struct buffer *buffer, int blocks, bool reads);
/* `written`: the call has changed the data. Safe on a zeroed view. */
void view_close(struct view *view, bool written);

static inline char *view_block(const struct view *view, int block) {
  return view->data + (view->counts ? view->displs[block] : (size_t)block * view->bytes);
}

static inline size_t view_bytes(const struct view *view, int block) {
  return view->counts ? view->counts[block] : view->bytes;
}

void *allocate_or_abort(size_t bytes);
