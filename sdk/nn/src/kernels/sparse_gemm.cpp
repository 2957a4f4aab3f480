// One row of sums stays in registers while that row's terms go by, and each term loads its row of b. So a
// tile of b is copied to where it stays in the first-level cache, and a is listed once for all tiles.
#include "kernels/sparse_gemm.h"

#include <hwy/aligned_allocator.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/im2col.h"
#include "kernels/prefetch.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sparse_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

using Offsets = hn::RebindToSigned<Floats>;

/// With fewer vectors in a row of sums, each would wait for its own last addition.
constexpr int64_t kMinRowVectors = 4;
constexpr int64_t kMaxRowVectors = 8;
constexpr int64_t kTileStride = kMaxRowVectors * kLanes;
constexpr int64_t kMaxTileDepth = 8192 / kTileStride;
/// The last tile takes up to this many more rows, which would not pay for a tile of their own.
constexpr int64_t kExtraTileDepth = 8;

/// The rows of b that fill two thirds of the first-level cache.
int64_t tile_depth() {
  static const int64_t depth = [] {
    const int64_t bytes = std::max<int64_t>(sysconf(_SC_LEVEL1_DCACHE_SIZE), int64_t{32} * 1024) * 2 / 3;
    const int64_t floats = bytes / int64_t{sizeof(float)};
    return std::min(floats / kTileStride / kLine * kLine, kMaxTileDepth);
  }();
  return depth;
}

int64_t end_of_tile(int64_t first, int64_t depth) {
  const int64_t end = first + tile_depth();
  return depth <= end + kExtraTileDepth ? depth : end;
}

bool gains_by_skipping(double density, int64_t rows, int64_t columns) {
  if (kLanes < 8 || columns <= (kMinRowVectors - 1) * kLanes) return false;
  // The time over the dense kernel's, as measured on Zen 5: for the terms, the sums, listing a and copying b.
  const double for_terms = (kLanes == kLine ? 1.5 : 1.25) * (columns <= kMinRowVectors * kLanes ? 1.3 : 1);
  return (for_terms * density) + 0.12 + (20.0 / static_cast<double>(columns)) +
             (8.0 / static_cast<double>(rows)) <
         0.95;
}

double sampled_density(const Gemm& p) {
  constexpr int64_t kSamples = 24;
  const bool is_transposed = p.a_depth_stride != 1;
  const int64_t last_row = p.rows - (is_transposed ? kLanes : 1);
  const int64_t last_k = p.depth - (is_transposed ? 1 : kLanes);
  size_t terms = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    const int64_t row = last_row * i / (kSamples - 1);
    const int64_t k = last_k * (7 * i % kSamples) / (kSamples - 1);
    const Vector values = WholeVector::load(p.a + (row * p.a_row_stride) + (k * p.a_depth_stride));
    terms += hn::CountTrue(Floats(), hn::Not(hn::Eq(values, hn::Zero(Floats()))));
  }
  return static_cast<double>(terms) / (kSamples * kLanes);
}

/// The values of a that are not zero, by tile and then by row, each with the offset of its row in b's tile.
class Terms {
 public:
  void list(const Gemm& p) {
    const auto room = static_cast<size_t>((p.rows * p.depth) + kLine);
    if (values_.size() < room) {
      values_.resize(room);
      offsets_.resize(room);
    }
    starts_.assign(1, 0);
    for (int64_t k = 0; k < p.depth; k = end_of_tile(k, p.depth)) {
      const int64_t depth = end_of_tile(k, p.depth) - k;
      if (p.a_depth_stride == 1) {
        add_rows(p.a + k, p.rows, depth, {.row = p.a_row_stride, .line = kLine});
      } else {
        add_columns(p.a + (k * p.a_depth_stride), p.rows, depth, p.a_depth_stride);
      }
    }
  }

  const float* values() const { return values_.data(); }
  const int32_t* offsets() const { return offsets_.data(); }
  /// Where each row's terms start, and then where the last row's end.
  const int32_t* starts() const { return starts_.data(); }

 private:
  struct Strides {
    int64_t row;
    int64_t line;  ///< Between runs of kLine values in a row.
  };

  HWY_NOINLINE void add_rows(const float* a, int64_t rows, int64_t depth, Strides strides) {
    const auto first_offsets = hn::Iota(Offsets(), 0) * hn::Set(Offsets(), kTileStride);
    float* const values = values_.data();
    int32_t* const offsets = offsets_.data();
    size_t count = starts_.back();
    for (int64_t row = 0; row < rows; ++row, a += strides.row) {
      for_each_vector(depth, [&](auto io, int64_t k) HWY_ATTR {
        const Vector given = io.load(a + (k / kLine * strides.line) + (k % kLine));
        const auto is_term = hn::Not(hn::Eq(given, hn::Zero(Floats())));
        const auto own_offsets = first_offsets + hn::Set(Offsets(), static_cast<int32_t>(k * kTileStride));
        // Zen 4 is very slow at compressing straight to memory.
        hn::StoreU(hn::Compress(given, is_term), Floats(), values + count);
        hn::StoreU(hn::Compress(own_offsets, hn::RebindMask(Offsets(), is_term)), Offsets(), offsets + count);
        count += hn::CountTrue(Floats(), is_term);
      });
      starts_.push_back(static_cast<int32_t>(count));
    }
  }

  void add_columns(const float* a, int64_t columns, int64_t depth, int64_t stride) {
    constexpr int64_t kAtOnce = 4 * kLine;
    HWY_ALIGN std::array<float, kAtOnce*(kMaxTileDepth + kLine)> panels;
    for (int64_t first = 0; first < columns; first += kAtOnce) {
      const int64_t count = std::min(kAtOnce, columns - first);
      for (int64_t k = 0; k < depth; k += kLine) {
        kernels::transpose_rows(a + (k * stride) + first, stride, std::min(kLine, depth - k), count,
                                Element::kFloat, panels.data() + (k * kAtOnce));
      }
      add_rows(panels.data(), count, depth, {.row = kLine, .line = kLine * kAtOnce});
    }
  }

  std::vector<float> values_;
  std::vector<int32_t> offsets_;
  std::vector<int32_t> starts_;
};

/// Some rows of a slice of b's columns.
struct Tile {
  int64_t column = 0;
  int64_t first = 0;
  int64_t end = 0;

  const float* vector(const Gemm& p, int64_t k, int64_t v) const {
    const int64_t n = column + (v * kLanes);
    return p.b + (k * p.b_stride) + (n / kLine * p.b_panel_stride) + (n % kLine);
  }
};

struct TileWork {
  Tile tile;
  Tile next;  ///< To be fetched meanwhile.
  const Terms& terms;
  const int32_t* starts;
  float* partial_sums;  ///< A row of kTileStride for each of a's, from one tile to the next.
};

template <int64_t kVectors>
HWY_INLINE void copy_tile(const Gemm& p, const Tile& tile, float* to) {
  for (int64_t k = tile.first; k < tile.end; ++k, to += kTileStride) {
    for (int64_t v = 0; v < kVectors; ++v)
      WholeVector::store(WholeVector::load(tile.vector(p, k, v)), to + (v * kLanes));
  }
}

template <int64_t kVectors>
HWY_INLINE void finish_row(const std::array<Vector, kVectors>& sums, bool adds, PartVector last_io,
                           float* c) {
  const auto put = [&](auto io, int64_t v) HWY_ATTR {
    io.store(adds ? sums[v] + io.load(c + (v * kLanes)) : sums[v], c + (v * kLanes));
  };
  for (int64_t v = 0; v + 1 < kVectors; ++v) put(WholeVector{}, v);
  last_io.lanes == kLanes ? put(WholeVector{}, kVectors - 1) : put(last_io, kVectors - 1);
}

template <int64_t kVectors>
HWY_NOINLINE void multiply_tile(const Gemm p, const TileWork work) {
  const Tile tile = work.tile;
  alignas(64) std::array<float, (kMaxTileDepth + kExtraTileDepth) * kTileStride> b;
  copy_tile<kVectors>(p, tile, b.data());

  const float* const values = work.terms.values();
  const int32_t* const offsets = work.terms.offsets();
  const bool is_last = tile.end == p.depth;
  const PartVector last_io{
      static_cast<size_t>(std::min(p.columns - tile.column - ((kVectors - 1) * kLanes), kLanes))};
  const int64_t fetches = ((work.next.end - work.next.first) / p.rows) + 1;
  Prefetcher& ahead = Prefetcher::of_this_thread();
  for (int64_t row = 0, fetched = work.next.first; row < p.rows; ++row) {
    float* const c = p.c.as<float>() + (row * p.c_stride) + tile.column;
    float* const partial = work.partial_sums + (row * kTileStride);
    for (const int64_t end = std::min(fetched + fetches, work.next.end); fetched < end; ++fetched) {
      for (int64_t v = 0; v < kVectors; v += kLine / kLanes) prefetch(work.next.vector(p, fetched, v), 0);
    }
    if (row % 8 == 0) ahead.step(4 * kVectors * (tile.end - tile.first));
    std::array<Vector, kVectors> sums;
    for (int64_t v = 0; v < kVectors; ++v)
      sums[v] = tile.first == 0 ? hn::Zero(Floats()) : WholeVector::load(partial + (v * kLanes));
    for (int64_t n = 0; is_last && n < kVectors * kLanes; n += kLine) prefetch(c, 4 * (p.c_stride + n));

    HWY_UNROLL(1)
    for (int64_t i = work.starts[row], end = work.starts[row + 1]; i < end; ++i) {
      const float* own_row = b.data() + offsets[i];
      // Hides the sum. With an index in its address, each load would take two slots on Intel's processors.
      asm("" : "+r"(own_row));
      const Vector factor = hn::Set(Floats(), values[i]);
      for (int64_t v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(factor, WholeVector::load(own_row + (v * kLanes)), sums[v]);
    }

    if (!is_last) {
      for (int64_t v = 0; v < kVectors; ++v) WholeVector::store(sums[v], partial + (v * kLanes));
      continue;
    }
    finish_row<kVectors>(sums, p.adds, last_io, c);
  }
}

template <int64_t kVectors = kMaxRowVectors>
HWY_INLINE void multiply_tile_of(int64_t vectors, const Gemm& p, const TileWork& work) {
  if constexpr (kVectors > kMinRowVectors) {
    if (vectors < kVectors) return multiply_tile_of<kVectors - 1>(vectors, p, work);
  }
  multiply_tile<kVectors>(p, work);
}

bool multiply_if_sparse(const Gemm& p) {
  if (std::min(p.rows, p.depth) < kLine || (p.a_depth_stride != 1 && p.a_row_stride != 1) ||
      !gains_by_skipping(sampled_density(p), p.rows, p.columns))
    return false;
  thread_local Terms terms;
  thread_local hwy::AlignedVector<float> partial_sums;
  terms.list(p);
  partial_sums.resize(std::max<size_t>(partial_sums.size(), p.rows * kTileStride));

  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  const int64_t slices = (vectors + kMaxRowVectors - 1) / kMaxRowVectors;
  const auto first_vector = [&](int64_t slice) { return vectors * slice / slices; };
  const auto tile_at = [&](int64_t slice, int64_t k) {
    return slice == slices ? Tile() : Tile{first_vector(slice) * kLanes, k, end_of_tile(k, p.depth)};
  };
  for (int64_t slice = 0; slice < slices; ++slice) {
    const int32_t* starts = terms.starts();
    for (int64_t k = 0; k < p.depth; k = end_of_tile(k, p.depth), starts += p.rows) {
      const Tile tile = tile_at(slice, k);
      const Tile next = tile.end < p.depth ? tile_at(slice, tile.end) : tile_at(slice + 1, 0);
      multiply_tile_of(first_vector(slice + 1) - first_vector(slice), p,
                       {tile, next, terms, starts, partial_sums.data()});
    }
  }
  return true;
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(gains_by_skipping);
HWY_EXPORT(multiply_if_sparse);

bool gains_by_skipping(double density, int64_t rows, int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(gains_by_skipping)(density, rows, columns);
}

bool multiply_if_sparse(const Gemm& piece) {
  return HWY_DYNAMIC_DISPATCH(multiply_if_sparse)(piece);
}

}  // namespace dtengine::kernels
#endif
