#include "compiler.hpp"

#include "numbers.hpp"
#include "operators/table.hpp"

namespace kiln::detail::pt2 {
namespace {

void add_slots_in(Argument argument, std::set<Slot>& slots) {
  argument.for_each([&](Argument& item) { slots.insert(item.slot()); });
}

/// The nodes that the outputs need, and those that are there for their effect, without the results that nothing reads.
std::vector<std::pair<const Node*, std::vector<Slot>>> live_nodes(const Graph& graph) {
  std::set<Slot> needed;
  add_slots_in({graph.outputs}, needed);
  std::vector<std::pair<const Node*, std::vector<Slot>>> live;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_unread = [&](Slot slot) { return slot == no_slot || !needed.contains(slot); };
    const bool has_results = std::ranges::count(node->outputs, no_slot) < std::ssize(node->outputs);
    if (has_results && std::ranges::all_of(node->outputs, is_unread)) continue;
    // These say what the tracer knew, which Kiln either checks anyway or does not depend on.
    if (node->is({"_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size"})) continue;
    std::ranges::replace_if(live.emplace_back(&*node, node->outputs).second, is_unread, no_slot);
    for (const auto& [name, argument] : node->arguments) add_slots_in(argument, needed);
  }
  std::ranges::reverse(live);
  return live;
}

/// The shape of a tensor that has no elements at any size of the inputs.
std::optional<Shape> empty_shape_of(const Recorded& value) {
  Dims sizes;
  for (const Size& size : value.sizes) {
    if (!size.formula.empty()) return std::nullopt;
    sizes.push_back(size.example);
  }
  return std::ranges::count(sizes, 0) > 0 ? std::optional<Shape>(sizes) : std::nullopt;
}

/// Spares each operator its own case for results without elements.
std::optional<Kernel> kernel_for_empty(const std::vector<Recorded>& results) {
  if (results.empty() || !std::ranges::all_of(results, [](const Recorded& y) { return empty_shape_of(y).has_value(); }))
    return std::nullopt;
  return [](Call& call) {
    const auto empty = [](const Recorded& y) { return Argument{Array::full({empty_shape_of(y).value()}, 0)}; };
    return map_operand(empty, call.step.results);
  };
}

std::optional<Kernel> kernel_for_numbers(const Node& node) {
  const bool is_python = std::ranges::count(names("_operator", "math", "torch", "builtins"), node.space) > 0;
  const NumberFunction* function = is_python ? NumberFunction::called(node.name) : nullptr;
  if (function == nullptr) return std::nullopt;
  return [function](Call& call) { return Arguments{{(*function)(take<std::vector<Scalar>>(call, {call.arguments}))}}; };
}

void choose_kernel(Compiler& compiler, const Node& node, const Graph& graph, Step& step) {
  for (const std::string& name : {node.target(), node.space + "." + node.name}) {
    if (!compiler.own_operators.contains(name)) continue;
    require(std::ranges::count(node.outputs, no_slot) < std::ssize(node.outputs) && !node.name.ends_with('_'),
            "{:.80} writes into its arguments or has no result, but an operator of your own can only give new tensors",
            node.target());
    compiler.obstacle = "it has operators of your own, whose other effects a plan would skip";
    step.kernel = own_kernel(compiler.own_operators.at(name));
    return;
  }
  std::optional<Kernel> kernel = kernel_for_numbers(node);
  if (!kernel && node.space == "aten") kernel = kernel_for_empty(step.results);
  if (!kernel) kernel = OperatorTable::instance().bind(node, graph, step);
  if (!kernel) {
    compiler.missing_operators.insert(node.target());
    compiler.obstacle = "it has operators that only ATen runs";
  }
  step.kernel = kernel ? *kernel : aten_kernel(node);
}

/// Makes the slots in `argument` inputs of `step`, and compiles its graphs.
void wire(Compiler& compiler, Argument& argument, Step& step) {
  argument.for_each([&](Argument& item) {
    if (item.slot() != no_slot) {
      step.inputs.push_back(item.slot());
      item = {Reference{step.inputs.size() - 1}};
    } else if (const auto* given = item.as<std::shared_ptr<Graph>>()) {
      Graph inner = **given;
      require(functionalize(inner).empty(), "its graph changes one of its inputs");
      generalize(inner);
      item = {std::make_shared<const Block>(compiler.compile(inner))};
    }
  });
}

}  // namespace

Block Compiler::compile(const Graph& graph, const std::map<Slot, std::string>& buffers) {
  Block block{.slot_count = graph.values.size(), .inputs = graph.inputs, .outputs = graph.outputs};
  for (const auto& [node, outputs] : live_nodes(graph)) {
    const std::string& name = graph.values[node->outputs.empty() ? no_slot : node->outputs[0]].name;
    Step step{{.label = text("node '{:.80}' ({:.80})", name, node->target()), .outputs = outputs}};
    step.is_under_no_grad = node->is_under_no_grad;
    for (const Slot slot : node->outputs) step.results.push_back(graph.values[slot]);
    for (const auto& [argument_name, argument] : node->arguments) {
      step.names.push_back(argument_name);
      step.arguments.push_back(argument);
    }
    step.updates_statistics = !node->statistics.empty();
    if (step.updates_statistics && buffers.contains(node->statistics[0]))
      step.running_mean = buffers.at(node->statistics[0]);
    if (node->space != "kiln") ++operator_counts[node->space + "." + node->name];
    if (node->space == "higher_order" && node->name != "cond") obstacle = "it has a loop, which a plan would unroll";
    choose_kernel(*this, *node, graph, step);
    for (Argument& argument : step.arguments) wire(*this, argument, step);
    block.steps.push_back(std::move(step));
  }
  std::set<Slot> outputs;
  add_slots_in({graph.outputs}, outputs);
  std::set<Slot> all;
  for (Slot slot = 1; slot < block.slot_count; ++slot) all.insert(all.end(), slot);
  note_last_reads(block.steps, {outputs.begin(), outputs.end()}, all);
  return block;
}

}  // namespace kiln::detail::pt2
