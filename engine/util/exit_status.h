#pragma once

#include "dtengine/error.h"

namespace dtengine {

inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;

inline int exit_status_for_current_exception() {
  try {
    throw;
  } catch (const InputError&) {
    return kExitBadInput;
  } catch (...) {
    return kExitFailed;
  }
}

}  // namespace dtengine
