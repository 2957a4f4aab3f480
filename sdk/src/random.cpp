#include "dtengine/random.h"

#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {

Rng Rng::fork(uint64_t key) const {
  return Rng(Rng(Rng(state_).bits() + key).bits());
}

Rng Rng::fork(std::string_view key) const {
  Rng stream = fork(key.size());
  for (const char letter : key) stream = stream.fork(static_cast<unsigned char>(letter));
  return stream;
}

double Rng::uniform(double low, double high) {
  return low + ((high - low) * static_cast<double>(bits() >> 11U) * 0x1p-53);
}

int64_t Rng::integer(int64_t low, int64_t high) {
  if (low > high) throw Error(concat("cannot draw an integer from ", low, " to ", high));
  const uint64_t span = static_cast<uint64_t>(high) - static_cast<uint64_t>(low) + 1;
  if (span == 0) return static_cast<int64_t>(bits());
  // The 2^64 mod span smallest draws would make the low results more likely than the others.
  const uint64_t unfair = -span % span;
  uint64_t draw = bits();
  while (draw < unfair) draw = bits();
  return static_cast<int64_t>(static_cast<uint64_t>(low) + (draw % span));
}

}  // namespace dtengine
