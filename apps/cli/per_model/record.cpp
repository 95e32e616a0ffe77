// Compiled once for each model, which KILN_MODEL names.

#include KILN_MODEL_HEADER
#include "cli/engine.hpp"
#include "cli/per_model/new_model.hpp"
#include "kiln/onnx/export.hpp"

namespace kiln::cli {
namespace {

using graph::Capture;
using Model = models::KILN_MODEL<Capture>;
constexpr ModelKind kind = ModelKind::KILN_MODEL_KIND;
using Batch = std::conditional_t<facts_of(kind).reads_text(), Tensor<Capture, 2, Int>,
                                 Tensor<Capture, facts_of(kind).spatial_axes + 2>>;

Model checked_model(const ModelSpec& spec, const std::optional<StateDict>& weights) {
  const graph::Recorder discarded;
  auto model = nn::without_initial_values([&] { return new_model<kind, Model>(spec); });
  if (weights) nn::check_state_dict(model, *weights);
  return model;
}

/// What the model's head gives, or without one its last hidden state.
Capture::Primitive output_of(const auto& model, const auto& x, const ModelSpec& spec) {
  if constexpr (requires { model.config.head; }) {
    if (model.config.head == models::Head::none) return model.hidden_states(x).primitive();
  }
  if constexpr (requires { model.classify(x); }) {
    if (model.config.head == models::Head::classifier) return model.classify(x).primitive();
  }
  if constexpr (requires { model.token_logits(model.hidden_states(x)); }) {
    return model.token_logits(model.hidden_states(x)).primitive();
  } else {
    const auto output = model.forward(x);
    return (spec.is_regression ? output * spec.output_scale + spec.output_offset : output).primitive();
  }
}

}  // namespace

template <ModelKind Kind>
graph::Graph record(const ModelSpec& spec, const std::optional<StateDict>& weights) {
  Model model = checked_model(spec, weights);
  graph::Recorder recorder;
  const Batch x(
      detail::RecorderAccess::input(recorder, {"input", Dims{-1} + spec.sample.dims(), dtype_of<Batch::Element>}));
  recorder.make_inputs(model);
  detail::RecorderAccess::output(recorder, "logits", output_of(model, x, spec));
  return recorder.graph();
}

template <ModelKind Kind>
void export_as(const ModelSpec& spec, const StateDict& weights, const std::string& path, const io::Metadata& metadata) {
  Model model = checked_model(spec, weights);
  StateDict converted;
  for (const auto& [name, meta] : detail::metas_in_model(model)) {
    if (weights.contains(name)) converted[name] = weights.at(name).cast(meta.dtype);
  }
  const onnx::Input input{"input", Dims{-1} + (facts_of(Kind).reads_text() ? Dims{-1} : spec.sample.dims()),
                          dtype_of<Batch::Element>};
  const auto trace = [&](graph::Recorder& recorder, const onnx::Traced& inputs) {
    recorder.make_inputs(model);
    return onnx::Traced{{"logits", output_of(model, Batch(inputs.at("input")), spec)}};
  };
  detail::onnx::export_traces(path, {input}, converted, trace, metadata);
}

template graph::Graph record<kind>(const ModelSpec&, const std::optional<StateDict>&);
template void export_as<kind>(const ModelSpec&, const StateDict&, const std::string&, const io::Metadata&);

}  // namespace kiln::cli
