// From a graph with open sizes to one for the sizes that it is fed.

#include <algorithm>

#include "kiln/graph/graph.hpp"
#include "size_binding.hpp"

namespace kiln::detail {

SizeBinding::SizeBinding(const OpenSizes& sizes, Values values)
    : sizes_(sizes),
      values_(std::move(values)),
      evaluate_{.sizes = &sizes,
                .constant = [](std::int64_t number) { return number; },
                .open_size =
                    [this](const std::string& name) {
                      require(values_.contains(name), "no tensor is fed for an input with the open size {}", name);
                      return values_.at(name);
                    },
                .combine = combine_sizes} {}

std::optional<SizeCondition> SizeBinding::unmet_condition() {
  for (const SizeCondition& condition : sizes_.conditions()) {
    if (!has_relation(condition.relation, evaluate_(condition.size), condition.number)) return condition;
  }
  return std::nullopt;
}

graph::AnyOp SizeBinding::bound(const graph::AnyOp& op) {
  return op.with_sizes(sizes_, [&](SymInt size) {
    const auto found = known_.find(size.formula());
    if (found != known_.end()) return found->second;
    return known_[size.formula()] = evaluate_(sizes_.formula_of(size));
  });
}

std::string SizeBinding::values_text() const {
  std::string all;
  for (const auto& [name, size] : values_) all += text("{}{} = {}", all.empty() ? "" : ", ", name, size);
  return all;
}

}  // namespace kiln::detail

namespace kiln::graph {
namespace {

void note_fed_sizes(const Input& input, const Shape& shape, detail::SizeBinding::Values& sizes) {
  for (std::size_t axis = 0; axis < input.size_names.size(); ++axis) {
    const std::string& name = input.size_names[axis];
    if (name.empty()) continue;
    const SymInt size = shape.dims().sym(axis);
    const SymInt earlier = sizes.try_emplace(name, size).first->second;
    detail::require(size == earlier, "the input '{:.200}' is fed {}, but another input has {} = {}", input.name, shape,
                    name, earlier);
  }
}

}  // namespace

Graph Graph::with_needed_nodes_bound(const Metas& fed) const {
  Graph bound = *this;
  bound.sizes_ = {};
  bound.free_inputs_.clear();
  detail::SizeBinding::Values sizes;
  std::vector<bool> is_missing(values_.size());
  for (auto& [input, id] : bound.inputs_) {
    const auto found = fed.find(input.name);
    is_missing[id] = found == fed.end();
    if (is_missing[id]) continue;
    const auto& [shape, dtype, device] = found->second;
    input.check(found->second);
    note_fed_sizes(input, shape, sizes);
    input = {input.name, shape.dims(), dtype};
    bound.values_[id].meta = {shape, dtype};
  }

  detail::SizeBinding binding(sizes_, std::move(sizes));
  if (const std::optional<detail::SizeCondition> unmet = binding.unmet_condition())
    detail::fail("the graph needs {:.300}, but is fed {:.300}", sizes_.text_of(*unmet), binding.values_text());

  const auto known = [&](std::size_t id) {
    detail::require(!is_missing[id], "no tensor is fed for the input '{:.200}'", values_[id].name);
    return bound.values_[id].meta;
  };
  for (const std::size_t index : nodes_for(outputs_)) {
    Node& node = bound.nodes_[index];
    std::vector<TensorMeta> operands;
    operands.reserve(node.inputs.size());
    for (const std::size_t id : node.inputs) operands.push_back(known(id));
    const std::vector<TensorMeta> results = detail::in_context(detail::node_context(node.name), [&] {
      node.op = binding.bound(node.op);
      return node.op.infer(std::move(operands));
    });
    for (std::size_t i = 0; i < results.size(); ++i) bound.values_[node.outputs[i]].meta = results[i];
  }
  std::ranges::for_each(outputs_, known);
  return bound;
}

std::vector<TensorMeta> Graph::infer(const Metas& fed) const {
  const Graph bound = with_needed_nodes_bound(fed);
  std::vector<TensorMeta> metas;
  metas.reserve(values_.size());
  for (const NamedValue& value : bound.values_) metas.push_back(value.meta);
  return metas;
}

std::vector<std::string> Graph::conditions() const {
  std::vector<std::string> texts;
  for (const detail::SizeCondition& condition : sizes_.conditions()) texts.push_back(sizes_.text_of(condition));
  return texts;
}

}  // namespace kiln::graph
