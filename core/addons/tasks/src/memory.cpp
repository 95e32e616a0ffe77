// Whether a training step can fit in memory, from a trace of its forward pass, which computes nothing.

#include <set>

#include "kiln/base/machine.hpp"
#include "kiln/pretrained/export.hpp"
#include "plan.hpp"

namespace kiln::tasks {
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

void require_step_fits(const Plan& plan, BackendChoice backend) {
  const TrainOptions& options = plan.options;
  const std::int64_t samples = std::min(plan.batch_size, plan.train.size);
  const std::int64_t at_once = std::max<std::int64_t>(1, samples / (plan.accumulate * options.job->size()));
  // Frozen layers keep nothing, and a GPU has memory of its own. The batch itself is always here.
  const bool keeps_all = options.freeze.empty() && !options.lora && default_device() == Device::cpu();
  const bool is_exported = plan.start && plan.start->exported;
  auto elements = static_cast<double>(plan.sample.numel());
  if (keeps_all && !is_exported)
    elements = std::max(elements, kept_elements(detail::record_graph(plan.card, plan.sample)));
  const double bytes = elements * (backend.precision() == DType::f32 ? 4 : 2) * static_cast<double>(at_once);
  const auto limit = static_cast<double>(memory_limit());
  detail::require(bytes <= limit,
                  "a step on {} samples of {} needs at least {:.1f} GB, but the memory here is {:.1f} GB; choose a "
                  "smaller {} or smaller samples, or split each batch with {}",
                  at_once, plan.sample, bytes / 1e9, limit / 1e9, detail::option("batch_size"),
                  detail::option("accumulate"));
}

}  // namespace kiln::tasks
