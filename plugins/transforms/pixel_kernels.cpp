#include "plugins/transforms/pixel_kernels.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/transforms/pixel_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kInts;
constexpr hn::Rebind<uint8_t, hn::ScalableTag<int32_t>> kLevels;
constexpr size_t kLanes = hn::MaxLanes(kInts);
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;

struct Rgb {
  Ints red;
  Ints green;
  Ints blue;
};

/// These four take `count` lanes. Only the last vector of a line has fewer than all, and goes through a copy.
HWY_INLINE Ints load_levels(const uint8_t* from, size_t count) {
  return hn::PromoteTo(kInts, count == kLanes ? hn::LoadU(kLevels, from) : hn::LoadN(kLevels, from, count));
}

HWY_INLINE void store_levels(Ints levels, uint8_t* to, size_t count) {
  if (count == kLanes) return hn::StoreU(hn::DemoteTo(kLevels, levels), kLevels, to);
  hn::StoreN(hn::DemoteTo(kLevels, levels), kLevels, to, count);
}

HWY_INLINE Rgb load_rgb(const uint8_t* from, size_t count) {
  std::array<uint8_t, 3 * kLanes> copy;
  if (count < kLanes) {
    copy.fill(0);
    from = static_cast<uint8_t*>(std::memcpy(copy.data(), from, 3 * count));
  }
  auto red = hn::Zero(kLevels);
  auto green = red;
  auto blue = red;
  hn::LoadInterleaved3(kLevels, from, red, green, blue);
  return {hn::PromoteTo(kInts, red), hn::PromoteTo(kInts, green), hn::PromoteTo(kInts, blue)};
}

HWY_INLINE void store_rgb(const Rgb& pixels, uint8_t* to, size_t count) {
  std::array<uint8_t, 3 * kLanes> copy;
  hn::StoreInterleaved3(hn::DemoteTo(kLevels, pixels.red), hn::DemoteTo(kLevels, pixels.green),
                        hn::DemoteTo(kLevels, pixels.blue), kLevels, count == kLanes ? to : copy.data());
  if (count < kLanes) std::memcpy(to, copy.data(), 3 * count);
}

/// Calls work(first, count) for each vector of `total` lanes.
template <class Work>
HWY_INLINE void for_each_vector(size_t total, const Work& work) {
  size_t first = 0;
  for (; first + kLanes <= total; first += kLanes) work(first, kLanes);
  if (first < total) work(first, total - first);
}

template <class Change>
HWY_INLINE void change_pixels(std::span<uint8_t> rgb, const Change& change) {
  for_each_vector(rgb.size() / 3, [&](size_t first, size_t count) HWY_ATTR {
    store_rgb(change(load_rgb(&rgb[3 * first], count)), &rgb[3 * first], count);
  });
}

HWY_INLINE Floats all(float value) {
  return hn::Set(kFloats, value);
}

HWY_INLINE Floats as_floats(Ints values) {
  return hn::ConvertTo(kFloats, values);
}

HWY_INLINE Ints truncated(Floats values) {
  return hn::ConvertInRangeTo(kInts, values);
}

HWY_INLINE Ints blended(Ints base, Ints level, float factor) {
  return truncated(hn::Clamp(as_floats(base) + (all(factor) * as_floats(level - base)), all(0), all(255)));
}

/// With Pillow's weights.
HWY_INLINE Ints grey_of(const Rgb& pixels) {
  return hn::ShiftRight<16>((hn::Set(kInts, 19595) * pixels.red) + (hn::Set(kInts, 38470) * pixels.green) +
                            (hn::Set(kInts, 7471) * pixels.blue) + hn::Set(kInts, 0x8000));
}

void blend_with_level(std::span<uint8_t> levels, int base, float factor) {
  for_each_vector(levels.size(), [=](size_t first, size_t count) HWY_ATTR {
    store_levels(blended(hn::Set(kInts, base), load_levels(&levels[first], count), factor), &levels[first],
                 count);
  });
}

void blend_with_grey(std::span<uint8_t> rgb, float factor) {
  change_pixels(rgb, [=](const Rgb& pixels) HWY_ATTR {
    const Ints grey = grey_of(pixels);
    return Rgb{blended(grey, pixels.red, factor), blended(grey, pixels.green, factor),
               blended(grey, pixels.blue, factor)};
  });
}

void blend_with_smoothed(const std::array<const uint8_t*, 3>& rows, int channels, float factor,
                         std::span<uint8_t> result) {
  constexpr int kThirteenth = 5042;  // In units of 2^-16, and exact for every sum.
  for_each_vector(result.size(), [=](size_t first, size_t count) HWY_ATTR {
    const Ints level = load_levels(rows[1] + first, count);
    Ints sum = hn::ShiftLeft<2>(level) + hn::Set(kInts, 6);  // The centre weighs 5 and its neighbours 1.
    for (const uint8_t* row : rows) {
      for (const int step : {-channels, 0, channels}) sum = sum + load_levels(row + first + step, count);
    }
    store_levels(blended(hn::ShiftRight<16>(sum * hn::Set(kInts, kThirteenth)), level, factor),
                 &result[first], count);
  });
}

int64_t sum_of_greys(std::span<const uint8_t> rgb) {
  constexpr size_t kMaxBytesInSum = size_t{3} << 20U;  // Their sum fits into 32 bits.
  int64_t total = 0;
  for (size_t start = 0; start < rgb.size(); start += kMaxBytesInSum) {
    Ints sum = hn::Zero(kInts);
    for_each_vector(std::min(kMaxBytesInSum, rgb.size() - start) / 3,
                    [&](size_t first, size_t count)
                        HWY_ATTR { sum = sum + grey_of(load_rgb(&rgb[start + (3 * first)], count)); });
    total += hn::ReduceSum(kInts, sum);
  }
  return total;
}

void turn_hue(std::span<uint8_t> rgb, float turn) {
  change_pixels(rgb, [=](const Rgb& pixels) HWY_ATTR {
    const Floats red = as_floats(pixels.red);
    const Floats green = as_floats(pixels.green);
    const Floats blue = as_floats(pixels.blue);
    const Floats most = hn::Max(hn::Max(red, green), blue);
    const Floats range = most - hn::Min(hn::Min(red, green), blue);
    const auto by_brightest = [&](Floats if_red, Floats if_green, Floats if_blue) HWY_ATTR {
      return hn::IfThenElse(most == red, if_red, hn::IfThenElse(most == green, if_green, if_blue));
    };
    const Floats hue = by_brightest(all(6), all(2), all(4)) +
                       (by_brightest(green - blue, blue - red, red - green) / hn::Max(range, all(1))) +
                       all(turn);
    // A channel is at its most within a sixth of its own hue, and at its least from two sixths on.
    const auto level = [&](float own_hue) HWY_ATTR {
      const Floats ahead = hue + all(9) - all(own_hue);
      const Floats distance = hn::Abs(ahead - (all(6) * hn::Trunc(ahead / all(6))) - all(3));
      return truncated(most + all(0.5F) - (range * hn::Clamp(distance - all(1), all(0), all(1))));
    };
    return Rgb{level(0), level(2), level(4)};
  });
}

void mix_levels(std::span<uint8_t> levels, const uint8_t* other, int weight) {
  for_each_vector(levels.size(), [=](size_t first, size_t count) HWY_ATTR {
    const Ints own = load_levels(&levels[first], count);
    const Ints change = (load_levels(other + first, count) - own) * hn::Set(kInts, weight);
    store_levels(own + hn::ShiftRight<16>(change + hn::Set(kInts, 0x8000)), &levels[first], count);
  });
}

void mirror(std::span<const uint8_t> rgb, uint8_t* result) {
  const hn::CappedTag<uint8_t, 32> bytes;
  const size_t step = 3 * hn::Lanes(bytes);
  size_t done = 0;
  // The last vector overlaps the one before it.
  for (; step <= rgb.size() && done < rgb.size(); done += step) {
    done = std::min(done, rgb.size() - step);
    auto red = hn::Zero(bytes);
    auto green = red;
    auto blue = red;
    hn::LoadInterleaved3(bytes, &rgb[rgb.size() - step - done], red, green, blue);
    hn::StoreInterleaved3(hn::Reverse(bytes, red), hn::Reverse(bytes, green), hn::Reverse(bytes, blue), bytes,
                          result + done);
  }
  for (; done < rgb.size(); done += 3) std::memcpy(result + done, &rgb[rgb.size() - 3 - done], 3);
}

// Warps compute in float64, as Pillow does, since their results are truncated.
constexpr hn::ScalableTag<double> kDoubles;
constexpr hn::ScalableTag<int64_t> kOffsets;
constexpr hn::ScalableTag<uint64_t> kWords;
constexpr hn::Rebind<uint32_t, hn::ScalableTag<double>> kPixels;
constexpr size_t kPoints = hn::MaxLanes(kDoubles);
using Doubles = hn::Vec<decltype(kDoubles)>;
using Offsets = hn::Vec<decltype(kOffsets)>;
using Words = hn::Vec<decltype(kWords)>;

/// Adding it to a whole number leaves that number in the lowest bits. AVX2 cannot convert 64-bit integers.
constexpr double kIntegerBias = 0x1p52;

HWY_INLINE Doubles every(double value) {
  return hn::Set(kDoubles, value);
}

/// Where the centres of some neighbours in a row of the result lie in the source.
struct SourcePoints {
  Doubles x;
  Doubles y;
  hn::Mask<decltype(kDoubles)> is_inside;

  HWY_INLINE SourcePoints(Size size, const Affine& back, int row, size_t column) {
    const Doubles centres = hn::Iota(kDoubles, 0) + every(static_cast<double>(column) + 0.5);
    x = (every(back.xx) * centres) + every(back.xy * (row + 0.5)) + every(back.x0);
    y = (every(back.yx) * centres) + every(back.yy * (row + 0.5)) + every(back.y0);
    is_inside = hn::And(hn::And(x >= every(0), x < every(size.width)),
                        hn::And(y >= every(0), y < every(size.height)));
  }

  /// The first bytes of the pixels in these `rows` and `columns`, or of the source's fill.
  HWY_INLINE Offsets offsets(const WarpSource& source, Doubles rows, Doubles columns) const {
    const Doubles pixels = hn::IfThenElse(is_inside, (rows * every(source.size.width)) + columns,
                                          every(static_cast<double>(source.size.height) * source.size.width));
    return hn::BitCast(kOffsets,
                       hn::Xor((pixels * every(source.channels)) + every(kIntegerBias), every(kIntegerBias)));
  }
};

/// Copies `count` pixels of `bytes` each, from from(0), from(1) and so on, to places `channels` apart.
template <class From>
HWY_INLINE void copy_pixels(const From& from, size_t count, size_t bytes, size_t channels, uint8_t* to) {
  size_t i = 0;
  // An RGB pixel goes fastest as four bytes, of which the next pixel overwrites one.
  for (; channels == 3 && i + 1 < count; ++i) std::memcpy(to + (3 * i), from(i), sizeof(uint32_t));
  for (; channels == 1 && i < count; ++i) to[i] = *from(i);
  for (; i < count; ++i) std::memcpy(to + (channels * i), from(i), bytes);
}

void warp_nearest(const WarpSource& any_source, const Affine& any_back, uint8_t* result) {
  // Copies, which the stores of bytes cannot alias.
  const WarpSource source = any_source;
  const Affine back = any_back;
  const size_t width = source.size.width;
  std::vector<int64_t> row_offsets(width + kPoints);
  int64_t* const offsets = row_offsets.data();
  for (int row = 0; row < source.size.height; ++row, result += width * source.channels) {
    for (size_t column = 0; column < width; column += kPoints) {
      const SourcePoints points(source.size, back, row, column);
      hn::StoreU(points.offsets(source, hn::Floor(points.y), hn::Floor(points.x)), kOffsets,
                 offsets + column);
    }
    copy_pixels([=](size_t i) { return source.pixels + offsets[i]; }, width, source.channels, source.channels,
                result);
  }
}

/// The first of the two pixels whose centres lie around a position in a line, and the second one's share of
/// the value. Past the outermost centres, the edge's value goes on.
struct Neighbours {
  Doubles first;
  Doubles share;

  HWY_INLINE Neighbours(Doubles position, hn::Mask<decltype(kDoubles)> is_inside, int length) {
    const Doubles from_centres =
        hn::IfThenElseZero(is_inside, hn::Clamp(position - every(0.5), every(0), every(length - 1)));
    first = hn::Floor(from_centres);
    share = from_centres - first;
  }

  HWY_INLINE Doubles between(Doubles a, Doubles b) const { return a + ((b - a) * share); }
};

/// Up to four channels of some pixels in the low bytes of a word each, and those of their right neighbours.
struct PixelPairs {
  Words left;
  Words right;

  HWY_INLINE PixelPairs(const uint8_t* pixels, Offsets offsets, int channels) {
    const auto gather = [&](const uint8_t* from) HWY_ATTR {
      return hn::GatherOffset(kWords, reinterpret_cast<const uint64_t*>(from), offsets);
    };
    left = gather(pixels);
    right = channels <= 4 ? hn::ShiftRightSame(left, 8 * channels) : gather(pixels + channels);
  }

  HWY_INLINE Doubles level(int channel, const Neighbours& across) const {
    const auto of = [&](Words words) HWY_ATTR {
      const Words level = hn::And(hn::ShiftRightSame(words, 8 * channel), hn::Set(kWords, UINT8_MAX));
      return hn::Or(hn::BitCast(kDoubles, level), every(kIntegerBias)) - every(kIntegerBias);
    };
    return across.between(of(left), of(right));
  }
};

/// One row's `count` channels from `first` on, as a byte each of the `result`'s words.
HWY_INLINE void interpolate_row(const WarpSource& source, const Affine& back, int row, int first, int count,
                                uint32_t* result) {
  for (size_t column = 0; std::cmp_less(column, source.size.width); column += kPoints) {
    const SourcePoints points(source.size, back, row, column);
    const Neighbours across(points.x, points.is_inside, source.size.width);
    const Neighbours down(points.y, points.is_inside, source.size.height);
    const PixelPairs upper(source.pixels + first, points.offsets(source, down.first, across.first),
                           source.channels);
    const PixelPairs lower(source.pixels + first,
                           points.offsets(source, down.first + hn::Ceil(down.share), across.first),
                           source.channels);
    auto pixels = hn::Zero(kPixels);
    for (int c = 0; c < count; ++c) {
      const auto level = hn::DemoteInRangeTo(hn::RebindToSigned<decltype(kPixels)>(),
                                             down.between(upper.level(c, across), lower.level(c, across)));
      pixels = hn::Or(pixels, hn::ShiftLeftSame(hn::BitCast(kPixels, level), 8 * c));
    }
    hn::StoreU(pixels, kPixels, result + column);
  }
}

void warp_bilinear(const WarpSource& any_source, const Affine& any_back, uint8_t* result) {
  const WarpSource source = any_source;
  const Affine back = any_back;
  const size_t width = source.size.width;
  std::vector<uint32_t> row_words(width + kPoints);
  uint32_t* const words = row_words.data();
  for (int row = 0; row < source.size.height; ++row, result += width * source.channels) {
    for (int first = 0; first < source.channels; first += 4) {
      const int count = std::min(source.channels - first, 4);
      interpolate_row(source, back, row, first, count, words);
      copy_pixels([=](size_t i) { return reinterpret_cast<const uint8_t*>(words + i); }, width, count,
                  source.channels, result + first);
    }
  }
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(blend_with_level);
HWY_EXPORT(blend_with_grey);
HWY_EXPORT(blend_with_smoothed);
HWY_EXPORT(sum_of_greys);
HWY_EXPORT(turn_hue);
HWY_EXPORT(mix_levels);
HWY_EXPORT(mirror);
HWY_EXPORT(warp_nearest);
HWY_EXPORT(warp_bilinear);

void blend_with_level(std::span<uint8_t> levels, int base, float factor) {
  HWY_DYNAMIC_DISPATCH(blend_with_level)(levels, base, factor);
}

void blend_with_grey(std::span<uint8_t> rgb, float factor) {
  HWY_DYNAMIC_DISPATCH(blend_with_grey)(rgb, factor);
}

void blend_with_smoothed(const std::array<const uint8_t*, 3>& rows, int channels, float factor,
                         std::span<uint8_t> result) {
  HWY_DYNAMIC_DISPATCH(blend_with_smoothed)(rows, channels, factor, result);
}

int64_t sum_of_greys(std::span<const uint8_t> rgb) {
  return HWY_DYNAMIC_DISPATCH(sum_of_greys)(rgb);
}

void turn_hue(std::span<uint8_t> rgb, float turn) {
  HWY_DYNAMIC_DISPATCH(turn_hue)(rgb, turn);
}

void mix_levels(std::span<uint8_t> levels, const uint8_t* other, int weight) {
  HWY_DYNAMIC_DISPATCH(mix_levels)(levels, other, weight);
}

void mirror(std::span<const uint8_t> rgb, uint8_t* result) {
  HWY_DYNAMIC_DISPATCH(mirror)(rgb, result);
}

void warp_nearest(const WarpSource& source, const Affine& back, uint8_t* result) {
  HWY_DYNAMIC_DISPATCH(warp_nearest)(source, back, result);
}

void warp_bilinear(const WarpSource& source, const Affine& back, uint8_t* result) {
  HWY_DYNAMIC_DISPATCH(warp_bilinear)(source, back, result);
}

}  // namespace dtengine::kernels
#endif
