// Convs, pools, and the windows that they slide.

#include "kiln/tensor/scatter.hpp"
#include "kiln/tensor/unfold.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

/// One number stands for all axes.
template <std::size_t Axes>
PerAxis<Axes> per_axis(const Dims& given) {
  require(given.size() == 1 || given.size() == Axes, "{} must have 1 or {} entries", given, Axes);
  return given.size() == 1 ? PerAxis<Axes>(given.sym(0)) : PerAxis<Axes>::of(given);
}

template <std::size_t Axes>
Padding<Axes> padding_of(const Dims& given) {
  const PerAxis<Axes> amounts = per_axis<Axes>(given);
  Padding<Axes> padding;
  for (std::size_t axis = 0; axis < Axes; ++axis) padding.sides[axis] = amounts[axis];
  return padding;
}

/// PyTorch takes a single sample without its batch axis too.
template <std::size_t Axes, class O, class... Operands>
Arrays on_batch(const O& op, Array x, const Operands&... others) {
  const bool is_one_sample = x.rank() == Axes + 1;
  const auto made = apply<Interpreted>(op, is_one_sample ? x.unsqueeze(0) : std::move(x), others...);
  Arrays results;
  if constexpr (std::same_as<decltype(made), const AnyHandle>)
    results = {made};
  else
    results.assign(made.begin(), made.end());
  for (Array& y : results) y = is_one_sample ? y.squeeze(0) : y;
  return results;
}

template <std::size_t Axes>
Arrays convolved(Promoted x, Promoted weight, std::optional<Promoted> bias, Dims stride, Dims padding, Dims dilation,
                 std::int64_t groups) {
  const op::Conv<Axes> conv{{per_axis<Axes>(stride), padding_of<Axes>(padding), per_axis<Axes>(dilation), groups}};
  return on_batch<Axes>(conv, std::move(x), weight, handle_of(bias));
}

template <std::size_t Axes>
Arrays convolved_by_word(Promoted x, Promoted weight, std::optional<Promoted> bias, Dims stride, std::string padding,
                         Dims dilation, std::int64_t groups) {
  const op::Conv<Axes> conv{{per_axis<Axes>(stride), padding.c_str(), per_axis<Axes>(dilation), groups}};
  return on_batch<Axes>(conv, std::move(x), weight, handle_of(bias));
}

template <std::size_t Axes>
Arrays transposed_conv(Promoted x, Promoted weight, std::optional<Promoted> bias, Dims stride, Dims padding,
                       Dims dilation, Dims output_padding, std::int64_t groups) {
  const op::ConvTranspose<Axes> conv{{per_axis<Axes>(stride), padding_of<Axes>(padding), per_axis<Axes>(output_padding),
                                      per_axis<Axes>(dilation), groups}};
  return on_batch<Axes>(conv, std::move(x), weight, handle_of(bias));
}

Arrays any_conv(Promoted x, Promoted weight, std::optional<Promoted> bias, Dims stride, Dims padding, Dims dilation,
                bool is_transposed, Dims output_padding, std::int64_t groups) {
  return with_axes(weight.rank() - 2, [&](auto axes) {
    if (is_transposed) return transposed_conv<axes>(x, weight, bias, stride, padding, dilation, output_padding, groups);
    return convolved<axes>(std::move(x), weight, bias, stride, padding, dilation, groups);
  });
}

template <std::size_t Axes>
Arrays max_pooled(const Call& call, Array x, Dims kernel, Dims stride, Dims padding, Dims dilation, bool ceil_mode) {
  const MaxPoolOptions<Axes> options{per_axis<Axes>(kernel), per_axis<Axes>(stride.empty() ? kernel : stride),
                                     padding_of<Axes>(padding), per_axis<Axes>(dilation), ceil_mode};
  if (call.wants(1)) return on_batch<Axes>(op::MaxPoolWithIndices<Axes>{options}, std::move(x));
  return on_batch<Axes>(op::MaxPool<Axes>{options}, std::move(x));
}

template <std::size_t Axes>
Arrays average_pooled(Array x, Dims kernel, Dims stride, Dims padding, bool ceil_mode, bool counts_padding,
                      std::optional<double> divisor) {
  const op::AvgPool<Axes> pool{{per_axis<Axes>(kernel), per_axis<Axes>(stride.empty() ? kernel : stride),
                                padding_of<Axes>(padding), ceil_mode, counts_padding}};
  if (!divisor) return on_batch<Axes>(pool, std::move(x));
  Taps taps = pool.taps(with_rank(x, Axes + 2).shape());
  for (AxisTaps& along : taps) std::ranges::fill(along.weights, 1);
  return {resample(x, taps) / *divisor};
}

template <std::size_t Axes>
void add_for_axes(OperatorTable& table) {
  const std::string_view conv = "input, weight, bias=None, stride=1";
  table.add(text("conv{}d({}, padding=0, dilation=1, groups=1)", Axes, conv), convolved<Axes>);
  table.add(text("conv{}d({}, padding, dilation=1, groups=1)", Axes, conv), convolved_by_word<Axes>);
  table.add(text("conv_transpose{}d({}, padding=0, dilation=1, output_padding=0, groups=1)", Axes, conv),
            transposed_conv<Axes>);
  const std::string_view pool = "self, kernel_size, stride=[], padding=0";
  table.add(text("max_pool{0}d|max_pool{0}d_with_indices({1}, dilation=1, ceil_mode=False)", Axes, pool),
            max_pooled<Axes>);
  table.add(text("avg_pool{}d({}, ceil_mode=False, count_include_pad=True, divisor_override=None)", Axes, pool),
            average_pooled<Axes>);
  table.add(text("adaptive_avg_pool{0}d|_adaptive_avg_pool{0}d(self, output_size)", Axes), [](Array x, Dims size) {
    return on_batch<Axes>(op::AdaptiveAvgPool<Axes>{{per_axis<Axes>(size)}}, std::move(x));
  });
  table.add(text("adaptive_max_pool{}d(self, output_size)", Axes), [](Array x, Dims size) {
    return on_batch<Axes>(op::AdaptiveMaxPoolWithIndices<Axes>{{per_axis<Axes>(size)}}, std::move(x));
  });
}

/// The places [kernel's cells, windows] that the windows of a picture read, in its padded plane.
struct Patches {
  Patches(SymInt height, SymInt width, const Dims& kernel, const Dims& dilation, const Dims& padding,
          const Dims& stride) {
    const auto pad = per_axis<2>(padding);
    amounts = {pad[1], pad[1], pad[0], pad[0]};
    const auto with_padding = [](SymInt size, SymInt amount) {
      return combine_sizes(SizeOp::add, size, combine_sizes(SizeOp::multiply, 2, amount));
    };
    plane = {with_padding(height, pad[0]), with_padding(width, pad[1])};
    const auto along = [&](std::size_t axis) {
      return window_indices<Interpreted>(plane.dims().sym(axis), per_axis<2>(kernel)[axis], per_axis<2>(stride)[axis],
                                         per_axis<2>(dilation)[axis], {})
          .mT();
    };
    const Array all = (along(0) * plane.sym_size(1)).unsqueeze(1).unsqueeze(3) + along(1).unsqueeze(1);
    places = all.reshape({all.size(0) * all.size(1), all.size(2) * all.size(3)});
  }

  /// As `F.pad` takes them.
  Sizes amounts;
  Shape plane;
  Array places;
};

Array as_columns(const Array& x, Dims kernel, Dims dilation, Dims padding, Dims stride) {
  const Patches patches(x.size(-2), x.size(-1), kernel, dilation, padding, stride);
  const Array planes = padded(x, patches.amounts, PadMode::constant, x.scalar(0)).flatten(-2);
  return run(op::Flatten{-3, -2}, planes.index_select(-1, patches.places));
}

Array from_columns(const Array& x, Dims size, Dims kernel, Dims dilation, Dims padding, Dims stride) {
  Patches patches(per_axis<2>(size).sym(0), per_axis<2>(size).sym(1), kernel, dilation, padding, stride);
  const SymInt channels = combine_sizes(SizeOp::divide, x.size(-2), patches.places.size(0));
  const Shape planes = x.shape().before(x.rank() - 2) + Shape{channels};
  const Array sums = filled(planes + Shape{patches.plane.sym_numel()}, 0, x.dtype())
                         .index_add(-1, patches.places, x.reshape(planes + patches.places.shape()));
  for (SymInt& amount : patches.amounts) amount = -amount;
  return padded(sums.reshape(planes + patches.plane), patches.amounts, PadMode::constant, x.scalar(0));
}

}  // namespace

void add_convs(OperatorTable& table) {
  add_for_axes<1>(table);
  add_for_axes<2>(table);
  add_for_axes<3>(table);
  table.add("convolution(input, weight, bias=None, stride, padding, dilation, transposed, output_padding, groups)",
            any_conv);
  table.add_linear("im2col(self, kernel_size, dilation, padding, stride)", as_columns);
  table.add_linear("col2im(self, output_size, kernel_size, dilation, padding, stride)", from_columns);
  table.add("max_unpool2d(self, indices, output_size)", [](Array x, Array indices, Dims size) {
    const Shape planes = x.flatten(-2).shape().before(x.rank() - 2);
    const Array zeros = filled(planes + Shape{Shape(size).sym_numel()}, 0, x.dtype());
    return scatter(zeros, -1, indices.flatten(-2), x.flatten(-2), GradientTo::all_values_as_in_pytorch)
        .reshape(planes + size);
  });
}

}  // namespace kiln::detail::pt2
