#include "engine/checkpoint/torch_file.h"

#include <torch/torch.h>

#include "engine/model/weights_source.h"
#include "tests/support/helpers.h"
#include "tests/support/paths.h"

namespace dtengine::test {
namespace {

using testing::HasSubstr;

fs::path saved_by_pytorch(const char* name) {
  return source_dir() / "tests/fuzz/seeds/pickle" / name;
}

TEST(TorchFile, ReadsWhatPyTorchSavedInEitherFormat) {
  for (const char* name : {"archive.pt", "old_format.pt", "protocol_4.pt"}) {
    const NamedTensors tensors = with_prefix(read_weights_file(saved_by_pytorch(name)).tensors, "module.");
    ASSERT_EQ(tensors.size(), 4) << name;
    const at::Tensor base = at::arange(12, at::kFloat).view({3, 4});
    EXPECT_TRUE(at::equal(tensors.at("fc.weight"), base)) << name;
    EXPECT_TRUE(at::equal(tensors.at("view"), base.t().slice(0, 1))) << name;
    EXPECT_TRUE(at::equal(tensors.at("half"), base[1].to(at::kHalf))) << name;
    EXPECT_EQ(tensors.at("count").item<int64_t>(), 7) << name;
  }
}

TEST(TorchFile, RunsNoCodeAndNamesWhatItRefuses) {
  EXPECT_THAT(refusal([] { read_weights_file(saved_by_pytorch("bad_code.pt")); }),
              testing::AllOf(HasSubstr("bad_code.pt: it refers to '__builtin__.print'"),
                             HasSubstr("model.state_dict()")));
}

TEST(TorchFile, ACutFileOrAChangedWeightIsRefused) {
  for (const char* name : {"archive.pt", "old_format.pt"}) {
    const std::string file = read_text(saved_by_pytorch(name));
    for (size_t length = 0; length < file.size(); length += 5)
      EXPECT_THAT(refusal([&] { parse_torch_file(as_bytes(file).first(length)); }), HasSubstr("cut short"))
          << name << length;
  }
  std::string file = read_text(saved_by_pytorch("archive.pt"));
  file[file.find("0A")] ^= 1;  // The upper bytes of 11.0.
  EXPECT_THAT(refusal([&] { parse_torch_file(as_bytes(file)); }), HasSubstr("checksum"));
}

TEST(TorchFile, WhatIsWrittenReadsBack) {
  const TensorFile file{.tensors = {{"é", at::randn({2, 3, 2, 2}).contiguous(at::MemoryFormat::ChannelsLast)},
                                    {"none", at::zeros({0, 3})},
                                    {"flag", at::ones({}, at::kBool)}},
                        .metadata = {{"key", "value"}}};
  const TensorFile read = parse_torch_file(as_bytes(torch_file_bytes(file)));
  EXPECT_EQ(read.metadata, file.metadata);
  for (const auto& [name, tensor] : file.tensors)
    EXPECT_TRUE(at::equal(read.tensors.at(name), tensor)) << name;
}

}  // namespace
}  // namespace dtengine::test
