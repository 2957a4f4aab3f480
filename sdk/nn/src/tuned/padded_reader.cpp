#include "tuned/padded_reader.h"

#include "kernels/im2col.h"

namespace dtengine::tuned {

PaddedReader::PaddedReader(const PixelSource& source, std::span<const kernels::WindowAxis> axes)
    : source_(source), images_(images_of(source.images)) {
  int64_t left = 0;
  int64_t end = images_.width;
  for (const kernels::WindowAxis& axis : axes) {
    left = std::max(left, -axis.origin);
    end = std::max(
        end, ((kernels::padded_positions(axis.positions) - 1) * axis.stride) + axis.origin + axis.span());
  }
  rows_.height = images_.height;
  // Pixels a large power of two apart would crowd a few cache sets.
  rows_.pixel_stride = images_.channels % (16 * kLine) == 0 ? images_.channels + kLine : images_.channels;
  left_margin_ = at::divup(left * rows_.pixel_stride, kLine) * kLine;
  rows_.row_stride = spread_stride(left_margin_ + (end * rows_.pixel_stride) + kLine);
  if (images_.data.element != Element::kFloat && !source.is_stored())
    narrow_row_ = at::empty({images_.width * images_.channels}, source.images.scalar_type());
}

const kernels::PaddedRows& PaddedReader::read(PixelRange pixels) {
  const int64_t first = pixels.first / images_.width;
  const int64_t end = pixels.end / images_.width;
  if (first == end) return rows_;
  if (end - first > rows_.slots) make_room(end - first);
  const int64_t first_new = first >= first_held_ && first <= end_held_ ? std::min(end_held_, end) : first;
  source_.prefetch(pixels.end, (end - first_new) * images_.width);
  for (int64_t row = first_new; row < end; ++row) fill(row);
  first_held_ = first;
  end_held_ = end;
  return rows_;
}

void PaddedReader::make_room(int64_t rows) {
  rows_.slots = rows;
  storage_ = at::empty({rows * rows_.row_stride}, at::kFloat);
  rows_.data = storage_.data_ptr<float>() + left_margin_;
  first_held_ = end_held_ = 0;
  for (int64_t slot = 0; slot < rows; ++slot) {
    float* const pixels = rows_.row(slot);
    std::fill(pixels - left_margin_, pixels, 0.0F);
    std::fill(pixels + (images_.width * rows_.pixel_stride), pixels - left_margin_ + rows_.row_stride, 0.0F);
    for (int64_t x = 0; rows_.pixel_stride > images_.channels && x < images_.width; ++x)
      std::fill_n(pixels + (x * rows_.pixel_stride) + images_.channels, kLine, 0.0F);
  }
}

void PaddedReader::fill(int64_t row) {
  const int64_t width = images_.width;
  const int64_t channels = images_.channels;
  if (!source_.is_stored() && !narrow_row_.defined())
    return source_.copy(row * width, width, rows_.row(row), rows_.pixel_stride);
  const Values from = source_.is_stored() ? images_.pixel(row * width) : values_of(narrow_row_);
  if (!source_.is_stored()) source_.copy(row * width, width, from, channels);
  if (rows_.pixel_stride == channels) return kernels::copy_values(from, width * channels, rows_.row(row));
  kernels::copy_rows(from, channels, width, channels, rows_.row(row), rows_.pixel_stride);
}

}  // namespace dtengine::tuned
