#include "kiln/graph/graph.hpp"

#include <algorithm>
#include <atomic>

#include "example_search.hpp"

namespace kiln {

std::string detail::node_context(std::string_view name) { return text("node '{:.200}'", name); }

namespace graph {

using detail::require;

void Input::check(const TensorMeta& fed) const {
  const auto fits = [](std::int64_t wanted, std::int64_t size) { return wanted == -1 || wanted == size; };
  if (shape)
    require(std::ranges::equal(*shape, fed.shape, fits), "the input '{:.200}' is fed {}, but must be {}{}{}", name,
            fed.shape, *shape, remark.empty() ? "" : ": ", remark);
  if (dtype) require(fed.dtype == *dtype, "the input '{:.200}' is fed {}, but must be {}", name, fed.dtype, *dtype);
}

TensorDescription Graph::add_input(const Input& input, const std::optional<TensorMeta>& example) {
  require(example || input.shape, "the input '{:.200}' has no shape, and no tensor is fed for it", input.name);
  Dims sizes = example ? example->shape.dims() : input.shape.value_or(Dims());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis] = sizes[axis] == -1 ? 1 : sizes[axis];
  const TensorMeta meta{sizes, example ? example->dtype : input.dtype.value_or(DType::f32)};
  input.check(meta);
  const std::size_t id = add_value({input.name, meta, std::nullopt});
  inputs_.emplace_back(input, id);
  if (!example && sizes != *input.shape) free_inputs_.push_back(inputs_.size() - 1);
  return value(id);
}

Operation Graph::add(const AnyOp& op, const std::vector<TensorDescription>& operands, const NodeOptions& options) {
  Node node{
      options.name.empty() ? unique_name(std::string(op.name())) : options.name, op, {}, {}, options.control_inputs};
  std::vector<std::string> output_names = options.output_names;
  const std::vector<TensorMeta> results = detail::in_context(detail::node_context(node.name), [&] {
    require(!node_ids_.contains(node.name), "another node has this name");
    for (const std::size_t earlier : node.control_inputs) {
      require(earlier < nodes_.size(), "a control input must be an earlier node, or there could be a cycle");
    }
    std::vector<TensorMeta> metas = infer_at_some_example(op, operands);
    for (std::size_t i = 0; options.output_names.empty() && i < metas.size(); ++i) {
      output_names.push_back(i == 0 ? node.name : detail::text("{}:{}", node.name, i));
    }
    require(output_names.size() == metas.size(), "{} has {} outputs, but {} are named", op.name(), metas.size(),
            output_names.size());
    for (const std::string& name : output_names) {
      require(!name.empty() && !value_ids_.contains(name) && std::ranges::count(output_names, name) == 1,
              "the output name '{:.200}' is empty or taken", name);
    }
    return metas;
  });

  node.inputs = detail::ids_of(operands);
  for (std::size_t i = 0; i < results.size(); ++i) {
    // Rebuilding the shape counts as reading its open sizes: one that is stored in the op's attributes is fixed.
    const TensorMeta fixed = results[i].with(Shape(results[i].shape.dims()));
    node.outputs.push_back(add_value({output_names[i], fixed, nodes_.size()}));
  }
  node_ids_.emplace(node.name, nodes_.size());
  nodes_.push_back(std::move(node));
  return {nodes_.size() - 1, values(nodes_.back().outputs)};
}

void Graph::add_output(const TensorDescription& given, const std::string& name) {
  metas_of({given});
  std::size_t id = given.id;
  if (!name.empty() && name != values_[id].name) {
    require(!value_ids_.contains(name), "the output name '{:.200}' is taken", name);
    if (values_[id].producer && !is_output_[id]) {
      value_ids_.erase(std::exchange(values_[id].name, name));
      value_ids_.emplace(name, id);
    } else {  // the value must keep its name, so a no-op cast takes the new one
      id = add(op::Cast{given.dtype}, {given}, {.output_names = {name}}).outputs[0].id;
    }
  }
  require(!is_output_[id], "the output '{:.200}' is listed twice", values_[id].name);
  is_output_[id] = true;
  outputs_.push_back(id);
}

TensorDescription Graph::value(std::size_t id) const {
  require(id < values_.size(), "the graph has no value with id {}", id);
  return {id, values_[id].meta.shape, values_[id].meta.dtype, origins_[id]};
}

TensorDescription Graph::value(const std::string& name) const {
  const auto found = value_ids_.find(name);
  require(found != value_ids_.end(), "there is no value called '{:.200}'", name);
  return value(found->second);
}

std::vector<TensorDescription> Graph::values(const std::vector<std::size_t>& ids) const {
  std::vector<TensorDescription> all;
  all.reserve(ids.size());
  for (const std::size_t id : ids) all.push_back(value(id));
  return all;
}

std::string Graph::unique_name(const std::string& base) {
  std::string name = base;
  while (node_ids_.contains(name) || value_ids_.contains(name))
    name = detail::text("{}_{}", base, ++last_suffixes_[base]);
  return name;
}

std::vector<bool> Graph::needed_nodes() const {
  std::vector<bool> needed(nodes_.size());
  const auto need = [&](std::size_t id) {
    if (const auto& producer = values_[id].producer) needed[*producer] = true;
  };
  std::ranges::for_each(outputs_, need);
  for (std::size_t i = nodes_.size(); i-- > 0;) {
    if (!needed[i]) continue;
    std::ranges::for_each(nodes_[i].inputs, need);
    for (const std::size_t earlier : nodes_[i].control_inputs) needed[earlier] = true;
  }
  return needed;
}

Graph Graph::pruned() const {
  const std::vector<bool> needed = needed_nodes();
  std::vector<bool> is_used = is_output_;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    for (const std::size_t id : nodes_[i].inputs) is_used[id] = is_used[id] || needed[i];
  }
  Graph kept;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const auto& [input, id] = inputs_[i];
    if (!is_used[id]) continue;
    if (std::ranges::binary_search(free_inputs_, i)) kept.free_inputs_.push_back(kept.inputs_.size());
    kept.add_input(input, values_[id].meta);
  }
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (!needed[i]) continue;
    NodeOptions options{nodes_[i].name};
    std::vector<TensorDescription> operands;
    for (const std::size_t id : nodes_[i].inputs) operands.push_back(kept.value(values_[id].name));
    for (const std::size_t id : nodes_[i].outputs) options.output_names.push_back(values_[id].name);
    for (const std::size_t earlier : nodes_[i].control_inputs)
      options.control_inputs.push_back(kept.node_ids_.at(nodes_[earlier].name));
    kept.add(nodes_[i].op, operands, options);
  }
  for (const std::size_t id : outputs_) kept.add_output(kept.value(values_[id].name));
  for (std::size_t id = 0; id < kept.values_.size(); ++id) kept.origins_[id] = value(kept.values_[id].name).origin;
  return kept;
}

std::vector<TensorMeta> Graph::infer(const Metas& fed) const {
  std::vector<TensorMeta> metas(values_.size());
  std::vector<bool> is_missing(values_.size());
  for (const auto& [input, id] : inputs_) {
    const auto found = fed.find(input.name);
    is_missing[id] = found == fed.end();
    if (is_missing[id]) continue;
    input.check(found->second);
    metas[id] = {found->second.shape, found->second.dtype};
  }
  const auto known = [&](std::size_t id) {
    require(!is_missing[id], "no tensor is fed for the input '{:.200}'", values_[id].name);
    return metas[id];
  };
  const std::vector<bool> needed = needed_nodes();
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (!needed[i]) continue;
    std::vector<TensorMeta> operands;
    for (const std::size_t id : nodes_[i].inputs) operands.push_back(known(id));
    const auto results = detail::in_context(detail::node_context(nodes_[i].name),
                                            [&] { return nodes_[i].op.infer(std::move(operands)); });
    for (std::size_t k = 0; k < results.size(); ++k) metas[nodes_[i].outputs[k]] = results[k];
  }
  std::ranges::for_each(outputs_, known);
  return metas;
}

std::size_t Graph::add_value(NamedValue value) {
  require(!value.name.empty() && value_ids_.emplace(value.name, values_.size()).second,
          "the name '{:.200}' is empty or taken", value.name);
  values_.push_back(std::move(value));
  is_output_.push_back(false);
  static std::atomic<std::uint64_t> values_made = 0;
  origins_.push_back({++values_made});
  return values_.size() - 1;
}

std::vector<TensorMeta> Graph::metas_of(const std::vector<TensorDescription>& operands) const {
  std::vector<TensorMeta> metas;
  for (const TensorDescription& operand : operands) {
    // A description built by the caller or read from JSON has no origin, so it is compared by id, shape and dtype.
    const bool is_own = operand.id < values_.size() &&
                        (operand.origin.serial == 0 ? operand == value(operand.id)
                                                    : operand.origin.serial == origins_[operand.id].serial);
    require(is_own, "{} is not a value of this graph", operand);
    metas.push_back(values_[operand.id].meta);
  }
  return metas;
}

std::vector<TensorMeta> Graph::infer_at_some_example(const AnyOp& op, const std::vector<TensorDescription>& operands) {
  const std::vector<TensorMeta> metas = metas_of(operands);
  try {
    return op.infer(metas);
  } catch (const Error&) {
    const auto example = detail::find_example(*this, free_inputs_, op, operands, inferences_left_);
    if (!example) throw;
    for (std::size_t id = 0; id < values_.size(); ++id) values_[id].meta = (*example)[id];
    return op.infer(metas_of(values(detail::ids_of(operands))));
  }
}

void Graph::check_results(const AnyOp& op, const std::vector<TensorDescription>& operands,
                          const std::vector<TensorDescription>& given) const {
  if (given.empty()) return;
  const std::vector<TensorMeta> results = op.infer(metas_of(operands));
  require(given.size() == results.size(), "{}: {} outputs are described, but it has {}", op.name(), given.size(),
          results.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    require(given[i].meta() == results[i], "{}: output {} is described as {}, but is {}", op.name(), i, given[i].meta(),
            results[i]);
  }
}

}  // namespace graph
}  // namespace kiln
