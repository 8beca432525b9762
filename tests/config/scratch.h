// What tests of settings and reports share.
#pragma once

#include <flocc.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/support/job.h"

// A directory that goes away with this object.
struct Scratch {
  const std::string path = std::filesystem::temp_directory_path() / support::unique_name();

  Scratch() { std::filesystem::create_directory(path); }
  ~Scratch() { std::filesystem::remove_all(path); }
  std::string write(const std::string &name, const std::string &text) const {
    std::ofstream(path + "/" + name, std::ios::binary) << text;
    return path + "/" + name;
  }
};

inline std::string contents_of(const std::string &path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

using Record = std::map<std::string, std::string>;

// Pass Report::add and the report's address to a flocc_report function.
struct Report {
  std::map<std::string, std::vector<Record>> kinds;

  static void add(void *report, const char *kind, const flocc_field *fields, size_t count) {
    Record &record = static_cast<Report *>(report)->kinds[kind].emplace_back();
    for (size_t i = 0; i < count; i++) record[fields[i].name] = fields[i].value;
  }
  // The first with that value in that field; an empty record if there is none.
  Record find(const std::string &kind, const std::string &field, const std::string &value) {
    for (Record &record : kinds[kind]) {
      if (record[field] == value) return record;
    }
    return {};
  }
};

// Within a rank.
inline Report report_of(flocc_comm *comm) {
  Report report;
  EXPECT_OK(flocc_report_comm(comm, Report::add, &report));
  return report;
}

// A wait hook whose context is a std::atomic<int>: it lets a peer see that this rank is waiting.
inline int count_call(void *calls) {
  ++*static_cast<std::atomic<int> *>(calls);
  return 0;
}
