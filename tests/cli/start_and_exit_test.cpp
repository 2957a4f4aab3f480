#include <ATen/ATen.h>

#include "engine/checkpoint/safetensors.h"
#include "tests/support/cli_fixture.h"

namespace dtengine::test {
namespace {

TEST_F(Cli, WhatAPluginLeavesToTheEndOfTheProcessIsWritten) {
  ASSERT_THAT(dtengine({"list-plugins"}, {{"DTENGINE_PLUGIN_PATH", fixture("last_words").string()}}),
              ends_with(0));
  EXPECT_EQ(read_text(scratch / "stream.txt"), "by a static stream");
  EXPECT_EQ(read_text(scratch / "file.txt"), "by an open file");
  EXPECT_EQ(read_text(scratch / "unloaded.txt"), "by a destructor function");
}

TEST_F(Cli, AHeadThatTheWeightsLackIsDrawnAsWithoutWeights) {
  const auto exported = [&](const std::string& name, const Arguments& more) {
    EXPECT_THAT(dtengine(Arguments{"export", "tiny.yaml", "--allow-untrained", "--out", name,
                                   "model={name: resnet, depth: 20}"} +
                         more),
                ends_with(0));
    return read_safetensors(scratch / name).tensors;
  };
  const NamedTensors drawn = exported("drawn.safetensors", {});
  NamedTensors headless = exported("other.safetensors", {"seed=1"});
  ASSERT_EQ(headless.erase("fc.weight") + headless.erase("fc.bias"), 2);
  write_safetensors(scratch / "headless.safetensors", {.tensors = headless});

  const NamedTensors completed =
      exported("completed.safetensors", {"weights=headless.safetensors", "data.normalize={mean: 0, std: 1}"});
  EXPECT_TRUE(completed.at("conv1.weight").equal(headless.at("conv1.weight")));
  EXPECT_TRUE(completed.at("fc.weight").equal(drawn.at("fc.weight")));
  EXPECT_GT(completed.at("fc.weight").std().item<double>(), 0);
}

}  // namespace
}  // namespace dtengine::test
