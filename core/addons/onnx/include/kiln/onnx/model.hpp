#pragma once

#include "kiln/graph/execute.hpp"
#include "kiln/nn/convert.hpp"
#include "kiln/nn/quantize.hpp"
#include "kiln/onnx/plans.hpp"

namespace kiln {

namespace detail::onnx {

/// The f32 matrices that the main graph uses only as weights of `MatMul` or `Gemm`, or as tables of `Gather`.
NamedUsages int8_weights_of(const kiln::onnx::Graph& graph);

template <class B>
ErasedValues erased_values(graph::Values<B> values) {
  ErasedValues all;
  for (auto& [name, x] : values) all.emplace(name, erased<B>(std::move(x)));
  return all;
}

template <class B>
graph::Values<B> typed_values(ErasedValues values) {
  graph::Values<B> all;
  for (auto& [name, x] : values) all.emplace(name, std::any_cast<Primitive<B>>(std::move(x.primitive)));
  return all;
}

/// Interprets `graph` on `B`. `values` are its inputs and its parameters.
template <class B>
graph::Values<B> run_on(const kiln::onnx::Graph& graph, graph::Values<B> values, double* flops = nullptr) {
  const Device device = values.empty() ? default_device() : B::meta(values.begin()->second).device;
  return typed_values<B>(run_graph(graph, runner_on<B>(device), erased_values<B>(std::move(values)), flops));
}

template <class Model, class Values>
Values interpret(const Model& model, Values inputs, double* flops = nullptr) {
  nn::walk(model, [&](const std::string& name, const nn::AnyParameter auto& parameter) {
    inputs.emplace(name, parameter.primitive());
  });
  return run_on<nn::BackendOf<Model>>(model.graph.value, std::move(inputs), flops);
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
  /// What `run` keeps from call to call.
  nn::Ignore<detail::onnx::ModelPlans> plans = {};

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
  /// On `Cpu` and `LibTorch` without `Autodiff`, it runs by a plan for the inputs' shapes, as after `compile`.
  kiln::graph::Values<B> run(kiln::graph::Values<B> inputs) const {
    if constexpr (requires(const Primitive<B>& x) { is_same_tensor(x, x); }) {
      if (auto outputs = run_planned(inputs)) return detail::onnx::typed_values<B>(std::move(*outputs));
    }
    return detail::onnx::interpret(*this, std::move(inputs));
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
  detail::NamedUsages int8_weights() const { return detail::onnx::int8_weights_of(graph.value); }
  /// \endcond

 private:
  std::optional<detail::onnx::ErasedValues> run_planned(const kiln::graph::Values<B>& inputs) const {
    const Device device = inputs.empty() ? default_device() : B::meta(inputs.begin()->second).device;
    bool is_on_one_device = true;
    for (const auto& [name, x] : inputs) is_on_one_device = is_on_one_device && B::meta(x).device == device;
    detail::onnx::ModelPlans::Parameters present;
    nn::walk(*this, [&](const std::string& name, const nn::AnyParameter auto& parameter) {
      is_on_one_device = is_on_one_device && parameter.device() == device;
      present.emplace_back(name, detail::erased<B>(parameter.primitive()));
    });
    if (!is_on_one_device) return std::nullopt;
    const auto is_same = [](const std::any& a, const std::any& b) {
      return is_same_tensor(std::any_cast<const Primitive<B>&>(a), std::any_cast<const Primitive<B>&>(b));
    };
    return plans.value.run(graph.value, detail::runner_on<B>(device), device, present, is_same,
                           detail::onnx::erased_values<B>(inputs));
  }
};

}  // namespace onnx
}  // namespace kiln
