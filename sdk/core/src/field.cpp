#include "dtengine/field.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>
#include <numeric>

#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {

struct Field::Storage {
  /// Only in a packed field: the position of each value in `distinct`.
  std::shared_ptr<const std::vector<uint8_t>> codes;
  std::vector<float> distinct;
  /// A packed field has these only once `values` has been called.
  mutable std::vector<float> values;
  mutable std::once_flag unpacked;
};

namespace {

int64_t count_in(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

void require_count(const std::vector<int64_t>& shape, int64_t count) {
  if (count != count_in(shape))
    throw Error(concat("a field whose shape has ", count_in(shape), " values was given ", count));
}

/// Unlike the value itself, these are equal for two NaNs.
uint32_t bits_of(float value) {
  return std::bit_cast<uint32_t>(value);
}

bool shifts_whole_pixels(const Affine& motion) {
  const auto is_small_integer = [](double number) {
    return std::abs(number) < 1e9 && std::trunc(number) == number;
  };
  return motion == Affine{.x0 = motion.x0, .y0 = motion.y0} && is_small_integer(motion.x0) &&
         is_small_integer(motion.y0);
}

/// Crops and pads can copy a row in one piece.
void copy_shifted(const Field& map, int64_t depth, const Affine& shift, int y, std::span<float> row) {
  const Size own = map.size();
  const auto across = static_cast<int64_t>(shift.x0);
  const int64_t own_y = y - static_cast<int64_t>(shift.y0);
  const int64_t left = std::max<int64_t>(across, 0);
  const int64_t width = std::min(across + own.width, std::ssize(row) / depth) - left;
  if (own_y < 0 || own_y >= own.height || width <= 0) return;
  map.read(((own_y * own.width) + left - across) * depth, row.subspan(left * depth, width * depth));
}

template <class ValueAt>
void copy_nearest(Size own, const ValueAt& value_at, int64_t depth, const Affine& back, int y,
                  std::span<float> row) {
  const double x0 = (back.xy * (y + 0.5)) + back.x0;
  const double y0 = (back.yy * (y + 0.5)) + back.y0;
  float* to = row.data();
  for (int x = 0; to != std::to_address(row.end()); ++x, to += depth) {
    const double column = (back.xx * (x + 0.5)) + x0;
    const double own_y = (back.yx * (x + 0.5)) + y0;
    if (!(column >= 0 && column < own.width && own_y >= 0 && own_y < own.height)) continue;
    const int64_t place = ((static_cast<int64_t>(own_y) * own.width) + static_cast<int64_t>(column)) * depth;
    for (int64_t d = 0; d < depth; ++d) to[d] = value_at(place + d);
  }
}

/// `value_at` gives the map's value at a position.
template <class ValueAt>
Field moved_map(const Field& map, const ValueAt& value_at, float fill, const Affine& motion, Size size) {
  std::vector<int64_t> shape = map.shape();
  const int64_t depth = shape.size() > 2 ? shape[2] : 1;
  shape[0] = size.height;
  shape[1] = size.width;
  FieldBuilder moved(std::move(shape));
  std::vector<float> row(depth * size.width);
  const Affine back = motion.inverse();
  for (int y = 0; y < size.height && depth > 0; ++y) {
    std::ranges::fill(row, fill);
    if (shifts_whole_pixels(motion)) {
      copy_shifted(map, depth, motion, y, row);
    } else {
      copy_nearest(map.size(), value_at, depth, back, y, row);
    }
    moved.append(row);
  }
  return std::move(moved).finish();
}

Field moved_points(const Field& points, const std::vector<int>& flip, const Affine& motion, Size size) {
  const bool swaps = !flip.empty() && motion.xx * motion.yy < motion.xy * motion.yx;
  std::vector<float> values(points.values().size());
  for (size_t i = 0; i < values.size() / 3; ++i) {
    const std::span from = points.values().subspan(3 * i, 3);
    const Box at = motion.apply({from[0], from[1], from[0], from[1]});
    const bool is_inside = at.left >= 0 && at.left <= size.width && at.top >= 0 && at.top <= size.height;
    const std::span to = std::span(values).subspan(3 * (swaps ? flip.at(i) : i), 3);
    to[0] = static_cast<float>(at.left);
    to[1] = static_cast<float>(at.top);
    to[2] = is_inside ? from[2] : 0;
  }
  return {points.shape(), std::move(values)};
}

}  // namespace

Field::Field(std::vector<int64_t> shape, std::vector<float> values) : shape_(std::move(shape)) {
  require_count(shape_, std::ssize(values));
  auto storage = std::make_shared<Storage>();
  storage->values = std::move(values);
  storage_ = std::move(storage);
}

std::span<const float> Field::values() const {
  if (!storage_) return {};
  if (storage_->codes) {
    std::call_once(storage_->unpacked, [this] {
      storage_->values.resize(count());
      read(0, storage_->values);
    });
  }
  return storage_->values;
}

int64_t Field::count() const {
  return storage_ ? count_in(shape_) : 0;
}

size_t Field::bytes_held() const {
  return count() * (storage_ && storage_->codes ? sizeof(uint8_t) : sizeof(float));
}

void Field::read(int64_t first, std::span<float> part) const {
  if (first < 0 || first + std::ssize(part) > count())
    throw Error(concat("cannot read ", part.size(), " values at ", first, " from a field of ", count()));
  if (part.empty()) return;
  if (!storage_->codes) {
    std::copy_n(storage_->values.data() + first, part.size(), part.data());
    return;
  }
  const uint8_t* code = storage_->codes->data() + first;
  const float* distinct = storage_->distinct.data();
  for (float& value : part) value = distinct[*code++];
}

void Field::for_each_part(const std::function<void(int64_t, std::span<const float>)>& visit) const {
  constexpr int64_t kMaxPart = 4096;
  std::vector<float> part;
  for (int64_t first = 0; first < count(); first += kMaxPart) {
    part.resize(std::min(kMaxPart, count() - first));
    read(first, part);
    visit(first, part);
  }
}

std::map<float, int64_t> Field::histogram() const {
  std::map<float, int64_t> counts;
  for_each_part([&](int64_t /*first*/, std::span<const float> part) {
    for (size_t start = 0, end = 1; start < part.size(); start = end++) {
      while (end < part.size() && part[end] == part[start]) ++end;
      counts[part[start]] += static_cast<int64_t>(end - start);
    }
  });
  return counts;
}

Field Field::replaced(const std::function<float(float)>& replacement) const {
  if (!storage_) return {};
  auto storage = std::make_shared<Storage>();
  storage->codes = storage_->codes;
  const std::vector<float>& from = storage_->codes ? storage_->distinct : storage_->values;
  std::vector<float>& to = storage_->codes ? storage->distinct : storage->values;
  to.resize(from.size());
  for (size_t i = 0; i < from.size(); ++i)
    to[i] = i > 0 && bits_of(from[i]) == bits_of(from[i - 1]) ? to[i - 1] : replacement(from[i]);
  Field result = *this;
  result.storage_ = std::move(storage);
  return result;
}

Field Field::moved(const FieldSpec& spec, const Affine& motion, Size size) const {
  if (spec.geometry == FieldSpec::Geometry::kNone) return *this;
  if (spec.geometry == FieldSpec::Geometry::kPoints) return moved_points(*this, spec.flip, motion, size);
  if (size == this->size() && motion == Affine()) return *this;
  if (!storage_->codes) {
    const auto plain_value = [values = storage_->values.data()](int64_t place) { return values[place]; };
    return moved_map(*this, plain_value, spec.fill, motion, size);
  }
  const auto packed_value = [codes = storage_->codes->data(), distinct = storage_->distinct.data()](
                                int64_t place) { return distinct[codes[place]]; };
  return moved_map(*this, packed_value, spec.fill, motion, size);
}

bool Field::operator==(const Field& other) const {
  if (shape_ != other.shape_ || count() != other.count()) return false;
  bool is_equal = true;
  std::vector<float> theirs;
  for_each_part([&](int64_t first, std::span<const float> part) {
    theirs.resize(part.size());
    other.read(first, theirs);
    is_equal = is_equal && std::ranges::equal(part, theirs);
  });
  return is_equal;
}

FieldBuilder::FieldBuilder(std::vector<int64_t> shape)
    : shape_(std::move(shape)), is_packed_(count_in(shape_) >= kMinPackedValues) {
  is_packed_ ? codes_.reserve(count_in(shape_)) : values_.reserve(count_in(shape_));
}

void FieldBuilder::append(std::span<const float> values) {
  while (is_packed_ && !values.empty()) {
    const uint32_t bits = bits_of(values.front());
    const auto code = std::ranges::find(values_, bits, bits_of) - values_.begin();
    if (code > UINT8_MAX) {
      unpack();
      break;
    }
    if (code == std::ssize(values_)) values_.push_back(values.front());
    const auto run =
        std::ranges::find_if(values, [&](float value) { return bits_of(value) != bits; }) - values.begin();
    codes_.insert(codes_.end(), run, static_cast<uint8_t>(code));
    values = values.subspan(run);
  }
  values_.insert(values_.end(), values.begin(), values.end());
}

void FieldBuilder::unpack() {
  std::vector<float> values;
  values.reserve(count_in(shape_));
  for (const uint8_t code : codes_) values.push_back(values_[code]);
  values_ = std::move(values);
  codes_ = std::vector<uint8_t>();
  is_packed_ = false;
}

Field FieldBuilder::finish() && {
  if (!is_packed_) return {std::move(shape_), std::move(values_)};
  require_count(shape_, std::ssize(codes_));
  auto storage = std::make_shared<Field::Storage>();
  storage->codes = std::make_shared<const std::vector<uint8_t>>(std::move(codes_));
  storage->distinct = std::move(values_);
  Field field;
  field.shape_ = std::move(shape_);
  field.storage_ = std::move(storage);
  return field;
}

}  // namespace dtengine
