#pragma once

#include <memory>

namespace torch {
class Library;
}

namespace dtengine {

/// While this object lives, `normal_` and `uniform_` give zeros, on every thread. Drawing a model's first
/// weights takes longer than loading trained ones over them.
class SkippedInitialization {
 public:
  SkippedInitialization();
  ~SkippedInitialization();

 private:
  std::unique_ptr<torch::Library> kernels_;
};

}  // namespace dtengine
