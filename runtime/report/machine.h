/* The parts of flocc_report_machine. */
#pragma once

#include "runtime/config/load.h"
#include "runtime/report/record.h"

/* Interfaces, RDMA ports and transports. Returns whether RDMA is usable. */
bool report_network(const struct reader *reader, const struct settings *settings);
void report_limits(const struct reader *reader, const struct settings *settings, bool rdma);
void report_settings(const struct reader *reader, const struct settings *settings,
                     const struct origins *origins);
