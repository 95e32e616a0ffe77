#include "calls.hpp"

#include <cstdio>

namespace kiln::detail::c {
namespace {

// C has no other place for it. It is an array, so that a lack of memory can be told too.
thread_local std::array<char, 4096> last_error{};

}  // namespace

void set_last_error(const char* function, const char* cause) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, cause);
}

Values inputs_at(const Network& network, const Places& places, Array (Place::*tensor_of)() const) {
  Values inputs;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (places[i]) inputs.emplace(network.inputs[i].name, (*places[i].*tensor_of)());
  }
  return inputs;
}

std::vector<Array> in_order(const Network& network, Values outputs) {
  return map_operand([&](const graph::Port& port) { return Array(outputs.at(port.name)); }, network.outputs);
}

Tensor<Dynamic, 0> weighted_sum(const std::vector<Array>& outputs, const Places& gradients) {
  std::optional<Array> total;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!gradients[i]) continue;
    gradients[i]->require_like(outputs[i].meta());
    require(is_float(outputs[i].dtype()), "output {} is {}, which has no gradient", i, outputs[i].meta());
    const Array term = (outputs[i] * gradients[i]->borrowed()).sum().cast(DType::f64);
    total = total ? *total + term : term;
  }
  require(total.has_value(), "no output has a gradient");
  return Tensor<Dynamic, 0>(*total);
}

}  // namespace kiln::detail::c

const char* kiln_last_error() { return kiln::detail::c::last_error.data(); }
