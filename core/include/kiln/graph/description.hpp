#pragma once

#include "kiln/ops/conv.hpp"
#include "kiln/ops/pool.hpp"

/// Ops together with their operands, as plain values.
namespace kiln {

/// A value in a graph.
struct TensorDescription {
  static constexpr std::string_view type_name = "TensorDescription";
  std::size_t id = 0;
  Shape shape = {};
  DType dtype = DType::f32;
  /// Set by the graph that made the value, so that another graph can refuse it.
  detail::Origin origin = {};

  TensorMeta meta() const { return {shape, dtype}; }
};

/// Options are values already, so they are their own descriptions.
using Conv1dOptionsDescription = ConvOptions<1>;
using Conv2dOptionsDescription = ConvOptions<2>;
using Conv3dOptionsDescription = ConvOptions<3>;

/// An op with its operands and results. `Graph::add` takes one, and `Graph::describe` gives one.
template <Op O>
struct Description {
  static constexpr std::string_view type_name = "Description";
  O op;
  std::vector<TensorDescription> inputs = {};
  std::vector<TensorDescription> outputs = {};

  static Description from(const O& op, const std::vector<TensorDescription>& inputs,
                          const std::vector<TensorDescription>& outputs) {
    return {op, inputs, outputs};
  }
  O operation() const { return op; }
  std::vector<TensorDescription> operands() const { return inputs; }
  std::vector<TensorDescription> results() const { return outputs; }
};

/// The same form with the operands and options as named fields.
template <std::size_t Axes>
struct Description<op::MaxPoolWithIndicesBackward<Axes>> {
  static constexpr std::string_view type_name = "MaxPoolWithIndicesBackwardDescription";
  TensorDescription x;
  TensorDescription grad;
  TensorDescription indices;
  TensorDescription out = {};
  PerAxis<Axes> kernel_size;
  PerAxis<Axes> stride = kernel_size;
  Padding<Axes> padding = 0;
  PerAxis<Axes> dilation = 1;
  bool ceil_mode = false;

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
  op::MaxPoolWithIndicesBackward<Axes> operation() const {
    return {{kernel_size, stride, padding, dilation, ceil_mode}};
  }
  std::vector<TensorDescription> operands() const { return {x, grad, indices}; }
  /// An `out` that was left out is for the graph to fill in.
  std::vector<TensorDescription> results() const {
    return out == TensorDescription{} ? std::vector<TensorDescription>{} : std::vector{out};
  }
};

using MaxPool1dWithIndicesBackwardDescription = Description<op::MaxPoolWithIndicesBackward<1>>;
using MaxPool2dWithIndicesBackwardDescription = Description<op::MaxPoolWithIndicesBackward<2>>;
using MaxPool3dWithIndicesBackwardDescription = Description<op::MaxPoolWithIndicesBackward<3>>;

}  // namespace kiln
