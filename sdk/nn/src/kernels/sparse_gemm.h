// A GEMM that skips the zeros of its left factor. After a ReLU, half of the values or more are zeros.
//
// It adds the other terms in the dense kernel's order, so the two give the same bits, and the choice between
// them can follow the data. The one difference is that a zero hides an infinity or a NaN in b.
#pragma once

#include "kernels/gemm.h"

namespace dtengine::kernels {

/// Whether skipping is faster for a product of this size, if `density` is the share of a that is not zero.
bool gains_by_skipping(double density, int64_t rows, int64_t columns);

/// Does the product and returns true, if a sample of a has enough zeros. It takes one of the pieces into
/// which `multiply` cuts a product in float32, and leaves the ending to the caller.
bool multiply_if_sparse(const Gemm& piece);

}  // namespace dtengine::kernels
