#include "tests/support/helpers.h"

#include <hwy/targets.h>

#include "dtengine/tuning.h"
#include "tests/support/paths.h"

namespace dtengine::test {

const Registry& registry() {
  static const Registry kRegistry = load_registry({fixture("third_party")});
  return kRegistry;
}

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

double relative_error(const at::Tensor& actual, const at::Tensor& reference) {
  if (actual.sizes() != reference.sizes()) return INFINITY;
  const at::Tensor exact = reference.to(at::kCPU, at::kDouble);
  return ((actual.to(at::kCPU, at::kDouble) - exact).norm() / exact.norm().clamp_min(1e-30)).item<double>();
}

at::Tensor pixels_of(const Image& image) {
  const std::vector<uint8_t> bytes(image.bytes().begin(), image.bytes().end());
  return at::tensor(bytes).view({image.size().height, image.size().width, image.channels()});
}

Image image_of(const at::Tensor& pixels) {
  Image image({.height = static_cast<int>(pixels.size(0)), .width = static_cast<int>(pixels.size(1))},
              static_cast<int>(pixels.size(2)));
  at::from_blob(image.bytes().data(), pixels.sizes(), at::kByte).copy_(pixels);
  return image;
}

void for_each_instruction_set(const std::function<void()>& check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    if (kernel_instruction_set() != hwy::TargetName(target)) continue;
    SCOPED_TRACE(kernel_instruction_set());
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace dtengine::test
