#include "kiln/ops/conv.hpp"

#include "window_rules.hpp"

namespace kiln {
namespace {

using detail::Check;

void check_conv_operands(const Check& check, const TensorMeta& x, const TensorMeta& weight, std::size_t axes,
                         std::int64_t groups) {
  detail::check_spatial(check, x, axes);
  check.has_rank("weight", weight, axes + 2);
  check.goes_with(x, "weight", weight);
  check(weight.shape.numel() > 0, "the weight {} is empty", weight.shape);
  check(groups > 0, "groups is {}, but must be positive", groups);
  check(weight.shape[0] % groups == 0, "groups={} does not divide the {} channels on the first axis of the weight {}",
        groups, weight.shape[0], weight.shape);
}

template <std::size_t Axes>
TensorMeta conv_output(const ConvOptions<Axes>& options, const TensorMeta& x, const TensorMeta& weight,
                       std::string_view op) {
  const ConvGeometry conv = conv_geometry(options, x.example(), weight, op);
  return x.with(Shape{x.shape.sym_size(0), conv.out_channels} +
                detail::windowed_sizes(x.shape, conv.window, options.padding.same, /*ceil_mode=*/false));
}

}  // namespace

template <std::size_t Axes>
ConvGeometry conv_geometry(const ConvOptions<Axes>& options, const TensorMeta& x, const TensorMeta& weight,
                           std::string_view op) {
  const Check check(op, Axes);
  check_conv_operands(check, x, weight, Axes, options.groups);
  check(x.shape[1] == weight.shape[1] * options.groups,
        "the input {} has {} channels, but the weight {} with groups={} expects {}", x.shape, x.shape[1], weight.shape,
        options.groups, weight.shape[1] * options.groups);
  const Window window = detail::slide_window(check, x.shape.from(2), weight.shape.from(2).dims(), options.stride.dims(),
                                             options.padding, options.dilation.dims(), false);
  return {x.shape[0], x.shape[1], weight.shape[0], options.groups, window};
}

namespace op {

template <std::size_t Axes>
TensorMeta Conv<Axes>::infer(const TensorMeta& x, const TensorMeta& weight, const OptionalMeta& bias) const {
  TensorMeta y = conv_output(options, x, weight, name);
  if (bias) Check(name, Axes).matches("bias", *bias, x.with(weight.shape.before(1)));
  return y;
}

template <std::size_t Axes>
TensorMeta ConvBackwardInput<Axes>::infer(const TensorMeta& x, const TensorMeta& weight, const TensorMeta& grad) const {
  Check(name, Axes).matches("gradient", grad, conv_output(options, x, weight, name));
  return x;
}

template <std::size_t Axes>
TensorMeta ConvBackwardWeight<Axes>::infer(const TensorMeta& x, const TensorMeta& weight,
                                           const TensorMeta& grad) const {
  Check(name, Axes).matches("gradient", grad, conv_output(options, x, weight, name));
  return weight;
}

template <std::size_t Axes>
TensorMeta ConvTranspose<Axes>::infer(const TensorMeta& x, const TensorMeta& weight, const OptionalMeta& bias) const {
  const Check check(name, Axes);
  check_conv_operands(check, x, weight, Axes, options.groups);
  check(x.shape[1] == weight.shape[0], "the input {} has {} channels, but the weight {} expects {}", x.shape,
        x.shape[1], weight.shape, weight.shape[0]);
  check(!options.padding.same, R"(padding="same" is not defined here; give the numbers to crop by)");
  detail::check_range(check, "the input's size", x.shape.from(2).dims(), 1);
  const Window window = detail::checked_window(check, x.shape.example().from(2), weight.shape.from(2).dims(),
                                               options.stride.dims(), options.padding, options.dilation.dims());
  Dims sizes{x.shape.sym_size(0), weight.shape[1] * options.groups};
  for (std::size_t i = 0; i < Axes; ++i) {
    const WindowAxis& axis = window[i];
    const std::int64_t extra = options.output_padding[i];
    check(extra >= 0 && extra < std::max(axis.stride, axis.dilation),
          "output_padding is {}, but must be at least 0 and below the stride {} or the dilation {}",
          options.output_padding.dims(), options.stride.dims(), options.dilation.dims());
    const SymInt uncropped = (x.shape.dims().sym(i + 2) - 1) * axis.stride + axis.reach() + extra;
    check(uncropped.example() > axis.before + axis.after,
          "the padding [{}, {}] crops all {} cells of the output's dim {}", axis.before, axis.after, uncropped, i + 2);
    sizes.push_back(uncropped - axis.before - axis.after);
  }
  if (bias) check.matches("bias", *bias, x.with(Shape{sizes[1]}));
  return x.with(check.shape(sizes));
}

template struct Conv<1>;
template struct Conv<2>;
template struct Conv<3>;
template struct ConvBackwardInput<1>;
template struct ConvBackwardInput<2>;
template struct ConvBackwardInput<3>;
template struct ConvBackwardWeight<1>;
template struct ConvBackwardWeight<2>;
template struct ConvBackwardWeight<3>;
template struct ConvTranspose<1>;
template struct ConvTranspose<2>;
template struct ConvTranspose<3>;

}  // namespace op

template ConvGeometry conv_geometry(const ConvOptions<1>&, const TensorMeta&, const TensorMeta&, std::string_view);
template ConvGeometry conv_geometry(const ConvOptions<2>&, const TensorMeta&, const TensorMeta&, std::string_view);
template ConvGeometry conv_geometry(const ConvOptions<3>&, const TensorMeta&, const TensorMeta&, std::string_view);

}  // namespace kiln
