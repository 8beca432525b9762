/* A sender's pool, as in shm/link/pool.h, with one buffer for two rings. A piece that goes in its
 * ring's own data area has no payload here. With ONE_STOPS the second consumer never reads, and the
 * first must still get all its pieces. tests/models/bell.pml has the waking. */

#define PIECES 3
#define THREADS 3
#define CELLS 9
#include "memory.pml"

#define BUFFER 0
#define FREED(ring) (1 + (ring))
#define CELL(ring, number) (3 + (ring) * PIECES + (number))
#define IN_DATA 1
#define POOLED 2
#define PAYLOAD(ring, number) (1 + (ring) * PIECES + (number))
#define NOBODY 2

#ifdef ONE_STOPS
#define READS(ring) ((ring) == 0)
#else
#define READS(ring) true
#endif

#ifdef RECLAIMS_A_CELL_EARLY
#define is_free (borrower == NOBODY || load(FREED(borrower % 2)) + 1 >= cells)
#else
#define is_free (borrower == NOBODY || load(FREED(borrower % 2)) >= cells)
#endif

#ifdef WAITS_WITHOUT_A_LOAN
#define may_use_data_area(ring) false
#else
#define may_use_data_area(ring) (borrower != (ring))
#endif

#ifdef RELAXED_CELL
#define CELL_ORDER RELAXED
#else
#define CELL_ORDER RELEASE
#endif

#define may_put(ring) (sent[ring] < PIECES && (is_free || may_use_data_area(ring)))

inline put(ring) {
  if
  :: is_free ->
     borrower = ring;
     cells = sent[ring] + 1;
     store(BUFFER, PAYLOAD(ring, sent[ring]), RELAXED);
     store(CELL(ring, sent[ring]), POOLED, CELL_ORDER)
  :: else -> store(CELL(ring, sent[ring]), IN_DATA, RELEASE)
  fi;
  sent[ring]++
}

active [2] proctype consumer() {
  byte me = _pid - THREADS, taken;
  do
  :: taken == PIECES || !READS(me) -> break
  :: READS(me) && taken < PIECES && load(CELL(me, taken)) ->
     if
     :: load(CELL(me, taken)) == POOLED ->
#ifdef FREES_BEFORE_READING
        store(FREED(me), taken + 1, RELEASE);
#endif
        assert(memory[BUFFER] == PAYLOAD(me, taken));
#ifndef FREES_BY_QUARTERS
        store(FREED(me), taken + 1, RELEASE)
#endif
     :: else -> skip
     fi;
     taken++
  od
}

active proctype sender() {
  byte me = _pid - THREADS, sent[2], borrower = NOBODY, cells;
  do
  :: sent[0] == PIECES && (sent[1] == PIECES || !READS(1)) -> break
  :: may_put(0) -> put(0)
  :: may_put(1) -> put(1)
  od
}
