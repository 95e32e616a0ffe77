// Quantized operators. Their sums are exact, as the standard asks.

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

void require_bytes(const Array& x) {
  require(is_integer(x.dtype()) && ElementType::of(x).bits <= 8, "it takes 8-bit integers, not {}",
          type_name(ElementType::of(x).number));
}

/// Input `i` less the zero point that is input `zero_point`, along `dim`.
Array centred(const Call& node, std::size_t i, std::size_t zero_point, std::int64_t dim) {
  require_bytes(node[i]);
  if (!node.has(zero_point)) return node[i].cast(DType::f64);
  return node[i].cast(DType::f64) -
         (node[zero_point].rank() > 1 ? node[zero_point] : spread(node[zero_point], node[i], dim)).cast(DType::f64);
}

/// An input and its zero points [1] or [n], both shifted into u8 if they are signed.
struct Bytes {
  Bytes(const Call& node, std::size_t i, std::size_t zero_point) {
    require_bytes(node[i]);
    const auto shifted = [&](const Array& x) {
      return ElementType::of(node[i]).is_signed ? (x.cast(DType::i32) + int8_offset).cast(DType::u8)
                                                : x.cast(DType::u8);
    };
    const std::optional<TensorData>& stored = node[i].state->as_bytes;
    values = stored ? constant(*stored) : shifted(node[i]);
    zero = shifted(node.has(zero_point) ? node[zero_point] : zeros({}, node[i].dtype()));
    zero = zero.reshape({zero.shape().numel()});
  }

  Array values;
  Array zero;
};

Array byte_product(const Array& rows, const Array& row_zeros, const Array& columns, const Array& column_zeros) {
  return run(op::IntegerProduct{}, rows, row_zeros.expand({rows.size(0)}), columns,
             column_zeros.expand({columns.size(1)}));
}

/// The product of inputs `a` and `b`, each with its zero point `offset` inputs later, as i32.
Array integer_product(const Call& node, std::size_t a, std::size_t b, std::size_t offset) {
  const auto is_plain = [&](std::size_t zero_point, bool may_vary) {
    return !node.has(zero_point) || node[zero_point].shape().numel() == 1 || (may_vary && node[zero_point].rank() == 1);
  };
  if (node[a].rank() == 0 || node[b].rank() != 2 || !is_plain(a + offset, node[a].rank() == 2) ||
      !is_plain(b + offset, true))
    return product(centred(node, a, a + offset, -2), centred(node, b, b + offset, -1)).cast(DType::i32);
  const Bytes left(node, a, a + offset);
  const Bytes right(node, b, b + offset);
  return byte_product(left.values.as_rows(), left.zero, right.values, right.zero)
      .reshape(node[a].shape().with(node[a].rank() - 1, node[b].size(1)));
}

/// The same for a conv, as a product with the input's windows. One in groups runs in f64, which is exact too.
Array integer_conv(const Call& node, std::size_t x, std::size_t weight, std::size_t offset) {
  const ConvGeometry conv = geometry_of(node, node[x], node[weight]);
  if (conv.groups > 1 || conv.batch == 0 || (node.has(x + offset) && node[x + offset].shape().numel() != 1)) {
    return convolved(node, centred(node, x, x + offset, 1), centred(node, weight, weight + offset, 0), std::nullopt)
        .cast(DType::i32);
  }
  const Bytes input(node, x, x + offset);
  const Bytes filters(node, weight, weight + offset);
  const Array pixels = input.values.flatten(2).transpose(1, 2);
  const Array padding = input.zero.expand({conv.batch, 1, conv.in_channels});
  const Array windows = Array(run(op::Concat{1}, std::vector<AnyBackend::Primitive>{pixels, padding}))
                            .index_select(1, constant(plane_taps(taps_of(conv.window))));
  const Array columns = filters.values.flatten(2).transpose(1, 2).flatten(1).transpose(0, 1);
  return byte_product(windows.flatten(2).as_rows(), input.zero, columns, filters.zero)
      .reshape({conv.batch, windows.size(1), conv.out_channels})
      .transpose(1, 2)
      .reshape(conv.output());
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
