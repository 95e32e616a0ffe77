#pragma once

#include <unordered_map>

#include "kiln/graph/any_op.hpp"
#include "kiln/graph/description.hpp"

namespace kiln::graph {

/// Shapes and dtypes by input name.
using Metas = std::map<std::string, TensorMeta>;

/// A node that was added, with its results.
struct Operation {
  std::size_t node = 0;
  std::vector<TensorDescription> outputs;

  /// The first result, so that an operation can be another's operand.
  operator const TensorDescription&() const { return outputs.at(0); }
};

/// A value that is fed when the graph runs.
struct Input {
  std::string name;
  /// A size of -1 is open, and no shape leaves even the rank open.
  std::optional<Dims> shape = {};
  std::optional<DType> dtype = {};
  /// Why the shape is narrower than was asked for, which an error then says.
  std::string remark = {};

  /// Throws unless `fed` fits.
  void check(const TensorMeta& fed) const;
};

/// Names are made up where they are empty.
struct NodeOptions {
  std::string name = {};
  std::vector<std::string> output_names = {};
  /// Nodes that run first.
  std::vector<std::size_t> control_inputs = {};
};

/// Ops and the values between them. A node can only refer to earlier ones, so there is no cycle, and the nodes are
/// in an order that runs. Every shape is checked as it is added. A graph has no devices.
class Graph {
 public:
  struct Node {
    std::string name;
    AnyOp op;
    std::vector<std::size_t> inputs;
    std::vector<std::size_t> outputs;
    std::vector<std::size_t> control_inputs;
  };

  struct NamedValue {
    std::string name;
    TensorMeta meta;
    /// The node that makes it; none for an input.
    std::optional<std::size_t> producer;
  };

  /// The graph's values are described at one example of its inputs, and new nodes are checked against that. By default
  /// open sizes start as 1, and grow when a node needs it, as a conv without padding does.
  TensorDescription add_input(const Input& input, const std::optional<TensorMeta>& example = {});
  Operation add(const AnyOp& op, const std::vector<TensorDescription>& operands, const NodeOptions& options = {});

  /// The graph numbers the results itself. Those that the description gives must have the right shape and dtype.
  template <class O>
  Operation add(const Description<O>& description, const NodeOptions& options = {}) {
    const AnyOp op = description.operation();
    check_results(op, description.operands(), description.results());
    return add(op, description.operands(), options);
  }

  /// Makes `value` a result of the graph, under `name` if one is given.
  void add_output(const TensorDescription& value, const std::string& name = {});

  const std::vector<Node>& nodes() const { return nodes_; }
  /// By id.
  const std::vector<NamedValue>& values() const { return values_; }
  /// Each input with the id of its value.
  const std::vector<std::pair<Input, std::size_t>>& inputs() const { return inputs_; }
  const std::vector<std::size_t>& outputs() const { return outputs_; }

  TensorDescription value(std::size_t id) const;
  TensorDescription value(const std::string& name) const;
  std::vector<TensorDescription> values(const std::vector<std::size_t>& ids) const;

  /// Every node that is an `O`, in order.
  template <BuiltInOp O>
  std::vector<Description<O>> describe() const {
    std::vector<Description<O>> found;
    for (const Node& node : nodes_) {
      if (const O* op = node.op.as<O>())
        found.push_back(Description<O>::from(*op, values(node.inputs), values(node.outputs)));
    }
    return found;
  }

  /// `base`, or `base` with a number, so that no node or value has that name.
  std::string unique_name(const std::string& base);

  /// For each node, whether an output depends on it, by value or by control.
  std::vector<bool> needed_nodes() const;
  /// Without the nodes and inputs that no output needs.
  Graph pruned() const;
  /// The shapes and dtypes of all needed values, by id, when the inputs are `fed`.
  std::vector<TensorMeta> infer(const Metas& fed) const;

 private:
  friend class Recorder;

  std::size_t add_value(NamedValue value);
  /// The results of `op`, at another example of the inputs if the present one does not do.
  std::vector<TensorMeta> infer_at_some_example(const AnyOp& op, const std::vector<TensorDescription>& operands);
  std::vector<TensorMeta> metas_of(const std::vector<TensorDescription>& operands) const;
  void check_results(const AnyOp& op, const std::vector<TensorDescription>& operands,
                     const std::vector<TensorDescription>& given) const;

  std::vector<Node> nodes_;
  std::vector<NamedValue> values_;
  std::vector<std::pair<Input, std::size_t>> inputs_;
  std::vector<std::size_t> outputs_;
  std::vector<bool> is_output_;
  std::vector<detail::Origin> origins_;
  /// The inputs whose open sizes the graph may choose, by their place in `inputs_`.
  std::vector<std::size_t> free_inputs_;
  /// Bounds the time that one graph spends on searching for examples.
  std::int64_t inferences_left_ = 1'000'000;
  std::unordered_map<std::string, std::size_t> value_ids_;
  std::unordered_map<std::string, std::size_t> node_ids_;
  std::unordered_map<std::string, std::size_t> last_suffixes_;
};

}  // namespace kiln::graph

namespace kiln::detail {
/// "node 'NAME'", which starts an error about a node.
std::string node_context(std::string_view name);
}  // namespace kiln::detail
