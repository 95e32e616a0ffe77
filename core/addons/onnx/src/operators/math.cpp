// Elementwise functions of one input. Those that Kiln has no op for are written in the ones it has.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

Array arc_tangent(const Array& x) {
  const Array is_large = abs(x) > 1;
  Array t = where(is_large, x.scalar(-1) / where(is_large, x, 1), x);
  // Each turn halves the angle, so that a short series reaches the precision of f64.
  constexpr int halvings = 3;
  for (int i = 0; i < halvings; ++i) t = t / (sqrt(t * t + 1) + 1);
  const Array square = t * t;
  Array series = t.scalar(0);
  for (int odd = 15; odd > 0; odd -= 2) series = 1.0 / odd - square * series;
  const Array angle = t * series * (1 << halvings);
  return where(is_large, angle + sign(x) * (std::numbers::pi / 2), angle);
}

Array arc_sine(const Array& x) { return arc_tangent(x / (sqrt((1 - x) * (x + 1)) + 1)) * 2; }
Array arc_cosine(const Array& x) { return arc_tangent(sqrt((1 - x) / (x + 1))) * 2; }

Array area_sine(const Array& x) {
  const Array side = where(x < 0, -1, x.scalar(1));
  const Array size = x * side;
  // Its square would overflow.
  const Array is_huge = size > 1e9;
  const Array small = where(is_huge, 0, size);
  return side * where(is_huge, log(where(is_huge, size, 1)) + std::numbers::ln2,
                      log1p(small + small * small / (sqrt(small * small + 1) + 1)));
}

Array area_cosine(const Array& x) { return area_sine(sqrt((x - 1) / 2)) * 2; }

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
  const auto add = [&](const char* name, Array (*function)(const Array&)) {
    table[name] = one([function](Call& node) { return function(node[0].widened()); });
  };
  add("Reciprocal", [](const Array& x) { return x.scalar(1) / x; });
  add("Atan", arc_tangent);
  add("Asin", arc_sine);
  add("Acos", arc_cosine);
  add("Sinh", [](const Array& x) { return (unary(expm1, x) - unary(expm1, -x)) / 2; });
  add("Cosh", [](const Array& x) { return (unary(exp, x) + unary(exp, -x)) / 2; });
  add("Asinh", area_sine);
  add("Acosh", area_cosine);
  add("Atanh", [](const Array& x) { return (unary(log1p, x) - unary(log1p, -x)) / 2; });
  table["IsNaN"] = one([](Call& node) { return run(op::Compare{CompareKind::ne}, node[0], node[0]); });
  table["IsInf"] = one(is_infinite);
}

}  // namespace kiln::detail::onnx
