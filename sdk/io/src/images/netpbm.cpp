// PBM, PGM and PPM, as text or binary. Netpbm's own library reads only from files, and ends the process on
// errors.
#include <algorithm>
#include <charconv>

#include "dtengine/io/formats.h"

namespace dtengine {
namespace {

class NetpbmReader {
 public:
  explicit NetpbmReader(Bytes file) : form_(file[1] - '0'), rest_(as_text(file).substr(2)) {}

  StoredImage read() {
    const int width = number();
    DeepImage image{.size = {.height = number(), .width = width}, .channels = form_ % 3 == 0 ? 3 : 1};
    Image::check_size(image.size);
    const bool is_bitmap = form_ % 3 == 1;
    const int white = is_bitmap ? 1 : number();
    if (white < 1 || white > UINT16_MAX) fail("its largest value is out of range");
    image.is_negative = is_bitmap;
    // The full 16 bits say no more than a 16-bit PNG does.
    if (white < UINT16_MAX) image.white = white;

    const size_t row_values = static_cast<size_t>(width) * image.channels;
    const size_t count = row_values * image.size.height;
    const size_t value_bytes = white > UINT8_MAX ? 2 : 1;
    const size_t row_bytes = form_ == 4 ? (row_values + 7) / 8 : row_values * value_bytes;
    if (rest_.size() <= (form_ > 3 ? row_bytes * image.size.height : count)) fail("it is cut short");
    const Bytes data = as_bytes(rest_.substr(1));
    auto& values = image.values.emplace<std::vector<uint16_t>>(count);
    for (size_t i = 0; i < count; ++i) {
      const size_t x = i % row_values;
      const uint64_t value = form_ <= 3 ? number(is_bitmap ? 1 : rest_.size())
                             : form_ == 4
                                 ? (data[(i / row_values * row_bytes) + (x / 8)] >> (7 - (x % 8))) & 1U
                                 : number_at(data, i * value_bytes, value_bytes, /*is_big_endian=*/true);
      values[i] = static_cast<uint16_t>(std::min<uint64_t>(value, UINT16_MAX));
    }
    if (white > UINT8_MAX) return {.pixels = std::move(image)};
    return {.pixels = image.to_8_bits(std::nullopt)};
  }

 private:
  [[noreturn]] static void fail(std::string_view reason) { throw_damaged("Netpbm file", reason); }

  int number(size_t most_digits = SIZE_MAX) {
    const auto skip_to = [&](size_t at) { rest_.remove_prefix(std::min(at, rest_.size())); };
    for (skip_to(rest_.find_first_not_of(" \t\r\n")); rest_.starts_with('#');
         skip_to(rest_.find_first_not_of(" \t\r\n")))
      skip_to(rest_.find_first_of("\r\n"));
    int value = 0;
    const std::string_view digits = rest_.substr(0, most_digits);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || value < 0) fail("a number is missing");
    skip_to(end - digits.data());
    return value;
  }

  int form_;  ///< 1 to 3 are text, and 4 to 6 binary: bits, grey and RGB.
  std::string_view rest_;
};

}  // namespace

StoredImage decode_netpbm(Bytes file) {
  return NetpbmReader(file).read();
}

}  // namespace dtengine
