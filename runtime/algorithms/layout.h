/* A communicator's ranks, sorted so that each host and each site is one run of positions. A site is
 * what the slowest links join: a cluster if there are several, and otherwise a host. Sites, their
 * hosts and their ranks are each in the order of their lowest rank. */
#pragma once

#include "runtime/algorithms/network.h"

struct layout {
  int size, hosts, sites;
  int rank, host, site;
  int index, host_size; /* this rank among those of its host */
  int widest_site;      /* in ranks */
  bool clustered;       /* the sites are clusters */

  int *ranks;      /* by position */
  int *positions;  /* by rank */
  int *host_of;    /* by rank */
  int *site_of;    /* by host */
  int *host_start; /* by host, and one more: its first position */
  int *site_start; /* by site, and one more: its first position */
  int *site_host;  /* by site, and one more: its first host */
};

flocc_status layout_build(const struct network_parts *parts, struct layout *layout);
/* Safe after zeroing. */
void layout_free(struct layout *layout);
