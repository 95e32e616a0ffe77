#include "compiler.hpp"
#include "kiln/onnx/model.hpp"

namespace kiln::detail::onnx {
namespace {

std::int64_t integer_attribute(const proto::NodeProto& node, std::string_view name) {
  const auto found = std::ranges::find(node.attribute(), name, &proto::AttributeProto::name);
  return found != node.attribute().end() ? found->i() : 0;
}

/// How `node` would have its input number `input` quantized.
nn::Usage usage_in(const proto::NodeProto& node, int input) {
  const std::string& type = node.op_type();
  if (!node.domain().empty()) return nn::Usage::general;
  if (type == "Gather" && input == 0 && integer_attribute(node, "axis") == 0) return nn::Usage::int8_rows;
  if (input != 1 || (type != "MatMul" && type != "Gemm")) return nn::Usage::general;
  return integer_attribute(node, "transB") != 0 ? nn::Usage::int8_rows : nn::Usage::int8_columns;
}

}  // namespace

NamedUsages quantizable_weights_of(const kiln::onnx::Graph& graph) {
  const proto::GraphProto& source = source_of(graph).graph();
  NamedUsages usages;
  for (const proto::NodeProto& node : source.node()) {
    // A tied embedding reaches the last product transposed.
    for (int i = 0; i < node.input_size() && node.op_type() != "Transpose"; ++i) {
      const auto [entry, is_new] = usages.emplace(node.input(i), usage_in(node, i));
      if (entry->second != usage_in(node, i)) entry->second = nn::Usage::general;
    }
  }
  NamedUsages weights;
  for (const proto::TensorProto& tensor : source.initializer()) {
    const auto found = usages.find(tensor.name());
    if (found != usages.end() && is_quantized(found->second) && tensor.dims_size() == 2 &&
        tensor.data_type() == proto::TensorProto::FLOAT)
      weights.insert(*found);
  }
  return weights;
}

}  // namespace kiln::detail::onnx
