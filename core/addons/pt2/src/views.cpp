#include "views.hpp"

namespace kiln::detail::pt2 {
namespace {

/// The sizes and strides, with all neighbours merged that can be. Two tensors that agree in it are the same walk
/// through memory. A size that depends on values has no example, and counts as 2.
std::vector<std::pair<double, double>> merged_layout(const Recorded& tensor) {
  std::vector<std::pair<double, double>> layout;
  for (std::size_t axis = tensor.sizes.size(); axis-- > 0;) {
    const auto size = static_cast<double>(tensor.sizes[axis].example >= 0 ? tensor.sizes[axis].example : 2);
    const auto stride = static_cast<double>(tensor.strides[axis].example);
    if (size == 1) continue;
    if (!layout.empty() && (stride < 0 || stride == layout.back().first * layout.back().second))
      layout.back().first *= size;
    else
      layout.emplace_back(size, stride);
  }
  return layout;
}

bool is_true(const Argument& flag) { return flag.as<bool>() != nullptr && *flag.as<bool>(); }

/// For the operators that return their operand, or a view of it, only where they can.
bool returns_its_operand(const Node& node, const Recorded& operand, const Recorded& result) {
  if (node.is({"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"})) {
    const auto* p = node.argument("p").as<Scalar>();
    return !is_true(node.argument("train")) || (p != nullptr && p->real() == 0);
  }
  return node.is({"reshape", "reshape_as", "flatten", "ravel", "contiguous", "to", "type_as"}) &&
         !is_true(node.argument("copy")) && operand.type == result.type && operand.device == result.device &&
         merged_layout(operand) == merged_layout(result);
}

}  // namespace

ViewKind view_kind_of(const Node& node, const Graph& graph) {
  if (node.outputs.empty() || node.arguments.empty()) return ViewKind::none;
  if (node.is({"conj", "_conj", "as_strided"}) || (node.is({"view"}) && node.overload == "dtype"))
    return ViewKind::unknown;
  if (node.is({"view", "view_as", "unflatten", "squeeze", "unsqueeze", "alias", "positive", "resolve_conj",
               "resolve_neg", "atleast_1d", "atleast_2d", "atleast_3d", "requires_grad"}))
    return ViewKind::reshape;
  if (node.is({"detach"})) return ViewKind::detach;
  if (node.is({"slice", "select"})) return ViewKind::part;
  if (node.is({"real", "imag", "view_as_real", "view_as_complex"}))
    return graph.values[node.first()].type == graph.values[node.outputs[0]].type ? ViewKind::reshape
                                                                                 : ViewKind::complex;
  if (node.is({"narrow",   "permute", "transpose",        "swapaxes",     "swapdims",     "t",
               "mT",       "mH",      "numpy_T",          "matrix_H",     "adjoint",      "movedim",
               "moveaxis", "expand",  "expand_as",        "diagonal",     "broadcast_to", "linalg_diagonal",
               "unfold",   "split",   "split_with_sizes", "chunk",        "unbind",       "tensor_split",
               "hsplit",   "vsplit",  "dsplit",           "unsafe_chunk", "unsafe_split"}))
    return ViewKind::elements;
  const bool is_view = returns_its_operand(node, graph.values[node.first()], graph.values[node.outputs[0]]);
  return is_view ? ViewKind::reshape : ViewKind::none;
}

std::optional<Dims> dense_order_of(const Recorded& tensor) {
  Dims order = Dims::range(0, tensor.sizes.size());
  std::vector<std::int64_t> axes(order.begin(), order.end());
  std::ranges::stable_sort(axes, std::greater(), [&](std::int64_t axis) { return tensor.strides[axis].example; });
  double next_stride = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const std::int64_t size = tensor.sizes[*axis].example;
    if (size != 1 && static_cast<double>(tensor.strides[*axis].example) != next_stride) return std::nullopt;
    next_stride *= static_cast<double>(size);
  }
  return Dims(axes);
}

}  // namespace kiln::detail::pt2
