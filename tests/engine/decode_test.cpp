#include "engine/data/decode.h"

#include <torch/torch.h>

#include "engine/data/datasets/idx_file.h"
#include "tests/support/helpers.h"
#include "tests/support/image_files.h"

namespace dtengine::test {
namespace {

using testing::HasSubstr;

at::Tensor decoded(const std::string& file) {
  return pixels_of(decode_image(bytes_of(file)));
}

/// Smooth, so that JPEG keeps it, and different in each channel.
at::Tensor ramp(int64_t channels) {
  return (at::arange(19).view({19, 1, 1}) * 2 + at::arange(23).view({1, 23, 1}) + at::arange(channels) * 55)
      .to(at::kByte);
}

double mean_difference(const at::Tensor& first, const at::Tensor& second) {
  return (first.to(at::kDouble) - second.to(at::kDouble)).abs().mean().item<double>();
}

TEST(Decode, PngOfAnyChannelsGivesRgb) {
  for (const int64_t channels : {1, 2, 3, 4}) {
    const at::Tensor pixels = ramp(channels);
    const at::Tensor rgb = pixels.slice(2, 0, channels < 3 ? 1 : 3).expand({19, 23, 3});
    EXPECT_TRUE(at::equal(decoded(png_file(image_of(pixels))), rgb)) << channels;
  }
}

TEST(Decode, JpegOfAnyColourSpaceGivesRgb) {
  EXPECT_LT(mean_difference(decoded(jpeg_file(image_of(ramp(3)))), ramp(3)), 1);
  EXPECT_LT(mean_difference(decoded(jpeg_file(image_of(ramp(3)), /*progressive=*/true)), ramp(3)), 1);
  EXPECT_LT(mean_difference(decoded(jpeg_file(image_of(ramp(1)))), ramp(1).expand({19, 23, 3})), 1);
  const at::Tensor inks = ramp(4).to(at::kDouble);
  EXPECT_LT(
      mean_difference(decoded(jpeg_file(image_of(ramp(4)))), inks.slice(2, 0, 3) * inks.slice(2, 3) / 255),
      1);
}

TEST(Decode, ACutFileIsRefusedWhereverItIsCut) {
  torch::manual_seed(0);
  const Image noise = image_of(at::randint(256, {24, 24, 3}));
  for (const std::string& file :
       {jpeg_file(noise), jpeg_file(noise, /*progressive=*/true), png_file(noise)}) {
    for (size_t length = 4; length + 20 < file.size(); length += 7) {
      EXPECT_THAT(refusal([&] { decoded(file.substr(0, length)); }), HasSubstr("damaged")) << length;
    }
  }
  EXPECT_THAT(refusal([] { decoded(""); }), HasSubstr("empty"));
  EXPECT_THAT(refusal([] { decoded("<html>"); }), HasSubstr("neither JPEG nor PNG"));
}

TEST(Decode, AHugeImageIsRefusedFromItsHeader) {
  std::string file = jpeg_file(plain_image({.height = 8, .width = 8}, 0));
  file.replace(file.find("\xFF\xC0") + 5, 4, "\xF0\x01\xF0\x01");
  EXPECT_THAT(refusal([&] { decoded(file); }), HasSubstr("61441x61441 (height x width) is over the limit"));
}

TEST(IdxFile, ReadsPlainGzippedAndConcatenatedGzip) {
  const std::string plain = idx_file({2, 3}, "abcdef");
  for (const std::string& file :
       {plain, gzipped(plain), gzipped(plain.substr(0, 14)) + gzipped(plain.substr(14))}) {
    const IdxArray array = parse_idx(bytes_of(file));
    EXPECT_THAT(array.shape, testing::ElementsAre(2, 3));
    EXPECT_THAT(array.values, testing::ElementsAre('a', 'b', 'c', 'd', 'e', 'f'));
  }
}

TEST(IdxFile, RefusesWhatDoesNotMatchItsHeader) {
  const auto refusal_of = [](const std::string& file) { return refusal([&] { parse_idx(bytes_of(file)); }); };
  const std::string plain = idx_file({2, 3}, "abcdef");
  for (const std::string& file : {plain, gzipped(plain)}) {
    for (size_t length = 0; length < file.size(); ++length)
      EXPECT_NE(refusal_of(file.substr(0, length)), "no error") << length;
  }
  EXPECT_THAT(refusal_of(plain + "g"), HasSubstr("more than the 6 values"));
  EXPECT_THAT(refusal_of(idx_file({60000, 1000, 1000}, "a")), HasSubstr("after 1 of 60000000000 values"));
  EXPECT_THAT(refusal_of(idx_file({1U << 30U, 1U << 30U, 1U << 30U}, "")), HasSubstr("limit"));
  EXPECT_THAT(refusal_of(idx_file({0}, "")), HasSubstr("empty"));
  EXPECT_THAT(refusal_of("label,pixel1\n"), HasSubstr("not an IDX file"));
}

}  // namespace
}  // namespace dtengine::test
