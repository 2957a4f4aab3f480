#pragma once

#include <chrono>
#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace dtengine {

/// Connects to the other ranks. Listens on the interface in GLOO_SOCKET_IFNAME if that is set, else at
/// `address`.
c10::intrusive_ptr<c10d::Backend> make_gloo_backend(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                                    int size, const std::string& address,
                                                    std::chrono::milliseconds timeout);

}  // namespace dtengine
