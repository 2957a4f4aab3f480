#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "detection/gpu_kernels.h"

namespace dtengine::detection {
namespace {

constexpr int kThreadsInBlock = 256;

template <class Work>
__global__ void for_each_index(int64_t count, Work work) {
  const int64_t index = (int64_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (index < count) work(index);
}

template <class Work>
void launch(int64_t count, void* stream, const Work& work) {
  if (count == 0) return;
  const auto blocks = static_cast<unsigned>((count + kThreadsInBlock - 1) / kThreadsInBlock);
  for_each_index<<<blocks, kThreadsInBlock, 0, static_cast<cudaStream_t>(stream)>>>(count, work);
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess)
    throw std::runtime_error(std::string("a detection kernel did not start: ") + cudaGetErrorString(error));
}

}  // namespace

template <class T>
void find_overlaps_on_gpu(const T* boxes, const int64_t* groups, int64_t count, double threshold,
                          uint64_t* bits, void* stream) {
  const int64_t words = (count + kBoxesInWord - 1) / kBoxesInWord;
  launch(count * words, stream, [=] __device__(int64_t index) {
    bits[index] = overlap_word(boxes, groups, count, index / words, index % words, threshold);
  });
}

// Neighbouring threads take neighbouring channels, which lie side by side.
template <class T>
void roi_align_on_gpu(const RoiTensors<T>& tensors, void* stream) {
  const int64_t channels = tensors.geometry.channels;
  launch(tensors.count * tensors.cells_per_box() * channels, stream, [=] __device__(int64_t index) {
    const int64_t c = index % channels;
    T sum = 0;
    tensors.for_terms_of(index / channels,
                         [&](const T* pixel, const T* /*cell*/, T weight) { sum += weight * pixel[c]; });
    tensors.cells[index] = sum;
  });
}

template <class T>
void roi_align_backward_on_gpu(const RoiTensors<T>& tensors, bool in_order, void* stream) {
  const int64_t channels = tensors.geometry.channels;
  const int64_t cells = tensors.count * tensors.cells_per_box();
  const int64_t cells_per_thread = in_order ? cells : 1;
  launch(in_order ? channels : cells * channels, stream, [=] __device__(int64_t index) {
    const int64_t c = index % channels;
    for (int64_t i = 0; i < cells_per_thread; ++i) {
      tensors.for_terms_of((index / channels) + i, [&](T* pixel, const T* cell, T weight) {
        atomicAdd(pixel + c, weight * cell[c]);
      });
    }
  });
}

template void find_overlaps_on_gpu(const float*, const int64_t*, int64_t, double, uint64_t*, void*);
template void find_overlaps_on_gpu(const double*, const int64_t*, int64_t, double, uint64_t*, void*);
template void roi_align_on_gpu(const RoiTensors<float>&, void*);
template void roi_align_on_gpu(const RoiTensors<double>&, void*);
template void roi_align_backward_on_gpu(const RoiTensors<float>&, bool, void*);
template void roi_align_backward_on_gpu(const RoiTensors<double>&, bool, void*);

}  // namespace dtengine::detection
