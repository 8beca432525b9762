/* How large pieces are copied into memory that one other rank reads, and out of it.
 *
 * An ordinary store first takes its line back from the consumer's cache. Behind one last cache that
 * is quick; across two it can take three times as long as streaming stores, which go through
 * memory. Which wins differs among machines, and a hypervisor hides the topology. So now and then
 * the producer writes a piece half each way, and times both. */
#pragma once

#include "shm/kernels/reduce.h"

enum { LARGE_PIECE = 1024, MEDIUM_PIECE = 8192 };

struct piece_writer {
  bool streams;
  int doubts;       /* trials in a row that the other way has won */
  size_t countdown; /* bytes until the next trial */
  bool interleaves; /* a hint: the latest message comes from memory, where that is quicker */
  size_t period;    /* where the countdown last began */
};

/* Takes the times of a trial's two halves. */
void piece_writer_judge(struct piece_writer *writer, int64_t streamed, int64_t cached);
/* Writes the piece if streaming wins or a trial is due. If not, the caller copies it. */
bool piece_try_stream(struct piece_writer *writer, const struct kernels *kernels, char *to,
                      const char *from, size_t bytes);
void piece_write(struct piece_writer *writer, const struct kernels *kernels, char *to,
                 const char *from, size_t bytes);
/* Leaves the copy in the cache. */
void piece_copy(const struct kernels *kernels, char *to, const char *from, size_t bytes);
void piece_stream(const struct kernels *kernels, char *to, const char *from, size_t bytes);
