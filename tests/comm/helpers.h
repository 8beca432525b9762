// Small things that the communicator tests share.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/job.h"

inline bool error_says(const std::string &text) {
  return std::string(flocc_last_error()).find(text) != std::string::npos;
}

// An allreduce of `count` integers whose result is checked whenever it claims success.
inline flocc_status checked_sum(flocc_comm *comm, size_t count = 1, int32_t salt = 0) {
  const int size = flocc_size(comm);
  std::vector<int32_t> data(count, flocc_rank(comm) + salt);
  const flocc_status status =
      flocc_allreduce(data.data(), data.data(), count, FLOCC_I32, FLOCC_SUM, comm);
  EXPECT(status != FLOCC_OK ||
         data == std::vector<int32_t>(count, size * (size - 1) / 2 + size * salt));
  return status;
}

// One host, and every rank on a host of its own.
inline std::vector<support::Environment> layouts() {
  return {{{"FLOCC_SHM_ENABLE", "true"}}, {{"FLOCC_SHM_ENABLE", "false"}}};
}

inline void sleep_forever() {
  for (;;) pause();
}
