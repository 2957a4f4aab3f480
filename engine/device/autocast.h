#pragma once

#include <ATen/autocast_mode.h>

#include "engine/device/device.h"

namespace dtengine {

/// While it lives, this thread's convolutions and products use the device's 16-bit type, if it has one.
class Autocast {
 public:
  explicit Autocast(const Device& device)
      : Autocast(device.torch_device().type(), device.compute_type() != device.weight_type()
                                                   ? std::optional(device.compute_type())
                                                   : std::nullopt) {}

  Autocast(at::DeviceType type, std::optional<at::ScalarType> narrow) : type_(type) {
    if (!narrow) return;
    at::autocast::set_autocast_dtype(type_, *narrow);
    at::autocast::set_autocast_enabled(type_, true);
  }

  ~Autocast() {
    at::autocast::set_autocast_enabled(type_, false);
    at::autocast::clear_cache();  // It holds cast weights, which would go on hiding every later update.
  }

  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  at::DeviceType type_;
};

}  // namespace dtengine
