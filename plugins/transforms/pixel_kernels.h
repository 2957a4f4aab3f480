// The loops over pixels that augmentation spends its time in. Every instruction set gives the same result.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "dtengine/geometry.h"

namespace dtengine::kernels {

/// Each level becomes base + factor * (level - base), which is cut to 0..255 and truncated as in Pillow.
void blend_with_level(std::span<uint8_t> levels, int base, float factor);
/// The same, with each pixel's grey as its base.
void blend_with_grey(std::span<uint8_t> rgb, float factor);
/// The same, with a weighted mean of 3x3 pixels as the base. `rows` are the levels above, at and below those
/// of `result`, and are also read `channels` before their start and after their end.
void blend_with_smoothed(const std::array<const uint8_t*, 3>& rows, int channels, float factor,
                         std::span<uint8_t> result);

int64_t sum_of_greys(std::span<const uint8_t> rgb);

/// `turn` is in sixths of the colour circle, from 0 to 6.
void turn_hue(std::span<uint8_t> rgb, float turn);

/// `weight` is the share of the `other` levels, in units of 2^-16.
void mix_levels(std::span<uint8_t> levels, const uint8_t* other, int weight);

/// `result` gets the pixels of `rgb` from the last to the first.
void mirror(std::span<const uint8_t> rgb, uint8_t* result);

/// The rows of an image, then one pixel for whatever lies outside it, and then room for another pixel and
/// `kWarpSlack` bytes.
struct WarpSource {
  const uint8_t* pixels = nullptr;
  Size size;
  int channels = 0;
};
inline constexpr size_t kWarpSlack = 8;

/// Computes an image of the source's size. `back` takes its points to the source's.
void warp_nearest(const WarpSource& source, const Affine& back, uint8_t* result);
void warp_bilinear(const WarpSource& source, const Affine& back, uint8_t* result);

}  // namespace dtengine::kernels
