// Whether a training step can fit in memory, from a trace of its forward pass, which computes nothing.

#include <set>

#include "cli/training/run.hpp"
#include "kiln/base/machine.hpp"

namespace kiln::cli {
namespace {

template <class... Op>
bool is_any_of(const graph::AnyOp& op) {
  return ((op.as<Op>() != nullptr) || ...);
}

/// The value whose memory the value `id` may share.
std::size_t viewed_value(const graph::Graph& graph, std::size_t id) {
  while (const std::optional<std::size_t> producer = graph.values()[id].producer) {
    const graph::Graph::Node& node = graph.nodes()[*producer];
    if (!is_any_of<op::Reshape, op::Flatten, op::Squeeze, op::Unsqueeze, op::Permute, op::Expand, op::Slice>(node.op))
      break;
    id = node.inputs[0];
  }
  return id;
}

/// The elements of the activations that gradients need. A step holds at least these at once.
double kept_elements(const graph::Graph& graph) {
  std::set<std::size_t> kept;
  for (const graph::Graph::Node& node : graph.nodes()) {
    if (is_any_of<op::Conv<2>, op::Conv<3>, op::Linear, op::Matmul, op::Norm, op::RmsNorm, op::Attention, op::GeluTanh>(
            node.op))
      kept.insert(viewed_value(graph, node.inputs[0]));
  }
  double elements = 0;
  for (const std::size_t id : kept) elements += static_cast<double>(graph.values()[id].meta.shape.numel());
  return elements;
}

}  // namespace

void require_step_fits(const Training& training, const ModelSpec& model, std::int64_t samples) {
  const TrainFlags& flags = training.flags;
  const std::int64_t at_once = std::max<std::int64_t>(1, samples / (flags.accumulate * training.job.size()));
  // Frozen layers keep nothing, and a GPU has memory of its own. The batch itself is always here.
  const bool keeps_all = flags.freeze.empty() && !flags.lora && default_device() == Device::cpu();
  auto elements = static_cast<double>(model.sample.numel());
  if (keeps_all && model.kind != ModelKind::onnx) elements = std::max(elements, kept_elements(record_model(model)));
  const double element_bytes = flags.compute.precision.value_or("f32") == "f32" ? 4 : 2;
  const double bytes = elements * element_bytes * static_cast<double>(at_once);
  const auto limit = static_cast<double>(memory_limit());
  detail::require(bytes <= limit,
                  "a step on {} samples of {} needs at least {:.1f} GB, but the memory here is {:.1f} GB; choose a "
                  "smaller --batch-size or smaller samples, or split each batch with --accumulate",
                  at_once, model.sample, bytes / 1e9, limit / 1e9);
}

}  // namespace kiln::cli
