#include "kernels/channel_mixing.h"

#include <algorithm>

#include "kernels/prefetch.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/channel_mixing.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

/// Interleaves the halves of a row, or undoes that. The last vector may overlap the one before it.
template <class T>
HWY_INLINE void shuffle_halves(const T* from, int64_t half, bool interleaves, T* to) {
  const hn::Rebind<T, Floats> tag;
  for (int64_t next = 0; next < half; next += kLanes) {
    const int64_t c = std::min(next, half - kLanes);
    if (interleaves) {
      hn::StoreInterleaved2(hn::LoadU(tag, from + c), hn::LoadU(tag, from + half + c), tag, to + (2 * c));
    } else {
      auto even = hn::Zero(tag);
      auto odd = even;
      hn::LoadInterleaved2(tag, from + (2 * c), even, odd);
      hn::StoreU(even, tag, to + c);
      hn::StoreU(odd, tag, to + half + c);
    }
  }
}

void shuffle_rows(Values from, int64_t rows, int64_t channels, int64_t groups, Values to) {
  const int64_t width = channels / groups;
  const bool has_halves = (groups == 2 || width == 2) && channels >= 2 * kLanes;
  with_type(from.element, [=]<class Stored>() HWY_ATTR {
    using T = std::conditional_t<std::is_same_v<Stored, float>, float, uint16_t>;
    for (int64_t row = 0; row < rows; ++row) {
      const T* const source = from.as<T>() + (row * channels);
      T* const target = to.as<T>() + (row * channels);
      if (has_halves) {
        shuffle_halves(source, channels / 2, groups == 2, target);
        continue;
      }
      for (int64_t group = 0; group < groups; ++group) {
        for (int64_t c = 0; c < width; ++c) target[(c * groups) + group] = source[(group * width) + c];
      }
    }
  });
}

/// Calls body(io, c, the split's values, the index of those in a row without gaps) for each vector.
template <class Body>
HWY_INLINE void for_each_vector_of(const Split split, const Body& body) {
  Prefetcher& ahead = Prefetcher::of_this_thread();
  with_type(split.data.element, [&]<class T>() HWY_ATTR {
    for (int64_t row = 0; row < split.rows; ++row) {
      ahead.step(4 * split.width / kLanes);
      T* const values = split.data.as<T>() + (row * split.stride);
      for_each_vector(split.width,
                      [&](auto io, int64_t c) HWY_ATTR { body(io, c, values + c, (row * split.width) + c); });
    }
  });
}

void sum_split(const Split& split, Values other, float* totals) {
  for_each_vector_of(split, [=]<class T>(auto io, int64_t c, T* values, int64_t i) HWY_ATTR {
    const Vector total = io.load(totals + c);
    io.store(other.data != nullptr ? hn::MulAdd(io.load(values), io.load(other.as<T>() + i), total)
                                   : io.load(values) + total,
             totals + c);
  });
}

void weigh_split(const Split& split, const float* factors, Values addend, Values y) {
  for_each_vector_of(split, [=]<class T>(auto io, int64_t c, T* values, int64_t i) HWY_ATTR {
    const Vector weighed = io.load(values) * io.load(factors + c);
    io.store(addend.data != nullptr ? weighed + io.load(addend.as<T>() + i) : weighed, y.as<T>() + i);
  });
}

void rectify(Values y, Values gradient, int64_t count, Values to) {
  with_type(y.element, [=]<class T>() HWY_ATTR {
    for_each_vector(count, [=](auto io, int64_t i) HWY_ATTR {
      const auto is_cut = hn::Le(io.load(y.as<T>() + i), hn::Zero(Floats()));
      io.store(hn::IfThenZeroElse(is_cut, io.load(gradient.as<T>() + i)), to.as<T>() + i);
    });
  });
}

void spread_to_split(Values dy, const float* factors, const float* offsets, const Split& split) {
  for_each_vector_of(split, [=]<class T>(auto io, int64_t c, T* values, int64_t i) HWY_ATTR {
    io.store(hn::MulAdd(io.load(dy.as<T>() + i), io.load(factors + c), io.load(offsets + c)), values);
  });
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(shuffle_rows);
HWY_EXPORT(sum_split);
HWY_EXPORT(weigh_split);
HWY_EXPORT(rectify);
HWY_EXPORT(spread_to_split);

void shuffle_rows(Values from, int64_t rows, int64_t channels, int64_t groups, Values to) {
  HWY_DYNAMIC_DISPATCH(shuffle_rows)(from, rows, channels, groups, to);
}

void sum_split(const Split& split, Values other, float* totals) {
  HWY_DYNAMIC_DISPATCH(sum_split)(split, other, totals);
}

void weigh_split(const Split& split, const float* factors, Values addend, Values y) {
  HWY_DYNAMIC_DISPATCH(weigh_split)(split, factors, addend, y);
}

void rectify(Values y, Values gradient, int64_t count, Values to) {
  HWY_DYNAMIC_DISPATCH(rectify)(y, gradient, count, to);
}

void spread_to_split(Values dy, const float* factors, const float* offsets, const Split& split) {
  HWY_DYNAMIC_DISPATCH(spread_to_split)(dy, factors, offsets, split);
}

}  // namespace dtengine::kernels
#endif
