// Elementwise operators of several inputs, and casts.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

/// Rounds toward zero, as C++ does.
Array integer_quotient(const Array& a, const Array& b) {
  const Array down = binary(BinaryKind::floor_divide, a, b);
  // 1 where there is a remainder. Comparing that with 0 would make a plan take only sizes with a like remainder.
  const Array rest = binary(BinaryKind::remainder, a, b);
  const Array magnitude = binary(BinaryKind::maximum, rest, rest.scalar(0) - rest);
  return where(down < 0, down + binary(BinaryKind::minimum, magnitude, rest.scalar(1)), down);
}

Array modulo(Call& node) {
  const Array& a = node[0];
  const Array& b = node[1];
  if (node.integer("fmod") == 0) return binary(BinaryKind::remainder, a, b);
  if (!is_float(a.dtype())) return a - integer_quotient(a, b) * b;
  return run(op::SpecialBinary{SpecialBinaryKind::fmod}, a, b);
}

Array on_integers(const Array& a, const Array& b,
                  const std::function<std::uint64_t(std::uint64_t, std::uint64_t)>& function) {
  require(is_integer(a.dtype()) && is_integer(b.dtype()), "it takes integers, not {} and {}", a.dtype(), b.dtype());
  const Shape shape = op::Binary{}.infer(a.meta(), b.meta().with(a.dtype())).shape;
  Ints values = ints_of(a.expand(shape));
  const Ints others = ints_of(b.expand(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<std::int64_t>(function(values[i], others[i]));
  return ElementType::of(a).wrapping(list(values).reshape(shape));
}

std::uint64_t integer_power(std::uint64_t base, std::uint64_t exponent) {
  if (static_cast<std::int64_t>(exponent) < 0 && base != 1 && base != UINT64_MAX) return 0;
  std::uint64_t result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 == 1 ? base : 1;
  return result;
}

Array power(Call& node) {
  if (is_integer(node[0].dtype()) && is_integer(node[1].dtype())) return on_integers(node[0], node[1], integer_power);
  const Array base = as_floats(node[0]);
  return ElementType::of(node[0]).wrapping(pow(base, node[1].cast(base.dtype())));
}

Array folded(const Call& node, BinaryKind kind) {
  Array result = node[0];
  for (std::size_t i = 1; i < node.size(); ++i) result = binary(kind, std::move(result), node[i]);
  return result;
}

Array clip(Call& node) {
  Array x = node.take(0);
  // As in PyTorch, a value at a bound keeps its gradient.
  for (const std::size_t side : {1, 2}) {
    const std::string_view name = side == 1 ? "min" : "max";
    if (!node.has(side) && !node.has_attribute(name)) continue;
    const Array bound = node.has(side) ? node[side].reshape({}) : x.scalar(node.real(name));
    x = where(side == 1 ? x < bound : bound < x, bound, x);
  }
  return x;
}

Array bit_cast(Call& node) {
  const ElementType& from = ElementType::of(node[0]);
  const ElementType& to = ElementType::numbered(node.integer("to"));
  require(from.bits == to.bits, "{} and {} differ in width", type_name(from.number), type_name(to.number));
  if (!is_float(from.held_in) && !is_float(to.held_in)) return to.wrapping(node[0]);
  require(!from.is_narrow() && !to.is_narrow(), "Kiln does not implement it from {} to {}", type_name(from.number),
          type_name(to.number));
  return constant(AnyBackend::read(node[0]).reinterpret(node[0].shape(), to.held_in));
}

}  // namespace

void add_arithmetic(KernelTable& table) {
  for (const auto& [name, kind] : {std::pair("Add", BinaryKind::add),
                                   {"Sub", BinaryKind::sub},
                                   {"Mul", BinaryKind::mul},
                                   {"And", BinaryKind::logical_and},
                                   {"Or", BinaryKind::logical_or}}) {
    table[name] = one([kind](Call& node) {
      const ElementType& type = ElementType::of(node[0]);
      return type.wrapping(binary(kind, node.take(0), node.take(1)));
    });
  }
  for (const auto& [name, kind] : {std::pair("Equal", CompareKind::eq),
                                   {"Xor", CompareKind::ne},
                                   {"Less", CompareKind::lt},
                                   {"LessOrEqual", CompareKind::le},
                                   {"Greater", CompareKind::gt},
                                   {"GreaterOrEqual", CompareKind::ge}})
    table[name] = one([kind](Call& node) { return run(op::Compare{kind}, node[0], node[1]); });
  for (const auto& [name, kind] :
       {std::pair("Sum", BinaryKind::add), {"Max", BinaryKind::maximum}, {"Min", BinaryKind::minimum}})
    table[name] = one([kind](Call& node) { return folded(node, kind); });
  table["Mean"] = one([](Call& node) { return folded(node, BinaryKind::add) / node.size(); });
  table["Div"] = one([](Call& node) {
    return is_float(node[0].dtype()) ? node.take(0) / node.take(1)
                                     : ElementType::of(node[0]).wrapping(integer_quotient(node[0], node[1]));
  });
  table["Mod"] = one(modulo);
  table["Pow"] = one(power);
  table["Clip"] = one(clip);
  table["Where"] = one([](Call& node) { return where(node[0], node[1], node[2]); });

  table["BitwiseAnd"] = one([](Call& node) { return on_integers(node[0], node[1], std::bit_and()); });
  table["BitwiseOr"] = one([](Call& node) { return on_integers(node[0], node[1], std::bit_or()); });
  table["BitwiseXor"] = one([](Call& node) { return on_integers(node[0], node[1], std::bit_xor()); });
  table["BitwiseNot"] = one([](Call& node) { return on_integers(node[0], list({-1}).reshape({}), std::bit_xor()); });
  table["BitShift"] = one([](Call& node) {
    const bool is_left = choice(node, "direction", {"LEFT", "RIGHT"}) == 0;
    return on_integers(node[0], node[1], [&](std::uint64_t a, std::uint64_t b) {
      return b >= 64 ? 0 : is_left ? a << b : a >> b;
    });
  });

  table["Cast"] = one([](Call& node) { return ElementType::numbered(node.integer("to")).wrapping(node[0]); });
  table["CastLike"] = one([](Call& node) { return ElementType::of(node[1]).wrapping(node[0]); });
  table["BitCast"] = one(bit_cast);
}

}  // namespace kiln::detail::onnx
