#include "kernels/sparse_gemm.h"

#include <torch/torch.h>

#include "dtengine/layers/conv.h"
#include "dtengine/random.h"
#include "tests/support/tensors.h"

namespace dtengine::test {
namespace {

at::Tensor mostly_zeros(at::IntArrayRef sizes) {
  return (at::randn(sizes) - 1).relu();
}

/// `b` has room for whole panels.
kernels::Gemm gemm_of(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c) {
  return {.rows = a.size(0),
          .columns = c.size(1),
          .depth = a.size(1),
          .a = a.const_data_ptr<float>(),
          .a_row_stride = a.stride(0),
          .a_depth_stride = a.stride(1),
          .b = b.const_data_ptr<float>(),
          .b_stride = b.stride(0),
          .c = c.data_ptr<float>(),
          .c_stride = c.stride(0)};
}

TEST(SparseGemm, GivesTheDenseKernelsBitsAndAgreesWithFloat64) {
  int skipping_sets = 0;
  for_each_instruction_set([&] {
    if (!kernels::gains_by_skipping(0, 1000, 1000)) return;
    ++skipping_sets;
    for (int seed = 0; seed < 24; ++seed) {
      SCOPED_TRACE(seed);
      Rng rng(seed);
      torch::manual_seed(seed);
      const int64_t rows = rng.integer(40, 150);
      const int64_t depth = rng.integer(16, 128);
      const int64_t columns = rng.integer(60, 300);
      const at::Tensor a = seed % 2 == 0 ? mostly_zeros({rows, depth}) : mostly_zeros({depth, rows}).t();
      const at::Tensor b = at::randn({depth, columns + kernels::kLine});
      const at::Tensor start = at::randn({rows, columns});
      const bool adds = seed % 3 == 0;

      const at::Tensor sparse = start.clone();
      ASSERT_TRUE(kernels::multiply_if_sparse(gemm_of(a, b, sparse).adding(adds)));
      const at::Tensor dense = start.clone();
      // One row is too few for skipping.
      for (int64_t row = 0; row < rows; ++row)
        kernels::multiply(gemm_of(a, b, dense).adding(adds).with_rows(row, 1));
      EXPECT_TRUE(at::equal(sparse, dense));
      const at::Tensor exact = a.to(at::kDouble).mm(b.narrow(1, 0, columns).to(at::kDouble));
      EXPECT_LT(relative_error(sparse, adds ? exact + start : exact), 1e-6);
    }
  });
  EXPECT_GT(skipping_sets, 0);
}

TEST(SparseGemm, LeavesADenseFactorAloneAndPassesOnANan) {
  torch::manual_seed(0);
  const at::Tensor b = at::randn({64, 128});
  const at::Tensor c = at::zeros({64, 128});
  EXPECT_FALSE(kernels::multiply_if_sparse(gemm_of(at::randn({64, 64}), b, c)));

  const at::Tensor a = mostly_zeros({64, 64});
  a[5][9] = NAN;
  ASSERT_TRUE(kernels::multiply_if_sparse(gemm_of(a, b, c)));
  EXPECT_TRUE(c[5].isnan().all().item<bool>());
  EXPECT_EQ(c.isnan().sum().item<int64_t>(), 128);
}

TEST(SparseGemm, GivesAConvolutionsWeightGradient) {
  for_each_instruction_set([] {
    for (const ConvShape& shape :
         {ConvShape{150, 131, 1}, ConvShape{144, 176, 1}, ConvShape{37, 200, 3, 2}}) {
      torch::manual_seed(0);
      const Conv conv(shape);
      const at::Tensor x = mostly_zeros({3, shape.in_channels, 29, 31});
      const at::Tensor exact_weight = conv.weight.detach().to(at::kDouble).requires_grad_();
      const at::Tensor y = conv.forward(x.contiguous(at::MemoryFormat::ChannelsLast));
      const at::Tensor exact_y =
          at::conv2d(x.to(at::kDouble), exact_weight, {}, *shape.stride, *shape.effective_padding());
      const at::Tensor upstream = at::randn(y.sizes());
      y.backward(upstream);
      exact_y.backward(upstream.to(at::kDouble));
      EXPECT_LT(relative_error(y, exact_y), 1e-6);
      EXPECT_LT(relative_error(conv.weight.grad(), exact_weight.grad()), 1e-6);
    }
  });
}

}  // namespace
}  // namespace dtengine::test
