// What flocc makes of launchers' variables, in the layouts that need more than one real host.
#include <catch2/catch.hpp>
#include <random>

#include "tests/bootstrap/places.h"

using namespace support;

namespace {

// In a value, "%" stands for the rank.
void launched_with(const Environment &environment, int rank) {
  for (const char *name : {"FLOCC_RANK", "FLOCC_SIZE", "FLOCC_RENDEZVOUS"}) unsetenv(name);
  for (const auto &[name, value] : environment) {
    setenv(name.c_str(), value == "%" ? std::to_string(rank).c_str() : value.c_str(), 1);
  }
}

// Most of a loopback address of this test's own, since flocc chooses the port.
std::string private_network() {
  std::random_device random;
  return "127." + std::to_string(1 + random() % 250) + "." + std::to_string(random() % 250) + ".";
}

}  // namespace

TEST_CASE("ranks find each other by their launcher's variables") {
  const std::string network = private_network(), unique = unique_name();
  const Port master;
  const Environment slurm = {
      {"SLURM_PROCID", "%"},         {"SLURM_STEP_NUM_TASKS", "3"},
      {"SLURM_STEP_NUM_NODES", "3"}, {"SLURM_JOB_ID", "4711"},
      {"SLURM_STEP_ID", "0"},        {"SLURM_STEP_NODELIST", network + "[7-8,12],other"}};
  const Environment torchrun = {{"RANK", "%"},
                                {"WORLD_SIZE", "3"},
                                {"GROUP_WORLD_SIZE", "3"},
                                {"MASTER_ADDR", network + "1"},
                                {"MASTER_PORT", master.text()}};
  Environment torchrun_in_srun = torchrun;
  torchrun_in_srun.insert({{"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "1"}});
  const std::vector<Environment> launches = {
      slurm,
      torchrun,
      torchrun_in_srun,
      {{"PMI_RANK", "%"},
       {"PMI_SIZE", "3"},
       {"MPI_LOCALNRANKS", "1"},
       {"MASTER_ADDR", network + "1"},
       {"MASTER_PORT", "29500"}},
      {{"OMPI_COMM_WORLD_RANK", "%"},
       {"OMPI_COMM_WORLD_SIZE", "3"},
       {"OMPI_COMM_WORLD_LOCAL_SIZE", "3"},
       {"PMIX_NAMESPACE", unique}},
      {{"FLOCC_RANK", "%"},
       {"FLOCC_SIZE", " 3 "},
       {"FLOCC_RENDEZVOUS", "unix://" + unique},
       {"RANK", "0"},
       {"WORLD_SIZE", "1"}},
  };
  for (const Environment &launch : launches) {
    CAPTURE(launch.begin()->first);
    const Outcome outcome = Job(3).run_bare([&](Rank &me) {
      launched_with(launch, me.rank);
      EXPECT_OK(me.init());
      EXPECT(flocc_rank(me.comm) == me.rank && flocc_size(me.comm) == 3);
      EXPECT_OK(flocc_destroy(me.comm));
    });
    CHECK(outcome.problems() == "");
  }
}

TEST_CASE("a program without a launcher, or a Slurm batch script, is a job of one") {
  const Environment lone_torchrun_in_srun = {{"RANK", "0"},
                                             {"WORLD_SIZE", "1"},
                                             {"TORCHELASTIC_RUN_ID", "none"},
                                             {"SLURM_PROCID", "1"},
                                             {"SLURM_STEP_NUM_TASKS", "8"}};
  const auto launch =
      GENERATE_COPY(Environment{}, Environment{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}},
                    lone_torchrun_in_srun);
  const Outcome outcome = Job(1).run_bare([&](Rank &me) {
    launched_with(launch, 0);
    EXPECT_OK(me.init());
    EXPECT(flocc_size(me.comm) == 1);
    EXPECT_OK(flocc_destroy(me.comm));
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("where the variables do not suffice, the error names the one to set") {
  const auto [launch, text] = GENERATE(table<Environment, std::string>({
      {{{"PMI_RANK", "1"}, {"PMI_SIZE", "4"}, {"MPI_LOCALNRANKS", "2"}}, "set FLOCC_RENDEZVOUS"},
      {{{"RANK", "1"}, {"WORLD_SIZE", "4"}}, "set FLOCC_RENDEZVOUS"},
      {{{"FLOCC_RANK", "1"}, {"FLOCC_SIZE", "4"}}, "set FLOCC_RENDEZVOUS"},
      {{{"PMIX_RANK", "1"}}, "set FLOCC_RANK and FLOCC_SIZE"},
      {{{"RANK", "0"}, {"WORLD_SIZE", "1"}, {"PMI_RANK", "1"}, {"PMI_SIZE", "4"}},
       "unset WORLD_SIZE"},
      {{{"FLOCC_RANK", "1"}}, "FLOCC_SIZE is \"\""},
      {{{"FLOCC_SIZE", "2"}}, "FLOCC_RANK is \"\""},
      {{{"FLOCC_RANK", "2"}, {"FLOCC_SIZE", "2"}}, "from 0 to 1"},
      {{{"RANK", "one"}, {"WORLD_SIZE", "2"}}, "RANK is \"one\""},
      {{{"FLOCC_RANK", "0"}, {"FLOCC_SIZE", "2000000000"}}, "at most"},
  }));
  const Outcome outcome = Job(1).run_bare([&launch = launch, &text = text](Rank &me) {
    launched_with(launch, 0);
    EXPECT_ERROR(me.init(), FLOCC_ERR_CONFIG, text);
  });
  REQUIRE(outcome.problems() == "");
}

TEST_CASE("the rendezvous that flocc derives is the one that the manual gives") {
  const std::string network = private_network();
  const auto [launch, text] = GENERATE_COPY(table<Environment, std::string>({
      {{{"RANK", "1"},
        {"WORLD_SIZE", "2"},
        {"MASTER_ADDR", network + "1"},
        {"MASTER_PORT", "29500"}},
       "tcp://" + network + "1:22500"},
      {{{"SLURM_PROCID", "1"},
        {"SLURM_STEP_NUM_TASKS", "2"},
        {"SLURM_JOB_ID", "100"},
        {"SLURM_STEP_ID", "2"},
        {"SLURM_STEP_NODELIST", network + "[1-2,5][3,4]"}},
       "tcp://" + network + "13:20702"},
  }));
  const Outcome outcome = Job(1).run_bare([&launch = launch, &text = text](Rank &me) {
    launched_with(launch, 1);
    setenv("FLOCC_RUNTIME_TIMEOUT", "10ms", 1);
    EXPECT_ERROR(me.init(), FLOCC_ERR_TIMEOUT, text);
  });
  REQUIRE(outcome.problems() == "");
}
