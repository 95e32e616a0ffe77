#pragma once

#include "kiln/graph/any_op.hpp"

namespace kiln {

namespace detail::onnx {

struct ArrayState;
}  // namespace detail::onnx

namespace onnx {

/// `kiln::AnyBackend` with what ONNX's values need beyond it: sequences, narrow integers, and small integers that
/// follow from constants and shapes, which are computed on the host. It works only within an operator.
struct AnyBackend {
  static constexpr std::string_view name = "onnx";

  /// A tensor of the model's backend.
  struct Primitive {
    /// \cond
    std::shared_ptr<detail::onnx::ArrayState> state;
    /// ONNX's number of an integer type that Kiln lacks and holds in a wider one, or 0.
    int narrow_type = 0;
    /// \endcond
  };

  /// The shape and dtype of `x`.
  static const TensorMeta& meta(const Primitive& x);
  /// The values of `x`.
  static TensorData read(const Primitive& x);
  /// Does nothing.
  static void sync(Device) {}
  /// Does nothing, since the model's backend checks them.
  static Primitive check_indices(const IndexRange&, Primitive indices) { return indices; }

  /// Checks `op`, and runs it on the model's backend.
  template <graph::BuiltInOp O, class... Operands>
  static Result<AnyBackend, O> run(const O& op, Operands... operands) {
    return detail::call_erased<AnyBackend>(run_flat, op, std::move(operands)...);
  }

 private:
  static std::vector<Primitive> run_flat(const graph::AnyOp& op, std::vector<Primitive> operands);
};

/// What an operator takes and gives: a tensor whose rank is known at run time. `Tensor<AnyBackend, Rank>(array)` has
/// all of Kiln's functions, and its `primitive()` is an `Array` again.
using Array = Value<AnyBackend>;

}  // namespace onnx
}  // namespace kiln
