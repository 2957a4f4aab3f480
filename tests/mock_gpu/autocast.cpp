// CUDA's lists, from LibTorch's own header.
#include <ATen/autocast_mode.h>

namespace at::autocast {

#define MOCK_NARROW(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define MOCK_WIDE(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define MOCK_WIDE_RESULT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define MOCK_WIDEST(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
  AT_FORALL_LOWER_PRECISION_FP(MOCK_NARROW)
  AT_FORALL_FP32(MOCK_WIDE)
  AT_FORALL_FP32_SET_OPT_DTYPE(MOCK_WIDE_RESULT)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(MOCK_WIDEST)
}

}  // namespace at::autocast
