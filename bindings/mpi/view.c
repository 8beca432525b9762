#include "bindings/mpi/view.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "bindings/mpi/types.h"

/* The other ranks are in the call already, so there is no way back to MPI. */
static void abort_job(const char *reason, size_t bytes) {
  fprintf(stderr, "flocc: %s (%zu bytes)\n", reason, bytes);
  PMPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  abort();
}

void *allocate_or_abort(size_t bytes) {
  void *memory = malloc(bytes + 1);
  if (!memory) {
    abort_job("no memory to pack an MPI buffer", bytes);
  }
  return memory;
}

static MPI_Count count_of(const struct buffer *buffer, int block) {
  return buffer->counts.values ? number_at(buffer->counts, block) : buffer->count;
}

static MPI_Count displ_of(const struct buffer *buffer, int block) {
  return buffer->counts.values ? number_at(buffer->displs, block) : block * buffer->count;
}

bool buffer_is_invalid(const struct buffer *buffer, int blocks) {
  for (int block = 0; block < (buffer->counts.values ? blocks : 1); block++) {
    if (count_of(buffer, block) < 0) {
      return true;
    }
  }
  return buffer->type == MPI_DATATYPE_NULL;
}

/* On hosts of one kind, MPI packs to exactly the elements' bytes. Its sizes are int, hence pieces.
 */
static void convert(const struct view *view, bool packs) {
  const struct buffer *buffer = view->buffer;
  MPI_Count lower = 0;
  MPI_Count extent = 0;
  PMPI_Type_get_extent_x(buffer->type, &lower, &extent);
  if (view->element > INT_MAX) {
    abort_job("one element of a derived MPI datatype is over the limit of 2 GiB", view->element);
  }
  const MPI_Count most = INT_MAX / (MPI_Count)view->element;
  for (int block = 0; block < view->blocks; block++) {
    for (MPI_Count done = 0; done < count_of(buffer, block); done += most) {
      const MPI_Count left = count_of(buffer, block) - done;
      const int piece = (int)(left < most ? left : most);
      char *user = (char *)buffer->address + (displ_of(buffer, block) + done) * extent;
      char *packed = view_block(view, block) + (size_t)done * view->element;
      const int bytes = piece * (int)view->element;
      int position = 0;
      if (packs) {
        PMPI_Pack(user, piece, buffer->type, packed, bytes, &position, MPI_COMM_WORLD);
      } else {
        PMPI_Unpack(packed, bytes, &position, user, piece, buffer->type, MPI_COMM_WORLD);
      }
    }
  }
}

/* Returns the bytes of all blocks. */
static size_t lay_out_blocks(struct view *view) {
  const struct buffer *buffer = view->buffer;
  view->counts = allocate_or_abort(2 * (size_t)view->blocks * sizeof(size_t));
  view->displs = view->counts + view->blocks;
  for (int block = 0; block < view->blocks; block++) {
    view->packed |= displ_of(buffer, block) < 0; /* flocc's displacements have no sign */
  }
  size_t total = 0;
  for (int block = 0; block < view->blocks; block++) {
    view->counts[block] = (size_t)count_of(buffer, block) * view->element;
    view->displs[block] = view->packed ? total : (size_t)displ_of(buffer, block) * view->element;
    total += view->counts[block];
  }
  return total;
}

void view_open(struct view *view, const struct buffer *buffer, int blocks, bool reads) {
  bool plain = false;
  const size_t element = measure_type(buffer->type, &plain);
  *view = (struct view){.data = (char *)buffer->address,
                        .bytes = (size_t)buffer->count * element,
                        .buffer = buffer,
                        .blocks = blocks,
                        .element = element,
                        .packed = !plain};
  const size_t total = buffer->counts.values ? lay_out_blocks(view) : view->bytes * (size_t)blocks;
  view->packed &= total > 0;
  if (view->packed) {
    view->data = allocate_or_abort(total);
    if (reads) {
      convert(view, true);
    }
  }
}

void view_close(struct view *view, bool written) {
  if (view->packed) {
    if (written) {
      convert(view, false);
    }
    free(view->data);
  }
  free(view->counts);
}
