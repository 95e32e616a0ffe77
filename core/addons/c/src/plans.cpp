// Real-time plans. Each array is recorded with its axes in the order of its memory, so Fortran's need no copy either.

#include <algorithm>

#include "calls.hpp"
#include "kiln/realtime.hpp"

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::detail::c;

struct kiln_plan {
  RealtimePlan plan;
  /// As they were given.
  std::vector<kiln_array> inputs;
  std::vector<kiln_array> outputs;
  /// For those that are not left out. Each run puts in its addresses.
  std::vector<RealtimePlan::Input> sources;
  std::vector<RealtimePlan::Output> targets;
};

namespace {

TensorMeta in_memory_order(const Place& place) {
  const Dims order = place.memory_order();
  const TensorMeta meta = op::Permute{order}.infer(place.view.meta);
  for (std::size_t i = 0; i < order.size(); ++i) {
    require(meta.shape[i] == 1 || place.view.strides[order[i]] == meta.shape.strides()[i],
            "{} has the strides {}, but a plan needs arrays without gaps or overlaps", place.name, place.view.strides);
  }
  return meta;
}

Trace trace_of(const Network& network, const Places& sources, const Places& targets) {
  using graph::Capture;
  CapturedCall call(Device::cpu());
  const BackendScope recording(BackendChoice::of<Capture>());
  Values inputs;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (!sources[i]) continue;
    const Array x = Dynamic::from_inner(AnyBackend::wrap<Capture>(call.input(in_memory_order(*sources[i]))));
    inputs.emplace(network.inputs[i].name, permute(x, op::Permute{sources[i]->memory_order()}.inverse().dims));
  }
  const auto as_weight = [&](const AnyHandle& weight) { return AnyBackend::wrap<Capture>(call.weight(weight)); };
  const std::vector<Array> values = in_order(network, network.forward_with(as_weight, std::move(inputs)));
  std::vector<Capture::Primitive> outputs;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (!targets[i]) continue;
    targets[i]->require_like(values[i].meta());
    outputs.push_back(AnyBackend::unwrap<Capture>(Dynamic::inner(permute(values[i], targets[i]->memory_order()))));
  }
  return call.finish(outputs);
}

template <class Buffer>
std::vector<Buffer> buffers_for(const Places& places) {
  std::vector<Buffer> buffers;
  for (const std::optional<Place>& place : places) {
    if (place) buffers.emplace_back(nullptr, in_memory_order(*place).shape.numel(), place->view.meta.dtype);
  }
  return buffers;
}

bool is_alike(const kiln_array& a, const kiln_array& b) {
  if (a.dtype == KILN_NONE) return b.dtype == KILN_NONE;
  return a.dtype == b.dtype && a.rank == b.rank && std::equal(a.shape, a.shape + a.rank, b.shape) &&
         std::equal(a.strides, a.strides + a.rank, b.strides);
}

/// It allocates nothing.
template <class Buffer>
void point_at(std::vector<Buffer>& buffers, const std::vector<kiln_array>& examples, const kiln_array* arrays,
              int count, std::string_view role) {
  require(count == std::ssize(examples), "the plan has {} {}s, but {} are given", examples.size(), role, count);
  require_list(arrays, count, examples.size(), role);
  auto buffer = buffers.begin();
  for (int i = 0; i < count; ++i) {
    require(is_alike(examples[i], arrays[i]), "{} {} has another dtype, shape or strides than the plan's", role, i);
    if (arrays[i].dtype == KILN_NONE) continue;
    require(arrays[i].data != nullptr || buffer->count == 0, "the address of {} {} is null", role, i);
    (buffer++)->data = arrays[i].data;
  }
}

}  // namespace

int kiln_plan_create(const kiln_model* model, const kiln_array* inputs, int input_count, const kiln_array* outputs,
                     int output_count, kiln_plan** plan) {
  return on_cpu(__func__, [&] {
    kiln_plan*& result = given(plan, "plan");
    result = nullptr;
    const Network& network = *given(model, "model").network;
    const Places sources = places_of(inputs, input_count, network.inputs.size(), "input");
    const Places targets = places_of(outputs, output_count, network.outputs.size(), "output");
    result = new kiln_plan{RealtimePlan([&] { return trace_of(network, sources, targets); }),
                           {inputs, inputs + input_count},
                           {outputs, outputs + output_count},
                           buffers_for<RealtimePlan::Input>(sources),
                           buffers_for<RealtimePlan::Output>(targets)};
  });
}

int kiln_plan_run(kiln_plan* plan, const kiln_array* inputs, int input_count, const kiln_array* outputs,
                  int output_count) {
  return guarded(__func__, [&] {
    kiln_plan& own = given(plan, "plan");
    point_at(own.sources, own.inputs, inputs, input_count, "input");
    point_at(own.targets, own.outputs, outputs, output_count, "output");
    own.plan.run(own.sources, own.targets);
  });
}

int kiln_plan_destroy(kiln_plan* plan) {
  return guarded(__func__, [&] { delete plan; });
}
