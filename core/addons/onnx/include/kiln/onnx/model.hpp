#pragma once

#include "kiln/graph/execute.hpp"
#include "kiln/nn/convert.hpp"
#include "kiln/nn/module.hpp"
#include "kiln/onnx/graph.hpp"

namespace kiln {

namespace detail::onnx {

template <class B>
Erased erased(Primitive<B> x) {
  TensorMeta meta = B::meta(x);
  meta.device = {};
  return {std::move(x), meta};
}

/// Runs `graph` on `B`. `values` are its inputs and its parameters.
template <class B>
graph::Values<B> run_on(const kiln::onnx::Graph& graph, graph::Values<B> values, double* flops = nullptr) {
  const Device device = values.empty() ? default_device() : B::meta(values.begin()->second).device;
  const auto run = [device](const graph::AnyOp& op, std::vector<std::any> given) {
    std::vector<Primitive<B>> operands;
    operands.reserve(given.size());
    for (std::any& x : given) operands.push_back(std::any_cast<Primitive<B>>(std::exchange(x, {})));
    std::vector<Erased> results;
    for (Primitive<B>& y : run_any_op<B>(op, operands, device)) results.push_back(erased<B>(std::move(y)));
    return results;
  };
  const auto read = [](const std::any& x) { return B::read(std::any_cast<const Primitive<B>&>(x)); };
  ErasedValues fed;
  for (auto& [name, x] : values) fed.emplace(name, erased<B>(std::move(x)));
  graph::Values<B> outputs;
  for (auto& [name, y] : run_graph(graph, {run, read}, std::move(fed), flops))
    outputs.emplace(name, std::any_cast<Primitive<B>>(std::move(y.primitive)));
  return outputs;
}

/// A model's parameters of `Rank` and more axes, since a parameter's rank is a part of its type.
template <class B, std::size_t Rank = 0>
struct Parameters {
  std::vector<std::string> names = {};
  std::vector<nn::Parameter<B, Rank>> values = {};
  std::conditional_t<(Rank < most_parameter_axes), Parameters<B, Rank + 1>, bool> higher = {};

  void add(const std::string& name, const TensorData& data, bool is_frozen) {
    if constexpr (Rank < most_parameter_axes) {
      if (data.shape().rank() > Rank) return higher.add(name, data, is_frozen);
    }
    names.push_back(name);
    values.emplace_back(Tensor<B, Rank>::from(data)).set_frozen(is_frozen);
  }

  static constexpr bool visit_only_names = true;
  void visit(const auto& field) {
    for (std::size_t i = 0; i < names.size(); ++i) field(std::string_view(names[i]), values[i]);
    if constexpr (Rank < most_parameter_axes) higher.visit(field);
  }
};

}  // namespace detail::onnx

namespace onnx {

/// An ONNX model as a module. Its float initializers are parameters under their own names, so it works with `save`,
/// `nn::freeze`, the optimizers and `Trainer`. Those in `Graph::fixed_parameters` start frozen.
template <Backend B>
struct Model {
  nn::Ignore<Graph> graph;                      ///< Its nodes, inputs and outputs: `model.graph.value.inputs()`.
  detail::onnx::Parameters<B> parameters = {};  ///< `nn::walk` visits them.

  /// Opens a file. `own` are operators of your own.
  static Model load(const std::string& path, const Operators& own = {}) { return from(File::open(path, own)); }

  /// The model in an open file.
  static Model from(const File& file) {
    Model model{{file.graph}};
    for (const auto& [name, data] : file.parameters)
      model.parameters.add(name, data, file.graph.fixed_parameters().contains(name));
    return model;
  }

  /// Maps named inputs to named outputs. `x.primitive()` goes in, and `Tensor<B, Rank>(outputs.at(name))` comes out.
  kiln::graph::Values<B> run(kiln::graph::Values<B> inputs) const {
    nn::walk(*this, [&](const std::string& name, const nn::AnyParameter auto& parameter) {
      inputs.emplace(name, parameter.primitive());
    });
    return detail::onnx::run_on<B>(graph.value, std::move(inputs));
  }

  /// For a model with one input: its first output, which has `Rank` axes.
  template <std::size_t Rank = 2, std::size_t InputRank, class Kind>
  Tensor<B, Rank> forward(const Tensor<B, InputRank, Kind>& x) const {
    const std::vector<Port>& inputs = graph.value.inputs();
    detail::require(inputs.size() == 1, "forward: the model has {} inputs; run takes them by name", inputs.size());
    return Tensor<B, Rank>(run({{inputs[0].name, x.primitive()}}).at(graph.value.outputs().at(0).name));
  }

  /// Writes it as ONNX again, with its present parameters.
  void write(const std::string& path) const { graph.value.write(path, nn::state_dict(*this)); }

  /// \cond
  static constexpr bool visit_only_names = true;
  void visit(const auto& field) { parameters.visit(field); }
  /// \endcond
};

}  // namespace onnx
}  // namespace kiln
