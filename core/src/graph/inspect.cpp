#include "kiln/graph/inspect.hpp"

#include <algorithm>

#include "kiln/base/table.hpp"
#include "kiln/nn/module.hpp"

namespace kiln::graph {
namespace {

using detail::grouped_digits;
using detail::text;

std::string count_text(double count) {
  if (count == 0) return "";
  return count < 0x1p62 ? grouped_digits(static_cast<std::int64_t>(count)) : text("{:.3g}", count);
}

/// Escapes a label, since Graphviz interprets backslashes and HTML entities inside quotes.
std::string dot_label(std::string_view name, std::string_view below) {
  std::string label = "\"";
  for (const char c : detail::printable(name)) {
    if (c == '"' || c == '\\') label += '\\';
    label += c == '&' ? std::string("&amp;") : std::string(1, c);
  }
  return text("{}\\n{}\"", label, below);
}

}  // namespace

double flops(const Graph& graph, const Graph::Node& node) {
  std::vector<TensorMeta> operands;
  operands.reserve(node.inputs.size());
  for (const std::size_t id : node.inputs) operands.push_back(graph.values()[id].meta);
  return detail::flops_of(node.op, operands, graph.values()[node.outputs[0]].meta.shape);
}

std::string graph_table(const Graph& graph) {
  detail::Table table({"name", "op", "output", "parameters>", "FLOPs>"});
  std::vector<double> uncounted(graph.values().size());
  for (const auto& [input, id] : graph.inputs()) {
    const TensorMeta& meta = graph.values()[id].meta;
    const bool is_fixed = input.shape && std::ranges::count(*input.shape, -1) == 0;
    if (is_fixed && is_float(meta.dtype))
      uncounted[id] = static_cast<double>(meta.shape.numel());
    else
      table.add({input.name, "input", to_string(meta)});
  }
  double all_parameters = 0;
  double all_flops = 0;
  for (const Graph::Node& node : graph.nodes()) {
    double parameters = 0;
    for (const std::size_t id : node.inputs) parameters += std::exchange(uncounted[id], 0);
    table.add({node.name, std::string(node.op.name()), to_string(graph.values()[node.outputs[0]].meta),
               count_text(parameters), count_text(flops(graph, node))});
    all_parameters += parameters;
    all_flops += flops(graph, node);
  }
  table.add({"total", "", "", count_text(all_parameters), count_text(all_flops)});
  std::string lines = table.text();
  for (const std::string& condition : graph.conditions()) lines += text("it needs {}\n", condition);
  return lines;
}

std::string tensor_table(const StateDict& tensors) { return meta_table(detail::metas_in(tensors)); }

std::string meta_table(const Metas& tensors) {
  detail::Table table({"name", "dtype", "shape", "elements>"});
  std::int64_t total = 0;
  for (const auto& [name, meta] : tensors) {
    table.add({name, std::string(to_string(meta.dtype)), to_string(meta.shape), grouped_digits(meta.shape.numel())});
    total += meta.shape.numel();
  }
  table.add({"total", "", "", grouped_digits(total)});
  return table.text();
}

std::string to_dot(const Graph& graph) {
  const auto source = [&](std::size_t id) {
    const auto& producer = graph.values()[id].producer;
    return producer ? text("n{}", *producer) : text("v{}", id);
  };
  std::string dot = "digraph kiln {\n  node [shape=box];\n";
  for (const auto& [input, id] : graph.inputs()) {
    dot += text("  v{} [shape=ellipse, label={}];\n", id, dot_label(input.name, to_string(graph.values()[id].meta)));
  }
  for (std::size_t i = 0; i < graph.nodes().size(); ++i) {
    const Graph::Node& node = graph.nodes()[i];
    dot += text("  n{} [label={}];\n", i,
                dot_label(node.name, text("{}: {}", node.op.name(), graph.values()[node.outputs[0]].meta)));
    for (const std::size_t id : node.inputs) dot += text("  {} -> n{};\n", source(id), i);
    for (const std::size_t earlier : node.control_inputs) dot += text("  n{} -> n{} [style=dashed];\n", earlier, i);
  }
  for (const std::size_t id : graph.outputs()) {
    dot += text("  o{0} [shape=ellipse, label={1}];\n  {2} -> o{0};\n", id,
                dot_label(graph.values()[id].name, "output"), source(id));
  }
  return dot + "}\n";
}

}  // namespace kiln::graph

double kiln::detail::flops_of(const graph::AnyOp& op, const std::vector<TensorMeta>& operands, const Shape& output) {
  const auto input = [&](std::size_t i) { return operands[i].shape; };
  const auto product = [](const Shape& results, std::int64_t terms) {
    return 2 * static_cast<double>(results.numel()) * static_cast<double>(terms);
  };
  const std::string_view name = op.name();
  if (name == "matmul" || name == "matrix_product" || name == "linear") return product(output, input(0).size(-1));
  if (name == "conv") return product(output, input(1).from(1).numel());
  if (name == "conv_transpose") return product(input(0), input(1).from(1).numel());
  if (name.starts_with("conv_backward")) return product(input(2), input(1).from(1).numel());
  if (name.starts_with("conv3d")) return product(name == "conv3d" ? output : input(2), input(1).before(4).numel());
  if (name == "attention") return product(input(0), input(1)[2]) + product(output, input(1)[2]);
  if (op.as<op::Recurrence>() != nullptr) return product(input(0), input(2)[1]);
  return 0;
}
