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

/// An einsum of one operand that sums over nothing only reorders it, or takes a diagonal.
bool is_einsum_view(const Node& node) {
  const auto* equation = node.argument("equation").as<std::string>();
  if (!node.is({"einsum"}) || equation == nullptr || equation->find(',') != std::string::npos) return false;
  const std::size_t arrow = equation->find("->");
  return std::ranges::all_of(equation->substr(0, arrow), [&](char letter) {
    if (letter == ' ' || letter == '.') return true;
    if (arrow == std::string::npos) return equation->find(letter) == equation->rfind(letter);
    return equation->find(letter, arrow) != std::string::npos;
  });
}

/// For the operators that return their operand, or a view of it, only where they can.
bool returns_its_operand(const Node& node, const Recorded& operand, const Recorded& result) {
  if (node.is_dropout()) {
    const auto* p = node.argument("p").as<Scalar>();
    return !node.argument("train").is_true() || (p != nullptr && p->real() == 0);
  }
  return node.is({"reshape", "reshape_as", "flatten", "ravel", "contiguous", "to", "type_as", "sum_to_size"}) &&
         !node.argument("copy").is_true() && operand.type == result.type && operand.device == result.device &&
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
  if (node.is({"broadcast_tensors", "meshgrid", "unsafe_split_with_sizes"}) || is_einsum_view(node))
    return ViewKind::elements;
  if (node.is({"narrow",   "permute", "transpose",        "swapaxes",     "swapdims",     "t",
               "mT",       "mH",      "numpy_T",          "matrix_H",     "adjoint",      "movedim",
               "moveaxis", "expand",  "expand_as",        "diagonal",     "broadcast_to", "linalg_diagonal",
               "unfold",   "split",   "split_with_sizes", "chunk",        "unbind",       "tensor_split",
               "hsplit",   "vsplit",  "dsplit",           "unsafe_chunk", "unsafe_split"}))
    return ViewKind::elements;
  const bool is_view = returns_its_operand(node, graph.values[node.first()], graph.values[node.outputs[0]]);
  return is_view ? ViewKind::reshape : ViewKind::none;
}

Argument* viewed_operand(Node& node, std::size_t place) {
  const std::size_t position = node.is({"einsum"}) ? 1 : 0;
  if (position >= node.arguments.size()) return nullptr;
  Argument& operand = node.arguments[position].second;
  auto* list = std::get_if<Arguments>(&operand.value);
  if (list == nullptr) return &operand;
  return place < list->size() ? &(*list)[place] : nullptr;
}

bool is_identity(const Node& node, const Graph& graph) {
  return (node.is_dropout() || node.is({"to", "type_as", "contiguous", "flatten"})) &&
         view_kind_of(node, graph) == ViewKind::reshape &&
         graph.values[node.first()].sizes == graph.values[node.outputs[0]].sizes;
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
