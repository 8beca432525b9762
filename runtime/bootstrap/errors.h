/* The sentences with which a bootstrap fails. */
#pragma once

#include <errno.h>

#include "runtime/bootstrap/rendezvous.h"

/* Each of the two timeouts takes a flag for every rank. */
flocc_status report_absent(const struct rendezvous *rendezvous, const bool *absent);
flocc_status report_stalled(const struct rendezvous *rendezvous, const bool *stalled);
flocc_status report_silence(int rank);
flocc_status report_death(int rank);
/* Names all whose process the launcher has seen end, since it is not known which of them ended the
 * others. FLOCC_OK if there is none. */
flocc_status report_ended(const struct rendezvous *rendezvous, const char *circumstance);
flocc_status report_duplicate(int rank);
flocc_status report_sizes(int rank, int size, int root_size);
flocc_status report_garbled(int rank);
/* Adds to the last error what to check when ranks do not reach rank 0. */
flocc_status report_advice(const struct rendezvous *rendezvous);
/* Makes a failure that came from elsewhere the last error, whatever bytes it holds. */
flocc_status failure_adopt(const struct failure *failure);

static inline flocc_status report_no_memory(void) {
  return error_system(ENOMEM, "cannot allocate memory to meet the other ranks");
}
