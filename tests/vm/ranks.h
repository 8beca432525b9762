// What the ranks of a job in the virtual machine ask of flocc.
#pragma once

#include "tests/conformance/conformance.h"
#include "tests/support/job.h"
#include "tests/vm/guest.h"

namespace guest {

using support::Job;
using support::Rank;
using Record = std::map<std::string, std::string>;

// From the report on the rank's communicator, or on the machine if it has none.
inline std::vector<Record> records(const Rank &me, const std::string &kind) {
  using Records = std::map<std::string, std::vector<Record>>;
  Records all;
  const auto keep = [](void *context, const char *kind, const flocc_field *fields, size_t count) {
    Record &record = (*static_cast<Records *>(context))[kind].emplace_back();
    for (size_t i = 0; i < count; i++) record[fields[i].name] = fields[i].value;
  };
  EXPECT_OK(me.comm ? flocc_report_comm(me.comm, keep, &all)
                    : flocc_report_machine(nullptr, keep, &all));
  return all[kind];
}

constexpr double kPatience = 300;  // seconds, for the conformance suite

inline void conform(Rank &) { EXPECT(conformance::run({"quick"}) > 0); }

inline void expect_sum(const Rank &me, size_t bytes) {
  std::vector<int32_t> data(bytes / sizeof(int32_t));
  for (size_t i = 0; i < data.size(); i++) data[i] = static_cast<int32_t>(i) + me.rank;
  EXPECT_OK(flocc_allreduce(data.data(), data.data(), data.size(), FLOCC_I32, FLOCC_SUM, me.comm));
  for (size_t i = 0; i < data.size(); i++) {
    EXPECT(data[i] == static_cast<int32_t>(i) * me.size + me.size * (me.size - 1) / 2);
  }
}

}  // namespace guest
