#pragma once

#include "file_nodes.hpp"

namespace kiln::detail::onnx {

/// One node of the graph that is exported, and the means to write it. The graph is still being recorded, so a size that
/// is read as a plain number is fixed, and the export is then refused.
class CapturedNode {
 public:
  /// `names` has what has been written for the graph's values.
  CapturedNode(const graph::Graph& graph, std::size_t index, FileNodes& file, const std::map<std::size_t, Name>& names)
      : graph_(graph), index_(index), file_(file), names_(names) {}

  const graph::Graph& graph() const { return graph_; }
  const graph::Graph::Node& node() const { return graph_.nodes()[index_]; }
  template <class O>
  const O* as() const {
    return node().op.as<O>();
  }
  /// The node that makes operand `operand`, if it is no input.
  std::optional<CapturedNode> producer(std::size_t operand) const;

  std::size_t size() const { return node().inputs.size(); }
  const Name& operator[](std::size_t operand) const;
  Names operands() const;
  const TensorMeta& meta(std::size_t operand) const { return graph_.values()[node().inputs[operand]].meta; }
  const TensorMeta& result() const { return graph_.values()[node().outputs[0]].meta; }
  /// Whether the first operand's sizes from `axis` on are plain numbers.
  bool has_fixed_sizes_from(std::size_t axis) const { return !meta(0).shape.from(axis).dims().is_open(); }

  Name add(std::string_view type, const Names& inputs, const Settings& settings = {}) const {
    return file_.add(type, inputs, settings)[0];
  }
  Names add_with_outputs(std::string_view type, const Names& inputs, const Settings& settings,
                         std::size_t outputs) const {
    return file_.add(type, inputs, settings, outputs);
  }
  Name literal(const TensorData& data) const { return file_.literal(data); }
  Name integers(const Ints& values) const { return literal(TensorData::from(values, {std::ssize(values)})); }
  /// As i64 [count]. They may be open.
  Name sizes(const Dims& list) const;
  /// A scalar of the result's dtype. It may be an open size.
  Name number(Scalar value) const;
  Name converted(const Name& x, DType dtype) const { return file_.converted(x, dtype); }
  Name range(SymInt start, SymInt stop, std::int64_t step = 1) const;

 private:
  Name scalar_size(SymInt size) const;

  const graph::Graph& graph_;
  std::size_t index_;
  FileNodes& file_;
  const std::map<std::size_t, Name>& names_;
};

///@{
/// Each writes the node if ONNX has operators for it, and returns the names of the results that those give.
std::optional<Names> write_sized_op(const CapturedNode& node);
std::optional<Names> write_tensor_op(const CapturedNode& node);
std::optional<Names> write_layer(const CapturedNode& node);
std::optional<Names> write_sequence_op(const CapturedNode& node);
///@}

inline Ints as_list(const Dims& dims) { return {dims.begin(), dims.end()}; }

}  // namespace kiln::detail::onnx
