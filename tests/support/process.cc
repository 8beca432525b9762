#include "tests/support/process.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <random>
#include <system_error>
#include <thread>

namespace support {

using Seconds = std::chrono::duration<double>;

double now() { return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void sleep_for(double seconds) { std::this_thread::sleep_for(Seconds(seconds)); }

bool eventually(const std::function<bool()> &condition, double seconds) {
  const double deadline = now() + seconds;
  while (!condition()) {
    if (now() > deadline) return false;
    sleep_for(0.001);
  }
  return true;
}

std::string unique_name() {
  std::random_device random;
  std::string name(32, '0');
  for (char &digit : name) digit = "0123456789abcdef"[random() % 16];
  return name;
}

pid_t spawn(const std::function<void()> &body) {
  std::fflush(nullptr);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  for (const int number : {SIGINT, SIGILL, SIGFPE, SIGSEGV, SIGTERM, SIGABRT}) {
    std::signal(number, SIG_DFL);
  }
  // An exception must not unwind into the child's copy of the test runner.
  [&]() noexcept { body(); }();
  std::fflush(nullptr);
  _exit(0);
}

pid_t spawn_group(const std::function<void()> &body) {
  const pid_t leader = spawn([&] {
    setpgid(0, 0);
    body();
  });
  setpgid(leader, leader);  // on both sides, since either may run first
  return leader;
}

Ending end_group(pid_t leader) {
  kill(-leader, SIGKILL);
  int status = 0;
  while (waitpid(leader, &status, 0) < 0 && errno == EINTR) {
  }
  return ending_of(status);
}

Ending ending_of(int wait_status) {
  if (WIFSIGNALED(wait_status)) return {-1, WTERMSIG(wait_status)};
  return {WEXITSTATUS(wait_status), 0};
}

void set_environment(const Environment &environment) {
  for (const auto &[name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
}

void execute(const Arguments &arguments) {
  std::vector<char *> pointers;
  for (const std::string &argument : arguments) {
    pointers.push_back(const_cast<char *>(argument.c_str()));
  }
  pointers.push_back(nullptr);
  execvp(pointers[0], pointers.data());
  std::perror(pointers[0]);
  _exit(127);
}

}  // namespace support
