// Many tensors of one type as one, so that a GPU gets a few kernels for them and not hundreds.
#pragma once

#include <ATen/ATen.h>

#include <map>
#include <vector>

namespace dtengine {

/// Leaves out those that are undefined or empty.
inline std::map<at::ScalarType, std::vector<at::Tensor>> by_type(const std::vector<at::Tensor>& tensors) {
  std::map<at::ScalarType, std::vector<at::Tensor>> groups;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.defined() && tensor.numel() > 0) groups[tensor.scalar_type()].push_back(tensor);
  }
  return groups;
}

/// A copy of all their values.
inline at::Tensor flatten(const std::vector<at::Tensor>& tensors) {
  std::vector<at::Tensor> flat;
  flat.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) flat.push_back(tensor.reshape({-1}));
  return at::cat(flat);
}

/// Copies the values back.
inline void unflatten(const at::Tensor& flat, const std::vector<at::Tensor>& tensors) {
  at::_foreach_copy_(tensors, at::unflatten_dense_tensors(flat.to(tensors.front().scalar_type()), tensors));
}

}  // namespace dtengine
