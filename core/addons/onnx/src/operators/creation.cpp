// Operators that make a tensor from attributes and shapes.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

Array from_attribute(Call& node) {
  if (node.has_attribute("value_int")) return list({node.integer("value_int")}).reshape({});
  if (node.has_attribute("value_ints")) return list(node.integers("value_ints"));
  if (node.has_attribute("value_float")) return Array::full({}, node.real("value_float"));
  if (node.has_attribute("value_floats")) return factors(node.reals("value_floats"), zeros({}, DType::f32));
  require(node.has_attribute("value"), "Kiln does not implement constants of strings");
  return node.tensor("value");
}

Array filled_shape(Call& node) {
  const Array value = node.has_attribute("value") ? node.tensor("value") : zeros({}, DType::f32);
  const Scalar number = is_float(value.dtype()) ? Scalar(real_of(value)) : Scalar(int_of(value));
  return ElementType::of(value).holding(Array::full({Dims(sizes_in(node[0])), value.dtype()}, number));
}

Array evenly_spaced(Call& node) {
  require(real_of(node[2]) != 0, "its delta is 0");
  if (!is_float(node[0].dtype()))
    return whole_numbers({sizes_in(node[0].reshape({}))[0], sizes_in(node[1].reshape({}))[0], int_of(node[2])});
  const double count = std::ceil((real_of(node[1]) - real_of(node[0])) / real_of(node[2]));
  const Array start = node[0].widened().reshape({});
  return counting(table_size(std::max(count, 0.0))).cast(start.dtype()) * node[2].widened().reshape({}) + start;
}

const ElementType& wanted_type(const Call& node) {
  return node.has_attribute("dtype") ? ElementType::numbered(node.integer("dtype")) : ElementType::of(node[0]);
}

/// Column minus row, for each element of a matrix with the last two sizes of `x`.
Array diagonal_numbers(const Array& x) {
  return counting(x.shape().sym_size(-1)) - counting(x.shape().sym_size(-2)).unsqueeze(1);
}

Array triangle(Call& node) {
  const SymInt first = node.has(1) ? sizes_in(node[1].reshape({}))[0] : SymInt(0);
  const Array diagonals = diagonal_numbers(node[0]);
  return where(node.integer("upper") != 0 ? diagonals < first : diagonals > first, 0, node[0]);
}

Array one_hot_values(Call& node) {
  const std::int64_t depth = int_of(node[1]);
  Array labels = node[0].cast(DType::i64);
  if (node.opset() >= 11) labels = where(labels < 0, labels + depth, labels);
  const std::size_t rank = labels.rank() + 1;
  const Array is_hot = labels.unsqueeze(-1) == counting(depth);
  const std::size_t axis = Shape(Dims::filled(rank, 1)).axis(node.integer("axis"));
  return where(movedim(is_hot, -1, static_cast<std::int64_t>(axis)), select(node[2], 0, 1), select(node[2], 0, 0));
}

Array drawn(const Call& node, Distribution distribution) {
  const bool is_normal = distribution == Distribution::normal;
  return run(op::Random{.distribution = distribution,
                        .a = node.real(is_normal ? "mean" : "low"),
                        .b = node.real(is_normal ? "scale" : "high"),
                        .seed = node.seed(),
                        .shape = node.has(0) ? node[0].shape() : Shape(Dims(node.integers("shape"))),
                        .dtype = wanted_type(node).held_in});
}

Array drawn_like(const Call& node, const Shape& shape) {
  return run(op::Random{.seed = node.seed(), .shape = shape, .dtype = DType::f64});
}

Array multinomial_draws(Call& node) {
  const Array bounds = run(op::Cumsum{1}, run(op::Softmax{}, node[0].cast(DType::f64)));
  const Array draws = drawn_like(node, {bounds.size(0), node.integer("sample_size"), 1});
  return wanted_type(node).holding(
      run(op::Compare{CompareKind::le}, bounds.slice(1, 0, -1).unsqueeze(1), draws).sum({2}));
}

}  // namespace

void add_creation(KernelTable& table) {
  table["Constant"] = one(from_attribute);
  table["ConstantOfShape"] = one(filled_shape);
  table["Range"] = one(evenly_spaced);
  table["EyeLike"] =
      one([](Call& node) { return wanted_type(node).holding(diagonal_numbers(node[0]) == node.integer("k")); });
  table["Trilu"] = one(triangle);
  table["OneHot"] = one(one_hot_values);
  table["RandomUniform"] = table["RandomUniformLike"] =
      one([](Call& node) { return drawn(node, Distribution::uniform); });
  table["RandomNormal"] = table["RandomNormalLike"] = one([](Call& node) { return drawn(node, Distribution::normal); });
  table["Bernoulli"] = one([](Call& node) {
    return wanted_type(node).holding(drawn_like(node, node[0].shape()) < node[0].cast(DType::f64));
  });
  table["Multinomial"] = one(multinomial_draws);
}

}  // namespace kiln::detail::onnx
