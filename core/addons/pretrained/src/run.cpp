#include "kiln/pretrained/run.hpp"

namespace kiln::pretrained {
namespace {

using Values = AnyModel::Values;

/// The sum of each output times its seed, whose gradients are the ones that are asked for.
Value<Dynamic> seeded_total(const Values& outputs, const StateDict& inputs) {
  std::optional<Value<Dynamic>> total;
  for (const auto& [name, y] : outputs) {
    const auto seed = inputs.find(name + ".grad");
    if (seed == inputs.end()) continue;
    const TensorMeta meta = Dynamic::meta(y);
    detail::require(seed->second.shape() == meta.shape && seed->second.dtype() == meta.dtype && is_float(meta.dtype),
                    "the seed '{}' is {}, but must be floats like its output, which is {}", seed->first,
                    seed->second.meta(), meta);
    const Value<Dynamic> part =
        (Value<Dynamic>(y) * Value<Dynamic>::from(seed->second, default_device())).sum().cast(DType::f64);
    total = total ? *total + part : part;
  }
  detail::require(total.has_value(), "{} needs a seed 'Y.grad' in the inputs for an output Y, but there is none",
                  detail::option("backward"));
  return *total;
}

StateDict run_function(const StateDict& fed, const StateDict& seeds, bool backward,
                       const std::function<Values(Values)>& function) {
  Values inputs;
  Values leaves;
  for (const auto& [name, data] : fed) {
    Primitive<Dynamic>& x = inputs[name] = Value<Dynamic>::from(data, default_device());
    if (backward && is_float(data.dtype())) x = leaves[name] = Dynamic::require_grad(x);
  }
  const Values outputs = function(std::move(inputs));
  StateDict results;
  for (const auto& [name, y] : outputs) results[name] = Dynamic::read(y);
  if (!backward) return results;

  using Plain = Value<AnyBackend>;
  const Value<Dynamic> total = seeded_total(outputs, seeds);
  const auto gradients =
      Dynamic::is_tracked(total) ? Dynamic::backward(total, Plain::full(total.meta(), 1), false) : Gradients<Dynamic>();
  for (const auto& [name, leaf] : leaves) {
    const Plain* gradient = detail::find_gradient(gradients, leaf);
    const TensorData values = AnyBackend::read(gradient != nullptr ? *gradient : Plain::full(Dynamic::meta(leaf), 0));
    detail::require(results.emplace(name + ".grad", values).second,
                    "the graph has an output called '{}.grad', which {} writes", name, detail::option("backward"));
  }
  return results;
}

}  // namespace

StateDict run(BackendChoice backend, const graph::Graph& graph, const StateDict& inputs, bool backward) {
  StateDict fed;
  for (const auto& [input, id] : graph.inputs()) {
    if (inputs.contains(input.name)) fed[input.name] = inputs.at(input.name);
  }
  const BackendScope scope(backend);
  return run_function(fed, inputs, backward,
                      [&](Values values) { return graph::execute<Dynamic>(graph, std::move(values)); });
}

StateDict run(const AnyModel& model, const StateDict& inputs, bool backward) {
  const ExportedModel* exported = model.exported();
  detail::require(exported != nullptr, "{}: only an exported model is run with named tensors alone", model.name());
  const BackendScope scope = model.scope();
  StateDict fed;
  nn::walk(model, [&](const std::string& name, const nn::AnyParameter auto& parameter) {
    if (backward) fed[name] = parameter.data();
  });
  for (const auto& [name, data] : inputs) {
    if (exported->takes(name)) fed[name] = data;
  }
  StateDict results =
      run_function(fed, inputs, backward, [&](Values values) { return model.forward(std::move(values)); });
  nn::walk(model, [&](const std::string& name, const nn::AnyBuffer auto& buffer) {
    if (exported->facts().changed_buffers.contains(name)) results.emplace(name, buffer.get().data());
  });
  return results;
}

}  // namespace kiln::pretrained
