// What jobs and commands share: child processes, and memory that survives a fork.
#pragma once

#include <sys/mman.h>
#include <sys/types.h>

#include <functional>
#include <map>
#include <new>
#include <string>
#include <vector>

namespace support {

using Environment = std::map<std::string, std::string>;
using Arguments = std::vector<std::string>;

// How a process ended: by exit(code), or by a signal with a code of -1.
struct Ending {
  int code = -1, signal = 0;
};

// A zeroed T that this process shares with those it forks later. T holds no pointers to the heap;
// use std::atomic for what is read while another process writes.
template <typename T>
class Shared {
 public:
  Shared() {
    void *memory =
        mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    value_ = new (memory) T;
  }
  ~Shared() { munmap(value_, sizeof(T)); }
  Shared(const Shared &) = delete;
  Shared &operator=(const Shared &) = delete;
  T &operator*() const { return *value_; }
  T *operator->() const { return value_; }

 private:
  T *value_;
};

// Seconds on the monotonic clock, which all processes share.
double now();
void sleep_for(double seconds);
// Polls until the condition holds; false if it did not in time.
bool eventually(const std::function<bool()> &condition, double seconds = 30);
// 32 random hexadecimal digits.
std::string unique_name();

// Runs body in a child that dies with this thread and has none of Catch2's signal handlers.
pid_t spawn(const std::function<void()> &body);
// As spawn, with the child leading a new process group.
pid_t spawn_group(const std::function<void()> &body);
// Kills whatever is left of that group, and reaps its leader.
Ending end_group(pid_t leader);
Ending ending_of(int wait_status);
void set_environment(const Environment &environment);
// Searches PATH. Exits with 127 if the program cannot be run.
[[noreturn]] void execute(const Arguments &arguments);

}  // namespace support
