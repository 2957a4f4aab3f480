#include "kernels/im2col.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/prefetch.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/im2col.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

/// For runs so short that calling memcpy would cost more than the copy. `length` is at least kChunk, and the
/// last chunk may overlap the one before it.
template <int64_t kChunk, class From, class To>
HWY_INLINE void copy_run(const From* from, int64_t length, To* to) {
  const auto copy = [&](int64_t i) HWY_ATTR {
    if constexpr (std::is_same_v<From, To>) {
      std::memcpy(to + i, from + i, kChunk * sizeof(To));
    } else if constexpr (kChunk == kLanes) {
      WholeVector::store(WholeVector::load(from + i), to + i);
    } else {
      for (int64_t j = i; j < i + kChunk; ++j) to[j] = hwy::ConvertScalarTo<To>(from[j]);
    }
  };
  copy(0);
  HWY_UNROLL(1)
  for (int64_t i = kChunk; i < length - kChunk; i += kChunk) copy(i);
  if (length > kChunk) copy(length - kChunk);
}

template <int64_t kChunk, class From, class To>
HWY_NOINLINE void gather_patches_of(const ImagesAt<From*> source, const Window window, int64_t first,
                                    int64_t count, To* rows, int64_t row_stride) {
  const int64_t channels = source.channels;
  const int64_t run = window.across.taps * channels;
  const int64_t between_runs = window.down.spacing * source.width * channels;
  const int64_t between_positions = window.across.stride * channels;
  const int64_t last_left = source.width - window.across.span();
  Prefetcher& ahead = Prefetcher::of_this_thread();
  for (int64_t done = 0; done < count;) {
    const WindowCursor cursor(window, first + done);
    To* to = rows + (done * row_stride);
    if (window.across.spacing == 1 && cursor.is_within(source)) {
      // So are the next positions, up to the right border.
      const int64_t positions =
          std::min({count - done, ((last_left - cursor.left()) / window.across.stride) + 1,
                    cursor.positions_left_in_row()});
      ahead.step(2 * positions * window.down.taps * (1 + (run / kLanes)));
      const From* from = source.pixel(cursor.image(), cursor.top(), cursor.left());
      for (int64_t p = 0; p < positions; ++p) {
        for (int64_t i = 0; i < window.down.taps; ++i)
          copy_run<kChunk>(from + (p * between_positions) + (i * between_runs), run,
                           to + (p * row_stride) + (i * run));
      }
      done += positions;
      continue;
    }
    cursor.for_each_tap(source, nullptr, [&](const From* pixel) HWY_ATTR {
      if (pixel == nullptr) {
        std::fill_n(to, channels, To());
      } else if (channels >= kChunk) {
        copy_run<kChunk>(pixel, channels, to);
      } else {
        copy_run<1>(pixel, channels, to);
      }
      to += channels;
    });
    ++done;
  }
}

void gather_patches(const Images& source, const Window& window, int64_t first, int64_t count, Values rows,
                    int64_t row_stride) {
  const int64_t run = window.across.taps * source.channels;
  with_type(source.data.element, [&]<class From>() HWY_ATTR {
    with_type(rows.element, [&]<class To>() HWY_ATTR {
      constexpr int64_t kWhole = std::is_same_v<From, To> ? kLanes * 4 / sizeof(To) : kLanes;
      const auto gather = run >= kWhole ? &gather_patches_of<kWhole, From, To>
                          : run >= 8    ? &gather_patches_of<8, From, To>
                                        : &gather_patches_of<1, From, To>;
      gather(source.as<From>(), window, first, count, rows.as<To>(), row_stride);
    });
  });
}

void scatter_pixels(const float* rows, int64_t row_stride, const Window& window, int64_t first, int64_t count,
                    const Images& destination, bool adds) {
  with_type(destination.data.element, [&]<class T>() HWY_ATTR {
    const ImagesAt<T*> images = destination.as<T>();
    WindowCursor cursor(window, first);
    for (int64_t row = 0; row < count; ++row, cursor.advance()) {
      const float* from = rows + (row * row_stride);
      T* to = cursor.pixel_of(images);
      for_each_vector(images.channels, [=](auto io, int64_t c) HWY_ATTR {
        io.store(adds ? io.load(from + c) + io.load(to + c) : io.load(from + c), to + c);
      });
    }
  });
}

void copy_rows(Values from, int64_t from_stride, int64_t rows, int64_t columns, Values to,
               int64_t to_stride) {
  with_type(from.element, [&]<class From>() HWY_ATTR {
    with_type(to.element, [&]<class To>() HWY_ATTR {
      for (int64_t row = 0; row < rows; ++row) {
        const From* const source = from.as<From>() + (row * from_stride);
        To* const target = to.as<To>() + (row * to_stride);
        // Two vectors that overlap are stored faster than a part of one.
        if (columns >= kLanes) {
          for (int64_t next = 0; next < columns; next += kLanes) {
            const int64_t c = std::min(next, columns - kLanes);
            WholeVector::store(WholeVector::load(source + c), target + c);
          }
        } else {
          const PartVector io{static_cast<size_t>(columns)};
          io.store(io.load(source), target);
        }
      }
    });
  });
}

/// Each round interleaves the first half of the rows with the second.
HWY_INLINE void transpose(std::array<Vector, kLanes>& square) {
#if HWY_TARGET != HWY_SCALAR
  HWY_UNROLL(4)
  for (int64_t round = 1; round < kLanes; round *= 2) {
    std::array<Vector, kLanes> mixed;
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = hn::InterleaveWholeLower(Floats(), square[i], square[i + (kLanes / 2)]);
      mixed[(2 * i) + 1] = hn::InterleaveWholeUpper(Floats(), square[i], square[i + (kLanes / 2)]);
    }
    square = mixed;
  }
#endif
}

using RowPieces = std::array<std::array<float, 4 * kLine>, kLine>;

HWY_INLINE void transpose_cells(const RowPieces& cells, int64_t depth, float* panel) {
  for (int64_t k = 0; k < depth; k += kLanes) {
    for (int64_t row = 0; row < kLine; row += kLanes) {
      std::array<Vector, kLanes> square;
      for (int64_t i = 0; i < kLanes; ++i) square[i] = WholeVector::load(cells[row + i].data() + k);
      transpose(square);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kLanes; ++i) {
        if (k + i < depth) WholeVector::store(square[i], panel + ((k + i) * kLine) + row);
      }
    }
  }
}

void transpose_rows(Values rows, int64_t row_stride, int64_t count, int64_t columns, Element factors,
                    float* panel) {
  with_type(rows.element, [&]<class T>() HWY_ATTR {
    with_type(factors, [&]<class Factor>() HWY_ATTR {
      constexpr int64_t kInCell = 4 / sizeof(Factor);
      constexpr int64_t kColumns = 4 * kLine * kInCell;
      // A piece of each row at a time, as factors.
      HWY_ALIGN RowPieces cells{};
      for (int64_t first = 0; first < columns; first += kColumns) {
        const int64_t width = std::min(kColumns, columns - first);
        if (width < kColumns) cells = {};
        for (int64_t row = 0; row < count; ++row) {
          const T* from = rows.as<T>() + (row * row_stride) + first;
          auto* to = reinterpret_cast<Factor*>(cells[row].data());
          for_each_vector(width, [=](auto io, int64_t c) HWY_ATTR { io.store(io.load(from + c), to + c); });
        }
        transpose_cells(cells, (width + kInCell - 1) / kInCell, panel + (first / kInCell * kLine));
      }
    });
  });
}

void pair_rows(Values rows, int64_t row_stride, int64_t count, int64_t columns, float* pairs,
               int64_t pairs_stride) {
  using Cells = hn::RebindToUnsigned<Floats>;
  Prefetcher& ahead = Prefetcher::of_this_thread();
  with_type(rows.element, [&]<class T>() HWY_ATTR {
    for (int64_t row = 0; row < count; row += 2) {
      const T* from = rows.as<T>() + (row * row_stride);
      float* to = pairs + (row / 2 * pairs_stride);
      ahead.step(4 + (3 * columns / kLanes));
      for_each_vector(columns, [=](auto io, int64_t c) HWY_ATTR {
        const auto in_high_half = [&](const T* values) HWY_ATTR {
          Vector loaded = io.load(values + c);
          if constexpr (std::is_same_v<T, float>)
            loaded = hn::PromoteTo(Floats(), hn::DemoteTo(Bfloat16s(), loaded));
          return hn::BitCast(Cells(), loaded);
        };
        const auto second = row + 1 < count ? in_high_half(from + row_stride) : hn::Zero(Cells());
        io.store(hn::BitCast(Floats(), hn::Or(hn::ShiftRight<16>(in_high_half(from)), second)), to + c);
      });
    }
  });
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(gather_patches);
HWY_EXPORT(scatter_pixels);
HWY_EXPORT(copy_rows);
HWY_EXPORT(transpose_rows);
HWY_EXPORT(pair_rows);

void gather_patches(const Images& source, const Window& window, int64_t first, int64_t count, Values rows,
                    int64_t row_stride) {
  HWY_DYNAMIC_DISPATCH(gather_patches)(source, window, first, count, rows, row_stride);
}

void scatter_pixels(const float* rows, int64_t row_stride, const Window& window, int64_t first, int64_t count,
                    const Images& destination, bool adds) {
  HWY_DYNAMIC_DISPATCH(scatter_pixels)(rows, row_stride, window, first, count, destination, adds);
}

void copy_values(Values from, int64_t count, Values to) {
  copy_rows(from, count, 1, count, to, count);
}

void copy_rows(Values from, int64_t from_stride, int64_t rows, int64_t columns, Values to,
               int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(copy_rows)(from, from_stride, rows, columns, to, to_stride);
}

void transpose_rows(Values rows, int64_t row_stride, int64_t count, int64_t columns, Element factors,
                    float* panel) {
  HWY_DYNAMIC_DISPATCH(transpose_rows)(rows, row_stride, count, columns, factors, panel);
}

void pair_rows(Values rows, int64_t row_stride, int64_t count, int64_t columns, float* pairs,
               int64_t pairs_stride) {
  HWY_DYNAMIC_DISPATCH(pair_rows)(rows, row_stride, count, columns, pairs, pairs_stride);
}

}  // namespace dtengine::kernels
#endif
