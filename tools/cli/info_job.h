/* The part of flocc info that needs a job: its hierarchy, and the links between its ranks. */
#pragma once

#include "tools/cli/info_records.h"

/* Collective. Rank 0 gets a "job" record, and each rank's "rank" and "link" records. */
struct records describe_job(flocc_comm *comm, const char *hostname);
void print_job(const struct records *job);
