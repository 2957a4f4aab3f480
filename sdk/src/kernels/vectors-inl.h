// Loops over channels, whose count need not be a multiple of the vector's. Included once for each
// instruction set, after hwy/highway.h.
#if defined(DTENGINE_KERNELS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DTENGINE_KERNELS_VECTORS_INL_H
#undef DTENGINE_KERNELS_VECTORS_INL_H
#else
#define DTENGINE_KERNELS_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include "kernels/images.h"

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, kLine>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

struct WholeVector {
  static constexpr size_t count() { return kLanes; }
  static Vector load(const float* from) { return hn::LoadU(Floats(), from); }
  static void store(Vector vector, float* to) { hn::StoreU(vector, Floats(), to); }
};

struct PartVector {
  size_t lanes;
  size_t count() const { return lanes; }
  Vector load(const float* from) const { return hn::LoadN(Floats(), from, lanes); }
  void store(Vector vector, float* to) const { hn::StoreN(vector, Floats(), to, lanes); }
};

/// Calls body(io, c) for each vector of channels, where `io` loads and stores those from c on.
template <class Body>
HWY_INLINE void for_each_vector(int64_t channels, const Body& body) {
  int64_t c = 0;
  for (; c + kLanes <= channels; c += kLanes) body(WholeVector{}, c);
  if (c < channels) body(PartVector{static_cast<size_t>(channels - c)}, c);
}

}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
