#pragma once

#include "kiln/nn/convert.hpp"
#include "kiln/nn/quantize.hpp"
#include "kiln/onnx/graph.hpp"

namespace kiln {

namespace detail::onnx {

/// The f32 matrices that the main graph uses only as weights of `MatMul` or `Gemm`, or as tables of `Gather`.
NamedUsages quantizable_weights_of(const kiln::onnx::Graph& graph);

}  // namespace detail::onnx

namespace onnx {

/// An ONNX model as a module. Its float initializers are parameters under their own names, so it works with `save`,
/// `nn::freeze`, the optimizers and `Trainer`. Those in `Graph::fixed_parameters` start frozen.
template <Backend B>
struct Model {
  nn::Ignore<Graph> graph;  ///< Its nodes, inputs and outputs: `model.graph.value.inputs()`.
  detail::ByRank<detail::ParameterFamily<B>> parameters = {};  ///< `nn::walk` visits them.
  /// What `run` keeps from call to call.
  nn::Ignore<detail::ModelPlans> plans = {};

  /// Opens a file. `own` are operators of your own.
  static Model load(const std::string& path, const Operators& own = {}) { return from(File::open(path, own)); }
  /// The same for its bytes.
  static Model load(std::span<const std::byte> bytes, const Operators& own = {}) {
    return from(File::open(bytes, own));
  }

  /// The model in an open file.
  static Model from(const File& file) {
    Model model{{file.graph}};
    for (const auto& [name, data] : file.parameters)
      model.parameters.add(name, data, file.graph.fixed_parameters().contains(name));
    return model;
  }

  /// Maps named inputs to named outputs. `x.primitive()` goes in, and `Tensor<B, Rank>(outputs.at(name))` comes out.
  /// Where no gradient is needed, `Cpu` and `LibTorch` run it by a plan for the inputs' shapes, as after `compile`.
  kiln::graph::Values<B> run(kiln::graph::Values<B> inputs) const {
    return detail::run_model<B>(plans.value, detail::onnx::interpretable(graph.value), weights(), std::move(inputs));
  }

  /// The ops that `run` replays for inputs like these, as `Compiled::plan` gives them. It needs `Cpu` or `LibTorch`.
  kiln::graph::Graph plan(const kiln::graph::Values<B>& inputs) const {
    return detail::plan_of_model<B>(plans.value, detail::onnx::interpretable(graph.value), weights(), inputs);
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
  detail::NamedUsages quantizable_weights() const { return detail::onnx::quantizable_weights_of(graph.value); }
  detail::Named<Primitive<B>> weights() const {
    detail::Named<Primitive<B>> all;
    nn::walk(*this, [&](const std::string& name, const nn::AnyParameter auto& parameter) {
      all.emplace_back(name, parameter.primitive());
    });
    return all;
  }
  /// \endcond
};

}  // namespace onnx
}  // namespace kiln
