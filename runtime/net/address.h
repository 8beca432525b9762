/* Chooses the one address that a rank listens on and dials from. */
#pragma once

#include <flocc.h>
#include <netinet/in.h>

enum { CANDIDATE_LIMIT = 16 };

/* An IPv4 address is kept in its IPv6 form, with a prefix to match. */
struct candidate {
  struct in6_addr address;
  uint32_t prefix;
};

/* The addresses of a network namespace that others might reach, in order. Ranks with equal lists
 * share a namespace, or else could not tell each other from themselves. */
struct candidates {
  int32_t count;
  struct candidate list[CANDIDATE_LIMIT];
};

flocc_status address_list(struct candidates *mine);
/* `interface` is the setting, `route` the address towards the rendezvous; either may be unset.
 * all[r] is from rank r's address_list. The port comes out as 0. */
flocc_status address_choose(const char *interface, const struct sockaddr_storage *route,
                            const struct candidates *all, int rank, int size,
                            struct sockaddr_storage *address);
