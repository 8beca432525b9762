/* Many systems resolve their own name to 127.0.1.1, while other hosts get the real address. */
#pragma once

#include "runtime/bootstrap/plan.h"

/* If the rendezvous has such a name, replaces what it resolved to with this host's addresses: for
 * rank 0 the one to listen on, and for another rank all that rank 0 may have picked. */
flocc_status own_name_replace(const struct plan *plan, struct addresses *addresses);
