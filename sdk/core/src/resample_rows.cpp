#include "resample_rows.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "resample_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int32_t kHalf = 1 << (kWeightBits - 1);

uint8_t weighted_sum(const uint8_t* input, size_t stride, const int16_t* weights, int count) {
  int32_t sum = kHalf;
  for (int k = 0; k < count; ++k) sum += weights[k] * input[k * stride];
  return static_cast<uint8_t>(std::clamp(sum >> kWeightBits, 0, 255));
}

#if HWY_TARGET != HWY_SCALAR
/// Two neighbouring pixels are spread out as (r0 r1 g0 g1 b0 b1), so that one multiply-add takes two taps.
template <int kCount>
void resample_rgb(const uint8_t* input, const Taps& taps, uint8_t* output) {
  const hn::Full128<uint8_t> bytes;
  const hn::Full128<int16_t> shorts;
  const hn::Full128<int32_t> sums;
  const hn::Rebind<uint8_t, decltype(sums)> pixel;
  static constexpr std::array<uint8_t, 16> kSpread = {0, 0x80, 3, 0x80, 1,    0x80, 4,    0x80,
                                                      2, 0x80, 5, 0x80, 0x80, 0x80, 0x80, 0x80};
  const auto spread = hn::LoadU(bytes, kSpread.data());
  const int count = kCount > 0 ? kCount : taps.count;
  const int16_t* weights = taps.weights.data();
  for (const int first : taps.first) {
    const uint8_t* from = input + (ptrdiff_t{3} * first);
    auto sum = hn::Set(sums, kHalf);
    for (int k = 0; k < count; k += 2, from += 6, weights += 2) {
      int32_t pair = 0;
      std::memcpy(&pair, weights, sizeof(pair));
      const auto values = hn::BitCast(shorts, hn::TableLookupBytesOr0(hn::LoadU(bytes, from), spread));
      sum = hn::Add(sum, hn::WidenMulPairwiseAdd(sums, values, hn::BitCast(shorts, hn::Set(sums, pair))));
    }
    hn::StoreU(hn::DemoteTo(pixel, hn::ShiftRight<kWeightBits>(sum)), pixel, output);
    output += 3;
  }
}
#endif

// Where any byte of a 64-byte vector can go anywhere, one load and one shuffle serve four outputs.
#undef DTENGINE_SHUFFLES_BYTES
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
#define DTENGINE_SHUFFLES_BYTES
constexpr size_t kOutputs = 4;
constexpr size_t kVectorBytes = 64;

template <int kCount>
void resample_four_at_a_time(const uint8_t* input, const Taps& taps, uint8_t* output) {
  const hn::ScalableTag<uint8_t> bytes;
  const hn::ScalableTag<int16_t> shorts;
  const hn::ScalableTag<int32_t> sums;
  const hn::Rebind<uint8_t, decltype(sums)> pixels;
  static constexpr std::array<uint8_t, 16> kCloseUp = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14};
  const auto close_up = hn::LoadU(pixels, kCloseUp.data());
  const uint8_t* shuffle = taps.shuffles.data();
  const int32_t* weights = taps.weight_pairs.data();
  const std::span<const int> first = taps.first;
  const int count = kCount > 0 ? kCount : taps.count;
  for (size_t i = 0; i < first.size(); i += kOutputs, shuffle += kVectorBytes, output += 3 * kOutputs) {
    const auto spread = hn::SetTableIndices(bytes, shuffle);
    const uint8_t* from = input + (ptrdiff_t{3} * first[i]);
    auto sum = hn::Set(sums, kHalf);
    for (int k = 0; k < count; k += 2, from += 6, weights += hn::Lanes(sums)) {
      const auto values = hn::And(hn::BitCast(shorts, hn::TableLookupLanes(hn::LoadU(bytes, from), spread)),
                                  hn::Set(shorts, 0xFF));
      sum =
          hn::Add(sum, hn::WidenMulPairwiseAdd(sums, values, hn::BitCast(shorts, hn::LoadU(sums, weights))));
    }
    hn::StoreU(hn::TableLookupBytes(hn::DemoteTo(pixels, hn::ShiftRight<kWeightBits>(sum)), close_up), pixels,
               output);
  }
}
#endif

void prepare_across([[maybe_unused]] int channels, [[maybe_unused]] Taps& taps) {
#ifdef DTENGINE_SHUFFLES_BYTES
  if (channels != 3) return;
  const size_t groups = (taps.first.size() + kOutputs - 1) / kOutputs;
  const size_t pairs = taps.count / 2;
  std::vector<uint8_t> shuffles(groups * kVectorBytes);
  std::vector<int32_t> weight_pairs(groups * pairs * kOutputs * 4);
  for (size_t i = 0; i < taps.first.size(); ++i) {
    const size_t offset = size_t{3} * (taps.first[i] - taps.first[i - (i % kOutputs)]);
    if (offset + 6 > kVectorBytes) return;
    for (size_t c = 0; c < 3; ++c) {
      shuffles[(16 * i) + (4 * c)] = offset + c;
      shuffles[(16 * i) + (4 * c) + 2] = offset + c + 3;
      for (size_t pair = 0; pair < pairs; ++pair) {
        std::memcpy(&weight_pairs[(((((i / kOutputs * pairs) + pair) * kOutputs) + (i % kOutputs)) * 4) + c],
                    &taps.weights[2 * ((i * pairs) + pair)], sizeof(int32_t));
      }
    }
  }
  taps.shuffles = std::move(shuffles);
  taps.weight_pairs = std::move(weight_pairs);
#endif
}

void resample_across(const uint8_t* input, int channels, const Taps& taps, uint8_t* output) {
#ifdef DTENGINE_SHUFFLES_BYTES
  if (!taps.shuffles.empty()) {
    if (taps.count == 2) return resample_four_at_a_time<2>(input, taps, output);
    return taps.count == 4 ? resample_four_at_a_time<4>(input, taps, output)
                           : resample_four_at_a_time<0>(input, taps, output);
  }
#endif
#if HWY_TARGET != HWY_SCALAR
  if (channels == 3) {
    if (taps.count == 2) return resample_rgb<2>(input, taps, output);
    return taps.count == 4 ? resample_rgb<4>(input, taps, output) : resample_rgb<0>(input, taps, output);
  }
#endif
  const int16_t* weights = taps.weights.data();
  for (const ptrdiff_t first : taps.first) {
    for (int c = 0; c < channels; ++c)
      *output++ = weighted_sum(input + (first * channels) + c, channels, weights, taps.count);
    weights += taps.count;
  }
}

#if HWY_TARGET != HWY_SCALAR
/// Two rows are interleaved, so that one multiply-add takes two taps. Narrowing puts the bytes back in order.
HWY_INLINE void resample_vector_down(const uint8_t* input, size_t stride, const int16_t* weights, int count,
                                     uint8_t* output) {
  const hn::ScalableTag<uint8_t> bytes;
  const hn::ScalableTag<int16_t> shorts;
  const hn::ScalableTag<int32_t> sums;
  const auto half = hn::Set(sums, kHalf);
  std::array quarters = {half, half, half, half};
  for (int k = 0; k < count; k += 2, input += 2 * stride) {
    int32_t pair = 0;
    std::memcpy(&pair, weights + k, sizeof(pair));
    const auto upper = hn::LoadU(bytes, input);
    const auto lower = hn::LoadU(bytes, input + stride);
    const auto first = hn::InterleaveLower(bytes, upper, lower);
    const auto second = hn::InterleaveUpper(bytes, upper, lower);
    const auto zero = hn::Zero(bytes);
    const std::array values = {
        hn::InterleaveLower(bytes, first, zero), hn::InterleaveUpper(bytes, first, zero),
        hn::InterleaveLower(bytes, second, zero), hn::InterleaveUpper(bytes, second, zero)};
    for (size_t i = 0; i < quarters.size(); ++i) {
      quarters[i] = hn::Add(quarters[i], hn::WidenMulPairwiseAdd(sums, hn::BitCast(shorts, values[i]),
                                                                 hn::BitCast(shorts, hn::Set(sums, pair))));
    }
  }
  for (auto& quarter : quarters) quarter = hn::ShiftRight<kWeightBits>(quarter);
  hn::StoreU(hn::ReorderDemote2To(bytes, hn::ReorderDemote2To(shorts, quarters[0], quarters[1]),
                                  hn::ReorderDemote2To(shorts, quarters[2], quarters[3])),
             bytes, output);
}
#endif

void resample_down(const uint8_t* input, size_t stride, const int16_t* weights, int count, uint8_t* output,
                   size_t bytes) {
  size_t x = 0;
#if HWY_TARGET != HWY_SCALAR
  const size_t lanes = hn::Lanes(hn::ScalableTag<uint8_t>());
  // The last vector overlaps the one before it.
  for (; lanes <= bytes && x < bytes; x += lanes) {
    x = std::min(x, bytes - lanes);
    resample_vector_down(input + x, stride, weights, count, output + x);
  }
#endif
  for (; x < bytes; ++x) output[x] = weighted_sum(input + x, stride, weights, count);
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(prepare_across);
HWY_EXPORT(resample_across);
HWY_EXPORT(resample_down);

void prepare_across(int channels, Taps& taps) {
  HWY_DYNAMIC_DISPATCH(prepare_across)(channels, taps);
}

void resample_across(const uint8_t* input, int channels, const Taps& taps, uint8_t* output) {
  HWY_DYNAMIC_DISPATCH(resample_across)(input, channels, taps, output);
}

void resample_down(const uint8_t* input, size_t stride, const int16_t* weights, int count, uint8_t* output,
                   size_t bytes) {
  HWY_DYNAMIC_DISPATCH(resample_down)(input, stride, weights, count, output, bytes);
}

}  // namespace dtengine::kernels
#endif
