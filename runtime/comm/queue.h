/* A communicator's collectives that wait their turn. All of this needs the world's lock. */
#pragma once

#include "runtime/comm/request.h"

void queue_push(struct flocc_request *request);
/* Ends the first. */
void queue_pop(flocc_comm *comm, enum outcome outcome);
/* Ends all as failed. */
void queue_fail(flocc_comm *comm);
/* Ends the first if it has one round, and all have entered that. No thread sees to such a call. */
void queue_settle(flocc_comm *comm);
