#include "tuned/fixed_weights.h"

#include <unordered_map>

#include "dtengine/tuning.h"

namespace dtengine {

struct FixedWeights::Store {
  struct Entry {
    at::Tensor source;  ///< Held, so that no other tensor gets its address.
    const void* purpose;
    std::shared_ptr<const void> derived;
  };

  std::unordered_multimap<const void*, Entry> by_address;
};

namespace {
thread_local FixedWeights::Store* outermost_store = nullptr;
}  // namespace

FixedWeights::FixedWeights() : store_(std::make_unique<Store>()) {
  if (outermost_store == nullptr) outermost_store = store_.get();
}

FixedWeights::~FixedWeights() {
  if (outermost_store == store_.get()) outermost_store = nullptr;
}

std::shared_ptr<const void> tuned::find_or_derive(
    const at::Tensor& source, const void* purpose,
    const std::function<std::shared_ptr<const void>()>& derive) {
  if (outermost_store == nullptr) return derive();
  auto& entries = outermost_store->by_address;
  for (auto [found, end] = entries.equal_range(source.const_data_ptr()); found != end; ++found) {
    const auto& [earlier, its_purpose, derived] = found->second;
    if (its_purpose == purpose && earlier.sizes() == source.sizes() && earlier.strides() == source.strides())
      return derived;
  }
  std::shared_ptr<const void> derived = derive();
  entries.emplace(source.const_data_ptr(), FixedWeights::Store::Entry{source, purpose, derived});
  return derived;
}

}  // namespace dtengine
