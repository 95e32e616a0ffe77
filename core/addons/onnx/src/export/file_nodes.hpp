#pragma once

#include <variant>

#include "array.hpp"
#include "kiln/graph/graph.hpp"

namespace ONNX_NAMESPACE {
class GraphProto;
}

namespace kiln::detail::onnx {

/// The name of a value in the file.
using Name = std::string;
using Names = std::vector<Name>;
using Settings = std::map<std::string, std::variant<std::int64_t, double, std::string, Ints, Names>>;

/// The nodes of a file that is being written.
class FileNodes {
 public:
  /// `source` is the graph that they come from, and `inputs` are the file's.
  FileNodes(::ONNX_NAMESPACE::GraphProto& file, const graph::Graph& source, std::span<const graph::Input> inputs);
  FileNodes(const FileNodes&) = delete;
  FileNodes& operator=(const FileNodes&) = delete;
  ~FileNodes() = default;

  Names add(std::string_view type, const Names& inputs, const Settings& settings = {}, std::size_t outputs = 1);
  Name literal(const TensorData& data);
  Name converted(const Name& x, DType dtype) { return add("Cast", {x}, {{"to", ElementType::of(dtype).number}})[0]; }
  /// As i64 [1], computed from the inputs' shapes if it is open.
  Name size(SymInt size);

  /// Removes those that no output needs, such as the product before a recurrence, which ONNX's operator does itself.
  void drop_unused();
  /// Makes a runtime stop where the source's conditions do not hold, at a node that is named after the condition.
  void guard_inputs();

 private:
  Name fresh_name(std::string_view type);
  Name integer(std::int64_t value) { return literal(TensorData::from(Ints{value}, {1})); }
  Name axis_size(const Name& x, std::size_t axis);
  Name input_size(const std::string& name);
  Name combined(SizeOp op, const Name& a, const Name& b);
  /// 0 as i64 [1], or an error at a node that says what is `needed`.
  Name guard(const Name& a, Relation relation, const Name& b, const std::string& needed);
  /// One for each condition, and for each further axis that has the same open size as another.
  Names guards();
  Name plus_zero(const Name& x, DType dtype, const Name& zero);
  /// Without one, a runtime need not compute the guarded inputs.
  bool has_output_of_input_values() const;
  void make_output_need(const Name& zero);

  ::ONNX_NAMESPACE::GraphProto& file_;
  const OpenSizes& sizes_;
  std::span<const graph::Input> inputs_;
  std::set<Name> taken_;
  std::map<std::string, Name> literals_;
  SizeEvaluator<Name> formulas_;
};

}  // namespace kiln::detail::onnx
