#pragma once

#include <unordered_map>

#include "kiln/base/open_sizes.hpp"
#include "kiln/graph/any_op.hpp"
#include "kiln/graph/description.hpp"

namespace kiln::graph {

/// Shapes and dtypes by input name.
using Metas = std::map<std::string, TensorMeta>;

/// A node that was added, with its results.
struct Operation {
  std::size_t node = 0;                    ///< The index in `Graph::nodes`.
  std::vector<TensorDescription> outputs;  ///< The node's results.

  /// The first result, so that an operation can be another's operand.
  operator const TensorDescription&() const { return outputs.at(0); }
};

/// A value that is fed when the graph runs.
struct Input {
  /// The name that it is fed under.
  std::string name;
  /// A size of -1 is open (dynamic). Without a shape, any rank is accepted.
  std::optional<Dims> shape = {};
  /// Without a dtype, any is accepted.
  std::optional<DType> dtype = {};
  /// Added to the error for a wrong shape, to explain why a size that was declared open is fixed.
  std::string remark = {};
  /// For each axis, what the graph's formulas call its size, or "". Axes with one name must be fed one size.
  std::vector<std::string> size_names = {};

  /// Throws unless `fed` fits.
  void check(const TensorMeta& fed) const;
};

/// The options of `Graph::add`. Names that are left empty are generated.
struct NodeOptions {
  /// The node's name.
  std::string name = {};
  /// A name for each result.
  std::vector<std::string> output_names = {};
  /// The indices of nodes that must run first.
  std::vector<std::size_t> control_inputs = {};
};

/// A dataflow graph of ops. A node can only refer to earlier ones, so the nodes are in topological order. Shapes are
/// checked as each node is added. A graph has no devices.
///
/// The attributes of a recorded graph may be formulas of its open sizes, and it may have conditions on those.
class Graph {
 public:
  /// An op with its operands and results.
  struct Node {
    std::string name;                         ///< Unique among the nodes.
    AnyOp op;                                 ///< What it computes.
    std::vector<std::size_t> inputs;          ///< The value ids of its operands.
    std::vector<std::size_t> outputs;         ///< The value ids of its results.
    std::vector<std::size_t> control_inputs;  ///< The indices of nodes that must run first.
  };

  /// A graph input, or a result of a node.
  struct NamedValue {
    std::string name;                     ///< Unique among the values.
    TensorMeta meta;                      ///< Its shape and dtype, at the example inputs.
    std::optional<std::size_t> producer;  ///< The index of the node that computes it; none for an input.
  };

  /// Adds an input. New nodes are checked against concrete example shapes. Without `example`, open sizes start as 1 and
  /// grow when a node needs it, as a conv without padding does.
  TensorDescription add_input(const Input& input, const std::optional<TensorMeta>& example = {});
  /// Adds a node and infers its results. Throws if the operands do not fit the op.
  Operation add(const AnyOp& op, const std::vector<TensorDescription>& operands, const NodeOptions& options = {});

  /// Adds a described node. The graph assigns the results' ids; any results given must have the right shape and dtype.
  template <class O>
  Operation add(const Description<O>& description, const NodeOptions& options = {}) {
    const AnyOp op = description.operation();
    check_results(op, description.operands(), description.results());
    return add(op, description.operands(), options);
  }

  /// Makes `value` a result of the graph, under `name` if one is given.
  void add_output(const TensorDescription& value, const std::string& name = {});

  /// The nodes, in topological order.
  const std::vector<Node>& nodes() const { return nodes_; }
  /// All values, indexed by id.
  const std::vector<NamedValue>& values() const { return values_; }
  /// Each input with the id of its value.
  const std::vector<std::pair<Input, std::size_t>>& inputs() const { return inputs_; }
  /// The value ids of the outputs.
  const std::vector<std::size_t>& outputs() const { return outputs_; }

  /// The value with this id.
  TensorDescription value(std::size_t id) const;
  /// The value with this name. Throws if there is none.
  TensorDescription value(const std::string& name) const;
  /// The values with these ids.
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

  /// A copy without the nodes and inputs that no output needs.
  Graph pruned() const;
  /// The shapes and dtypes of all needed values, by id, when the inputs are `fed`.
  std::vector<TensorMeta> infer(const Metas& fed) const;
  /// A copy that takes only the inputs `fed`, with numbers in the place of its formulas. Throws if a condition fails.
  Graph bound_to(const Metas& fed) const { return with_needed_nodes_bound(fed).pruned(); }
  /// What the open sizes must meet, as in "length <= 1024".
  std::vector<std::string> conditions() const;

  /// \cond
  detail::OpenSizes& open_sizes() { return sizes_; }
  const detail::OpenSizes& open_sizes() const { return sizes_; }
  /// `add` for recording and planning, which have no use for names: `pruned` gives them. Returns the results' ids.
  std::vector<std::size_t> append(const AnyOp& op, std::vector<std::size_t> operands);
  /// The nodes that the values `ids` depend on, in order. The search stops at values that are known.
  std::vector<std::size_t> nodes_for(const std::vector<std::size_t>& ids,
                                     const std::function<bool(std::size_t id)>& is_known = {}) const;
  /// It keeps the ids of the values.
  Graph with_needed_nodes_bound(const Metas& fed) const;
  /// \endcond

 private:
  friend class Recorder;

  void name_the_unnamed();
  /// Its name is new, or empty.
  std::size_t store_value(NamedValue value);
  std::size_t add_value(NamedValue value);
  /// Infers the results of `op`. If it rejects the current example shapes, searches for other open sizes that fit.
  std::vector<TensorMeta> infer_at_some_example(const AnyOp& op, const std::vector<TensorDescription>& operands);
  std::vector<TensorMeta> metas_of(const std::vector<TensorDescription>& operands) const;
  void check_results(const AnyOp& op, const std::vector<TensorDescription>& operands,
                     const std::vector<TensorDescription>& given) const;

  detail::OpenSizes sizes_;
  std::vector<Node> nodes_;
  std::vector<NamedValue> values_;
  std::vector<std::pair<Input, std::size_t>> inputs_;
  std::vector<std::size_t> outputs_;
  std::vector<bool> is_output_;
  std::vector<detail::Origin> origins_;
  /// The indices in `inputs_` of the inputs whose example sizes the graph may change.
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
