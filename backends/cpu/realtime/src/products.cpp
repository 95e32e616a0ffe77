// Matrix products, and the layers that are made of them. A layer has a kernel for f32 and constant weights.

#include "backend.hpp"
#include "fixed_product.hpp"

namespace kiln::detail::realtime {
namespace {

bool is_usual_layer(const Place& x, const Place& weight, const MaybePlace& bias) {
  return x.dtype() == DType::f32 && x.array.numel() > 0 && weight.array.numel() > 0 && weight.is_constant() &&
         (!bias || bias->is_constant());
}

std::vector<float> bias_values(const MaybePlace& bias) {
  if (!bias) return {};
  const Array values = cpu::contiguous(bias->array);
  return {values.as<float>(), values.as<float>() + values.numel()};
}

/// `x` [..., in] times the transposed `weight`, into a contiguous `y`.
FixedProduct<float> linear_product(const Array& x, const Array& weight, const MaybePlace& bias, const Array& y) {
  const std::size_t leading = x.rank() - 1;
  const cpu::Product<float> product{
      .a = x.as<float>(),
      .a_rows = grid_of(x, 0, leading),
      .a_depth = grid_of(x, leading, 1),
      .b = {weight.as<float>(), grid_of(weight, 1, 1), weight.shape()[0], weight.strides[0]},
      .c = y.as<float>(),
      .c_rows = grid_of(y, 0, leading)};
  const std::vector<float> shift = bias_values(bias);
  return {product, true, bias ? shift.data() : nullptr};
}

/// `rows` [M, in] are contiguous, and so is `y`.
void multiply_quantized(const Operation& operation, const Place& rows, const Place& weight, float* y) {
  const cpu::Int8Layout& layout = weight.quantized->layout();
  const Index panels = layout.panels(weight.shape()[0]);
  const Place rounded = operation.result({{rows.shape()[0], layout.row_words()}, DType::i32});
  operation.then([matrix = weight.quantized, x = operation.use(rows), left = operation.use(rounded), y, panels,
                  parts = operation.parts_for(panels, layout.panel_bytes())] {
    for (Index i = 0; i < x.shape()[0]; ++i)
      matrix->round_row(x.as<float>() + i * x.strides[0], left.as<std::int32_t>() + i * left.strides[0]);
    cpu::split(panels, parts, [&](Index, Index first, Index last) {
      matrix->multiply_panels(x.shape()[0], left.as<std::int32_t>(), first, last, y);
    });
  });
}

/// The same for one row, and a weight in f32 that is read where it is.
void multiply_unpacked(const Operation& operation, const Place& row, const Place& weight, float* y) {
  const Index width = cpu::panel_width<float>();
  const Index panels = cpu::ceil_div(weight.shape()[0], width);
  operation.then([x = cpu::Matrix<float>::last_two_axes(operation.use(row), 0),
                  w = cpu::Matrix<float>::last_two_axes(operation.use(weight), 0), y, width, panels,
                  parts = operation.parts_for(panels, width * weight.shape()[1] / 2)] {
    cpu::split(panels, parts, [&](Index, Index first, Index last) {
      const Index count = std::min(w.rows, last * width) - first * width;
      cpu::multiply_serially(x, w.with_rows(first * width, count).transposed(), {y + first * width, 1, count, count, 1},
                             false, cpu::Arithmetic::f32);
    });
  });
}

/// `x` [N, C, ...] with the window's zeros around it.
Place with_padding(const Place& x, const Window& window) {
  Dims sizes = x.shape().dims();
  for (std::size_t i = 0; i < window.rank; ++i) sizes[i + 2] += window[i].before + window[i].after;
  if (sizes == x.shape().dims()) return x;
  const Operation operation({x});
  Place whole = operation.result(x.array.meta.with(sizes), cpu::channels_last_strides(sizes));
  operation.then([all = std::span(whole.array.as<float>(), whole.array.numel())] { std::ranges::fill(all, 0); });
  Array inside = whole.array;
  for (std::size_t i = 0; i < window.rank; ++i)
    inside = inside.sliced({static_cast<Index>(i + 2), window[i].before, window[i].before + window[i].input});
  operation.copy(x, whole.with(inside));
  return whole;
}

Place convolved(const ConvGeometry& conv, const Place& x, const Array& weight, const MaybePlace& bias) {
  const Place padded = with_padding(x, conv.window);
  const Operation operation({padded});
  Place y = operation.result({conv.output(), DType::f32}, cpu::channels_last_strides(conv.output()));
  const Array in = operation.use(padded);
  const Index inputs = conv.in_channels / conv.groups;
  const Index outputs = conv.out_channels / conv.groups;
  cpu::Product<float> product{
      .a = in.as<float>(),
      .a_rows = grid_of(in, 0, 1),
      .a_depth = {},
      .b = {weight.as<float>(), grid_of(weight, 2, conv.window.rank), outputs, weight.strides[0]},
      .c = y.array.as<float>(),
      .c_rows = {}};
  for (std::size_t i = 0; i < conv.window.rank; ++i) {
    product.a_rows.append(conv.window[i].output, conv.window[i].stride * in.strides[i + 2]);
    product.a_depth.append(conv.window[i].kernel, conv.window[i].dilation * in.strides[i + 2]);
  }
  product.a_depth.append(inputs, in.strides[1]);
  product.b.depth.append(inputs, weight.strides[1]);
  product.c_rows.append(product.a_rows.count(), conv.out_channels);
  const std::vector<float> shift = bias_values(bias);
  for (Index group = 0; group < conv.groups; ++group) {
    cpu::Product<float> own = product;
    own.a += group * inputs * in.strides[1];
    own.b.data += group * outputs * weight.strides[0];
    own.c += group * outputs;
    operation.then(FixedProduct<float>(own, true, bias ? &shift[group * outputs] : nullptr));
  }
  return y;
}

template <class T>
void add_products(const Operation& operation, const Array& a, const Array& b, bool is_constant, const Array& c) {
  const std::size_t batch_rank = c.rank() - 2;
  const auto starts = [&](const Array& x) {
    return grid_of(x.expanded(c.shape().before(batch_rank) + x.shape().from(x.rank() - 2)), 0, batch_rank).offsets();
  };
  const std::array offsets{starts(a), starts(b), starts(c)};
  for (std::size_t i = 0; i < offsets[2].size(); ++i) {
    const cpu::Product<T> product{
        .a = a.as<T>() + offsets[0][i],
        .a_rows = grid_of(a, a.rank() - 2, 1),
        .a_depth = grid_of(a, a.rank() - 1, 1),
        .b = {b.as<T>() + offsets[1][i], grid_of(b, b.rank() - 2, 1), b.shape().size(-1), b.strides[b.rank() - 1]},
        .c = c.as<T>() + offsets[2][i],
        .c_rows = grid_of(c, batch_rank, 1)};
    operation.then(FixedProduct<T>(product, is_constant));
  }
}

}  // namespace

Place Preparing::run(const op::Fft& op, const Place& x) {
  const Place wide = converted(x, DType::f64);
  const Operation operation({wide});
  const Place y = operation.result(meta(wide));
  operation.copy(wide, y);
  const std::span parts(reinterpret_cast<double*>(operation.use(y).data), static_cast<std::size_t>(y.shape().numel()));
  operation.then([transform = op.prepared(x.shape().size(-2)), parts] { transform(parts); });
  return converted(y, x.dtype());
}

Place Preparing::run(const op::MatrixProduct& op, const Place& a, const Place& b) {
  const TensorMeta result = op.infer(meta(a), meta(b));
  if (a.array.numel() == 0 || b.array.numel() == 0) return run(op::Full{result.shape, 0, result.dtype});
  const Place left = widened(a);
  Place right = widened(b);
  if (!right.is_constant() && right.array.strides[right.array.rank() - 1] != 1) right = contiguous(right);
  const Operation operation({left, right});
  const Place product = operation.result(result.with(left.dtype()));
  cpu::with_real(left.dtype(), [&]<class T>(T) {
    add_products<T>(operation, operation.use(left), right.array, right.is_constant(), product.array);
  });
  return converted(product, result.dtype);
}

Place Preparing::run(const op::Linear& op, const Place& x, const Place& weight, const MaybePlace& bias) {
  const bool is_quantized = weight.quantized != nullptr;
  if (!is_quantized && !is_usual_layer(x, weight, bias)) return op.decompose<Preparing>(x, weight, bias);
  const Operation operation({x});
  Place y = operation.result(op.infer(meta(x), meta(weight), std::nullopt));
  const bool is_one_row = x.array.numel() == weight.shape()[1];
  if (!is_quantized && !(operation.is_for_tokens() && is_one_row)) {
    operation.then(linear_product(operation.use(x), weight.array, bias, y.array));
    return y;
  }
  const Place rows = contiguous(Value<Preparing>(x).as_rows());
  if (is_quantized)
    multiply_quantized(operation, rows, weight, y.array.as<float>());
  else
    multiply_unpacked(operation, rows, weight, y.array.as<float>());
  return bias ? run(op::Binary{BinaryKind::add}, y, *bias) : y;
}

template <std::size_t Axes>
Place ConvSteps<Axes>::run(const op::Conv<Axes>& op, const Place& x, const Place& weight, const MaybePlace& bias) {
  if (!is_usual_layer(x, weight, bias)) return op.template decompose<Preparing>(x, weight, bias);
  return convolved(conv_geometry(op.options, x.array.meta, weight.array.meta), x, weight.array, bias);
}

template struct ConvSteps<1>;
template struct ConvSteps<2>;
template struct ConvSteps<3>;

std::array<Place, 2> Preparing::run(const op::Recurrence& op, const Place& inputs, const Place& initial,
                                    const Place& weight, const Place& bias, const MaybePlace& is_valid) {
  if (!is_usual_layer(inputs, weight, bias) || is_valid)
    return op.decompose<Preparing>(inputs, initial, weight, bias, is_valid);
  const Operation operation({inputs, initial});
  const Place from_input = contiguous(inputs);
  const Place first = contiguous(initial);
  const Place states = operation.result(meta(inputs).with(inputs.shape().before(1) + initial.shape()));
  const Place from_hidden = operation.result(meta(inputs));
  const Index width = weight.shape()[1];
  const FixedProduct<float> gates_of_hidden =
      linear_product(first.array.sliced({1, 0, width}), weight.array, bias,
                     from_hidden.array.view(inputs.shape().from(1), inputs.shape().from(1).strides()));
  operation.then([op, width, gates_of_hidden, x = operation.use(from_input), start = operation.use(first),
                  all = operation.use(states), hidden = operation.use(from_hidden)] {
    const float* previous = start.as<float>();
    for (Index i = 0; i < x.shape()[0]; ++i) {
      const Index t = op.step_at(i, x.shape()[0]);
      float* next = all.as<float>() + t * all.strides[0];
      gates_of_hidden(previous, hidden.as<float>() + t * x.strides[0]);
      for (Index sample = 0; sample < x.shape()[1]; ++sample) {
        const Index gates = t * x.strides[0] + sample * x.strides[1];
        const Index state = sample * all.strides[1];
        cpu::simd().cell({op.kind, width, x.as<float>() + gates, hidden.as<float>() + gates, previous + state},
                         next + state);
      }
      previous = next;
    }
  });
  return {states, from_hidden};
}

}  // namespace kiln::detail::realtime
