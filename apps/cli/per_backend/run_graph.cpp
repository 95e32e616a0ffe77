// Compiled once for each backend, which KILN_BACKEND names.

#include "cli/engine.hpp"
#include "cli/per_backend/backend.hpp"
#include "kiln/autodiff/instantiate.hpp"
#include "kiln/onnx/model.hpp"

namespace kiln::cli {

namespace {

/// Gives `run` those of `inputs` that are `taken`.
template <class B>
StateDict run_tracked(const StateDict& inputs, const std::set<std::string>& taken, bool backward,
                      const std::function<graph::Values<Autodiff<B>>(graph::Values<Autodiff<B>>)>& run) {
  using Tracking = Autodiff<B>;
  const Device device = default_device();
  graph::Values<Tracking> fed;
  graph::Values<Tracking> leaves;
  for (const auto& [name, data] : inputs) {
    if (!taken.contains(name)) continue;
    Primitive<Tracking>& x = fed[name] = Value<Tracking>::from(data, device);
    if (backward && is_float(data.dtype())) x = leaves[name] = Tracking::require_grad(x);
  }

  StateDict results;
  std::optional<Value<Tracking>> total;
  bool has_seed = false;
  for (const auto& [name, y] : run(std::move(fed))) {
    const TensorData& values = results[name] = Tracking::read(y);
    const auto seed = inputs.find(name + ".grad");
    if (!backward || seed == inputs.end()) continue;
    detail::require(seed->second.meta() == values.meta() && is_float(values.dtype()),
                    "the seed '{}' is {}, but must be floats like its output, which is {}", seed->first,
                    seed->second.meta(), values.meta());
    has_seed = true;
    const Value<Tracking> part =
        (Value<Tracking>(y) * Value<Tracking>::from(seed->second, device)).sum().cast(DType::f64);
    total = total ? *total + part : part;
  }
  detail::require(!backward || has_seed,
                  "--backward needs a seed 'Y.grad' in the inputs for an output Y, but there is none");

  const bool is_reached = total && Tracking::is_tracked(*total);
  const auto gradients =
      is_reached ? Tracking::backward(*total, Value<B>::full(total->meta(), 1), false) : Gradients<Tracking>();
  for (const auto& [name, leaf] : leaves) {
    const Value<B>* gradient = detail::find_gradient(gradients, leaf);
    const TensorData values = B::read(gradient != nullptr ? *gradient : Value<B>::full(Tracking::meta(leaf), 0));
    detail::require(results.emplace(name + ".grad", values).second,
                    "the graph has an output called '{}.grad', which --backward writes", name);
  }
  return results;
}

}  // namespace

template <class B>
StateDict run_graph(const graph::Graph& graph, const StateDict& inputs, bool backward) {
  std::set<std::string> taken;
  for (const auto& [input, id] : graph.inputs()) taken.insert(input.name);
  return run_tracked<B>(inputs, taken, backward,
                        [&](auto fed) { return graph::execute<Autodiff<B>>(graph, std::move(fed)); });
}

template <class B>
StateDict run_onnx(const onnx::File& file, const StateDict& inputs) {
  const StateDict all = onnx_feed(file, inputs);
  std::set<std::string> taken;
  for (const auto& [name, data] : all) taken.insert(name);
  StateDict with_seeds = inputs;
  with_seeds.insert(all.begin(), all.end());
  return run_tracked<B>(with_seeds, taken, /*backward=*/true,
                        [&](auto fed) { return detail::onnx::run_on<Autodiff<B>>(file.graph, std::move(fed)); });
}

template StateDict run_graph<Base>(const graph::Graph&, const StateDict&, bool);
template StateDict run_onnx<Base>(const onnx::File&, const StateDict&);

}  // namespace kiln::cli

template struct kiln::detail::autodiff::Instantiation<kiln::cli::Base>;

// onnx.cpp uses it too.
template std::vector<kiln::Primitive<kiln::Autodiff<kiln::cli::Base>>>
kiln::detail::run_any_op<kiln::Autodiff<kiln::cli::Base>>(const graph::AnyOp&,
                                                          std::span<Primitive<Autodiff<cli::Base>>>, Device);
