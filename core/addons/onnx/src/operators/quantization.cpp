// Quantized operators. Their integers are multiplied as floats, in pieces that keep every sum exact.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

/// A scale or a zero point, which is one number, a list along `axis` or blocks along it, as it broadcasts to `x`.
Array spread(const Array& given, const Array& x, std::int64_t dim, std::int64_t block = 0) {
  if (given.shape().numel() == 1) return given.reshape({});
  const std::size_t axis = x.shape().axis(dim);
  if (block <= 0) return given.reshape({x.size(dim)}).per_channel(x.rank() - axis + 1);
  const Array places = counting(x.size(dim));
  return given.index_select(dim, binary(BinaryKind::floor_divide, places, places.scalar(block)));
}

Array quantized(const Array& scaled, const Array& zero_point, const ElementType& type) {
  require(is_integer(type.held_in), "Kiln does not implement quantizing to {}", type_name(type.number));
  const Array steps = unary(UnaryKind::round, scaled).widened();
  return type.holding(clamped(steps + zero_point.cast(steps.dtype()), type.lowest(), type.highest()));
}

Array quantize_linear(Call& node) {
  const auto setting = [&](std::size_t i) {
    return spread(node[i], node[0], node.integer("axis"), node.integer("block_size"));
  };
  const std::int64_t named = node.integer("output_dtype");
  const ElementType& type = node.has(2)  ? ElementType::of(node[2])
                            : named != 0 ? ElementType::numbered(named)
                                         : ElementType::of(DType::u8);
  const std::int64_t precision = node.integer("precision");
  const DType dtype = precision != 0              ? ElementType::numbered(precision).held_in
                      : is_float(node[1].dtype()) ? node[1].dtype()
                                                  : DType::f64;
  return quantized(node[0].cast(dtype) / setting(1).cast(dtype), node.has(2) ? setting(2) : zeros({}, dtype), type);
}

Array dequantize_linear(Call& node) {
  const auto setting = [&](std::size_t i) {
    return spread(node[i], node[0], node.integer("axis"), node.integer("block_size"));
  };
  const Array steps = node.has(2) ? node[0].cast(DType::i32) - setting(2).cast(DType::i32) : node[0];
  const std::int64_t named = node.integer("output_dtype");
  return (steps.cast(DType::f32) * setting(1).cast(DType::f32))
      .cast(named != 0 ? ElementType::numbered(named).held_in : node[1].dtype());
}

Arrays quantize_dynamically(Call& node) {
  const Array& x = node[0];
  const Array low = binary(BinaryKind::minimum, run(op::Reduce{ReduceKind::min}, x), x.scalar(0));
  const Array range = at_least(x.max(), 0) - low;
  const Array scale = where(range == 0, 1, range / 255);
  const ElementType& type = ElementType::of(DType::u8);
  const Array zero_point = quantized(-low / scale, x.scalar(0), type);
  return {quantized(x / scale, zero_point, type), scale, zero_point};
}

/// Input `i` less the zero point that is input `zero_point`, along `dim`.
Array centred(const Call& node, std::size_t i, std::size_t zero_point, std::int64_t dim, DType dtype) {
  require(is_integer(node[i].dtype()) && ElementType::of(node[i]).bits <= 8, "it takes 8-bit integers, not {}",
          type_name(ElementType::of(node[i]).number));
  if (!node.has(zero_point)) return node[i].cast(dtype);
  return node[i].cast(dtype) -
         (node[zero_point].rank() > 1 ? node[zero_point] : spread(node[zero_point], node[i], dim)).cast(dtype);
}

/// The product of inputs `a` and `b`, each with its zero point `offset` inputs later, as i32.
Array integer_product(const Call& node, std::size_t a, std::size_t b, std::size_t offset) {
  // 256 products of numbers up to 255 stay below 2^24.
  constexpr std::int64_t piece = 256;
  const Array left = centred(node, a, a + offset, -2, DType::f32);
  const Array right = centred(node, b, b + offset, -1, DType::f32);
  Array sum = zeros(op::Matmul::infer(left.meta(), right.meta()).shape, DType::i32);
  for (std::int64_t first = 0; first < left.size(-1); first += piece)
    sum = std::move(sum) +
          product(left.slice(-1, first, first + piece), right.slice(right.rank() > 1 ? -2 : 0, first, first + piece))
              .cast(DType::i32);
  return sum;
}

/// The same for a conv. In f64 it is direct, and exact.
Array integer_conv(const Call& node, std::size_t x, std::size_t weight, std::size_t offset) {
  return convolved(node, centred(node, x, x + offset, 1, DType::f64),
                   centred(node, weight, weight + offset, 0, DType::f64), std::nullopt)
      .cast(DType::i32);
}

/// The result of QLinearMatMul or QLinearConv, whose scales go along the axes `first` and `second` of `sums`.
Array requantized(const Call& node, const Array& sums, std::int64_t first, std::int64_t second) {
  const auto scale = [&](std::size_t i, std::int64_t dim) {
    return (node[i].rank() > 1 ? node[i] : spread(node[i], sums, dim)).cast(DType::f32);
  };
  return quantized(sums.cast(DType::f32) * (scale(1, first) * scale(4, second) / scale(6, first)),
                   spread(node[7], sums, first), ElementType::of(node[7]));
}

}  // namespace

void add_quantization(KernelTable& table) {
  table["QuantizeLinear"] = one(quantize_linear);
  table["DequantizeLinear"] = one(dequantize_linear);
  table["DynamicQuantizeLinear"] = quantize_dynamically;
  table["MatMulInteger"] = one([](Call& node) { return integer_product(node, 0, 1, 2); });
  table["ConvInteger"] = one([](Call& node) { return integer_conv(node, 0, 1, 2); });
  table["QLinearMatMul"] = one([](Call& node) { return requantized(node, integer_product(node, 0, 3, 2), -2, -1); });
  table["QLinearConv"] = one([](Call& node) {
    const Array sums = integer_conv(node, 0, 3, 2);
    return requantized(node, node.has(8) ? sums + node[8].per_channel(sums.rank()) : sums, 1, 1);
  });
}

}  // namespace kiln::detail::onnx
