// The calls in evaluation mode.

#include "calls.hpp"

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::detail::c;

namespace {

/// A model with state, such as a cache, runs on one thread at a time, and moves on only by a call that gives results.
class StateGuard {
 public:
  explicit StateGuard(const kiln_model& model) {
    if (!model.network->has_state) return;
    lock_ = std::unique_lock(model.state_mutex);
    buffers_.emplace(*model.network);
  }

  void keep() {
    if (buffers_) buffers_->keep();
  }

 private:
  std::unique_lock<std::mutex> lock_;
  std::optional<BufferGuard> buffers_;
};

std::vector<Array> predicted(const Network& network, const kiln_array* inputs, int count) {
  const Places places = places_of(inputs, count, network.inputs.size(), "input");
  return in_order(network, network.forward(inputs_at(network, places, &Place::borrowed)));
}

}  // namespace

int kiln_run(const kiln_model* model, const kiln_array* inputs, int input_count, const kiln_array* outputs,
             int output_count) {
  return on_cpu(__func__, [&] {
    const Network& network = *given(model, "model").network;
    const Places targets = places_of(outputs, output_count, network.outputs.size(), "output");
    StateGuard state(*model);
    const std::vector<Array> values = predicted(network, inputs, input_count);
    Results results;
    for (std::size_t i = 0; i < values.size(); ++i) results.add(targets[i], values[i]);
    results.write();
    state.keep();
  });
}

int kiln_output_shapes(const kiln_model* model, const kiln_array* inputs, int input_count, kiln_port* outputs,
                       int output_count) {
  return on_cpu(__func__, [&] {
    const Network& network = *given(model, "model").network;
    require_list(outputs, output_count, network.outputs.size(), "output");
    const StateGuard state(*model);
    const std::vector<Array> values = predicted(network, inputs, input_count);
    for (int i = 0; i < output_count; ++i)
      outputs[i] = port_of(network.outputs[i].name.c_str(), values[i].dtype(), values[i].shape().dims());
  });
}

int kiln_input_gradients(const kiln_model* model, const kiln_array* inputs, const kiln_array* input_gradients,
                         int input_count, const kiln_array* outputs, const kiln_array* output_gradients,
                         int output_count) {
  return on_cpu(__func__, [&] {
    const Network& network = *given(model, "model").network;
    const Places sources = places_of(inputs, input_count, network.inputs.size(), "input");
    const Places slopes = places_of(input_gradients, input_count, network.inputs.size(), "input gradient");
    const Places targets = places_of(outputs, output_count, network.outputs.size(), "output");
    const Places seeds = places_of(output_gradients, output_count, network.outputs.size(), "output gradient");

    Values leaves = inputs_at(network, sources, &Place::borrowed);
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      if (!slopes[i]) continue;
      require(sources[i] && is_float(sources[i]->view.meta.dtype), "input {} has no floats, and so no gradient", i);
      Primitive<Dynamic>& leaf = leaves.at(network.inputs[i].name);
      leaf = Dynamic::require_grad(leaf);
    }
    StateGuard state(*model);
    const std::vector<Array> values = in_order(network, network.forward(leaves));
    const Tensor<Dynamic, 0> total = weighted_sum(values, seeds);
    const Gradients<Dynamic> gradients = total.is_tracked() ? total.backward() : Gradients<Dynamic>();

    Results results;
    for (std::size_t i = 0; i < values.size(); ++i) results.add(targets[i], values[i]);
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      if (!slopes[i]) continue;
      const auto* gradient = find_gradient(gradients, leaves.at(network.inputs[i].name));
      results.add(slopes[i],
                  gradient != nullptr ? Array(Dynamic::from_inner(*gradient)) : Array::full(sources[i]->view.meta, 0));
    }
    results.write();
    state.keep();
  });
}
