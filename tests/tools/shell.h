// Typing commands as a user does.
#pragma once

#include <catch2/catch.hpp>
#include <cstdlib>
#include <sstream>

#include "tests/support/command.h"

inline const std::string flocc = "tools/cli/flocc";

inline support::CommandResult shell(const std::string &script,
                                    const support::Environment &environment = {}) {
  return support::run_command({"bash", "-euo", "pipefail", "-c", script}, environment, 200);
}

// What a script that must succeed prints.
inline std::string output_of(const std::string &script,
                             const support::Environment &environment = {}) {
  const auto result = shell(script, environment);
  INFO(script << "\n" << result.out << result.err);
  REQUIRE(result.code == 0);
  return result.out;
}

inline std::vector<std::string> split(const std::string &text, char separator = '\n') {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

// Each command must exit with the status and give its reason on stderr.
inline void check_refusals(int status, const std::map<std::string, std::string> &reasons) {
  for (const auto &[command, reason] : reasons) {
    INFO(command);
    const auto result = shell(command);
    CHECK(result.code == status);
    CHECK_THAT(result.err, Catch::Contains(reason));
  }
}
