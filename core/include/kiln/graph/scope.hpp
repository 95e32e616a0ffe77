#pragma once

#include "kiln/graph/graph.hpp"

namespace kiln::graph {

/// A place to add nodes to a graph, as in TensorFlow: it has a name prefix and control dependencies. Scopes made from
/// a scope add to the same graph.
class Scope {
 public:
  /// The root of a new graph.
  Scope();

  Graph& graph() const { return *graph_; }

  /// Names in it start with "NAME/". A name that is asked for again gets a number.
  Scope sub_scope(const std::string& name) const;
  /// Nodes added through it are called `name`, with a number if that is taken.
  Scope with_name(const std::string& name) const;
  /// Nodes added through it run after `operations`.
  Scope with_control_dependencies(const std::vector<Operation>& operations) const;

  /// A size of -1 is open.
  TensorDescription placeholder(const std::string& name, const Dims& shape, DType dtype = DType::f32) const;
  Operation constant(TensorData data) const;

  /// Adds any op: `scope.add(op::Conv<2>{{.stride = 2}}, {x, weight})`.
  Operation add(const AnyOp& op, const std::vector<TensorDescription>& operands) const;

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
