#pragma once

#include "kiln/graph/scope.hpp"

/// TensorFlow's builders for its 3-D convs: `ops::Conv3D{}.strides({1, 2, 2, 2, 1}).padding("SAME").build(x, f,
/// scope)`.
namespace kiln::graph::ops {

template <class O>
class TfConvBuilder {
 public:
  /// The dtype that the operands must have.
  TfConvBuilder& T(DType dtype) {
    dtype_ = dtype;
    return *this;
  }
  TfConvBuilder& strides(const Dims& values) {
    op_.options.strides = values;
    return *this;
  }
  /// "SAME" or "VALID".
  TfConvBuilder& padding(std::string_view rule) {
    op_.options.padding = detail::in_context("padding", [&] { return parse_enum<TfPadding>(rule); });
    return *this;
  }
  TfConvBuilder& dilations(const Dims& values) {
    op_.options.dilations = values;
    return *this;
  }
  TfConvBuilder& add_control_input(Operation operation) {
    control_inputs_.push_back(std::move(operation));
    return *this;
  }

  Operation build(const TensorDescription& input, const TensorDescription& filter, const Scope& scope) const
    requires std::same_as<O, op::TfConv3d>
  {
    return add({input, filter}, scope);
  }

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

using Conv3D = TfConvBuilder<op::TfConv3d>;
using Conv3DBackpropInput = TfConvBuilder<op::TfConv3dBackpropInput>;
using Conv3DBackpropFilter = TfConvBuilder<op::TfConv3dBackpropFilter>;

}  // namespace kiln::graph::ops

namespace kiln {
namespace ops = graph::ops;
}
