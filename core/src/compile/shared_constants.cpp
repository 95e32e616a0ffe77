#include "shared_constants.hpp"

#include <algorithm>

#include "rewrite.hpp"

namespace kiln::detail {
namespace {

/// The fixed constants that the rest of the trace reads, and that have no tensor yet.
std::vector<Trace::Id> constants_in_use(const Trace& trace) {
  std::vector<Trace::Id> read = trace.needed_values();
  for (const std::size_t index : trace.nodes_for(read)) {
    const graph::Graph::Node& node = trace.graph().nodes()[index];
    if (!trace.is_fixed(node.outputs[0])) read.insert(read.end(), node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(read, [&](Trace::Id id) { return !trace.is_fixed(id) || trace.tensors()[id] != nullptr; });
  return read;
}

}  // namespace

bool SharedConstants::describe(const Trace& trace, Trace::Id id, Recipe& recipe, int& nodes_left) {
  const graph::Graph::Node* node = trace.producer(id);
  if (node == nullptr) {
    const std::string& name = trace.graph().values()[id].name;
    recipe.text += text("{}:{}", name.size(), name);
    return true;
  }
  if (--nodes_left < 0) return false;
  if (const auto* literal = node->op.as<op::Constant>()) {
    const std::span<const std::byte> bytes = literal->data.bytes();
    recipe.text += to_string(literal->data.meta());
    constexpr std::size_t most_spelled_out = 256;
    if (bytes.size() <= most_spelled_out) {
      recipe.text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    } else {
      recipe.text += text("@{}", reinterpret_cast<std::uintptr_t>(bytes.data()));
      recipe.literals.push_back(literal->data);
    }
    return true;
  }
  recipe.text += text("{}{}{} {}(", node->op.name(), node->op.attributes().dump(), node->op.absent_operands(),
                      id - node->outputs[0]);
  for (const Trace::Id operand : node->inputs) {
    if (!describe(trace, operand, recipe, nodes_left)) return false;
    recipe.text += ',';
  }
  recipe.text += ')';
  return true;
}

void SharedConstants::fold(Trace& trace) {
  const std::vector<Trace::Id> constants = constants_in_use(trace);
  std::map<Trace::Id, Recipe> recipes;
  for (const Trace::Id id : constants) {
    constexpr int most_nodes = 32;
    int nodes_left = most_nodes;
    Recipe recipe;
    if (trace.meta(id).shape.numel() > most_elements_of_small && describe(trace, id, recipe, nodes_left))
      recipes[id] = std::move(recipe);
  }
  // Another thread may compute the same ones meanwhile. The first to finish gives the tensor for both.
  const auto share = [&] {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [](const auto& entry) { return entry.second.tensor.expired(); });
    for (const auto& [id, recipe] : recipes) {
      Entry& entry = entries_[recipe.text];
      if (std::shared_ptr<const AnyHandle> tensor = entry.tensor.lock())
        trace.set_tensor(id, std::move(tensor));
      else
        entry = {trace.tensors()[id], recipe.literals};
    }
  };
  share();
  trace.compute(constants);
  share();
}

}  // namespace kiln::detail
