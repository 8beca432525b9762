// Runs a program with a deadline and captures what it prints.
#pragma once

#include "tests/support/process.h"

namespace support {

struct CommandResult : Ending {
  bool timed_out = false;
  std::string out, err;
};

// A program in the background, reading /dev/null. Its process group ends with wait or this object.
class Command {
 public:
  // The environment is added to this process's. `before` runs in the child.
  explicit Command(const Arguments &arguments, const Environment &environment = {},
                   const std::function<void()> &before = nullptr);
  ~Command();
  Command(const Command &) = delete;
  Command &operator=(const Command &) = delete;

  pid_t pid() const { return pid_; }
  // What it has printed so far.
  std::string out() const;
  std::string err() const;
  // Call once.
  CommandResult wait(double seconds = 60);

 private:
  int out_, err_;
  pid_t pid_;
};

inline CommandResult run_command(const Arguments &arguments, const Environment &environment = {},
                                 double seconds = 60) {
  return Command(arguments, environment).wait(seconds);
}

}  // namespace support
