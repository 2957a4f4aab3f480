// libFuzzer's entry point. FUZZ_TARGET names the parser.
#include <cstdlib>

#include "dtengine/error.h"
#include "tests/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const kName = std::getenv("FUZZ_TARGET");
  static const auto kTarget = dtengine::test::fuzz_targets().at(kName != nullptr ? kName : "");
  try {
    kTarget({data, size});
  } catch (const dtengine::InputError&) {
    return 0;
  }
  return 0;
}
