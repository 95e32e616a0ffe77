#pragma once

#include "kiln/nn/convert.hpp"
#include "kiln/nn/quantize.hpp"
#include "kiln/onnx/plans.hpp"

namespace kiln {

namespace detail::onnx {

/// The f32 matrices that the main graph uses only as weights of `MatMul` or `Gemm`, or as tables of `Gather`.
NamedUsages int8_weights_of(const kiln::onnx::Graph& graph);

/// Runs the nodes of `model` one by one. An input may stand in for a parameter.
template <class Model, class Values>
Values interpret(const Model& model, Values inputs, double* flops = nullptr) {
  using B = nn::BackendOf<Model>;
  nn::walk(model, [&](const std::string& name, const nn::AnyParameter auto& parameter) {
    inputs.emplace(name, parameter.primitive());
  });
  const Device device = inputs.empty() ? default_device() : B::meta(inputs.begin()->second).device;
  const BackendScope scope(BackendChoice::of<B>());
  AnyValues given = wrapped_values<B>(std::move(inputs));
  return unwrapped_values<B>(run_graph(model.graph.value, std::move(given), {device, flops}));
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
    if constexpr (requires(const Primitive<B>& x) { is_same_tensor(x, x); })
      return detail::unwrapped_values<B>(ask_plans(&detail::onnx::ModelPlans::run, inputs));
    else
      return detail::onnx::interpret(*this, std::move(inputs));
  }

  /// The ops that `run` replays for inputs like these, as `Compiled::plan` gives them. It needs `Cpu` or `LibTorch`.
  kiln::graph::Graph plan(const kiln::graph::Values<B>& inputs) const {
    return ask_plans(&detail::onnx::ModelPlans::plan, inputs);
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
  auto ask_plans(auto method, const kiln::graph::Values<B>& inputs) const {
    detail::onnx::ModelPlans::Parameters present;
    nn::walk(*this, [&](const std::string& name, const nn::AnyParameter auto& parameter) {
      present.emplace_back(name, detail::wrapped<B>(parameter.primitive()));
    });
    const auto is_same = [](const detail::AnyHandle& a, const detail::AnyHandle& b) {
      return is_same_tensor(detail::unwrapped<B>(a), detail::unwrapped<B>(b));
    };
    const BackendScope scope(BackendChoice::of<B>());
    return (plans.value.*method)(graph.value, present, is_same, detail::wrapped_values<B>(inputs));
  }
};

}  // namespace onnx
}  // namespace kiln
