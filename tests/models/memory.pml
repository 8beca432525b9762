/* Shared memory behind a store buffer for each thread. The including model defines THREADS and
 * CELLS, and gives each thread its number as `me`.
 *
 * A store reaches memory at any later time, and may pass older ones unless it is a release or they
 * are to the same cell. That is weaker than x86, and so covers a compiler that reorders stores.
 * Loads happen in program order, as acquire makes them. */

#define DEPTH 4

typedef Store { byte cell, value; bool releases }
typedef Buffer { byte length; Store stores[DEPTH] } /* the oldest first */

byte memory[CELLS];
Buffer buffers[THREADS];
hidden byte shifted;

#define buffered buffers[me].length
#define entry(i) buffers[me].stores[i]
#define holds(i, c) (i < buffered && entry(i).cell == (c))
#define newest(i, c, older) (holds(i, c) -> entry(i).value : older)

/* A thread sees its own stores at once. */
#define load(c) newest(3, c, newest(2, c, newest(1, c, newest(0, c, memory[c]))))

#define RELAXED false
#define RELEASE true

inline store(where, what, order) {
  d_step {
    buffered < DEPTH;
    entry(buffered).value = what;
    entry(buffered).cell = where;
    entry(buffered).releases = order;
    buffered++
  }
}

/* Also the start of a locked instruction or a system call, which then acts on `memory` itself. */
inline fence() { buffered == 0 }

#define is_behind(i, older) (older < i && entry(older).cell == entry(i).cell)
#define may_pass(i) (!entry(i).releases && !is_behind(i, 0) && !is_behind(i, 1) && !is_behind(i, 2))

inline drain(i) {
  d_step {
    i < buffered && (i == 0 || may_pass(i));
    memory[entry(i).cell] = entry(i).value;
    buffered--;
    for (shifted : i .. buffered - 1) {
      entry(shifted).cell = entry(shifted + 1).cell;
      entry(shifted).value = entry(shifted + 1).value;
      entry(shifted).releases = entry(shifted + 1).releases
    }
    /* What has left the buffer must not tell two states apart. */
    entry(buffered).cell = 0;
    entry(buffered).value = 0;
    entry(buffered).releases = false
  }
}

/* These take the first process numbers, so the model's own count from THREADS. */
active [THREADS] proctype store_buffer() {
  byte me = _pid;
end:
  do
  :: drain(0)
  :: drain(1)
  :: drain(2)
  :: drain(3)
  od
}
