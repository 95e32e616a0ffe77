// Elementwise functions of one input.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

Array is_infinite(Call& node) {
  Array found = zeros(node[0].shape(), DType::boolean);
  if (node.integer("detect_positive") != 0) found = node[0] == infinity;
  return node.integer("detect_negative") != 0 ? binary(BinaryKind::logical_or, found, node[0] == -infinity) : found;
}

}  // namespace

void add_math(KernelTable& table) {
  using enum UnaryKind;
  for (const auto& [name, kind] : {std::pair("Not", logical_not),
                                   {"Neg", neg},
                                   {"Abs", abs},
                                   {"Sign", sign},
                                   {"Exp", exp},
                                   {"Log", log},
                                   {"Sqrt", sqrt},
                                   {"Sin", sin},
                                   {"Cos", cos},
                                   {"Tan", tan},
                                   {"Tanh", tanh},
                                   {"Sigmoid", sigmoid},
                                   {"Erf", erf},
                                   {"Floor", floor},
                                   {"Ceil", ceil},
                                   {"Round", round}}) {
    table[name] = one([kind](Call& node) {
      const ElementType& type = ElementType::of(node[0]);
      return type.wrapping(unary(kind, node.take(0)));
    });
  }
  for (const auto& [name, kind] : {std::pair("Asin", SpecialKind::asin),
                                   {"Acos", SpecialKind::acos},
                                   {"Atan", SpecialKind::atan},
                                   {"Sinh", SpecialKind::sinh},
                                   {"Cosh", SpecialKind::cosh},
                                   {"Asinh", SpecialKind::asinh},
                                   {"Acosh", SpecialKind::acosh},
                                   {"Atanh", SpecialKind::atanh}})
    table[name] = one([kind](Call& node) { return run(op::Special{kind}, node.take(0)); });
  table["Reciprocal"] = one([](Call& node) { return 1 / node[0].widened(); });
  table["IsNaN"] = one([](Call& node) { return run(op::Compare{CompareKind::ne}, node[0], node[0]); });
  table["IsInf"] = one(is_infinite);
}

}  // namespace kiln::detail::onnx
