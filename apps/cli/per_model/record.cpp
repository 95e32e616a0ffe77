// Compiled once for each model, which KILN_MODEL names.

#include KILN_MODEL_HEADER
#include "cli/engine.hpp"
#include "kiln/graph/capture.hpp"

namespace kiln::cli {

template <ModelKind Kind>
graph::Graph record(const ModelSpec& spec, const StateDict& weights) {
  using graph::Capture;
  graph::Recorder recorder;
  auto model = models::KILN_MODEL<Capture>::make({spec.sample, spec.outputs});
  nn::check_state_dict(model, weights);
  const auto x = recorder.input<Capture, facts_of(Kind).spatial_axes + 2>("input", Dims{-1} + spec.sample.dims());
  recorder.make_inputs(model);
  const auto output = model.forward(x);
  recorder.output("logits", spec.is_regression ? output * spec.output_scale + spec.output_offset : output);
  return recorder.graph();
}

template graph::Graph record<ModelKind::KILN_MODEL_KIND>(const ModelSpec&, const StateDict&);

}  // namespace kiln::cli
