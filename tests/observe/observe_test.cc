// Counters, the log, the trace, flocc status and flocc info, on real jobs.
#include <unistd.h>

#include <atomic>
#include <random>

#include "tests/config/scratch.h"
#include "tests/support/job.h"
#include "tests/tools/shell.h"

using namespace support;
using Catch::Contains;

namespace {

// Prints a Python expression of `j`, the JSON that the command prints. Python's parser is strict.
std::string query(const std::string &command, const std::string &expression,
                  Environment environment = {}) {
  environment["EXPRESSION"] = expression;
  return output_of(command +
                       " | python3 -c 'import json, os, sys; j = json.load(sys.stdin.buffer); "
                       "print(eval(os.environ[\"EXPRESSION\"]), end=\"\")'",
                   environment);
}

void allreduce(flocc_comm *comm, size_t count = 256) {
  std::vector<float> data(count);
  EXPECT_OK(flocc_allreduce(data.data(), data.data(), count, FLOCC_F32, FLOCC_SUM, comm));
}

// Waits until the job's ranks are in these states, and returns what flocc status then prints.
std::string status_once(pid_t pid, const std::string &states) {
  std::string seen;
  eventually([&] {
    Report report;
    flocc_report_job(pid, Report::add, &report);
    seen = "";
    for (Record &rank : report.kinds["rank"]) seen += (seen.empty() ? "" : " ") + rank["state"];
    return seen == states;
  });
  REQUIRE(seen == states);
  return output_of(flocc + " status " + std::to_string(pid));
}

}  // namespace

TEST_CASE("counters have each communicator's calls, bytes and waiting, by operation and link") {
  const std::string link = GENERATE("shm", "network");
  Job job(2);
  job.env({{"FLOCC_LOG_COUNTERS", "on"}, {"FLOCC_SHM_ENABLE", link == "shm" ? "on" : "off"}});
  Shared<std::atomic<int>> looks;
  const Outcome outcome = job.run([&](Rank &me) {
    flocc_comm *part;
    EXPECT_OK(flocc_split(me.comm, 0, 0, &part));
    char data[100] = "";
    EXPECT_OK(me.rank == 0 ? flocc_send(data, 100, FLOCC_U8, 1, 0, part)
                           : flocc_recv(data, 100, FLOCC_U8, 0, 0, part, nullptr));
    for (int i = 0; i < 3; i++) allreduce(me.comm);
    if (me.rank == 0) EXPECT_OK(flocc_set_wait_hook(me.comm, count_call, &*looks, 10'000));
    if (me.rank == 1) EXPECT(eventually([&] { return *looks > 20; }));
    EXPECT_OK(flocc_barrier(me.comm));

    Report whole = report_of(me.comm), own = report_of(part);
    Record sums = whole.find("counter", "operation", "allreduce");
    EXPECT(sums["calls"] == "3" && sums["bytes"] == "3072" && sums["link"] == link);
    Record barrier = whole.find("counter", "operation", "barrier");
    EXPECT(std::stod(barrier["wait_ns"]) <= std::stod(barrier["time_ns"]));
    EXPECT(me.rank == 1 || std::stod(barrier["wait_ns"]) > 0.1e9);
    EXPECT(own.kinds["counter"].size() == 1);
    EXPECT(own.find("counter", "operation", me.rank == 0 ? "send" : "recv")["bytes"] == "100");
    EXPECT(own.kinds["member"][1]["sent_bytes"] == (me.rank == 0 ? "100" : "0"));
    EXPECT_OK(flocc_destroy(part));
  });
  CHECK(outcome.problems() == "");
}

TEST_CASE("nothing is counted or logged unless it is asked for") {
  const Outcome outcome = Job(2).run_bare([](Rank &me) {
    for (const std::string level : {"warn", "info"}) {
      std::atomic<int> lines = 0;
      const auto count = [](void *total, flocc_log_level, const char *) { count_call(total); };
      flocc_options *options;
      EXPECT_OK(flocc_options_create(&options));
      EXPECT_OK(flocc_options_set_log(options, count, &lines));
      EXPECT_OK(flocc_options_set(options, "log.level", level.c_str()));
      EXPECT_OK(flocc_init(options, &me.comm));
      flocc_options_destroy(options);
      allreduce(me.comm);
      EXPECT(report_of(me.comm).kinds["counter"].empty());
      EXPECT_OK(flocc_destroy(me.comm));
      EXPECT((lines > 0) == (level == "info"));
    }
  });
  CHECK(outcome.problems() == "");
}

TEST_CASE("the trace of a killed rank is whole, and its slices never overlap on a track") {
  const Scratch scratch;
  const Outcome outcome = Job(2).env("FLOCC_LOG_TRACE", scratch.path + "/new").run([](Rank &me) {
    flocc_request *requests[3];
    if (me.rank == 0) sleep_for(0.05);
    for (auto &request : requests) EXPECT_OK(flocc_ibarrier(me.comm, &request));
    EXPECT_OK(flocc_waitall(requests, 3, nullptr));
    allreduce(me.comm);
    if (me.rank == 1) raise(SIGKILL);
    EXPECT_STATUS(flocc_barrier(me.comm), FLOCC_ERR_PEER_LOST);
  });
  REQUIRE(outcome.problems({1}) == "");
  const std::string rank = "cat " + scratch.path + "/new/rank";
  CHECK(
      query(rank + "1.*", "[(e['name'], e['args']['call'], e['args']['bytes']) for e in j[-2:]]") ==
      "[('barrier', 3, 0), ('allreduce', 4, 1024)]");
  CHECK(query(rank + "1.*",
              "[a for a in j[1:] for b in j[1:] if a is not b and a['tid'] == b['tid'] and "
              "a['ts'] <= b['ts'] < a['ts'] + a['dur']]") == "[]");
  CHECK(query(rank + "0.*", "j[0]['args']['name'], j[-1]['args']['status']") ==
        "('flocc rank 0', 'FLOCC_ERR_PEER_LOST')");
}

TEST_CASE("a trace stops at its limit with one warning, and a bad place fails at init") {
  const Scratch scratch;
  const std::string bench = flocc + " bench -n 2 -s 8 -i 100";
  const auto full =
      shell(bench, {{"FLOCC_LOG_TRACE", scratch.path}, {"FLOCC_LOG_TRACE_SIZE", "4K"}});
  CHECK(full.code == 0);
  CHECK(split(full.err).size() == 2);
  CHECK_THAT(full.err, Contains("rank 1: the trace stops here"));
  CHECK(query("cat " + scratch.path + "/rank0.*", "10 < len(j) < 30") == "True");
  check_refusals(1,
                 {{"FLOCC_LOG_TRACE=" + scratch.write("file", "") + " " + bench, "[log] trace"}});
}

TEST_CASE("flocc status names the rank that is late, stopped or dead, and disturbs nothing") {
  Shared<std::atomic<int>> stage;
  const auto await = [&](int wanted) { EXPECT(eventually([&] { return *stage >= wanted; }, 60)); };
  Job job(3);
  job.start([&](Rank &me) {
    EXPECT_OK(flocc_barrier(me.comm));
    if (++*stage, me.rank == 2) await(4);
    allreduce(me.comm, 1000);
    ++*stage;
    await(8);
  });
  REQUIRE(eventually([&] { return *stage == 3; }));
  const std::string late = "rank 2 (pid " + std::to_string(job.pid(2)) + ") ";
  CHECK_THAT(status_once(job.pid(0), "waiting waiting running"),
             Contains(late + "has not entered") && Contains("after call 1, barrier()"));

  job.kill(2, SIGSTOP);
  const std::string text = status_once(getpid(), "waiting waiting stopped");
  CHECK_THAT(text, Contains(late + "is stopped, and others wait for it") &&
                       Contains("allreduce(1000 x f32, sum)") && Contains("waiting for rank 2"));
  CHECK(query(flocc + " status --json " + std::to_string(job.pid(2)),
              "[(r['awaited'], 0 < r['waiting_ns'] < 60e9) for r in j['rank']]") ==
        "[(False, True), (False, True), (True, False)]");

  job.kill(2, SIGCONT);
  *stage = 4;
  REQUIRE(eventually([&] { return *stage == 7; }));
  job.kill(2);
  CHECK_THAT(status_once(job.pid(1), "running running dead"), Contains(late + "is dead"));
  *stage = 8;
  CHECK(job.wait().problems({2}) == "");
}

TEST_CASE("flocc status shows receives that wait for each other") {
  Job job(2);
  job.start([](Rank &me) { flocc_recv(nullptr, 0, FLOCC_U8, 1 - me.rank, 7, me.comm, nullptr); });
  CHECK_THAT(status_once(job.pid(0), "waiting waiting"),
             Contains("tag 7") && Contains("waiting for rank 1") && Contains("waiting for rank 0"));
  job.kill(0);
  CHECK(job.wait().problems({0}) == "");
}

TEST_CASE("flocc status survives an arena that the job has scribbled on") {
  const Outcome outcome = Job(1).run_bare([](Rank &me) {
    EXPECT_OK(me.init());
    std::istringstream maps(contents_of("/proc/self/maps"));
    std::string line;
    while (std::getline(maps, line) && line.find("flocc-arena") == std::string::npos) continue;
    auto *words = reinterpret_cast<uint64_t *>(std::stoull(line, nullptr, 16));
    const uint64_t end = words[1];  // the magic number comes first
    std::mt19937_64 random(1);
    for (int i = 0; i < 20; i++) {
      for (int j = 0; j < 500; j++) {
        words[1 + random() % (end / 8 - 1)] = j % 2 ? random() : random() % end / 4096 * 4096;
      }
      Report report;
      const flocc_status status = flocc_report_job(getpid(), Report::add, &report);
      EXPECT(status == FLOCC_OK || status == FLOCC_ERR_ARGUMENT);
    }
    words[0]++;
    EXPECT_ERROR(flocc_report_job(getpid(), Report::add, nullptr), FLOCC_ERR_UNSUPPORTED,
                 "version");
    _exit(0);
  });
  CHECK(outcome.problems() == "");
}

TEST_CASE("flocc status says why it has nothing to show") {
  check_refusals(1, {{flocc + " status $$", "has a flocc communicator"},
                     {flocc + " status 2147483647", "there is no process"}});
  check_refusals(2, {{flocc + " status", "needs one process id"}, {flocc + " status x", "PID"}});
}

TEST_CASE("flocc info shows the machine, a limit that bites, and text as it was given") {
  const std::string label = "a\"b\\c\n\u00e9";
  CHECK(query(flocc + " info --json",
              "[(s['value'] == os.environ[s['origin']]) for s in j['setting'] if s['source'] != "
              "'default'], j['cpu'][0]['online'] == os.cpu_count(), "
              "j['machine'][0]['kernel'] == os.uname().release, "
              "'127.0.0.1' in [i['address'] for i in j['interface']], "
              "[t['name'] for t in j['transport'] if t['usable'] or t['reason']], j['rank']",
              {{"FLOCC_NET_CLUSTER", label}}) ==
        "([True], True, True, True, ['verbs', 'io_uring', 'socket'], [])");
  CHECK_THAT(output_of("ulimit -n 100; " + flocc + " info -v"),
             Contains("! RLIMIT_NOFILE = 100") && Contains("to lift: ulimit -n") &&
                 Contains("FLOCC_SHM_ISA: auto, avx512"));
  check_refusals(1, {{"FLOCC_CONFIG=/no/such.conf " + flocc + " info", "/no/such.conf"}});
}

TEST_CASE("flocc info as a job shows the hierarchy and the links, once") {
  CHECK_THAT(output_of(flocc + " run -n 4 " + flocc + " info"),
             Contains("ranks 4, hosts 1, clusters 1") && Contains("rank 1 to 0,2-3: shm ("));
  CHECK(query(flocc + " run -n 3 sh -c 'FLOCC_NET_CLUSTER=c$((FLOCC_RANK / 2)) " + flocc +
                  " info --json'",
              "j['job'], [r['cluster'] for r in j['rank']], "
              "{(l['link'], len(l['reason']) > 0) for l in j['link']}",
              {{"FLOCC_SHM_ENABLE", "no"}, {"FLOCC_NET_TRANSPORT", "socket"}}) ==
        "([{'size': 3, 'hosts': 3, 'clusters': 2}], [0, 0, 2], {('socket', True)})");
}
