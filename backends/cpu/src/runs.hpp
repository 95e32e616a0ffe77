#pragma once

#include "array.hpp"
#include "kiln/ops/activation.hpp"
#include "simd/kernels.hpp"

/// What elementwise ops and reductions do to one run of contiguous elements. Nothing here allocates or starts a thread,
/// so real-time plans call the same code as the backend.
namespace kiln::detail::cpu {

/// Each is a `RunKernel`. `dtype` is that of the operands, and for arithmetic and comparisons is f32, f64 or i64, or
/// bool for a logical function.
struct UnaryRun {
  UnaryKind kind;
  DType dtype;
  void operator()(Index count, void* y, const void* const* operands) const;
};
struct BinaryRun {
  BinaryKind kind;
  DType dtype;
  void operator()(Index count, void* y, const void* const* operands) const;
};
struct CompareRun {
  CompareKind kind;
  DType dtype;
  void operator()(Index count, void* y, const void* const* operands) const;
};
/// The mask is its last operand.
struct WhereRun {
  DType dtype;
  void operator()(Index count, void* y, const void* const* operands) const;
};
struct CastRun {
  DType from;
  DType to;
  void operator()(Index count, void* y, const void* const* operands) const;
};

/// These two take f32.
struct ActivationRun {
  Nonlinearity function;
  void operator()(Index count, void* y, const void* const* operands) const {
    simd().activate(function, count, static_cast<const float*>(operands[0]), static_cast<float*>(y));
  }
};
struct ActivationBackwardRun {
  Nonlinearity function;
  void operator()(Index count, void* dx, const void* const* operands) const {
    simd().activate_backward(function, count, static_cast<const float*>(operands[0]),
                             static_cast<const float*>(operands[1]), static_cast<float*>(dx));
  }
};

Nonlinearity nonlinearity_of(const op::Activation& op);

/// One element's cost, in simple elementwise operations.
inline constexpr Index transcendental_work = 8;
inline Index work_of(UnaryKind kind) {
  return takes_integers(kind) || kind == UnaryKind::logical_not ? 1 : transcendental_work;
}
inline Index work_of(BinaryKind kind) {
  return kind == BinaryKind::pow || is_integer_division(kind) ? transcendental_work : 1;
}
inline Index work_of(const Nonlinearity& function) { return function.kind > Nonlinearity::Kind::leaky_relu ? 4 : 1; }

/// The dtype in which the runs compute on `dtype`. Logical functions keep their bools.
inline DType arithmetic_dtype(DType dtype) { return dtype == DType::boolean ? dtype : accumulator_of(dtype); }

/// One line along the axis of a reduction, in f32, f64 or i64.
struct Line {
  const std::byte* values;
  Index length;
  DType dtype;

  void reduce(ReduceKind kind, std::byte* result) const;
  Index extreme(ArgKind kind) const;
  void add_up(std::byte* sums) const;
  void sort(bool descending, Index* order) const;
};

/// `op::Gather` into a contiguous `out`.
void gather_into(const Array& out, const Array& in, std::size_t axis, const Array& index, Index work);
/// `op::ScatterAdd` in place.
void scatter_add_into(const Array& out, std::size_t axis, const Array& index, const Array& parts, Index work);

}  // namespace kiln::detail::cpu
