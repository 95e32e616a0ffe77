#pragma once

#include "kiln/ops/conv.hpp"
#include "kiln/ops/pool.hpp"

/// Ops together with their operands, as plain values.
namespace kiln {

/// A value in a graph.
struct TensorDescription {
  static constexpr std::string_view type_name = "TensorDescription";
  std::size_t id = 0;        ///< The value's index in its graph.
  Shape shape = {};          ///< Its shape, at the graph's example inputs.
  DType dtype = DType::f32;  ///< Its element type.
  /// Set by the graph that made the value, so that another graph can refuse it.
  detail::Origin origin = {};

  /// The shape and dtype together.
  TensorMeta meta() const { return {shape, dtype}; }
};

/// `ConvOptions<1>`, which is a plain value and so needs no separate description.
using Conv1dOptionsDescription = ConvOptions<1>;
/// `ConvOptions<2>`, which is a plain value and so needs no separate description.
using Conv2dOptionsDescription = ConvOptions<2>;
/// `ConvOptions<3>`, which is a plain value and so needs no separate description.
using Conv3dOptionsDescription = ConvOptions<3>;

/// An op with its operands and results. `Graph::add` takes one, and `Graph::describe` gives one.
template <Op O>
struct Description {
  static constexpr std::string_view type_name = "Description";
  O op;                                         ///< The op with its attributes.
  std::vector<TensorDescription> inputs = {};   ///< The operands.
  std::vector<TensorDescription> outputs = {};  ///< The results. If empty, the graph infers them.

  /// Describes a node. Every specialisation has this function and the next three.
  static Description from(const O& op, const std::vector<TensorDescription>& inputs,
                          const std::vector<TensorDescription>& outputs) {
    return {op, inputs, outputs};
  }
  /// The op.
  O operation() const { return op; }
  /// The operands, in order.
  std::vector<TensorDescription> operands() const { return inputs; }
  /// The results, in order.
  std::vector<TensorDescription> results() const { return outputs; }
};

/// The description of a max pool's backward op, with its operands and options as named fields.
template <std::size_t Axes>
struct Description<op::MaxPoolWithIndicesBackward<Axes>> {
  static constexpr std::string_view type_name = "MaxPoolWithIndicesBackwardDescription";
  TensorDescription x;                 ///< The forward input, of which only the shape is used.
  TensorDescription grad;              ///< The gradient of the forward output.
  TensorDescription indices;           ///< The indices from the forward pass.
  TensorDescription out = {};          ///< The gradient of `x`. If left out, the graph infers it.
  PerAxis<Axes> kernel_size;           ///< The forward window size.
  PerAxis<Axes> stride = kernel_size;  ///< The forward stride.
  Padding<Axes> padding = 0;           ///< The forward padding.
  PerAxis<Axes> dilation = 1;          ///< The forward dilation.
  bool ceil_mode = false;              ///< Whether the forward output size was rounded up.

  /// Describes a node.
  static Description from(const op::MaxPoolWithIndicesBackward<Axes>& op, const std::vector<TensorDescription>& inputs,
                          const std::vector<TensorDescription>& outputs) {
    const MaxPoolOptions<Axes>& o = op.options;
    return {.x = inputs.at(0),
            .grad = inputs.at(1),
            .indices = inputs.at(2),
            .out = outputs.at(0),
            .kernel_size = o.kernel_size,
            .stride = o.stride,
            .padding = o.padding,
            .dilation = o.dilation,
            .ceil_mode = o.ceil_mode};
  }
  /// The op.
  op::MaxPoolWithIndicesBackward<Axes> operation() const {
    return {{kernel_size, stride, padding, dilation, ceil_mode}};
  }
  /// `x`, `grad` and `indices`.
  std::vector<TensorDescription> operands() const { return {x, grad, indices}; }
  /// `out`, or nothing if it was left out.
  std::vector<TensorDescription> results() const {
    return out == TensorDescription{} ? std::vector<TensorDescription>{} : std::vector{out};
  }
};

/// Describes `max_pool1d_with_indices_backward`.
using MaxPool1dWithIndicesBackwardDescription = Description<op::MaxPoolWithIndicesBackward<1>>;
/// Describes `max_pool2d_with_indices_backward`.
using MaxPool2dWithIndicesBackwardDescription = Description<op::MaxPoolWithIndicesBackward<2>>;
/// Describes `max_pool3d_with_indices_backward`.
using MaxPool3dWithIndicesBackwardDescription = Description<op::MaxPoolWithIndicesBackward<3>>;

}  // namespace kiln
