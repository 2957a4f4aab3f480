#pragma once

#include <chrono>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "engine/distributed/placement.h"

namespace dtengine {

struct Rendezvous {
  c10::intrusive_ptr<c10d::Store> store;  ///< Empty of whatever earlier attempts of the job left behind.
  std::string address;                    ///< At which the other ranks can reach this one.
};

/// Waits for every rank. Throws an Error that names those which do not come within `timeout`.
Rendezvous meet_other_ranks(const Placement& placement, std::chrono::milliseconds timeout);

}  // namespace dtengine
