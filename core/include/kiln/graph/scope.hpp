#pragma once

#include "kiln/graph/graph.hpp"

namespace kiln::graph {

/// TensorFlow's `Scope`: adds nodes to a graph with a name prefix and control dependencies. Scopes derived from it add
/// to the same graph.
class Scope {
 public:
  /// The root of a new graph.
  Scope();

  /// The graph that is being built.
  Graph& graph() const { return *graph_; }

  /// A scope whose node names start with "NAME/". A name that was used before gets a numeric suffix.
  Scope sub_scope(const std::string& name) const;
  /// A scope whose nodes are called `name`, with a numeric suffix if that is taken.
  Scope with_name(const std::string& name) const;
  /// A scope whose nodes run after `operations`.
  Scope with_control_dependencies(const std::vector<Operation>& operations) const;

  /// Adds a graph input. A size of -1 is open (dynamic).
  TensorDescription placeholder(const std::string& name, const Dims& shape, DType dtype = DType::f32) const;
  /// Adds a node that gives `data`.
  Operation constant(TensorData data) const;

  /// Adds any op: `scope.add(op::Conv<2>{{.stride = 2}}, {x, weight})`.
  Operation add(const AnyOp& op, const std::vector<TensorDescription>& operands) const;

  /// Adds a described node, as `Graph::add` does.
  template <class O>
  Operation add(const Description<O>& description) const {
    return graph_->add(description, node_options(name_of(description.operation())));
  }

 private:
  NodeOptions node_options(std::string_view op) const;

  std::shared_ptr<Graph> graph_;
  std::shared_ptr<std::map<std::string, std::size_t>> prefix_uses_;
  std::string prefix_;
  std::string name_;
  std::vector<std::size_t> control_inputs_;
};

}  // namespace kiln::graph
