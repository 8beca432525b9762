#include "tests/support/command.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace support {
namespace {

// A file, unlike a pipe, never fills up; appending keeps several writers' lines whole.
int open_capture() {
  const int file = memfd_create("capture", MFD_CLOEXEC);
  fcntl(file, F_SETFL, O_APPEND);
  return file;
}

std::string contents(int file) {
  std::string text;
  char block[4096];
  for (;;) {
    const ssize_t got = pread(file, block, sizeof block, static_cast<off_t>(text.size()));
    if (got <= 0) return text;
    text.append(block, got);
  }
}

bool has_ended(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == pid;
}

}  // namespace

Command::Command(const Arguments &arguments, const Environment &environment,
                 const std::function<void()> &before)
    : out_(open_capture()), err_(open_capture()), pid_(spawn_group([&] {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(out_, STDOUT_FILENO);
        dup2(err_, STDERR_FILENO);
        set_environment(environment);
        if (before) before();
        execute(arguments);
      })) {}

Command::~Command() {
  if (pid_ != 0) end_group(pid_);
  close(out_);
  close(err_);
}

std::string Command::out() const { return contents(out_); }
std::string Command::err() const { return contents(err_); }

CommandResult Command::wait(double seconds) {
  const bool ended = eventually([&] { return has_ended(pid_); }, seconds);
  const Ending ending = end_group(pid_);
  pid_ = 0;
  return {ending, !ended, out(), err()};
}

}  // namespace support
