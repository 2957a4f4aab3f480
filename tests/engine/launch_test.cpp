#include "engine/distributed/launch.h"

#include <unistd.h>

#include "engine/device/cpu_quota.h"
#include "tests/support/helpers.h"
#include "tests/support/paths.h"

namespace dtengine::test {
namespace {

bool repeats(const Variables& first, const Variables& second, const std::string& settings = "same") {
  return Launch::from(second, settings).repeats({Launch::from(first, "same").jobs});
}

TEST(Launch, ByHandIsNeverARepetition) {
  EXPECT_FALSE(repeats({}, {}));
}

TEST(Launch, OfTorchrunRepeatsWithinItsJob) {
  const auto agent = [](const char* run, const char* folder) {
    return Variables{{"TORCHELASTIC_RUN_ID", run},
                     {"TORCHELASTIC_ERROR_FILE", concat(folder, "/0/error.json")}};
  };
  EXPECT_TRUE(repeats(agent("job", "/a/attempt_0"), agent("job", "/b/attempt_0")));
  EXPECT_FALSE(repeats(agent("job", "/a/attempt_0"), agent("job", "/b/attempt_0"), "other settings"));
  EXPECT_TRUE(repeats(agent("none", "/a/attempt_0"), agent("none", "/a/attempt_1")));
  EXPECT_FALSE(repeats(agent("none", "/a/attempt_0"), agent("none", "/b/attempt_0")));
}

TEST(Launch, InSlurmRepeatsOnlyAfterARequeue) {
  const Variables first = {{"SLURM_JOB_ID", "7"}};
  EXPECT_FALSE(repeats(first, first));
  EXPECT_TRUE(repeats(first, {{"SLURM_JOB_ID", "7"}, {"SLURM_RESTART_COUNT", "1"}}));
  EXPECT_FALSE(repeats(first, {{"SLURM_JOB_ID", "8"}, {"SLURM_RESTART_COUNT", "1"}}));
}

TEST(Launch, InAPodRepeatsWhenKubernetesReplacesIt) {
  if (isatty(STDIN_FILENO) != 0) GTEST_SKIP() << "a terminal means that someone works in the pod";
  const auto pod = [](const char* name) {
    return Variables{{"KUBERNETES_SERVICE_HOST", "10.0.0.1"}, {"HOSTNAME", name}};
  };
  EXPECT_TRUE(repeats(pod("train-x7k2p"), pod("train-9qzbd")));
  EXPECT_FALSE(repeats(pod("train-x7k2p"), pod("other-9qzbd")));
  EXPECT_FALSE(repeats(pod("notebook-0"), pod("notebook-0")));
}

TEST(Launch, WithAGivenIdentityGoesByThatAlone) {
  const auto given = [](const char* id) {
    return Variables{{"DTENGINE_JOB_ID", id}, {"TORCHELASTIC_RUN_ID", "job"}};
  };
  EXPECT_TRUE(repeats(given("a"), given("a")));
  EXPECT_FALSE(repeats(given("a"), given("b")));
}

TEST(CpuQuota, IsTheLeastOnTheWayUpInCgroupV2) {
  const Scratch root;
  root.write("proc/self/mountinfo", "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw\n");
  root.write("proc/self/cgroup", "0::/pods/one/main\n");
  root.write("sys/fs/cgroup/pods/one/main/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/pods/one/cpu.max", "400000 100000\n");
  root.write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 2.5);
}

TEST(CpuQuota, IsFoundInAContainersOwnMountOfCgroupV1) {
  const Scratch root;
  root.write("proc/self/mountinfo",
             "1 0 0:31 /docker/abc /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
             "2 0 0:32 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");
  root.write("proc/self/cgroup", "5:cpuset:/docker/abc\n4:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "150000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n");
  EXPECT_EQ(cpu_quota(root.path()), 3);
}

}  // namespace
}  // namespace dtengine::test
