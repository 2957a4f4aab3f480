// How Winograd's tiles cover images, and which of a tile's 36 products are needed.
//
// In each direction, the first of a tile's six positions reaches only its first pixel, and the last position
// only its last pixel. Where such a pixel lies outside the image, the position is left out. Tiles are laid so
// that this happens on both sides where it can: 14 pixels take 5 + 6 + 6 + 5 positions, and 7 take 6 + 5.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>

#include "kernels/window.h"

namespace dtengine::kernels {

inline constexpr int kTileSide = 4;
/// A tile with the border that its convolution reads.
inline constexpr int kBorderedSide = 6;
inline constexpr int kTilePositions = kBorderedSide * kBorderedSide;

constexpr int64_t tiles_along(int64_t pixels) {
  return (pixels + kTileSide - 1) / kTileSide;
}

/// The tiles of one direction.
class TileAxis {
 public:
  explicit TileAxis(int64_t pixels) : tiles_(tiles_along(pixels)), excess_((tiles_ * kTileSide) - pixels) {}

  int64_t tiles() const { return tiles_; }

  WindowAxis window(int64_t side) const {
    return {.positions = tiles_,
            .taps = side,
            .stride = kTileSide,
            .origin = ((kTileSide - side) / 2) - first_user(0)};
  }

  bool uses(int64_t tile, int position) const {
    return tile >= first_user(position) && tile < end_of_users(position);
  }

  /// How many tiles before `tile` use the position.
  int64_t users_before(int64_t tile, int position) const {
    return std::max<int64_t>(std::min(tile, end_of_users(position)) - first_user(position), 0);
  }

 private:
  int64_t first_user(int position) const { return position == 0 && excess_ >= 2 ? 1 : 0; }
  int64_t end_of_users(int position) const {
    return tiles_ - (position == kBorderedSide - 1 && excess_ >= 1 ? 1 : 0);
  }

  int64_t tiles_;
  int64_t excess_;  ///< Pixels by which the tiles are longer than the image.
};

/// Tiles are numbered by image, then row, then column, and positions by row, then column.
struct TileGrid {
  explicit TileGrid(const Images& images) : down(images.height), across(images.width) {}

  /// The tiles as a window's positions, each of which covers `side` pixels: kTileSide or kBorderedSide.
  Window window(int64_t side) const { return {down.window(side), across.window(side)}; }

  /// For each position, how many of the `count` tiles from `first` on use it.
  std::array<int64_t, kTilePositions> users(int64_t first, int64_t count) const {
    std::array<int64_t, kTilePositions> counts = users_before(first + count);
    std::ranges::transform(counts, users_before(first), counts.begin(), std::minus());
    return counts;
  }

  TileAxis down;
  TileAxis across;

 private:
  std::array<int64_t, kTilePositions> users_before(int64_t tile) const {
    const int64_t column = tile % across.tiles();
    const int64_t row = tile / across.tiles() % down.tiles();
    const int64_t image = tile / across.tiles() / down.tiles();
    std::array<int64_t, kTilePositions> counts{};
    for (int y = 0; y < kBorderedSide; ++y) {
      const int64_t rows = (image * down.users_before(down.tiles(), y)) + down.users_before(row, y);
      for (int x = 0; x < kBorderedSide; ++x) {
        counts[(y * kBorderedSide) + x] = (rows * across.users_before(across.tiles(), x)) +
                                          (down.uses(row, y) ? across.users_before(column, x) : 0);
      }
    }
    return counts;
  }
};

}  // namespace dtengine::kernels
