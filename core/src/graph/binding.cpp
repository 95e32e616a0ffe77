// From a graph with open sizes to one for the sizes that it is fed.

#include <algorithm>

#include "kiln/graph/graph.hpp"

namespace kiln::graph {
namespace {

/// The values of a graph's open sizes. They are open themselves if the graph runs while another is recorded.
class FedSizes {
 public:
  void take(const Input& input, const Shape& shape) {
    for (std::size_t axis = 0; axis < input.size_names.size(); ++axis) {
      const std::string& name = input.size_names[axis];
      if (name.empty()) continue;
      const SymInt size = shape.dims().sym(axis);
      const SymInt earlier = sizes_.try_emplace(name, size).first->second;
      detail::require(size == earlier, "the input '{:.200}' is fed {}, but another input has {} = {}", input.name,
                      shape, name, earlier);
    }
  }

  SymInt at(const std::string& name) const {
    const auto found = sizes_.find(name);
    detail::require(found != sizes_.end(), "no tensor is fed for an input with the open size {}", name);
    return found->second;
  }

  /// As in "batch = 2, length = 9".
  std::string text() const {
    std::string all;
    for (const auto& [name, size] : sizes_) all += detail::text("{}{} = {}", all.empty() ? "" : ", ", name, size);
    return all;
  }

 private:
  std::map<std::string, SymInt> sizes_;
};

}  // namespace

Graph Graph::with_needed_nodes_bound(const Metas& fed) const {
  Graph bound = *this;
  bound.sizes_ = {};
  bound.free_inputs_.clear();
  FedSizes sizes;
  std::vector<bool> is_missing(values_.size());
  for (auto& [input, id] : bound.inputs_) {
    const auto found = fed.find(input.name);
    is_missing[id] = found == fed.end();
    if (is_missing[id]) continue;
    const auto& [shape, dtype, device] = found->second;
    input.check(found->second);
    sizes.take(input, shape);
    input = {input.name, shape.dims(), dtype};
    bound.values_[id].meta = {shape, dtype};
  }

  detail::SizeEvaluator<SymInt> evaluate{.sizes = &sizes_,
                                         .constant = [](std::int64_t number) { return number; },
                                         .open_size = [&](const std::string& name) { return sizes.at(name); },
                                         .combine = detail::combine_sizes};
  for (const detail::SizeCondition& condition : sizes_.conditions()) {
    if (!detail::has_relation(condition.relation, evaluate(condition.size), condition.number))
      detail::fail("the graph needs {:.300}, but is fed {:.300}", sizes_.text_of(condition), sizes.text());
  }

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
      node.op = node.op.with_sizes(sizes_, [&](SymInt size) { return evaluate(sizes_.formula_of(size)); });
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
