#pragma once

#include <limits>

#include "kiln/tensor/tensor.hpp"

/// Functions that take several ops are written once, on `Value`. The operators of ONNX and of `torch.export` call them
/// as they are, and the functions on tensors call them on `Checked`.
namespace kiln::detail {

/// `B`, with the operands of every op checked.
template <class B>
struct Checked {
  using Primitive = kiln::Primitive<B>;
  using Size = SizeOf<B>;
  static constexpr std::string_view name = B::name;

  static decltype(auto) meta(const Primitive& x) { return B::meta(x); }
  static TensorData read(const Primitive& x) { return B::read(x); }

  template <Op O, class... Operands>
  static Result<B, O> run(const O& op, Operands... operands) {
    return apply_checked<B>(op, std::move(operands)...);
  }
};

template <class B, std::size_t Rank, class Kind>
Value<Checked<B>> checked(const Tensor<B, Rank, Kind>& x) {
  return x.primitive();
}

/// `formula()` as the tensor `Out`. Its errors start with the name of the `function`.
template <class Out, class Formula>
Out result_of(std::string_view function, const Formula& formula) {
  return Out(in_context(function, formula));
}

/// The shape that `a` and `b` broadcast to.
inline Shape broadcast_shapes(const Shape& a, const Shape& b) { return op::Compare{}.infer({a}, {b}).shape; }

/// Zeros through which `x` gets its gradient. Added to a value that was computed without gradients, they give it one.
template <class B>
Value<B> zeros_with_gradient(const Value<B>& x) {
  if (!is_float(x.dtype())) return x.scalar(0);
  return where(abs(x) < std::numeric_limits<double>::infinity(), x - x.detach(), 0);
}

}  // namespace kiln::detail
