#include "compiled.hpp"

namespace kiln::detail::pt2 {
namespace {

using nn::Usage;

bool transposes_a_matrix(const Node& node, const Graph& graph) {
  const Recorded& operand = graph.values[node.first()];
  if (!node.is({"t", "permute", "transpose", "numpy_T", "mT"}) || operand.sizes.size() != 2 || node.outputs.empty())
    return false;
  const Recorded& result = graph.values[node.outputs[0]];
  return result.strides == std::vector{operand.strides[1], operand.strides[0]};
}

Usage usage_in(const Node& node, std::string_view argument) {
  if (argument == "weight" && node.is({"linear", "embedding"})) return Usage::int8_rows;
  if (argument == "weight" && node.is_conv()) return Usage::conv_weight;
  const bool is_right_factor = argument == "mat2" || (argument == "other" && node.is({"matmul"}));
  return is_right_factor ? Usage::int8_columns : Usage::general;
}

Usage transposed(Usage usage) {
  if (!is_quantized(usage)) return Usage::general;
  return usage == Usage::int8_rows ? Usage::int8_columns : Usage::int8_rows;
}

}  // namespace

NamedUsages usages_of(const Compiled& program, const StateDict& parameters) {
  const Graph& graph = program.graph;
  std::map<Slot, Usage> by_slot;
  const auto add = [&](Slot slot, Usage usage) {
    if (by_slot.emplace(slot, usage).first->second != usage) by_slot[slot] = Usage::general;
  };
  // Backward, since the core operators have a linear layer's weight transposed before its product.
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (transposes_a_matrix(*node, graph)) {
      if (by_slot.contains(node->outputs[0])) add(node->first(), transposed(by_slot.at(node->outputs[0])));
      continue;
    }
    if (node->is({"sym_size", "_assert_tensor_metadata"})) continue;
    for (auto [name, argument] : node->arguments)
      argument.for_each([&, usage = usage_in(*node, name)](Argument& item) { add(item.slot(), usage); });
  }
  NamedUsages usages;
  for (const auto& [name, data] : parameters) usages[name] = Usage::general;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const Source& source = program.sources[i];
    if (source.kind != Source::Kind::stored || !parameters.contains(source.name) || !by_slot.contains(graph.inputs[i]))
      continue;
    const TensorMeta meta = parameters.at(source.name).meta();
    const Usage usage = by_slot.at(graph.inputs[i]);
    const std::size_t rank = meta.shape.rank();
    const bool suits = is_quantized(usage) ? rank == 2 && meta.dtype == DType::f32 : rank >= 3 && rank <= 5;
    if (suits && !graph.values[graph.inputs[i]].type->is_complex) usages[source.name] = usage;
  }
  return usages;
}

}  // namespace kiln::detail::pt2
