#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace dtengine {

/// A stretch of training: "5 epochs", "0.5 epoch" or "500 steps".
struct Length {
  enum class Unit : uint8_t { kSteps, kEpochs };

  double amount = 0;
  Unit unit = Unit::kSteps;

  static Length steps(double count) { return {.amount = count, .unit = Unit::kSteps}; }
  static Length epochs(double count) { return {.amount = count, .unit = Unit::kEpochs}; }

  /// Throws InputError.
  static Length parse(std::string_view text);
  std::string text() const;

  /// Rounded to the nearest step, but never from something to nothing.
  int64_t in_steps(int64_t steps_per_epoch) const;
};

/// A stretch of wall-clock time: "90 seconds", "30 min" or "1.5 hours".
struct Duration {
  double seconds = 0;

  /// Throws InputError.
  static Duration parse(std::string_view text);
  std::string text() const;
};

}  // namespace dtengine
