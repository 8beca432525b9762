// This process's descriptors. The library's service thread opens and closes connections
// at any time, such as the loser of two that were dialled at once. So a descriptor may be gone by
// the time that it is used, and a count needs time to settle.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <string>

#include "tests/support/job.h"

namespace support {

// What each refers to, by its number.
inline std::map<int, std::string> open_descriptors() {
  std::map<int, std::string> found;
  for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    const std::string target = std::filesystem::read_symlink(entry, closed);
    if (!closed) found[std::stoi(entry.path().filename())] = target;
  }
  return found;
}

// The memory that backs the arena, of all ranks of the host.
inline size_t arena_bytes() {
  for (const auto &[fd, target] : open_descriptors()) {
    if (target.find("memfd:flocc-arena") == std::string::npos) continue;
    struct stat status = {};
    EXPECT(fstat(fd, &status) == 0);
    return status.st_blocks * 512;
  }
  fail(__FILE__, __LINE__, "no arena");
}

}  // namespace support
