#include "engine/experiment/trained_samples.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "engine/checkpoint/safetensors.h"
#include "engine/data/fingerprint.h"
#include "engine/util/digest.h"

namespace dtengine {
namespace {

constexpr const char* kHashesName = "hashes";

/// In order.
std::vector<int64_t> recorded_hashes(const RunFolder& folder) {
  if (!file_exists(folder.trained_samples())) return {};
  const at::Tensor hashes = read_safetensors(folder.trained_samples()).tensors.at(kHashesName).to(at::kLong);
  return {hashes.const_data_ptr<int64_t>(), hashes.const_data_ptr<int64_t>() + hashes.numel()};
}

int64_t name_hash(const SampleSource& source, int64_t index) {
  return static_cast<int64_t>(
      Digest().add(relative_name(source.origin(index))).add(source.files()[index].size).value());
}

}  // namespace

void record_trained_samples(const RunFolder& folder, const SampleSource& train) {
  std::vector<int64_t> hashes = recorded_hashes(folder);
  const size_t known = hashes.size();
  for (int64_t index = 0; index < std::ssize(train.files()); ++index) {
    if (const uint64_t stamp = train.files()[index].stamp; stamp != 0)
      hashes.insert(hashes.end(), {static_cast<int64_t>(stamp), name_hash(train, index)});
  }
  std::ranges::sort(hashes);
  hashes.erase(std::ranges::unique(hashes).begin(), hashes.end());
  if (hashes.size() > known)
    write_safetensors(folder.trained_samples(), {.tensors = {{kHashesName, at::tensor(hashes)}}});
}

std::vector<int64_t> untrained_samples(const RunFolder& folder, const SampleSource& val,
                                       bool is_from_same_data) {
  const std::vector<int64_t> hashes = recorded_hashes(folder);
  std::vector<int64_t> untrained;
  for (int64_t index = 0; index < val.info().size; ++index) {
    const uint64_t stamp = !hashes.empty() && index < std::ssize(val.files()) ? val.files()[index].stamp : 0;
    const bool is_trained =
        stamp != 0 && (std::ranges::binary_search(hashes, static_cast<int64_t>(stamp)) ||
                       (is_from_same_data && std::ranges::binary_search(hashes, name_hash(val, index))));
    if (!is_trained) untrained.push_back(index);
  }
  return untrained;
}

}  // namespace dtengine
