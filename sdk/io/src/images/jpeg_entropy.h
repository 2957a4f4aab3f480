// Huffman decoding of sequential JPEG files, which is two thirds of the time that libjpeg-turbo takes for a
// photo. This decoder takes the place of that one stage, so the pixels are still the library's.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <vector>
// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>

#include "dtengine/io/bytes.h"

namespace dtengine {

class HuffmanTable {
 public:
  /// What the next bits stand for: a code, and the bits of a coefficient that follow it.
  struct Symbol {
    uint8_t bits = 0;         ///< Of both together; 0 if there is no such code.
    uint8_t advance = 0;      ///< The distance from the block's previous coefficient, in zigzag order.
    uint16_t value_mask = 0;  ///< The coefficient's bits.
  };

  static constexpr int kShortBits = 10;

  /// libjpeg must have accepted the `table`.
  HuffmanTable(const JHUFF_TBL& table, bool is_for_dc);

  /// The next bits are the highest of `bits`. Only if they are no short code may they be a long one.
  Symbol look_up_short(uint64_t bits) const { return short_codes_[bits >> (64 - kShortBits)]; }
  Symbol search_long(uint64_t bits) const;

 private:
  static constexpr int kMaxBits = 16;

  Symbol symbol(int index, int code_bits) const;

  const JHUFF_TBL& table_;
  bool is_for_dc_;
  int short_count_ = 0;
  int first_long_code_ = 0;  ///< As a code of one more bit than the short ones.
  std::array<Symbol, size_t{1} << kShortBits> short_codes_{};
};

/// Most AC coefficients take so few bits that one look-up gives one of them and the code of the next.
class CoefficientTable {
 public:
  static constexpr int kMaxPairBits = 18;

  /// For one coefficient alone, the first is a zero at the next position. For none, it lies past the block.
  struct alignas(8) Pair {
    HuffmanTable::Symbol both;  ///< The bits and the advance of the two together, and the second one's mask.
    uint8_t first_advance = DCTSIZE2;
    int16_t first_value = 0;
  };

  explicit CoefficientTable(const JHUFF_TBL& table);

  const Pair& look_up(uint64_t bits) const { return pairs_[bits >> (64 - HuffmanTable::kShortBits)]; }
  const HuffmanTable& codes() const { return codes_; }

 private:
  HuffmanTable codes_;
  std::array<Pair, size_t{1} << HuffmanTable::kShortBits> pairs_;
};

/// It only reads faultless data. After anything else it stops, and libjpeg must read the file by itself, so
/// that the library alone decides what a damaged file gives.
class JpegEntropyDecoder {
 public:
  /// Whether a file whose header has been read is of a kind that this decodes.
  static bool suits(jpeg_decompress_struct& info);

  /// For a file that `jpeg_start_decompress` has just been called on.
  explicit JpegEntropyDecoder(const jpeg_decompress_struct& info);
  JpegEntropyDecoder(const JpegEntropyDecoder&) = delete;
  JpegEntropyDecoder& operator=(const JpegEntropyDecoder&) = delete;

  using Method = boolean (*)(j_decompress_ptr, JBLOCKROW*);
  /// Makes libjpeg call `method` for each MCU, and not its own decoder.
  static void replace_method(jpeg_decompress_struct& info, Method method);

  /// Writes the next MCU's coefficients into `blocks`, which hold zeros, or only passes it if they are null.
  void decode_mcu(const JBLOCKROW* blocks);
  bool has_failed() const { return has_failed_; }

 private:
  struct BlockCoding {
    const HuffmanTable* dc;
    const CoefficientTable* ac;
    int component;
  };

  void unstuff_more();
  bool pass_restart_marker();

  std::array<std::unique_ptr<HuffmanTable>, NUM_HUFF_TBLS> dc_tables_;
  std::array<std::unique_ptr<CoefficientTable>, NUM_HUFF_TBLS> ac_tables_;
  std::vector<BlockCoding> codings_;
  std::array<uint32_t, MAX_COMPS_IN_SCAN> last_dc_{};

  Bytes rest_;                  ///< The part of the file that is not yet unstuffed.
  bool is_at_marker_ = false;   ///< `rest_` starts with a marker, or is empty.
  std::vector<uint8_t> plain_;  ///< Some of the data, without the zero that follows each byte of 0xFF.
  size_t plain_bytes_ = 0;
  size_t bits_read_ = 0;  ///< Of `plain_`.

  uint32_t restart_interval_;
  uint32_t mcus_since_restart_ = 0;
  uint32_t restarts_ = 0;
  bool has_failed_ = false;
};

}  // namespace dtengine
