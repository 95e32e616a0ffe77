#pragma once

#include "kiln/graph/interpreter.hpp"

namespace kiln {

namespace detail::pt2 {
struct Argument;
class Call;
}  // namespace detail::pt2

namespace pt2 {

/// The backend of a running program, whichever its model has. It works only within an operator.
using AnyBackend = detail::Interpreted;

/// What an operator takes and gives: a tensor whose rank is known at run time. `Tensor<AnyBackend, Rank>(array)` has
/// all of Kiln's functions, and its `primitive()` is an `Array` again. A complex one has a last axis of 2.
using Array = Value<AnyBackend>;

/// One node of a running program, as an operator of your own sees it. Arguments go by their names in the operator's
/// schema. The file leaves out those that have their default, and asking for one that it lacks is an error.
class Node {
 public:
  /// Whether an argument is given, and is not `None`.
  bool has(std::string_view name) const;
  ///@{
  /// An argument of this type.
  Array tensor(std::string_view name) const;
  std::vector<Array> tensors(std::string_view name) const;
  bool boolean(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  std::vector<std::int64_t> integers(std::string_view name) const;
  double real(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  std::string string(std::string_view name) const;
  ///@}

  /// \cond
  explicit Node(const detail::pt2::Call& call) : call_(call) {}
  /// \endcond

 private:
  template <class T>
  T argument(std::string_view name) const;

  const detail::pt2::Call& call_;
};

/// Computes a node's outputs from Kiln's ops, so that it runs on every backend and has gradients.
using Operator = std::function<std::vector<Array>(const Node& node)>;
/// Operators by their names after `torch.ops`, with or without the overload: "mine.twist", "aten.i0.default".
using Operators = std::map<std::string, Operator>;

}  // namespace pt2
}  // namespace kiln
