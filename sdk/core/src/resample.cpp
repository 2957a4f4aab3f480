// A filter is stretched by the reduction, cut off at the area's edges and scaled to a sum of 1. Rows are
// resized first and rounded to bytes, then columns, as in Pillow.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "dtengine/error.h"
#include "dtengine/image.h"
#include "resample_rows.h"

namespace dtengine {
namespace {

using kernels::Taps;

double sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

double radius_of(Filter filter) {
  if (filter == Filter::kBox) return 0.5;
  if (filter == Filter::kLanczos) return 3;
  return filter == Filter::kBicubic ? 2 : 1;
}

double response(Filter filter, double distance) {
  const double d = std::abs(distance);
  if (filter == Filter::kBox) return distance > -0.5 && distance <= 0.5 ? 1 : 0;
  if (filter == Filter::kHamming)
    return d < 1 ? sinc(d) * (0.54 + (0.46 * std::cos(std::numbers::pi * d))) : 0;
  if (filter == Filter::kLanczos) return d < 3 ? sinc(d) * sinc(d / 3) : 0;
  if (filter != Filter::kBicubic) return std::max(1 - d, 0.0);
  if (d < 1) return (((1.5 * d) - 2.5) * d * d) + 1;  // Keys' cubic with a = -0.5.
  return d < 2 ? (((((-0.5 * d) + 2.5) * d) - 4) * d) + 2 : 0;
}

/// The steps are added up, as in Pillow, since their rounding decides which of two equally near pixels wins.
Taps nearest_taps(double start, double step, int lowest, int highest, int outputs) {
  Taps taps{.count = 2};
  double centre = start + (step / 2);
  for (int i = 0; i < outputs; ++i, centre += step) {
    taps.first.push_back(std::min(lowest + static_cast<int>(centre), highest - 1));
    taps.weights.insert(taps.weights.end(), {1 << kernels::kWeightBits, 0});
  }
  return taps;
}

/// For `outputs` values from the stretch `from`..`to` of a line of `length`.
Taps make_taps(double from, double to, int length, int outputs, Filter filter) {
  const double step = (to - from) / outputs;
  const double stretch = filter == Filter::kAliasedBilinear ? 1 : std::max(step, 1.0);
  const double reach = radius_of(filter) * stretch;
  const int lowest = std::clamp(static_cast<int>(std::floor(from)), 0, length - 1);
  const int highest = std::clamp(static_cast<int>(std::ceil(to)), lowest + 1, length);
  if (filter == Filter::kNearest) return nearest_taps(from - lowest, step, lowest, highest, outputs);

  Taps taps{.first = std::vector<int>(outputs), .count = 2 * static_cast<int>(std::ceil(reach))};
  taps.weights.resize(static_cast<size_t>(outputs) * taps.count);
  std::vector<double> partial_sums(taps.count);
  for (int i = 0; i < outputs; ++i) {
    // Counted from `lowest`, so that the rounding does not depend on where in the line the stretch lies.
    const double centre = (from - lowest) + ((i + 0.5) * step);
    const int first = std::clamp(static_cast<int>(std::floor(centre - reach + 0.5)), 0, highest - lowest - 1);
    const int count = std::min(highest - lowest - first, taps.count);
    double total = 0;
    for (int k = 0; k < count; ++k) {
      total += response(filter, (first + k + 0.5 - centre) / stretch);
      partial_sums[k] = total;
    }
    // Rounding the partial sums, not the weights, keeps their total exact, so plain areas stay plain.
    const double unit = (1 << kernels::kWeightBits) / total;
    constexpr int kOffset = 1 << 16;  // Above any negative sum, so that truncating is rounding down.
    int given = 0;
    for (int k = 0; k < count; ++k) {
      const auto due = static_cast<int>((partial_sums[k] * unit) + (kOffset + 0.5)) - kOffset;
      taps.weights[(static_cast<size_t>(i) * taps.count) + k] = static_cast<int16_t>(due - given);
      given = due;
    }
    taps.first[i] = lowest + first;
  }
  return taps;
}

}  // namespace

void resample(const Image& source, const Box& area, Filter filter, Image& output) {
  const Size size = source.size();
  const Box part = area.within(Box::of({.size = size}));
  if (part.is_empty() || source.channels() != output.channels())
    throw Error("cannot resample an empty area, or into an image with other channels");
  Taps across = make_taps(part.left, part.right, size.width, output.size().width, filter);
  kernels::prepare_across(source.channels(), across);
  const Taps down = make_taps(part.top, part.bottom, size.height, output.size().height, filter);

  // Only the rows that one output row needs are kept. Each is stored twice, so that they are never split by
  // the end of the ring.
  const size_t stride = output.row_bytes() + kernels::kRowSlack;
  const int ring = down.count;
  std::vector<uint8_t> rows(2 * stride * ring);
  const size_t reach =
      source.row_bytes() + (static_cast<size_t>(across.count) * source.channels()) + kernels::kRowSlack;
  std::vector<uint8_t> padded_row;

  int next = 0;
  for (int y = 0; y < output.size().height; ++y) {
    const int first = down.first[y];
    const int last = std::min(first + ring, size.height);
    for (next = std::max(next, first); next < last; ++next) {
      const uint8_t* input = source.row(next);
      if (reach > source.row_bytes() * (size.height - next)) {
        padded_row.resize(reach);
        input = static_cast<uint8_t*>(std::memcpy(padded_row.data(), input, source.row_bytes()));
      }
      uint8_t* row = rows.data() + (next % ring * stride);
      kernels::resample_across(input, source.channels(), across, row);
      std::memcpy(row + (ring * stride), row, output.row_bytes());
    }
    kernels::resample_down(rows.data() + (first % ring * stride), stride,
                           down.weights.data() + (static_cast<size_t>(y) * ring), ring, output.row(y),
                           output.row_bytes());
  }
}

}  // namespace dtengine
