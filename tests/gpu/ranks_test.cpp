#include <torch/torch.h>

#include "tests/gpu/gpu_fixture.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

class RanksOnOneGpu : public Gpu {
 protected:
  /// NCCL lets ranks share a GPU only if it takes them for different machines. It then uses sockets, on
  /// loopback.
  void run_on_two(const std::string& name, const Arguments& arguments) const {
    const int port = free_port();
    const auto variables = [&](int rank) {
      Environment all = rank_variables(rank, 2, port);
      all.insert(
          {{"NCCL_HOSTID", concat("host", rank)}, {"NCCL_SOCKET_IFNAME", "lo"}, {"NCCL_NET", "Socket"}});
      return all;
    };
    Process other(scratch.path(), run_command(name, arguments), variables(1), {}, program);
    ASSERT_THAT(run(name, arguments, variables(0)), ends_with(0, {"SyncBN"}));
    ASSERT_THAT(other.wait(), ends_with(0));
  }

  static Arguments small_run() { return recipe("resnet") + Arguments{"distributed.timeout=40 s"}; }
};

TEST_F(RanksOnOneGpu, GiveTheWeightsOfOne) {
  const Arguments arguments = small_run() + Arguments{"precision=fp64"};
  ASSERT_THAT(run("one", arguments), ends_with(0));
  ASSERT_NO_FATAL_FAILURE(run_on_two("two", arguments));
  const NamedTensors found = weights("two");
  for (const auto& [name, tensor] : weights("one"))
    EXPECT_LT(relative_error(found.at(name), tensor), 1e-6) << name;
}

TEST_F(RanksOnOneGpu, GiveTheSameBitsWithCudaGraphs) {
  const Arguments arguments = small_run() + Arguments{"precision=bf16"};
  ASSERT_NO_FATAL_FAILURE(run_on_two("plain", arguments));
  ASSERT_NO_FATAL_FAILURE(run_on_two("captured", arguments + Arguments{"train.cuda_graphs=true"}));
  expect_same_run("captured", "plain");
}

}  // namespace
}  // namespace dtengine::test
