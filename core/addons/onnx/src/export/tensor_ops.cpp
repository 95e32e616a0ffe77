// Elementwise ops, reductions, views and products.

#include <numbers>

#include "captured_node.hpp"

namespace kiln::detail::onnx {
namespace {

/// The ops that are one of ONNX's under another name, with the same operands and no attributes.
std::optional<std::string_view> same_operator(std::string_view name) {
  static const std::map<std::string_view, std::string_view> types{
      {"logical_not", "Not"},   {"neg", "Neg"},
      {"abs", "Abs"},           {"sign", "Sign"},
      {"exp", "Exp"},           {"log", "Log"},
      {"sqrt", "Sqrt"},         {"sin", "Sin"},
      {"cos", "Cos"},           {"tan", "Tan"},
      {"tanh", "Tanh"},         {"sigmoid", "Sigmoid"},
      {"erf", "Erf"},           {"floor", "Floor"},
      {"ceil", "Ceil"},         {"round", "Round"},
      {"add", "Add"},           {"sub", "Sub"},
      {"mul", "Mul"},           {"div", "Div"},
      {"pow", "Pow"},           {"maximum", "Max"},
      {"minimum", "Min"},       {"remainder", "Mod"},
      {"logical_and", "And"},   {"logical_or", "Or"},
      {"eq", "Equal"},          {"lt", "Less"},
      {"le", "LessOrEqual"},    {"gt", "Greater"},
      {"ge", "GreaterOrEqual"}, {"where", "Where"},
      {"matmul", "MatMul"},     {"matrix_product", "MatMul"},
      {"relu", "Relu"},         {"softplus", "Softplus"},
      {"detach", "Identity"},   {"to_device", "Identity"},
      {"asin", "Asin"},         {"acos", "Acos"},
      {"atan", "Atan"},         {"sinh", "Sinh"},
      {"cosh", "Cosh"},         {"asinh", "Asinh"},
      {"acosh", "Acosh"},       {"atanh", "Atanh"}};
  const auto found = types.find(name);
  return found != types.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Name> elementwise_formula(const CapturedNode& node) {
  const std::string_view name = node.node().op.name();
  if (const std::optional<std::string_view> type = same_operator(name)) return node.add(*type, node.operands());
  if (name == "ne") return node.add("Not", {node.add("Equal", node.operands())});
  if (name == "fmod") return node.add("Mod", node.operands(), {{"fmod", 1}});
  if (name == "rsqrt") return node.add("Reciprocal", {node.add("Sqrt", {node[0]})});
  // These two are written so that they keep their precision near 0.
  if (name == "expm1")
    return node.add("Mul", {node.add("Tanh", {node.add("Mul", {node[0], node.number(0.5)})}),
                            node.add("Add", {node.add("Exp", {node[0]}), node.number(1)})});
  if (name == "log1p") {
    const Name sum = node.add("Add", {node[0], node.number(1)});
    const Name error = node.add("Div", {node.add("Sub", {node.add("Sub", {sum, node.number(1)}), node[0]}), sum});
    return node.add("Sub",
                    {node.add("Log", {sum}), node.add("Where", {node.add("IsNaN", {error}), node.number(0), error})});
  }
  if (name == "floor_divide")
    return node.add("Div", {node.add("Sub", {node[0], node.add("Mod", node.operands())}), node[1]});
  if (name == "silu") return node.add("Mul", {node[0], node.add("Sigmoid", {node[0]})});
  if (name == "gelu") {
    const Name erf = node.add("Erf", {node.add("Div", {node[0], node.number(std::numbers::sqrt2)})});
    return node.add("Mul", {node.add("Mul", {node[0], node.add("Add", {erf, node.number(1)})}), node.number(0.5)});
  }
  if (name == "gelu_tanh") {
    const Name factor =
        node.add("Add", {node.add("Mul", {node.add("Mul", {node[0], node[0]}), node.number(op::GeluTanh::cubic)}),
                         node.number(op::GeluTanh::linear)});
    return node.add("Mul", {node[0], node.add("Sigmoid", {node.add("Mul", {node[0], factor})})});
  }
  if (const auto* op = node.as<op::Hardtanh>())
    return node.add("Clip", {node[0], node.number(op->min_val), node.number(op->max_val)});
  if (const auto* op = node.as<op::Activation>())
    return node.add(op->kind == ActivationKind::elu ? "Elu" : "LeakyRelu", {node[0]}, {{"alpha", op->slope()}});
  if (const auto* op = node.as<op::AddScaled>())
    return node.add("Add", {node[0], node.add("Mul", {node[1], node.number(op->scale)})});
  if (const auto* op = node.as<op::FullLike>())
    return node.add("Expand", {node.number(op->value), node.add("Shape", {node[0]})});
  if (const auto* op = node.as<op::Cast>()) return node.converted(node[0], op->dtype);
  return std::nullopt;
}

/// The first operand in the result's dtype, as sums of integers and bools have it.
Name summands(const CapturedNode& node) {
  return node.meta(0).dtype == node.result().dtype ? node[0] : node.converted(node[0], node.result().dtype);
}

Name reduction_of(const CapturedNode& node, std::string_view type, const Name& x, const Dims& dims, bool keepdim) {
  return node.add(type, dims.empty() ? Names{x} : Names{x, node.integers(as_list(dims))}, {{"keepdims", int{keepdim}}});
}

Name variance_of(const CapturedNode& node, const op::Variance& op) {
  const Name deviation = node.add("Sub", {node[0], reduction_of(node, "ReduceMean", node[0], op.dims, true)});
  const Name sum = reduction_of(node, "ReduceSumSquare", deviation, op.dims, op.keepdim);
  const Name count =
      node.converted(node.add("Div", {node.add("Size", {node[0]}), node.add("Size", {sum})}), node.result().dtype);
  return node.add("Div",
                  {sum, node.add("Max", {node.add("Sub", {count, node.number(op.correction)}), node.number(0)})});
}

std::optional<Name> reduction_formula(const CapturedNode& node) {
  if (const auto* op = node.as<op::Reduce>()) {
    const std::string_view type = op->kind == ReduceKind::sum    ? "ReduceSum"
                                  : op->kind == ReduceKind::mean ? "ReduceMean"
                                  : op->kind == ReduceKind::max  ? "ReduceMax"
                                                                 : "ReduceMin";
    if (node.result().dtype != DType::boolean) return reduction_of(node, type, summands(node), op->dims, op->keepdim);
    return node.converted(reduction_of(node, type, node.converted(node[0], DType::i32), op->dims, op->keepdim),
                          DType::boolean);
  }
  if (const auto* op = node.as<op::Prod>())
    return reduction_of(node, "ReduceProd", summands(node), op->dims, op->keepdim);
  if (const auto* op = node.as<op::LogSumExp>())
    return reduction_of(node, "ReduceLogSumExp", node[0], op->dims, op->keepdim);
  if (const auto* op = node.as<op::Variance>()) return variance_of(node, *op);
  if (const auto* op = node.as<op::ArgReduce>())
    return node.add(op->kind == ArgKind::argmax ? "ArgMax" : "ArgMin", {node[0]},
                    {{"axis", op->dim}, {"keepdims", int{op->keepdim}}});
  if (const auto* op = node.as<op::Cumsum>())
    return node.add("CumSum", {summands(node), node.literal(TensorData::scalar(op->dim))});
  if (const auto* op = node.as<op::Softmax>())
    return node.add(op->kind == SoftmaxKind::softmax ? "Softmax" : "LogSoftmax", {node[0]}, {{"axis", op->dim}});
  return std::nullopt;
}

std::optional<Name> view_formula(const CapturedNode& node) {
  if (const auto* op = node.as<op::Squeeze>()) return node.add("Squeeze", {node[0], node.integers({op->dim})});
  if (const auto* op = node.as<op::Unsqueeze>()) return node.add("Unsqueeze", {node[0], node.integers({op->dim})});
  if (const auto* op = node.as<op::Permute>()) {
    Ints order;
    for (const std::int64_t dim : op->dims) order.push_back(static_cast<std::int64_t>(node.meta(0).shape.axis(dim)));
    return order.empty() ? node[0] : node.add("Transpose", {node[0]}, {{"perm", order}});
  }
  if (const auto* op = node.as<op::Concat>()) return node.add("Concat", node.operands(), {{"axis", op->dim}});
  if (const auto* op = node.as<op::Flip>())
    return node.add("Slice", {node[0], node.integers({-1}), node.integers({INT64_MIN}), node.integers({op->dim}),
                              node.integers({-1})});
  if (const auto* op = node.as<op::Gather>()) return node.add("GatherElements", node.operands(), {{"axis", op->dim}});
  if (const auto* op = node.as<op::IndexSelect>()) return node.add("Gather", node.operands(), {{"axis", op->dim}});
  if (const auto* op = node.as<op::ScatterAdd>())
    return node.add("ScatterElements", node.operands(), {{"axis", op->dim}, {"reduction", "add"}});
  return std::nullopt;
}

}  // namespace

std::optional<Names> write_tensor_op(const CapturedNode& node) {
  for (const auto formula : {elementwise_formula, reduction_formula, view_formula}) {
    if (const std::optional<Name> result = formula(node)) return Names{*result};
  }
  if (const auto* op = node.as<op::Sort>())
    return node.add_with_outputs("TopK", {node[0], node.sizes({node.meta(0).shape.sym_size(op->dim)})},
                                 {{"axis", op->dim}, {"largest", int{op->descending}}}, 2);
  return std::nullopt;
}

}  // namespace kiln::detail::onnx
