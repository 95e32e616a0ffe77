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

std::optional<Array> optional_input(const Call& node, std::size_t i) {
  return node.has(i) ? std::optional(node[i]) : std::nullopt;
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
  // f32 holds the differences of up to 16 bits exactly, and has faster kernels than i32.
  const DType exact = ElementType::of(node[0]).bits <= 16 ? DType::f32 : DType::i32;
  const Array steps = node.has(2) ? node[0].cast(exact) - setting(2).cast(exact) : node[0];
  const std::int64_t named = node.integer("output_dtype");
  Array y = (steps.cast(DType::f32) * setting(1).cast(DType::f32))
                .cast(named != 0 ? ElementType::numbered(named).held_in : node[1].dtype());
  const bool is_of_bytes = is_integer(node[0].dtype()) && ElementType::of(node[0]).bits == 8;
  const bool is_plain = node.integer("block_size") == 0 && (!node.has(2) || node[2].numel() == node[1].numel());
  // A scale with a history of its own could make a list as long as a loop's turns.
  if (is_of_bytes && is_plain && y.dtype() == DType::f32 && !node[1].state->dequantized)
    y.state->dequantized = {node[0], node[1].cast(DType::f32), optional_input(node, 2), node.integer("axis")};
  return y;
}

Arrays quantize_dynamically(Call& node) {
  if (node[0].shape().sym_numel() == 0) return {node[0].cast(DType::u8), node[0].scalar(1), zeros({}, DType::u8)};
  const auto [bytes, scale, zero_point] = apply<AnyBackend>(op::QuantizeDynamically{}, node.take(0));
  return {bytes, scale, zero_point};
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

/// 8-bit integers as u8, with 128 added if they are signed. Zero points are shifted ahead, since each plan would else
/// do it again.
Array as_bytes(const Array& x, bool is_signed) {
  if (x.state->as_bytes) return constant(*x.state->as_bytes);
  if (!is_signed) return x.cast(DType::u8);
  if (!x.state->on_host) return (x.cast(DType::f32) + int8_offset).cast(DType::u8);
  std::vector<std::int64_t> values = x.state->on_host->to_vector<std::int64_t>();
  for (std::int64_t& value : values) value += int8_offset;
  return constant(TensorData::from(values, x.shape()).cast(DType::u8));
}

/// An operand and its zero points [1] or [n], as the integer product takes them.
struct Bytes {
  Bytes(const Array& x, const std::optional<Array>& zero_point) {
    require_bytes(x);
    values = as_bytes(x, ElementType::of(x).is_signed);
    zero = as_bytes(zero_point.value_or(zeros({}, x.dtype())), ElementType::of(x).is_signed);
    zero = zero.reshape({zero.shape().numel()});
  }
  Bytes(const Call& node, std::size_t i, std::size_t zero_point) : Bytes(node[i], optional_input(node, zero_point)) {}

  Array values;
  Array zero;
};

Array byte_product(const Array& rows, const Array& row_zeros, const Array& columns, const Array& column_zeros) {
  return run(op::IntegerProduct{}, rows, row_zeros.expand(rows.shape().before(1)), columns,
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

/// A conv without groups, as the product of its input's windows [N, pixels, K] and its filters [K, channels].
struct ConvOfBytes {
  static bool suits(const ConvGeometry& conv) { return conv.groups == 1 && conv.batch > 0; }

  ConvOfBytes(const ConvGeometry& geometry, const Bytes& input, const Bytes& weight)
      : conv(geometry),
        windows(input.values.flatten(2).transpose(1, 2)),
        filters(weight.values.flatten(2).transpose(1, 2).flatten(1).transpose(0, 1)) {
    const auto is_pointwise = [](const WindowAxis& axis) {
      return axis.kernel == 1 && axis.stride == 1 && axis.before + axis.after == 0;
    };
    if (std::ranges::all_of(conv.window, is_pointwise)) return;
    const Array padding = input.zero.expand({conv.batch, 1, conv.in_channels});
    windows =
        Array::concat({windows, padding}, 1).index_select(1, constant(plane_taps(taps_of(conv.window)))).flatten(2);
  }

  Array as_output(const Array& product) const {
    return product.reshape({conv.batch, windows.size(1), conv.out_channels}).transpose(1, 2).reshape(conv.output());
  }

  ConvGeometry conv;
  Array windows;
  Array filters;
};

/// The same for a conv. One in groups runs in f64, which is exact too.
Array integer_conv(const Call& node, std::size_t x, std::size_t weight, std::size_t offset) {
  const ConvGeometry conv = geometry_of(node, node[x], node[weight]);
  if (!ConvOfBytes::suits(conv) || (node.has(x + offset) && node[x + offset].shape().numel() != 1)) {
    return convolved(node, centred(node, x, x + offset, 1), centred(node, weight, weight + offset, 0), std::nullopt)
        .cast(DType::i32);
  }
  const Bytes input(node, x, x + offset);
  const Bytes filters(node, weight, weight + offset);
  const ConvOfBytes product(conv, input, filters);
  return product.as_output(byte_product(product.windows.as_rows(), input.zero, product.filters, filters.zero));
}

/// An input and a weight that both come from bytes, with scales that can be taken out of the sums.
struct DequantizedLayer {
  /// `output_axis` is the weight's.
  static std::optional<DequantizedLayer> of(const Array& x, const Array& weight, std::size_t output_axis) {
    if (x.rank() == 0 || weight.rank() < 2 || !x.state->dequantized || !weight.state->dequantized) return std::nullopt;
    // A longer sum might overflow 32 bits, which a product of floats must not.
    constexpr std::int64_t longest_sum = INT32_MAX / (255 * 255);
    if (weight.shape().with(output_axis, 1).numel() > longest_sum) return std::nullopt;
    const Dequantized& left = *x.state->dequantized;
    const Dequantized& right = *weight.state->dequantized;
    const std::int64_t scales = right.scale.shape().numel();
    if (left.scale.shape().numel() != 1 || (scales != 1 && weight.shape().axis(right.axis) != output_axis))
      return std::nullopt;
    return DequantizedLayer{{left.steps, left.zero_point},
                            {right.steps, right.zero_point},
                            left.scale.reshape({}) * right.scale.reshape({scales})};
  }

  /// `rows` [..., K] and `columns` [K, N] are rearranged from the two operands' values.
  Array product(const Array& rows, const Array& columns, const std::optional<AnyBackend::Primitive>& bias) const {
    const Shape outputs{columns.size(1)};
    return run(op::IntegerLinear{}, rows, input.zero.expand({rows.shape().before(rows.rank() - 1).sym_numel()}),
               columns, weight.zero.expand(outputs), scale.expand(outputs), bias);
  }

  Bytes input;
  Bytes weight;
  Array scale;
};

/// The result of QLinearMatMul or QLinearConv, whose scales go along the axes `first` and `second` of `sums`.
Array requantized(const Call& node, const Array& sums, std::int64_t first, std::int64_t second) {
  const auto scale = [&](std::size_t i, std::int64_t dim) {
    return (node[i].rank() > 1 ? node[i] : spread(node[i], sums, dim)).cast(DType::f32);
  };
  return quantized(sums.cast(DType::f32) * (scale(1, first) * scale(4, second) / scale(6, first)),
                   spread(node[7], sums, first), ElementType::of(node[7]));
}

}  // namespace

std::optional<Array> product_of_dequantized(const Array& a, const Array& b, bool transposes_b,
                                            const std::optional<AnyBackend::Primitive>& bias) {
  const auto layer = b.rank() == 2 ? DequantizedLayer::of(a, b, transposes_b ? 0 : 1) : std::nullopt;
  if (!layer) return std::nullopt;
  return layer->product(layer->input.values, transposes_b ? layer->weight.values.transpose(0, 1) : layer->weight.values,
                        bias);
}

std::optional<Array> conv_of_dequantized(const Call& node) {
  const auto layer = DequantizedLayer::of(node[0], node[1], 0);
  if (!layer) return std::nullopt;
  const ConvGeometry geometry = geometry_of(node, node[0], node[1]);
  // Copying the windows costs more than the integers save if they have few channels, or do not stay in the cache.
  constexpr std::int64_t fewest_channels = 32;
  constexpr std::int64_t most_window_bytes = 16 << 20;
  const std::int64_t window_bytes = geometry.output().with(1, 1).numel() * geometry.weight().from(1).numel();
  if (!ConvOfBytes::suits(geometry) || geometry.in_channels < fewest_channels || window_bytes > most_window_bytes)
    return std::nullopt;
  const ConvOfBytes conv(geometry, layer->input, layer->weight);
  return conv.as_output(layer->product(conv.windows, conv.filters, node.optional(2)));
}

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
