#include "jpeg_entropy.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace dtengine {
namespace {

constexpr int kLastCoefficient = DCTSIZE2 - 1;
/// A code has at most 16 bits, and its coefficient 15.
constexpr size_t kMaxMcuBytes = size_t{D_MAX_BLOCKS_IN_MCU} * DCTSIZE2 * 4;
/// How far `BitReader` may read from the start of an MCU.
constexpr size_t kMcuReach = kMaxMcuBytes + (2 * sizeof(uint64_t));
constexpr size_t kMaxPlainBytes = size_t{16} << 10U;

/// Each coefficient's place in its block, in zigzag order. The end of a block leads past the last one, and
/// writes a zero there, where nothing has been written yet.
constexpr auto kBlockPlaces = [] {
  std::array<uint8_t, size_t{2} * DCTSIZE2> places{};
  places.fill(kLastCoefficient);
  size_t next = 0;
  for (int diagonal = 0; diagonal < (2 * DCTSIZE) - 1; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 == 1 ? step : diagonal - step;
      if (row < DCTSIZE && diagonal - row < DCTSIZE) places[next++] = (row * DCTSIZE) + diagonal - row;
    }
  }
  return places;
}();

/// The coefficient of the `symbol` that the highest of `bits` stand for.
int coefficient_of(HuffmanTable::Symbol symbol, uint64_t bits) {
  const auto value = static_cast<int>(std::rotl(bits, symbol.bits) & symbol.value_mask);
  // The lower half of the values stands for negative coefficients. A branch would be mispredicted.
  return value - (symbol.value_mask & (((2 * value) - symbol.value_mask) >> 31));
}

/// Keeps the next bits at the top of a word, and tops that up without a branch.
class BitReader {
 public:
  BitReader(const uint8_t* bytes, size_t first_bit) : next_(bytes + (first_bit / 8)) {
    top_up();
    pass(first_bit % 8);
  }

  size_t bits_since(const uint8_t* bytes) const { return (8 * static_cast<size_t>(next_ - bytes)) - count_; }

  /// Adds to the component's `last_dc`. False if the bits are no code.
  [[gnu::always_inline]] bool read_block(const HuffmanTable& dc, const CoefficientTable& ac,
                                         uint32_t& last_dc, JCOEF* block) {
    size_t position = 0;
    int coefficient = 0;
    if (!read_one(dc, position, coefficient)) return false;
    block[0] = static_cast<JCOEF>(last_dc += coefficient);
    while (position < kLastCoefficient) {
      if (read_pairs(ac, position, block)) continue;
      if (!read_one(ac.codes(), position, coefficient)) return false;
      block[kBlockPlaces[position]] = static_cast<JCOEF>(coefficient);
    }
    return true;
  }

 private:
  static constexpr int kMinBitsAfterTopUp = 56;
  static constexpr int kPairsInWord = kMinBitsAfterTopUp / CoefficientTable::kMaxPairBits;
  // Topping up fills the whole word, though it counts only whole bytes. So enough bits are always left for
  // the next look-up, which then need not wait for the new ones.
  static_assert((kPairsInWord * CoefficientTable::kMaxPairBits) + HuffmanTable::kShortBits <= 64);

  [[gnu::always_inline]] bool read_one(const HuffmanTable& table, size_t& position, int& coefficient) {
    HuffmanTable::Symbol symbol = table.look_up_short(word_);
    top_up();
    if (symbol.bits == 0) symbol = table.search_long(word_);
    coefficient = coefficient_of(symbol, word_);
    position += symbol.advance;
    pass(symbol.bits);
    return symbol.bits != 0;
  }

  /// Reads as many as one word surely holds, or to the block's end. False if the next must be read by itself.
  [[gnu::always_inline]] bool read_pairs(const CoefficientTable& table, size_t& position, JCOEF* block) {
    for (int i = 0; i < kPairsInWord; ++i) {
      const CoefficientTable::Pair& pair = table.look_up(word_);
      if (i == 0) top_up();
      const size_t first = position + pair.first_advance;
      if (first >= kLastCoefficient) [[unlikely]]
        return false;
      const int second_value = coefficient_of(pair.both, word_);
      pass(pair.both.bits);
      position += pair.both.advance;
      block[kBlockPlaces[first]] = pair.first_value;
      block[kBlockPlaces[position]] = static_cast<JCOEF>(second_value);
      if (position >= kLastCoefficient) break;
    }
    return true;
  }

  void pass(size_t bits) {
    word_ <<= bits;
    count_ -= bits;
  }

  void top_up() {
    uint64_t bytes = 0;
    std::memcpy(&bytes, next_, sizeof(bytes));
    word_ |= (std::endian::native == std::endian::little ? __builtin_bswap64(bytes) : bytes) >> count_;
    next_ += (63 - count_) / 8;
    count_ |= kMinBitsAfterTopUp;
  }

  const uint8_t* next_;
  uint64_t word_ = 0;
  uint64_t count_ = 0;
};

}  // namespace

HuffmanTable::HuffmanTable(const JHUFF_TBL& table, bool is_for_dc) : table_(table), is_for_dc_(is_for_dc) {
  // Codes are counted up, from the shortest to the longest.
  Symbol* next = short_codes_.data();
  for (int bits = 1; bits <= kShortBits; ++bits) {
    for (int i = 0; i < table.bits[bits]; ++i)
      next = std::fill_n(next, size_t{1} << (kShortBits - bits), symbol(short_count_++, bits));
  }
  first_long_code_ = 2 * static_cast<int>(next - short_codes_.data());
}

HuffmanTable::Symbol HuffmanTable::search_long(uint64_t bits) const {
  int first_code = first_long_code_;
  int first_index = short_count_;
  for (int length = kShortBits + 1; length <= kMaxBits; ++length) {
    const int place = static_cast<int>(bits >> (64 - length)) - first_code;
    if (place < table_.bits[length]) return symbol(first_index + place, length);
    first_index += table_.bits[length];
    first_code = 2 * (first_code + table_.bits[length]);
  }
  return {};
}

HuffmanTable::Symbol HuffmanTable::symbol(int index, int code_bits) const {
  const int zeros = table_.huffval[index] / 16;
  const int value_bits = table_.huffval[index] % 16;
  const bool ends_block = value_bits == 0 && zeros != 15;
  return {.bits = static_cast<uint8_t>(code_bits + value_bits),
          .advance = static_cast<uint8_t>(is_for_dc_ ? 0 : (ends_block ? DCTSIZE2 : zeros + 1)),
          .value_mask = static_cast<uint16_t>((1 << value_bits) - 1)};
}

CoefficientTable::CoefficientTable(const JHUFF_TBL& table) : codes_(table, /*is_for_dc=*/false) {
  constexpr int kBits = HuffmanTable::kShortBits;
  for (uint64_t index = 0; index < pairs_.size(); ++index) {
    const uint64_t bits = index << (64 - kBits);
    const HuffmanTable::Symbol first = codes_.look_up_short(bits);
    const auto fits = [](HuffmanTable::Symbol symbol, int start) {
      return symbol.bits > 0 && start + symbol.bits - std::bit_width(symbol.value_mask) <= kBits &&
             start + symbol.bits <= kMaxPairBits;
    };
    if (!fits(first, 0)) continue;
    const HuffmanTable::Symbol second = codes_.look_up_short(bits << first.bits);
    if (first.advance == DCTSIZE2 || !fits(second, first.bits)) {
      pairs_[index] = {.both = first, .first_advance = 1};
      continue;
    }
    pairs_[index] = {.both = {.bits = static_cast<uint8_t>(first.bits + second.bits),
                              .advance = static_cast<uint8_t>(first.advance + second.advance),
                              .value_mask = second.value_mask},
                     .first_advance = first.advance,
                     .first_value = static_cast<int16_t>(coefficient_of(first, bits))};
  }
}

bool JpegEntropyDecoder::suits([[maybe_unused]] jpeg_decompress_struct& info) {
// `replace_method` relies on a layout that is not promised, and that the tests have held only this version
// to.
#if LIBJPEG_TURBO_VERSION_NUMBER / 1000000 == 3
  // A lossless file has other bounds for its scan.
  return jpeg_has_multiple_scans(&info) == FALSE && info.arith_code == FALSE && info.data_precision == 8 &&
         info.Ss == 0 && info.Se == kLastCoefficient;
#else
  return false;
#endif
}

void JpegEntropyDecoder::replace_method(jpeg_decompress_struct& info, Method method) {
  // The start of `jpeg_entropy_decoder`. Not every package has its jpegint.h.
  struct Methods {
    void (*start_pass)(j_decompress_ptr);
    Method decode_mcu;
  };
  reinterpret_cast<Methods*>(info.entropy)->decode_mcu = method;
}

JpegEntropyDecoder::JpegEntropyDecoder(const jpeg_decompress_struct& info)
    : rest_(info.src->next_input_byte, info.src->bytes_in_buffer),
      plain_(std::min(rest_.size(), kMaxPlainBytes) + kMcuReach),
      restart_interval_(info.restart_interval) {
  codings_.reserve(info.blocks_in_MCU);
  for (const int component : std::span(info.MCU_membership, info.blocks_in_MCU)) {
    const jpeg_component_info& own = *info.cur_comp_info[component];
    std::unique_ptr<HuffmanTable>& dc = dc_tables_.at(own.dc_tbl_no);
    std::unique_ptr<CoefficientTable>& ac = ac_tables_.at(own.ac_tbl_no);
    if (!dc) dc = std::make_unique<HuffmanTable>(*info.dc_huff_tbl_ptrs[own.dc_tbl_no], /*is_for_dc=*/true);
    if (!ac) ac = std::make_unique<CoefficientTable>(*info.ac_huff_tbl_ptrs[own.ac_tbl_no]);
    codings_.push_back({.dc = dc.get(), .ac = ac.get(), .component = component});
  }
}

/// Afterwards `plain_` holds a whole MCU, or all that comes before the next marker.
void JpegEntropyDecoder::unstuff_more() {
  plain_bytes_ -= bits_read_ / 8;
  std::memmove(plain_.data(), &plain_[bits_read_ / 8], plain_bytes_);
  bits_read_ %= 8;
  while (!is_at_marker_ && plain_bytes_ < kMaxPlainBytes) {
    const size_t most = std::min(rest_.size(), kMaxPlainBytes - plain_bytes_);
    const size_t count = std::min(as_text(rest_.first(most)).find('\xFF'), most);
    const bool is_stuffed = count < most && count + 1 < rest_.size() && rest_[count + 1] == 0;
    std::memcpy(&plain_[plain_bytes_], rest_.data(), count + (is_stuffed ? 1 : 0));
    plain_bytes_ += count + (is_stuffed ? 1 : 0);
    rest_ = rest_.subspan(count + (is_stuffed ? 2 : 0));
    is_at_marker_ = rest_.empty() || (count < most && !is_stuffed);
  }
}

bool JpegEntropyDecoder::pass_restart_marker() {
  const bool is_as_expected = is_at_marker_ && (8 * plain_bytes_) - bits_read_ < 8 && rest_.size() >= 2 &&
                              rest_[1] == JPEG_RST0 + (restarts_ % 8);
  if (!is_as_expected) return false;
  rest_ = rest_.subspan(2);
  is_at_marker_ = false;
  plain_bytes_ = bits_read_ = mcus_since_restart_ = 0;
  last_dc_ = {};
  ++restarts_;
  return true;
}

void JpegEntropyDecoder::decode_mcu(const JBLOCKROW* blocks) {
  if (std::exchange(has_failed_, true)) return;
  if (restart_interval_ > 0 && mcus_since_restart_ == restart_interval_ && !pass_restart_marker()) return;
  ++mcus_since_restart_;
  if (!is_at_marker_ && plain_bytes_ - (bits_read_ / 8) <= kMaxMcuBytes) unstuff_more();
  // libjpeg reads a little ahead, and refuses a file if it then finds the end in place of a marker.
  if (is_at_marker_ && (rest_.size() < 2 || rest_[1] == 0xFF)) return;

  BitReader reader(plain_.data(), bits_read_);
  std::array<JCOEF, DCTSIZE2> passed;
  for (const BlockCoding coding : codings_) {
    JCOEF* const block = blocks != nullptr ? **blocks++ : passed.data();
    if (!reader.read_block(*coding.dc, *coding.ac, last_dc_[coding.component], block)) return;
  }
  bits_read_ = reader.bits_since(plain_.data());
  has_failed_ = bits_read_ > 8 * plain_bytes_;
}

}  // namespace dtengine
