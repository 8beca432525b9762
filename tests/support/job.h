// Runs a lambda as the ranks of a real job, much as `flocc run` would:
//
//   const Outcome outcome = Job(4).env("FLOCC_RUNTIME_TIMEOUT", "5s").run([](Rank &me) {
//     EXPECT_OK(flocc_barrier(me.comm));
//   });
//   REQUIRE(outcome.problems() == "");
//
// Ranks are forked, so they use EXPECT in place of Catch2's macros, and Shared to pass values out.
#pragma once

#include <flocc.h>

#include <csignal>
#include <memory>
#include <set>

#include "tests/support/process.h"

// A failed expectation ends its process with status 1 and appears in Outcome::problems.
#define EXPECT(...) \
  ((__VA_ARGS__) ? void() : ::support::fail(__FILE__, __LINE__, "expected " #__VA_ARGS__))
#define EXPECT_OK(call) EXPECT_STATUS(call, FLOCC_OK)
#define EXPECT_STATUS(call, status) EXPECT_ERROR(call, status, "")
// The call returns that status, and flocc_last_error() contains the text.
#define EXPECT_ERROR(call, status, text) \
  ::support::expect_status(__FILE__, __LINE__, #call, call, status, text)

namespace support {

[[noreturn]] void fail(const char *file, int line, const std::string &what);
void expect_status(const char *file, int line, const char *call, flocc_status got,
                   flocc_status wanted, const std::string &text);
// As a container might: from now on the system call fails with EPERM.
void refuse_syscall(unsigned number);
// Does nothing without AddressSanitizer.
void expect_no_leaks();

struct Rank {
  int rank, size;
  bool is_thread;
  flocc_comm *comm = nullptr;  // a body that destroys it sets it to null

  // flocc_init into comm.
  flocc_status init() {
    if (!is_thread) return flocc_init(nullptr, &comm);
    flocc_options *options = nullptr;
    EXPECT_OK(flocc_options_create(&options));
    EXPECT_OK(flocc_options_set_rank(options, rank, size));
    const flocc_status status = flocc_init(options, &comm);
    flocc_options_destroy(options);
    return status;
  }
};

struct Outcome {
  struct RankEnding : Ending {
    bool overdue;         // the job killed it
    std::string failure;  // of an EXPECT
  };
  std::vector<RankEnding> ranks;

  // A line for each rank that did not exit with 0. Victims may end in any way but a failed EXPECT.
  std::string problems(const std::set<int> &victims = {}) const;
};

class Job {
 public:
  using Body = std::function<void(Rank &)>;

  explicit Job(int size);
  ~Job();

  // Sets a variable in every rank, over the job's own FLOCC_RENDEZVOUS and FLOCC_SECRET.
  Job &env(const std::string &name, const std::string &value);
  Job &env(const Environment &environment);
  // The ranks are threads of one forked process.
  Job &threads(bool enable = true);
  // Runs in each rank before flocc_init, with the environment set.
  Job &before(Body hook);
  // Ranks that still run this long after the start are killed. The default is 60.
  Job &deadline(double seconds);

  // The body runs between flocc_init and flocc_destroy.
  Outcome run(const Body &body) { return start(body).wait(); }
  // The body runs with no communicator.
  Outcome run_bare(const Body &body) { return start_bare(body).wait(); }
  // Each rank is that program.
  Outcome run_program(const Arguments &arguments);

  // As run and run_bare, returning once every rank has a pid. A Job starts once.
  Job &start(const Body &body) {
    return start_bare([&](Rank &me) {
      EXPECT_OK(me.init());
      body(me);
      EXPECT_OK(flocc_destroy(me.comm));
      if (!me.is_thread) expect_no_leaks();
    });
  }
  Job &start_bare(const Body &body);
  pid_t pid(int rank) const;
  bool ended(int rank) const;
  // Does nothing to a rank that has ended.
  void kill(int rank, int signal = SIGKILL) const;
  // Waits for all ranks, then kills any children that they left.
  Outcome wait();

  struct Board;

 private:
  void supervise(const Body &body);
  void run_rank(int rank, const Body &body);
  void run_process(int rank, const Body &body);
  void record_ending(pid_t pid, Ending ending);

  int size_;
  bool threads_ = false;
  double seconds_ = 60;
  std::string name_ = unique_name();
  Environment environment_;
  Body before_;
  std::unique_ptr<Shared<Board>> memory_;
  Board &board_;
  pid_t supervisor_ = 0;
};

}  // namespace support
