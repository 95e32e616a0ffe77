#include "windows.hpp"

namespace kiln::conformance {
namespace {

/// Calls `pair(place in the narrow side, place in the wide side, place in the weight)` for each product of a conv.
void for_each_product(const Sliding& window, const Shape& narrow, const Grid& wide, const Shape& weight,
                      std::int64_t groups, const auto& pair) {
  for_each_place(narrow, [&](const Dims& at) {
    const std::int64_t first_channel = at[1] / (weight[0] / groups) * weight[1];
    for_each_place(weight.from(1), [&](const Dims& tap) {
      const Dims cell = Dims{at[0], first_channel + tap[0]} + window.cell(at, tap);
      if (wide.contains(cell)) pair(at, cell, Dims{at[1]} + tap);
    });
  });
}

Grid biased(const Shape& shape, const Arrays& inputs) {
  const Grid bias = inputs.size() > 2 ? Grid(inputs[2]) : Grid(Shape{shape[1]});
  return Grid::of(shape, [&](const Dims& at) { return bias[{at[1]}]; });
}

template <std::size_t Axes>
void check_conv(Dice& dice, const ConvOptions<Axes>& options, const Shape& input, const Shape& weight) {
  const auto window = Sliding::of(input.from(2), weight.from(2).dims(), options.stride.dims(), options.dilation.dims(),
                                  options.padding);
  if (window.output(input.from(2)).numel() == 0) return;
  Arrays inputs{dice.normal(input), dice.normal(weight)};
  if (dice.chance(0.5)) inputs.push_back(dice.normal({weight[0]}));
  const Grid x = inputs[0];
  const Grid w = inputs[1];
  Grid y = biased(Shape{input[0], weight[0]} + window.output(input.from(2)), inputs);
  const Grid grad = dice.normal(y.shape());
  Grid dx(input);
  Grid dw(weight);
  for_each_product(window, y.shape(), x, weight, options.groups,
                   [&](const Dims& at, const Dims& cell, const Dims& tap) {
                     y[at] += x[cell] * w[tap];
                     dx[cell] += grad[at] * w[tap];
                     dw[tap] += grad[at] * x[cell];
                   });
  check_op(op::Conv<Axes>{options}, inputs, {y});
  check_op(op::ConvBackwardInput<Axes>{options}, {x, w, grad}, {dx});
  check_op(op::ConvBackwardWeight<Axes>{options}, {x, w, grad}, {dw});

  const double forward = dot(subject::run(op::Conv<Axes>{options}, {x, w})[0], grad);
  check_close(reals({dot(x, subject::run(op::ConvBackwardInput<Axes>{options}, {x, w, grad})[0])}), reals({forward}),
              1e-9);
}

template <std::size_t Axes>
Padding<Axes> random_padding(Dice& dice) {
  Padding<Axes> padding;
  const bool is_even = dice.chance(0.5);
  for (std::size_t i = 0; i < Axes; ++i)
    padding.sides[i] = is_even ? Sides(dice.between(0, 2)) : Sides(dice.between(0, 3), dice.between(0, 3));
  return padding;
}

}  // namespace

TEST_CASE("conv and its backward ops match plain loops, and are adjoint", "[conv]") {
  Dice dice;
  for_all_axes(8, [&](auto axes) {
    const ConvOptions<axes> options{per_axis<axes>(dice.sizes(axes, 1, 3)),
                                    dice.chance(0.25) ? "same" : random_padding<axes>(dice),
                                    per_axis<axes>(dice.sizes(axes, 1, 2)), dice.pick({1, 1, 2, 3})};
    const std::int64_t fan_in = dice.pick({1, 2, 3});
    check_conv(dice, options,
               Dims{dice.between(1, 2), fan_in * options.groups} + dice.sizes(axes, 3, axes == 3 ? 5 : 9),
               Dims{dice.between(1, 3) * options.groups, fan_in} + dice.sizes(axes, 1, 3));
  });
}

TEST_CASE("conv is right on the shapes that frameworks get wrong", "[conv]") {
  Dice dice;
  SECTION("a stride that leaves cells unused") { check_conv<1>(dice, {.stride = 4}, {1, 1, 11}, {1, 1, 4}); }
  SECTION("groups that narrow the channels") {
    check_conv<2>(dice, {.padding = 1, .groups = 6}, {1, 24, 4, 3}, {6, 4, 3, 3});
  }
  SECTION("depthwise") {
    check_conv<2>(dice, {.stride = {2, 1}, .padding = 1, .groups = 17}, {2, 17, 5, 4}, {17, 1, 3, 3});
  }
  SECTION("channels equal to height and width") { check_conv<2>(dice, {.padding = 1}, {1, 4, 4, 4}, {2, 4, 3, 3}); }
  SECTION("one by one") { check_conv<2>(dice, {.stride = 2}, {2, 9, 4, 5}, {17, 9, 1, 1}); }
  SECTION("one input channel") { check_conv<2>(dice, {.padding = 1}, {2, 1, 5, 7}, {16, 1, 3, 3}); }
  SECTION("padding wider than the kernel") {
    check_conv<2>(dice, {.padding = {{3, 0}, {1, 4}}}, {1, 2, 2, 3}, {2, 2, 2, 1});
  }
  SECTION("an empty batch") { check_conv<2>(dice, {.padding = 1}, {0, 2, 4, 5}, {3, 2, 3, 3}); }
}

TEST_CASE("conv_transpose matches plain loops", "[conv]") {
  Dice dice;
  for_all_axes(8, [&](auto axes) {
    ConvTransposeOptions<axes> options{per_axis<axes>(dice.sizes(axes, 1, 3)), random_padding<axes>(dice), 0,
                                       per_axis<axes>(dice.sizes(axes, 1, 3)), dice.between(1, 2)};
    const Shape weight = Dims{dice.between(1, 2) * options.groups, dice.between(1, 3)} + dice.sizes(axes, 1, 3);
    const Shape input = Dims{dice.between(1, 2), weight[0]} + dice.sizes(axes, 2, 4);
    const auto window = Sliding::of(input.from(2), weight.from(2).dims(), options.stride.dims(),
                                    options.dilation.dims(), options.padding);
    Dims output{input[0], weight[1] * options.groups};
    for (std::size_t i = 0; i < axes; ++i) {
      options.output_padding[i] = dice.between(0, std::max(options.stride[i], options.dilation[i]) - 1);
      output.push_back((input[i + 2] - 1) * options.stride[i] + window.span(i) + options.output_padding[i] -
                       window.before[i] - window.after[i]);
      if (output[i + 2] <= 0) return;
    }
    const Arrays inputs{dice.normal(input), dice.normal(weight), dice.normal({output[1]})};
    const Grid x = inputs[0];
    const Grid w = inputs[1];
    Grid y = biased(output, inputs);
    for_each_product(window, input, y, weight, options.groups,
                     [&](const Dims& at, const Dims& cell, const Dims& tap) { y[cell] += x[at] * w[tap]; });
    check_op(op::ConvTranspose<axes>{options}, inputs, {y});
  });
}

TEST_CASE("TensorFlow's convs are Kiln's in another layout", "[conv]") {
  Dice dice;
  const TfConv3dOptions tf{{1, 2, 1, 3, 1}, TfPadding::same, {1, 1, 2, 1, 1}};
  const ConvOptions<3> own{{2, 1, 3}, "same", {1, 2, 1}, 2};
  const Arrays plain{dice.normal({2, 4, 4, 5, 7}), dice.normal({6, 2, 3, 2, 2}), dice.normal({2, 6, 2, 5, 3})};
  const auto as_activation = [](const TensorData& x) { return x.permute({0, 2, 3, 4, 1}); };
  const auto as_filter = [](const TensorData& w) { return w.permute({2, 3, 4, 1, 0}); };
  const Arrays inputs{as_activation(plain[0]), as_filter(plain[1]), as_activation(plain[2])};
  check_op(op::TfConv3d{tf}, {inputs[0], inputs[1]},
           {as_activation(subject::run(op::Conv<3>{own}, {plain[0], plain[1]})[0])});
  check_op(op::TfConv3dBackpropInput{tf}, inputs,
           {as_activation(subject::run(op::ConvBackwardInput<3>{own}, plain)[0])});
  check_op(op::TfConv3dBackpropFilter{tf}, inputs, {as_filter(subject::run(op::ConvBackwardWeight<3>{own}, plain)[0])});
  check_refusal(op::TfConv3dBackpropInput{{.strides = {2, 1, 1, 1, 1}}}, inputs, {"strides", "[2, 1, 1, 1, 1]"});
  check_refusal(op::TfConv3dBackpropInput{}, inputs, {"out_backprop"});
}

TEST_CASE("conv refuses what does not fit, by name", "[conv]") {
  const Grid x(Shape{8, 6, 32, 32});
  const Grid w(Shape{4, 6, 3, 3});
  check_refusal(
      op::Conv<2>{}, {x, Grid(Shape{4, 5, 3, 3})},
      {"conv2d: the input [8, 6, 32, 32] has 6 channels, but the weight [4, 5, 3, 3] with groups=1 expects 5"});
  check_refusal(op::Conv<2>{{.stride = {0, 1}}}, {x, w}, {"stride is [0, 1]"});
  check_refusal(op::Conv<2>{{.padding = -1}}, {x, w}, {"padding"});
  check_refusal(op::Conv<2>{{.groups = 0}}, {x, w}, {"groups is 0"});
  check_refusal(op::Conv<2>{{.dilation = 16}}, {x, w}, {"kernel", "33", "32"});
  check_refusal(op::Conv<2>{}, {x, w.as(DType::f32)}, {"f32", "f64"});
  check_refusal(op::Conv<2>{}, {x, w, reals({1})}, {"bias", "[4]"});
  check_refusal(op::ConvBackwardInput<2>{}, {x, w, x}, {"conv2d_backward_input", "[8, 4, 30, 30]"});
  const Grid transposed(Shape{6, 1, 3, 3});
  check_refusal(op::ConvTranspose<2>{{.padding = "same"}}, {x, transposed}, {"conv_transpose2d", "same"});
  check_refusal(op::ConvTranspose<2>{{.output_padding = 1}}, {x, transposed}, {"output_padding"});
  check_refusal(op::ConvTranspose<2>{{.padding = 17}}, {x, transposed}, {"crops all"});
}

}  // namespace kiln::conformance
