#pragma once

#include <spdlog/stopwatch.h>

#include <chrono>

namespace dtengine {

struct Stopwatch : spdlog::stopwatch {
  double seconds() const { return elapsed().count(); }
};

/// Seconds since 1970.
inline double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace dtengine
