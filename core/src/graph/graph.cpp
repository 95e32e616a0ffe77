#include "kiln/graph/graph.hpp"

#include <algorithm>
#include <atomic>
#include <queue>

#include "example_search.hpp"

namespace kiln {

std::string detail::node_context(std::string_view name) { return text("node '{:.200}'", name); }

namespace graph {

using detail::require;

namespace {

bool has_formulas_of(const detail::OpenSizes& sizes, const AnyOp& op) {
  bool has_any = false;
  op.with_sizes(sizes, [&](SymInt size) {
    has_any = has_any || sizes.has_formula(size);
    return size;
  });
  return has_any;
}

}  // namespace

void Input::check(const TensorMeta& fed) const {
  bool fits = !shape || shape->size() == fed.shape.rank();
  for (std::size_t axis = 0; shape && fits && axis < shape->size(); ++axis)
    fits = (*shape)[axis] == -1 || (*shape)[axis] == fed.shape.dims().sym(axis);
  require(fits, "the input '{:.200}' is fed {}, but must be {}{}{}", name, fed.shape, shape.value_or(Dims()),
          remark.empty() ? "" : ": ", remark);
  if (dtype) require(fed.dtype == *dtype, "the input '{:.200}' is fed {}, but must be {}", name, fed.dtype, *dtype);
}

TensorDescription Graph::add_input(const Input& input, const std::optional<TensorMeta>& example) {
  require(example || input.shape, "the input '{:.200}' has no shape, and no tensor is fed for it", input.name);
  require(input.size_names.empty() || (input.shape && input.size_names.size() == input.shape->size()),
          "the input '{:.200}' needs a shape, and one of its size_names for each axis", input.name);
  Dims sizes = example ? example->shape.dims() : input.shape.value_or(Dims());
  for (std::size_t axis = 0; !example && axis < sizes.size(); ++axis) {
    if (sizes[axis] == -1) sizes[axis] = 1;
  }
  const DType dtype = example ? example->dtype : input.dtype.value_or(DType::f32);
  input.check({sizes.example(), dtype});
  const bool is_free = !example && sizes != *input.shape && input.size_names.empty();
  for (std::size_t axis = 0; axis < input.size_names.size(); ++axis) {
    if (input.size_names[axis].empty()) continue;
    const std::int64_t size = sizes.example()[axis];
    const SymInt open = sizes_.add(input.size_names[axis], size);
    require(open.example() == size, "the open size {} is both {} and {}", input.size_names[axis], open, size);
    sizes.set(axis, open);
  }
  const std::size_t id = add_value({input.name, {sizes, dtype}, std::nullopt});
  inputs_.emplace_back(input, id);
  if (is_free) free_inputs_.push_back(inputs_.size() - 1);
  return value(id);
}

std::vector<std::size_t> Graph::append(const AnyOp& op, std::vector<std::size_t> operands) {
  std::vector<TensorMeta> metas;
  metas.reserve(operands.size());
  for (const std::size_t id : operands) metas.push_back(values_[id].meta);
  std::vector<std::size_t> results;
  for (const TensorMeta& meta : op.infer(std::move(metas))) results.push_back(store_value({"", meta, nodes_.size()}));
  nodes_.push_back({"", op, std::move(operands), results, {}});
  return results;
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
    require(!op.has_open_sizes() || has_formulas_of(sizes_, op),
            "its attributes are formulas of another graph's open sizes; take it from that graph's bound_to");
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
  for (std::size_t i = 0; i < results.size(); ++i)
    node.outputs.push_back(add_value({output_names[i], results[i], nodes_.size()}));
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

std::vector<std::size_t> Graph::nodes_for(const std::vector<std::size_t>& ids,
                                          const std::function<bool(std::size_t id)>& is_known) const {
  std::priority_queue<std::size_t> waiting;
  const auto need = [&](std::size_t id) {
    const std::optional<std::size_t>& producer = values_[id].producer;
    if (producer && !(is_known && is_known(id))) waiting.push(*producer);
  };
  std::ranges::for_each(ids, need);
  std::vector<std::size_t> found;
  while (!waiting.empty()) {
    const std::size_t index = waiting.top();
    waiting.pop();
    if (!found.empty() && found.back() == index) continue;
    found.push_back(index);
    std::ranges::for_each(nodes_[index].inputs, need);
    for (const std::size_t earlier : nodes_[index].control_inputs) waiting.push(earlier);
  }
  std::ranges::reverse(found);
  return found;
}

Graph Graph::pruned() const {
  const std::vector<std::size_t> needed = nodes_for(outputs_);
  std::vector<bool> is_used = is_output_;
  bool keeps_sizes = sizes_.has_conditions();
  for (const std::size_t index : needed) {
    for (const std::size_t id : nodes_[index].inputs) is_used[id] = true;
    keeps_sizes = keeps_sizes || nodes_[index].op.has_open_sizes();
  }
  Graph kept;
  if (keeps_sizes) kept.sizes_ = sizes_;
  std::vector<std::size_t> new_ids(values_.size());
  const auto keep_value = [&](std::size_t id, std::optional<std::size_t> producer) {
    new_ids[id] = kept.store_value({values_[id].name, values_[id].meta.example(), producer});
    kept.origins_.back() = origins_[id];
    return new_ids[id];
  };
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    auto [input, id] = inputs_[i];
    if (!keeps_sizes) input.size_names.clear();
    if (!is_used[id] && input.size_names.empty()) continue;
    if (std::ranges::binary_search(free_inputs_, i)) kept.free_inputs_.push_back(kept.inputs_.size());
    kept.inputs_.emplace_back(std::move(input), keep_value(id, std::nullopt));
  }
  for (const std::size_t index : needed) {
    Node node = nodes_[index];
    for (std::size_t& id : node.inputs) id = new_ids[id];
    for (std::size_t& id : node.outputs) id = keep_value(id, kept.nodes_.size());
    for (std::size_t& earlier : node.control_inputs) earlier = kept.node_ids_.at(nodes_[earlier].name);
    if (!node.name.empty()) kept.node_ids_.emplace(node.name, kept.nodes_.size());
    kept.nodes_.push_back(std::move(node));
  }
  kept.name_the_unnamed();
  for (const std::size_t id : outputs_) kept.add_output(kept.value(new_ids[id]));
  return kept;
}

void Graph::name_the_unnamed() {
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    Node& node = nodes_[index];
    if (!node.name.empty()) continue;
    node.name = unique_name(std::string(node.op.name()));
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      std::string& name = values_[node.outputs[i]].name;
      if (!name.empty()) continue;
      name = i == 0 ? node.name : unique_name(detail::text("{}:{}", node.name, i));
      value_ids_.emplace(name, node.outputs[i]);
    }
    node_ids_.emplace(node.name, index);
  }
}

std::size_t Graph::add_value(NamedValue value) {
  require(!value.name.empty() && !value_ids_.contains(value.name), "the name '{:.200}' is empty or taken", value.name);
  return store_value(std::move(value));
}

std::size_t Graph::store_value(NamedValue value) {
  // Only while the graph is recorded do the shapes of its values have formulas.
  if (detail::OpenSizes::Scope::innermost() != &sizes_) value.meta = value.meta.example();
  if (!value.name.empty()) value_ids_.emplace(value.name, values_.size());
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
