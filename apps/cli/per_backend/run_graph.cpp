// Compiled once for each backend, which KILN_BACKEND names.

#include KILN_BACKEND_HEADER
#include "cli/engine.hpp"
#include "kiln/autodiff.hpp"
#include "kiln/graph/execute.hpp"

namespace kiln::cli {

template <class B>
StateDict run_graph(const graph::Graph& graph, const StateDict& inputs, bool backward) {
  using Tracking = Autodiff<B>;
  const Device device = default_device();
  graph::Values<Tracking> fed;
  graph::Values<Tracking> leaves;
  for (const auto& [input, id] : graph.inputs()) {
    const auto found = inputs.find(input.name);
    if (found == inputs.end()) continue;
    Primitive<Tracking>& x = fed[input.name] = Value<Tracking>::from(found->second, device);
    if (backward && is_float(found->second.dtype())) x = leaves[input.name] = Tracking::require_grad(x);
  }

  StateDict results;
  std::optional<Value<Tracking>> total;
  bool has_seed = false;
  for (const auto& [name, y] : graph::execute<Tracking>(graph, std::move(fed))) {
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

template StateDict run_graph<KILN_BACKEND>(const graph::Graph&, const StateDict&, bool);

}  // namespace kiln::cli
