// Pools. What Kiln's own ops do not cover is pooled one axis at a time.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

Sliding pool_window(const Call& node) {
  require(node[0].rank() > 2, "{} has no spatial axes", node[0].shape());
  return {node, node[0].shape().from(2), node.integers("kernel_shape")};
}

/// Whether the padding is as modest as Kiln's pools want it.
bool suits_an_op(const Sliding& window, const Array& x) {
  return is_float(x.dtype()) && window.rank() <= max_spatial_axes && window.has_modest_padding();
}

Array pooled_by_axis(Array x, const Sliding& window, ReduceKind kind, Scalar outside) {
  for (std::int64_t dim = 2; const WindowAxis& axis : window.sized_axes()) {
    table_size(static_cast<double>(axis.output) * static_cast<double>(axis.kernel));
    const Array cells =
        counting(axis.output).unsqueeze(1) * axis.stride + counting(axis.kernel) * axis.dilation - axis.before;
    const Array windows =
        x.append(dim, outside).index_select(dim, where(cells != clamped(cells, 0, axis.input), axis.input, cells));
    x = run(op::Reduce{kind, {++dim}}, windows);
  }
  return x;
}

/// From an index within a channel to one in the whole tensor.
Array whole_indices(const Call& node, Array indices) {
  const Shape shape = node[0].shape();
  if (node.integer("storage_order") != 0) {
    Array by_column = indices.scalar(0);
    for (std::size_t axis = shape.rank(); axis-- > 2;) {
      by_column = by_column * shape[axis] + binary(BinaryKind::remainder, indices, indices.scalar(shape[axis]));
      indices = binary(BinaryKind::floor_divide, indices, indices.scalar(shape[axis]));
    }
    indices = by_column;
  }
  return indices + counting(shape[0] * shape[1]).reshape(shape.before(2) + Dims::filled(shape.rank() - 2, 1)) *
                       shape.from(2).numel();
}

Arrays max_pooled(Call& node) {
  const Sliding window = pool_window(node);
  Array x = is_float(node[0].dtype()) ? node[0] : as_floats(node[0]);
  if (!node.wants(1) && !suits_an_op(window, x)) return {pooled_by_axis(x, window, ReduceKind::max, -infinity)};
  return with_axes(window.rank(), [&](auto axes) -> Arrays {
    const MaxPoolOptions<axes> options{window.kernel<axes>(), window.stride<axes>(), window.padding<axes>(),
                                       window.dilation<axes>(), window.rounds_up()};
    if (!node.wants(1)) return {run(op::MaxPool<axes>{options}, std::move(x))};
    const auto [values, indices] = apply<AnyBackend>(op::MaxPoolWithIndices<axes>{options}, x);
    return {values, whole_indices(node, indices)};
  });
}

Array average_pooled(Call& node) {
  const Sliding window = pool_window(node);
  const bool counts_padding = node.integer("count_include_pad") != 0;
  if (suits_an_op(window, node[0]) && !window.is_dilated()) {
    return with_axes(window.rank(), [&](auto axes) {
      return run(op::AvgPool<axes>{{window.kernel<axes>(), window.stride<axes>(), window.padding<axes>(),
                                    window.rounds_up(), counts_padding}},
                 node[0]);
    });
  }
  Array y = pooled_by_axis(node[0].widened(), window, ReduceKind::sum, 0);
  for (std::size_t trailing = window.rank(); const WindowAxis& axis : window.sized_axes()) {
    std::vector<double> counts(axis.output);
    for (std::int64_t out = 0; out < axis.output; ++out) {
      for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
        const std::int64_t cell = axis.cell(out, tap);
        if (counts_padding ? cell < axis.input + axis.after : cell >= 0 && cell < axis.input) ++counts[out];
      }
    }
    y = y / factors(counts, y, --trailing);
  }
  return y;
}

Array power_mean(const Call& node, const std::function<Array(const Array&)>& sum) {
  const Array x = node[0].widened();
  const auto p = static_cast<double>(node.integer("p"));
  const Array total = sum(pow(abs(x), x.scalar(p)));
  // As in PyTorch, the gradient of a window of zeros is zero.
  return where(total == 0, 0, pow(where(total == 0, 1, total), x.scalar(1 / p)));
}

Dims spatial_axes_of(const Array& x) {
  require(x.rank() > 2, "{} has no spatial axes", x.shape());
  return Dims::range(2, x.rank());
}

Array max_unpooled(Call& node) {
  const Array& x = node[0];
  const std::size_t rank = spatial_axes_of(x).size();
  const Ints kernel = per_axis(node, "kernel_shape", rank, 1, 1);
  const Ints strides = per_axis(node, "strides", rank, 1, 1);
  const Ints pads = per_axis(node, "pads", 2 * rank, 0, 0);
  Shape shape = x.shape();
  for (std::size_t i = 0; i < rank; ++i)
    shape = shape.with(i + 2, (shape[i + 2] - 1) * strides[i] + kernel[i] - pads[i] - pads[rank + i]);
  require(!node.has(2) || Dims(ints_of(node[2])) == shape.dims(),
          "its output_shape is not {}, and the standard and PyTorch then disagree about what the indices mean", shape);
  // Windows that overlap name one maximum several times, and it is written once.
  Ints sources(table_size(static_cast<double>(shape.numel())), x.shape().numel());
  require(node[1].shape() == x.shape(), "the indices {} do not fit {}", node[1].shape(), x.shape());
  for (std::int64_t i = 0; const std::int64_t place : ints_of(node[1])) {
    IndexRange{.op = "MaxUnpool", .noun = "index", .limit = shape.numel()}.check(place);
    sources[place] = i++;
  }
  return x.flatten(0).append(0, 0).index_select(0, list(sources)).reshape(shape);
}

}  // namespace

void add_pools(KernelTable& table) {
  table["MaxPool"] = max_pooled;
  table["AveragePool"] = one(average_pooled);
  table["LpPool"] = one([](Call& node) {
    return power_mean(node, [&](const Array& x) { return pooled_by_axis(x, pool_window(node), ReduceKind::sum, 0); });
  });
  table["GlobalMaxPool"] = one([](Call& node) { return node[0].max(spatial_axes_of(node[0]), true); });
  table["GlobalAveragePool"] = one([](Call& node) { return node[0].mean(spatial_axes_of(node[0]), true); });
  table["GlobalLpPool"] =
      one([](Call& node) { return power_mean(node, [](const Array& x) { return x.sum(spatial_axes_of(x), true); }); });
  table["MaxUnpool"] = one(max_unpooled);
}

}  // namespace kiln::detail::onnx
