#pragma once

#include "graph.hpp"

/// Which results share their memory with an operand in PyTorch, so that a write to one changes the other.
namespace kiln::detail::pt2 {

enum class ViewKind : std::uint8_t {
  none,
  /// The same elements in the same order.
  reshape,
  /// The same, but a write through it leaves the operand's gradient as it is.
  detach,
  /// `slice` or `select`, which each have an operator that writes.
  part,
  /// `real`, `imag`, `view_as_real` or `view_as_complex`.
  complex,
  /// Any other choice or order of the operand's elements.
  elements,
  /// A view that Kiln cannot write through.
  unknown
};

/// How the node's results share memory with their `viewed_operand`.
ViewKind view_kind_of(const Node& node, const Graph& graph);
/// What result number `place` would be a view of: the first argument, or that entry of a list of tensors. It may be
/// null.
Argument* viewed_operand(Node& node, std::size_t place);
/// Whether the result is the operand itself, and so has its gradient even under `no_grad`.
bool is_identity(const Node& node, const Graph& graph);

/// The axes from the outermost in memory to the innermost. Nothing if the elements have gaps or overlap.
std::optional<Dims> dense_order_of(const Recorded& tensor);

}  // namespace kiln::detail::pt2
