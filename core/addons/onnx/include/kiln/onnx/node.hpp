#pragma once

#include "kiln/onnx/any_backend.hpp"

namespace kiln {

namespace detail::onnx {
struct Step;
}

namespace onnx {

/// One node of a running model, as its operator sees it. An attribute of another type than is asked for is an error.
class Node {
 public:
  /// The number of inputs, omitted ones included.
  std::size_t size() const { return inputs_.size(); }
  /// Whether an input is given.
  bool has(std::size_t input) const { return input < size() && inputs_[input].state != nullptr; }
  /// An input. Throws if it is omitted.
  const Array& operator[](std::size_t input) const;
  /// The number of outputs, up to the last that the node names.
  std::size_t output_count() const;
  /// The version of its domain that the model imports.
  int opset() const;

  /// Whether the node, or the standard's default, gives an attribute.
  bool has_attribute(std::string_view name) const;
  ///@{
  /// An attribute, or `otherwise`.
  std::int64_t integer(std::string_view name, std::int64_t otherwise = 0) const;
  double real(std::string_view name, double otherwise = 0) const;
  std::string string(std::string_view name, std::string_view otherwise = "") const;
  ///@}
  ///@{
  /// A list attribute, or an empty list.
  std::vector<std::int64_t> integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  std::vector<std::string> strings(std::string_view name) const;
  ///@}
  /// A tensor attribute. Throws if it is absent.
  Array tensor(std::string_view name) const;

 protected:
  /// \cond
  Node(const detail::onnx::Step& step, std::vector<Array> inputs) : step_(step), inputs_(std::move(inputs)) {}

  const detail::onnx::Step& step_;
  std::vector<Array> inputs_;
  /// \endcond
};

/// Computes a node's outputs from Kiln's ops, so that it runs on every backend and has gradients.
using Operator = std::function<std::vector<Array>(const Node& node)>;
/// Operators under their type, after their domain if they have one: "Relu", "com.example.Glaze".
using Operators = std::map<std::string, Operator>;

}  // namespace onnx
}  // namespace kiln
