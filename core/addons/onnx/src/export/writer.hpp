#pragma once

#include <variant>

#include "traces.hpp"

namespace kiln::detail::onnx {

/// The name of a value in the file.
using Name = std::string;
using Names = std::vector<Name>;
using Settings = std::map<std::string, std::variant<std::int64_t, double, std::string, Ints, Names>>;

/// The file's nodes as they are written.
class NodeWriter {
 public:
  NodeWriter() = default;
  NodeWriter(const NodeWriter&) = delete;
  NodeWriter& operator=(const NodeWriter&) = delete;
  virtual ~NodeWriter() = default;

  virtual Names add(std::string_view type, const Names& inputs, const Settings& settings, std::size_t outputs) = 0;
  virtual Name literal(const TensorData& data) = 0;
  /// i64 [1].
  virtual Name open_size(const Polynomial& size) = 0;
  /// What has been written for a value of the traces.
  virtual const Name& name_of(std::size_t value) const = 0;
};

/// One node of the traces, and the means to write it.
class TracedNode {
 public:
  TracedNode(const Traces& traces, std::size_t index, NodeWriter& writer)
      : traces_(traces), index_(index), writer_(writer) {}

  const Traces& traces() const { return traces_; }
  /// The node and the graph of the first trace.
  const graph::Graph& graph() const { return traces_.graphs[0]; }
  const graph::Graph::Node& node() const { return graph().nodes()[index_]; }
  template <class O>
  const O* as() const {
    return node().op.as<O>();
  }
  /// The op in each trace.
  template <class O>
  std::vector<O> all() const {
    std::vector<O> ops;
    ops.reserve(traces_.graphs.size());
    for (const graph::Graph& each : traces_.graphs) ops.push_back(*each.nodes()[index_].op.as<O>());
    return ops;
  }
  bool has_fixed_attributes() const;
  /// Another node of the traces: the one that makes operand `operand`, if it is no input.
  std::optional<TracedNode> producer(std::size_t operand) const;

  std::size_t size() const { return node().inputs.size(); }
  const Name& operator[](std::size_t operand) const { return writer_.name_of(node().inputs[operand]); }
  Names operands() const;
  const TensorMeta& meta(std::size_t operand) const { return graph().values()[node().inputs[operand]].meta; }
  const TensorMeta& result() const { return graph().values()[node().outputs[0]].meta; }
  /// An operand's size along `dim` in each trace.
  Ints sizes(std::size_t operand, std::int64_t dim) const;
  /// That size, for writing it into the file. Throws if it is open.
  std::int64_t fixed_size(std::size_t operand, std::int64_t dim) const;
  /// Whether the first operand's sizes from `axis` on are the same in all traces.
  bool has_fixed_sizes_from(std::size_t axis) const;

  Name add(std::string_view type, const Names& inputs, const Settings& settings = {}) const {
    return writer_.add(type, inputs, settings, 1)[0];
  }
  Names add_with_outputs(std::string_view type, const Names& inputs, const Settings& settings,
                         std::size_t outputs) const {
    return writer_.add(type, inputs, settings, outputs);
  }
  Name literal(const TensorData& data) const { return writer_.literal(data); }
  Name integers(const Ints& values) const { return literal(TensorData::from(values, {std::ssize(values)})); }
  /// A scalar of the result's dtype.
  Name number(Scalar value) const { return literal(TensorData::full({}, value, result().dtype)); }
  Name converted(const Name& x, DType dtype) const { return add("Cast", {x}, {{"to", ElementType::of(dtype).number}}); }
  /// The size of `x` along `dim` when the model runs, as i64 [1].
  Name size_of(const Name& x, std::int64_t dim) const { return add("Gather", {add("Shape", {x}), integers({dim})}); }
  /// From i64 [1] each.
  Name range(const Name& start, const Name& stop, const Name& step) const;

  /// The number that has these values in the traces, as i64 [1].
  Name fitted(const Ints& values) const;
  /// The result's shape as i64 [rank]. With `may_infer`, one size that fits no polynomial may be -1.
  Name result_shape(bool may_infer = false) const;

 private:
  const Traces& traces_;
  std::size_t index_;
  NodeWriter& writer_;
};

///@{
/// Each writes the node if its op is of that family, and returns the names of the results that it has.
std::optional<Names> write_sized_op(const TracedNode& node);
std::optional<Names> write_tensor_op(const TracedNode& node);
std::optional<Names> write_layer(const TracedNode& node);
std::optional<Names> write_sequence_op(const TracedNode& node);
///@}

inline Ints as_list(const Dims& dims) { return {dims.begin(), dims.end()}; }

}  // namespace kiln::detail::onnx
