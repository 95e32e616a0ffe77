#pragma once

#include "kiln/graph/scope.hpp"

/// TensorFlow-style builders that add its 3-D convs to a graph, also reachable as `kiln::ops`. They are not the op
/// structs of `kiln::op`, which backends run.
namespace kiln::graph::ops {

/// Collects a conv's attributes and adds its node: `ops::Conv3D{}.strides({1, 2, 2, 2, 1}).padding("SAME").build(x,
/// filter, scope)`.
template <class O>
class TfConvBuilder {
 public:
  /// The dtype that the operands must have.
  TfConvBuilder& T(DType dtype) {
    dtype_ = dtype;
    return *this;
  }
  /// The strides in NDHWC order: {1, depth, height, width, 1}.
  TfConvBuilder& strides(const Dims& values) {
    op_.options.strides = values;
    return *this;
  }
  /// The padding rule, "SAME" or "VALID".
  TfConvBuilder& padding(std::string_view rule) {
    op_.options.padding = detail::in_context("padding", [&] { return parse_enum<TfPadding>(rule); });
    return *this;
  }
  /// The dilations in NDHWC order: {1, depth, height, width, 1}.
  TfConvBuilder& dilations(const Dims& values) {
    op_.options.dilations = values;
    return *this;
  }
  /// Makes the node run after `operation`.
  TfConvBuilder& add_control_input(Operation operation) {
    control_inputs_.push_back(std::move(operation));
    return *this;
  }

  /// Adds a `Conv3D` of `input` [N, D, H, W, C] and `filter` [kD, kH, kW, C, O] to `scope`.
  Operation build(const TensorDescription& input, const TensorDescription& filter, const Scope& scope) const
    requires std::same_as<O, op::TfConv3d>
  {
    return add({input, filter}, scope);
  }

  /// Adds a gradient's node to `scope`. `out_backprop` is the gradient of the conv's output.
  Operation build(const TensorDescription& input, const TensorDescription& filter,
                  const TensorDescription& out_backprop, const Scope& scope) const
    requires(!std::same_as<O, op::TfConv3d>)
  {
    return add({input, filter, out_backprop}, scope);
  }

 private:
  Operation add(const std::vector<TensorDescription>& operands, const Scope& scope) const {
    const DType found = operands[0].dtype;
    detail::require(dtype_.value_or(found) == found, "{}: T is {}, but the input is {}", O::name,
                    dtype_.value_or(found), found);
    return scope.with_control_dependencies(control_inputs_).add(op_, operands);
  }

  O op_;
  std::optional<DType> dtype_;
  std::vector<Operation> control_inputs_;
};

/// TensorFlow's `Conv3D`, which gives [N, D_out, H_out, W_out, O].
using Conv3D = TfConvBuilder<op::TfConv3d>;
/// TensorFlow's `Conv3DBackpropInput`: the gradient of the input, in its shape.
using Conv3DBackpropInput = TfConvBuilder<op::TfConv3dBackpropInput>;
/// TensorFlow's `Conv3DBackpropFilter`: the gradient of the filter, in its shape.
using Conv3DBackpropFilter = TfConvBuilder<op::TfConv3dBackpropFilter>;

}  // namespace kiln::graph::ops

namespace kiln {
namespace ops = graph::ops;
}
