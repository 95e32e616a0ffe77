#include "kiln/graph/scope.hpp"

#include <algorithm>

namespace kiln::graph {

Scope::Scope()
    : graph_(std::make_shared<Graph>()), prefix_uses_(std::make_shared<std::map<std::string, std::size_t>>()) {}

Scope Scope::sub_scope(const std::string& name) const {
  detail::require(!name.empty(), "a sub-scope needs a name");
  const std::string base = prefix_ + name;
  std::string unique = base;
  while (!prefix_uses_->emplace(unique, 0).second) unique = detail::text("{}_{}", base, ++prefix_uses_->at(base));
  Scope inner = with_name("");
  inner.prefix_ = unique + "/";
  return inner;
}

Scope Scope::with_name(const std::string& name) const {
  Scope named = *this;
  named.name_ = name;
  return named;
}

Scope Scope::with_control_dependencies(const std::vector<Operation>& operations) const {
  Scope dependent = *this;
  for (const Operation& operation : operations) {
    const auto& nodes = graph_->nodes();
    const auto is_same = [](const TensorDescription& own, const TensorDescription& given) {
      return given.origin.serial == 0 ? own == given : own.origin.serial == given.origin.serial;
    };
    detail::require(operation.node < nodes.size() &&
                        std::ranges::equal(graph_->values(nodes[operation.node].outputs), operation.outputs, is_same),
                    "a control dependency is not an operation of this graph");
    dependent.control_inputs_.push_back(operation.node);
  }
  return dependent;
}

TensorDescription Scope::placeholder(const std::string& name, const Dims& shape, DType dtype) const {
  return graph_->add_input({graph_->unique_name(prefix_ + name), shape, dtype});
}

Operation Scope::constant(TensorData data) const { return add(op::Constant{std::move(data)}, {}); }

Operation Scope::add(const AnyOp& op, const std::vector<TensorDescription>& operands) const {
  return graph_->add(op, operands, node_options(op.name()));
}

NodeOptions Scope::node_options(std::string_view op) const {
  return {.name = graph_->unique_name(prefix_ + (name_.empty() ? std::string(op) : name_)),
          .control_inputs = control_inputs_};
}

}  // namespace kiln::graph
