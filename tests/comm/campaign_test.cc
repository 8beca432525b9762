// Kills and stops at seeded random moments. No rank may hang or accept a wrong result, and nothing
// may be left behind.
#include <catch2/catch.hpp>
#include <filesystem>
#include <fstream>
#include <random>
#include <regex>

#include "tests/comm/helpers.h"

using namespace support;
namespace fs = std::filesystem;

namespace {

enum Blow { KILL, KILL_ALL, PAUSE, STOP_FOR_GOOD };
constexpr int CALLS_AFTER_A_PAUSE = 20;
constexpr size_t MOST = 40000;

struct Progress {
  std::atomic<int> started;
  std::atomic<double> struck_at;
};

// One call of a sequence that all ranks draw alike.
flocc_status next_call(flocc_comm *comm, std::mt19937 &random, int32_t *arena) {
  const size_t count = random() % 3 == 0 ? 1 + random() % MOST : 1 + random() % 64;
  const auto salt = static_cast<int32_t>(random() % 1000);
  const int rank = flocc_rank(comm), size = flocc_size(comm);
  flocc_status status = FLOCC_OK;
  switch (random() % 6) {
    case 0: {
      const int root = salt % size;
      std::fill_n(arena, MOST, rank == root ? salt : -1);
      status = flocc_broadcast(arena, MOST, FLOCC_I32, root, comm);
      EXPECT(status != FLOCC_OK || std::count(arena, arena + MOST, salt) == MOST);
      return status;
    }
    case 1: {
      std::vector<int32_t> out(count, salt + rank), in(count);
      const int left = (rank + size - 1) % size;
      status = flocc_sendrecv(out.data(), count, (rank + 1) % size, 0, in.data(), count, left, 0,
                              FLOCC_I32, comm, nullptr);
      EXPECT(status != FLOCC_OK || in == std::vector<int32_t>(count, salt + left));
      return status;
    }
    case 2: {
      flocc_comm *part = nullptr;
      status = flocc_split(comm, 0, -rank, &part);
      if (status == FLOCC_OK) status = checked_sum(part, count % 64, salt);
      if (status != FLOCC_OK) {
        const std::string reason = flocc_last_error();
        flocc_abort(comm);  // as a program must, for the ranks that are past the part
        flocc_destroy(part);
        return reason.find("rank") == std::string::npos ? FLOCC_ERR_SYSTEM : FLOCC_ERR_ABORTED;
      }
      return flocc_destroy(part);
    }
    case 3:
      for (int i = 0; i < salt % 200 && status == FLOCC_OK; i++) {  // these may run ahead
        const int root = (salt + i / 8) % size;
        std::vector<int32_t> data(count % 64, rank == root ? i : -1);
        status = flocc_broadcast(data.data(), data.size(), FLOCC_I32, root, comm);
        EXPECT(status != FLOCC_OK || data == std::vector<int32_t>(count % 64, i));
      }
      return status;
    default:
      return checked_sum(comm, count, salt);
  }
}

// Alone or in a list.
bool error_names(int rank) {
  const std::regex named("ranks? ([0-9]+(, | and ))*" + std::to_string(rank) + "\\b");
  return std::regex_search(flocc_last_error(), named);
}

void work_until_struck(Rank &me, unsigned seed, Blow blow, int victim, Progress &progress) {
  ++progress.started;
  flocc_status status = me.init();
  void *arena = nullptr;
  if (status == FLOCC_OK) status = flocc_alloc(me.comm, MOST * sizeof(int32_t), &arena);
  std::mt19937 random(seed);
  for (int32_t after = 0; status == FLOCC_OK && after < CALLS_AFTER_A_PAUSE;) {
    status = next_call(me.comm, random, static_cast<int32_t *>(arena));
    after += blow == PAUSE && progress.struck_at > 0;
    if (status == FLOCC_OK)
      status = flocc_allreduce(&after, &after, 1, FLOCC_I32, FLOCC_MIN, me.comm);
  }
  if (blow == PAUSE) {
    EXPECT_OK(status);
  } else if (status != FLOCC_ERR_ABORTED) {
    EXPECT_STATUS(status, blow == STOP_FOR_GOOD ? FLOCC_ERR_TIMEOUT : FLOCC_ERR_PEER_LOST);
    // A message may be stuck behind a neighbour, who is the one that waits for the victim.
    EXPECT(blow == KILL_ALL || error_names(victim) ||
           (blow == STOP_FOR_GOOD && error_says("recv(")));
  }
  EXPECT(blow != KILL || now() - progress.struck_at < 1);
  flocc_destroy(me.comm);
  EXPECT_OK(flocc_free(arena));
  expect_no_leaks();
}

std::string strike(unsigned seed) {
  std::mt19937 random(seed);
  const Blow blows[] = {KILL, KILL, KILL, KILL, KILL, KILL_ALL, PAUSE, PAUSE, PAUSE, STOP_FOR_GOOD};
  const Blow blow = blows[seed % std::size(blows)];
  const int size = random() % 8 == 0 ? 10 : static_cast<int>(2 + random() % 3);
  const int victim = static_cast<int>(random() % size);
  Shared<Progress> progress;
  Job job(size);
  job.env(layouts()[random() % 4 == 0])
      .env("FLOCC_RUNTIME_TIMEOUT", blow == STOP_FOR_GOOD ? "500ms" : "20s");
  job.env("FLOCC_RUNTIME_RUN_AHEAD", random() % 2 ? "true" : "false");
  job.env("FLOCC_RULES_BROADCAST", "direct");  // so that ranks die while their buffers are read
  job.deadline(30).start_bare(
      [&](Rank &me) { work_until_struck(me, seed, blow, victim, *progress); });

  while (progress->started < size) usleep(100);
  usleep(random() % (random() % 4 == 0 ? 5000 : 60000));  // often during flocc_init
  std::set<int> victims = {victim};
  if (blow == PAUSE) {
    job.kill(victim, SIGSTOP);
    usleep(random() % 100000);
    victims.clear();
  }
  for (int rank = 0; blow == KILL_ALL && rank < size; rank++) victims.insert(rank);
  progress->struck_at = now();
  for (const int rank : victims) job.kill(rank, blow == STOP_FOR_GOOD ? SIGSTOP : SIGKILL);
  if (blow == PAUSE) job.kill(victim, SIGCONT);
  if (blow == STOP_FOR_GOOD) {
    for (int rank = 0; rank < size; rank++) {
      CHECK(eventually([&] { return rank == victim || job.ended(rank); }));
    }
    job.kill(victim);
  }
  return job.wait().problems(victims);
}

std::set<std::string> named_shared_memory() {
  std::set<std::string> names;
  for (const auto &entry : fs::directory_iterator("/dev/shm")) names.insert(entry.path());
  std::ifstream segments("/proc/sysvipc/shm");
  for (std::string line; std::getline(segments, line);) names.insert(line.substr(0, 22));
  return names;
}

}  // namespace

TEST_CASE("200 kills and stops leave no hang, wrong result or leak") {
  const fs::path folder = fs::temp_directory_path() / unique_name();
  fs::create_directory(folder);
  fs::current_path(folder);
  setenv("TMPDIR", folder.c_str(), 1);
  const std::set<std::string> before = named_shared_memory();
  for (unsigned seed = 0; seed < 200; seed++) {
    CAPTURE(seed);
    CHECK(strike(seed) == "");
  }
  CHECK(named_shared_memory() == before);
  CHECK(fs::is_empty(folder));
  fs::remove_all(folder);
}
