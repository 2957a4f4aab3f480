#include "engine/distributed/placement.h"

#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

using testing::HasSubstr;

Placement placed(const Variables& variables) {
  return find_placement(variables).value_or(Placement{.size = 0});
}

/// As srun(1) describes them, for the last task of seven on four nodes.
Variables srun() {
  return {{"SLURM_JOB_ID", "4711"},
          {"SLURM_STEP_ID", "0"},
          {"SLURM_NTASKS", "7"},
          {"SLURM_STEP_NUM_TASKS", "7"},
          {"SLURM_PROCID", "6"},
          {"SLURM_LOCALID", "0"},
          {"SLURM_NODEID", "3"},
          {"SLURM_STEP_TASKS_PER_NODE", "2(x3),1"},
          {"SLURM_STEP_NODELIST", "lx[15,18,32-33]"},
          {"SLURM_JOB_NODELIST", "lx[12,15,18,32-33]"}};
}

TEST(Slurm, HostListsAreThoseOfItsManual) {
  // The first five are the examples of slurm.conf(5).
  const std::map<std::string, std::string> firsts = {
      {"linux[0-64,128]", "linux0"},          {"lx[15,18,32-33]", "lx15"},
      {"linux[0000-1023]", "linux0000"},      {"rack[0-63]_blade[0-41]", "rack0_blade0"},
      {"alpha,beta,gamma", "alpha"},          {"login,gpu[07-09]", "login"},
      {"gpu-a[07,09],gpu-b[1-2]", "gpu-a07"}, {"node1.cluster", "node1.cluster"}};
  for (const auto& [list, first] : firsts) EXPECT_EQ(first_host(list), first);
  EXPECT_THAT(refusal([] { first_host("gpu[07"); }), HasSubstr("set MASTER_ADDR"));
}

TEST(Slurm, TaskCountsAreThoseOfItsManual) {
  // srun(1): "2(x3),1" is two tasks on each of the first three nodes, and one on the fourth.
  for (int node = 0; node < 4; ++node) EXPECT_EQ(tasks_on_node("2(x3),1", node), node < 3 ? 2 : 1);
  EXPECT_THAT(refusal([] { tasks_on_node("2(x3),1", 4); }), HasSubstr("no count for node 4"));
}

TEST(Slurm, EveryTaskOfAStepMeetsAtItsFirstNode) {
  const Placement last = placed(srun());
  EXPECT_EQ(std::tuple(last.rank, last.size, last.local_rank, last.local_size, last.host),
            std::tuple(6, 7, 0, 1, "lx15"));

  Variables other = srun();
  other["SLURM_PROCID"] = other["SLURM_LOCALID"] = "1";
  other["SLURM_NODEID"] = "0";
  EXPECT_EQ(placed(other).port, last.port);
  EXPECT_EQ(placed(other).local_size, 2);
  other["SLURM_STEP_ID"] = "1";
  EXPECT_NE(placed(other).port, last.port);
  other.insert({{"MASTER_ADDR", "lx15-ib"}, {"MASTER_PORT", "1234"}});
  EXPECT_EQ(std::pair(placed(other).host, placed(other).port), std::pair(std::string("lx15-ib"), 1234));
}

TEST(Slurm, ABatchScriptAndAStepOfOneTaskAreNoRanks) {
  EXPECT_FALSE(find_placement({{"SLURM_JOB_ID", "1"}, {"SLURM_NTASKS", "8"}, {"SLURM_PROCID", "0"}}));
  EXPECT_FALSE(find_placement({{"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_PROCID", "0"}}));
}

TEST(Slurm, WhatIsTypedInAnInteractiveStepRunsAlone) {
  Variables shell = srun();
  shell.insert({{"SLURM_PTY_PORT", "40123"}, {"SLURM_TASK_PID", "1"}});
  EXPECT_FALSE(find_placement(shell));
}

TEST(Placement, OfOpenMpiNeedsAnAddressOnlyForSeveralMachines) {
  Variables variables = {{"OMPI_COMM_WORLD_SIZE", "4"},
                         {"OMPI_COMM_WORLD_RANK", "3"},
                         {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"},
                         {"OMPI_COMM_WORLD_LOCAL_RANK", "1"}};
  EXPECT_EQ(std::tuple(placed(variables).rank, placed(variables).size, placed(variables).host),
            std::tuple(3, 4, "127.0.0.1"));
  variables["OMPI_COMM_WORLD_LOCAL_SIZE"] = "2";
  EXPECT_THAT(refusal([&] { placed(variables); }), HasSubstr("-x MASTER_ADDR"));
}

TEST(Placement, LocalhostInAPodDoesNotMeanOneMachine) {
  Variables variables = {
      {"RANK", "0"}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "localhost"}, {"MASTER_PORT", "5"}};
  EXPECT_TRUE(placed(variables).is_one_machine());
  variables["KUBERNETES_SERVICE_HOST"] = "10.0.0.1";
  EXPECT_FALSE(placed(variables).is_one_machine());
}

TEST(Placement, TorchrunWinsOverTheSrunThatStartedIt) {
  Variables variables = srun();
  variables.insert({{"RANK", "9"},
                    {"WORLD_SIZE", "16"},
                    {"LOCAL_RANK", "1"},
                    {"LOCAL_WORLD_SIZE", "4"},
                    {"MASTER_ADDR", "a"},
                    {"MASTER_PORT", "5"},
                    {"TORCHELASTIC_USE_AGENT_STORE", "True"}});
  const Placement placement = placed(variables);
  EXPECT_EQ(std::tuple(placement.rank, placement.size, placement.local_rank, placement.launcher_has_store),
            std::tuple(9, 16, 1, true));
  variables["RANK"] = "16";
  EXPECT_THAT(refusal([&] { placed(variables); }),
              HasSubstr("RANK is '16'; it must be a number from 0 to 15"));
  EXPECT_THAT(refusal([] { placed({{"RANK", "0"}, {"WORLD_SIZE", "2"}}); }),
              HasSubstr("MASTER_ADDR is not set"));
}

TEST(Placement, EachLocalRankGetsItsOwnGpu) {
  EXPECT_EQ(gpu_index({.local_rank = 2, .local_size = 4}, 8), 2);
  EXPECT_EQ(gpu_index({.local_rank = 2, .local_size = 4, .may_have_own_gpu = true}, 1), 0);
  EXPECT_THAT(refusal([] { gpu_index({.local_rank = 0, .local_size = 2}, 1); }),
              HasSubstr("2 ranks and 1 visible"));
}

}  // namespace
}  // namespace dtengine::test
