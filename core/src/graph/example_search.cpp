#include "example_search.hpp"

#include <algorithm>
#include <set>

namespace kiln::detail {
namespace {

using graph::Graph;

struct OpenAxis {
  std::size_t value;
  std::size_t axis;
};
using OpenAxes = std::vector<OpenAxis>;

/// For each value, whether one of `operands` is computed from it.
std::vector<bool> sources_of(const Graph& graph, const std::vector<std::size_t>& operands) {
  std::vector<bool> is_source(graph.values().size());
  for (const std::size_t id : operands) is_source[id] = true;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](std::size_t id) -> bool { return is_source[id]; })) continue;
    for (const std::size_t id : node->inputs) is_source[id] = true;
  }
  return is_source;
}

/// The sets of open axes to resize together, most promising first. The batch axis is rarely why a shape is rejected.
std::vector<OpenAxes> axes_to_try(const Graph& graph, std::span<const std::size_t> free_inputs,
                                  const std::vector<bool>& is_source) {
  OpenAxes all;
  OpenAxes inner;
  std::vector<OpenAxes> by_input;
  for (const std::size_t place : free_inputs) {
    const auto& [input, id] = graph.inputs()[place];
    by_input.emplace_back();
    for (std::size_t axis = 0; axis < input.shape->size(); ++axis) {
      if ((*input.shape)[axis] != -1) continue;
      all.push_back({id, axis});
      if (axis > 0) inner.push_back({id, axis});
      if (axis > 0 && is_source[id]) by_input.back().push_back({id, axis});
    }
  }
  std::vector<OpenAxes> sets{inner};
  sets.insert(sets.end(), by_input.begin(), by_input.end());
  for (const OpenAxis& one : all) {
    if (is_source[one.value]) sets.push_back({one});
  }
  sets.push_back(all);
  std::erase_if(sets, [](const OpenAxes& axes) { return axes.empty(); });
  return sets;
}

/// Small sizes, powers of two, and those that the other operands or a reshape call for.
std::set<std::int64_t> sizes_to_try(const Graph& graph, const graph::AnyOp& op,
                                    const std::vector<std::size_t>& operands) {
  std::set<std::int64_t> sizes;
  for (std::int64_t size = 2; size <= 1 << 20; size += size < 32 ? 1 : size) sizes.insert(size);
  for (const std::size_t id : operands)
    sizes.insert(graph.values()[id].meta.shape.begin(), graph.values()[id].meta.shape.end());
  if (const auto* reshape = op.as<op::Reshape>()) {
    double count = 1;
    for (const std::int64_t size : reshape->shape) count *= std::abs(static_cast<double>(size));
    const auto present = static_cast<double>(graph.values()[operands.at(0)].meta.shape.numel());
    if (count < 0x1p40)
      sizes.insert({static_cast<std::int64_t>(count), static_cast<std::int64_t>(count / std::max(present, 1.0))});
  }
  sizes.erase(0);
  return sizes;
}

std::vector<TensorMeta> picked(const std::vector<TensorMeta>& metas, const std::vector<std::size_t>& ids) {
  std::vector<TensorMeta> chosen;
  chosen.reserve(ids.size());
  for (const std::size_t id : ids) chosen.push_back(metas[id]);
  return chosen;
}

/// Infers every value's shape with `axes` set to `size`. Throws if a node rejects that.
std::vector<TensorMeta> infer_with(const Graph& graph, const OpenAxes& axes, std::int64_t size) {
  std::vector<TensorMeta> metas;
  metas.reserve(graph.values().size());
  for (const Graph::NamedValue& value : graph.values()) metas.push_back(value.meta);
  for (const auto [id, axis] : axes) metas[id].shape = metas[id].shape.with(axis, size);
  for (const Graph::Node& node : graph.nodes()) {
    const std::vector<TensorMeta> results = node.op.infer(picked(metas, node.inputs));
    for (std::size_t i = 0; i < results.size(); ++i) metas[node.outputs[i]] = results[i];
  }
  return metas;
}

}  // namespace

std::vector<std::size_t> ids_of(const std::vector<TensorDescription>& values) {
  std::vector<std::size_t> ids(values.size());
  std::ranges::transform(values, ids.begin(), &TensorDescription::id);
  return ids;
}

std::optional<std::vector<TensorMeta>> find_example(const Graph& graph, std::span<const std::size_t> free_inputs,
                                                    const graph::AnyOp& op,
                                                    const std::vector<TensorDescription>& operands,
                                                    std::int64_t& budget) {
  constexpr std::int64_t cost_of_a_throw = 16;
  if (free_inputs.empty() || operands.empty() || budget <= 0) return std::nullopt;
  const std::vector<std::size_t> ids = ids_of(operands);
  const std::set<std::int64_t> sizes = sizes_to_try(graph, op, ids);
  for (const OpenAxes& axes : axes_to_try(graph, free_inputs, sources_of(graph, ids))) {
    for (const std::int64_t size : sizes) {
      if (budget <= 0) return std::nullopt;
      budget -= std::ssize(graph.values()) + cost_of_a_throw;
      try {
        std::vector<TensorMeta> metas = infer_with(graph, axes, size);
        op.infer(picked(metas, ids));
        return metas;
      } catch (const Error&) {
        continue;
      }
    }
  }
  return std::nullopt;
}

}  // namespace kiln::detail
