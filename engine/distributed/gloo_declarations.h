// LibTorch ships ProcessGroupGloo.hpp and Gloo's code, but not the Gloo headers that it includes. The build
// points each of those at this file, which has the little that it needs in order to compile. Only
// gloo_backend.cpp sees it, and never calls, creates or destroys any of these.
#pragma once

#include <chrono>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): Gloo's names.
namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

namespace rendezvous {
class Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& data) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds& timeout) = 0;
};
}  // namespace rendezvous

namespace transport {
class Device;
class UnboundBuffer;
}  // namespace transport

}  // namespace gloo
// NOLINTEND(readability-identifier-naming)
