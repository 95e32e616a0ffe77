#include <cmath>

#include "windows.hpp"

namespace kiln::conformance {
namespace {

/// The spatial cells of the input that the window at a place of the output covers.
using Covered = std::function<std::vector<Dims>(const Dims& place)>;

Covered covered_by(const Sliding& window, const Shape& plane) {
  return [=, inside = Grid(plane)](const Dims& place) {
    std::vector<Dims> cells;
    for_each_place(window.kernel, [&](const Dims& tap) {
      if (inside.contains(window.cell(place, tap))) cells.push_back(window.cell(place, tap));
    });
    return cells;
  };
}

Covered covered_adaptively(const Shape& plane, const Dims& output) {
  return [=](const Dims& place) {
    std::vector<Dims> cells;
    for_each_place(plane, [&](const Dims& cell) {
      for (std::size_t i = 0; i < cell.size(); ++i) {
        if ((cell[i] + 1) * output[i] <= place[i + 2] * plane[i] ||
            cell[i] * output[i] >= (place[i + 2] + 1) * plane[i])
          return;
      }
      cells.push_back(cell);
    });
    return cells;
  };
}

void check_max_pool(Dice& dice, const std::array<AnyOp, 3>& ops, const Grid& x, const Shape& output,
                    const Covered& covered, bool is_smooth) {
  Grid y(output);
  Grid indices(output);
  Grid dx(x.shape());
  const Grid grad = dice.normal(output);
  const Grid plane(x.shape().from(2));
  for_each_place(output, [&](const Dims& at) {
    const Dims channel{at[0], at[1]};
    Dims best = covered(at).at(0);
    for (const Dims& cell : covered(at))
      best = x[channel + cell] > x[channel + best] || std::isnan(x[channel + cell]) ? cell : best;
    y[at] = x[channel + best];
    indices[at] = static_cast<double>(plane.offset(best));
    dx[channel + best] += grad[at];
  });
  const auto& [plain, with_indices, backward] = ops;
  check_values(plain, {x}, {y});
  check_values(with_indices, {x}, {y, indices.as(DType::i64)});
  check_values(backward, {x, grad, indices.as(DType::i64)}, {dx});
  check_close(subject::gradients(plain, {x.as(DType::f32)}, grad.as(DType::f32), Form::channels_last)[0],
              dx.as(DType::f32));
  if (is_smooth) check_gradients(plain, {x});
  if (is_smooth) check_gradients(backward, {x, grad, indices.as(DType::i64)});
}

template <std::size_t Axes>
void check_max_pool(Dice& dice, const MaxPoolOptions<Axes>& options, const Grid& x, bool is_smooth = false) {
  const Shape plane = x.shape().from(2);
  const auto window =
      Sliding::of(plane, options.kernel_size.dims(), options.stride.dims(), options.dilation.dims(), options.padding);
  const Shape output = x.shape().before(2) + window.output(plane, options.ceil_mode);
  bool is_valid = output.from(2).numel() > 0;
  for_each_place(output, [&](const Dims& at) { is_valid = is_valid && !covered_by(window, plane)(at).empty(); });
  if (!is_valid) return check_refusal(op::MaxPool<Axes>{options}, {x}, {"max_pool"});
  check_max_pool(dice,
                 {op::MaxPool<Axes>{options}, op::MaxPoolWithIndices<Axes>{options},
                  op::MaxPoolWithIndicesBackward<Axes>{options}},
                 x, output, covered_by(window, plane), is_smooth);
}

void check_average(Dice& dice, const AnyOp& forward, const AnyOp& backward, const Grid& x, const Shape& output,
                   const Covered& covered, const std::function<double(const Dims&)>& divisor) {
  Grid y(output);
  Grid dx(x.shape());
  const Grid grad = dice.normal(output);
  for_each_place(output, [&](const Dims& at) {
    for (const Dims& cell : covered(at)) {
      y[at] += x[Dims{at[0], at[1]} + cell] / divisor(at);
      dx[Dims{at[0], at[1]} + cell] += grad[at] / divisor(at);
    }
  });
  check_op(forward, {x}, {y});
  check_op(backward, {x, grad}, {dx});
}

template <std::size_t Axes>
void check_avg_pool(Dice& dice, const AvgPoolOptions<Axes>& options, const Grid& x) {
  const Shape plane = x.shape().from(2);
  const auto window =
      Sliding::of(plane, options.kernel_size.dims(), options.stride.dims(), Dims::filled(Axes, 1), options.padding);
  const Shape output = window.output(plane, options.ceil_mode);
  if (output.numel() == 0) return check_refusal(op::AvgPool<Axes>{options}, {x}, {"avg_pool"});
  const Covered covered = covered_by(window, plane);
  const auto divisor = [&](const Dims& at) {
    std::int64_t with_padding = 1;
    for (std::size_t i = 0; i < Axes; ++i)
      with_padding *=
          std::min(window.kernel[i], plane[i] + window.after[i] + window.before[i] - at[i + 2] * window.stride[i]);
    return static_cast<double>(options.count_include_pad ? with_padding : std::ssize(covered(at)));
  };
  check_average(dice, op::AvgPool<Axes>{options}, op::AvgPoolBackward<Axes>{options}, x, x.shape().before(2) + output,
                covered, divisor);
}

template <std::size_t Axes>
MaxPoolOptions<Axes> random_pool(Dice& dice) {
  MaxPoolOptions<Axes> options{per_axis<Axes>(dice.sizes(Axes, 1, 4)), per_axis<Axes>(dice.sizes(Axes, 1, 3))};
  const bool is_even = dice.chance(0.6);
  for (std::size_t i = 0; i < Axes; ++i) {
    const std::int64_t before = dice.between(0, options.kernel_size[i] / 2);
    options.padding.sides[i] = {before, is_even ? before : dice.between(0, options.kernel_size[i] / 2)};
  }
  options.ceil_mode = dice.chance(0.4);
  return options;
}

TensorData random_image(Dice& dice, std::size_t axes) {
  return dice.normal(Dims{dice.between(1, 2), dice.pick({1, 3, axes == 3 ? 9 : 19})} +
                     dice.sizes(axes, 2, axes == 3 ? 5 : 8));
}

}  // namespace

TEST_CASE("max pools match plain loops, with ties too", "[pool]") {
  Dice dice;
  for_all_axes(8, [&](auto axes) {
    MaxPoolOptions<axes> options = random_pool<axes>(dice);
    options.dilation = per_axis<axes>(dice.sizes(axes, 1, 2));
    const TensorData x = random_image(dice, axes);
    check_max_pool(dice, options, x, true);
    check_max_pool(dice, options, x.cast(DType::i64));
  });
}

TEST_CASE("max pool is right in the corners", "[pool]") {
  Dice dice;
  const MaxPoolOptions<2> two{.kernel_size = 2};
  SECTION("NaN in a window") { check_max_pool(dice, two, reals({1, nan, 5, 6}, {1, 1, 2, 2})); }
  SECTION("a window of -inf") { check_max_pool<2>(dice, {.kernel_size = 2, .padding = 1}, Grid({1, 9, 2, 2}, -inf)); }
  SECTION("padding never wins") {
    check_max_pool<2>(dice, {.kernel_size = 2, .padding = 1}, dice.uniform({1, 2, 3, 4}, -2, -1));
  }
  SECTION("a last window in the padding") {
    check_max_pool<1>(dice, {.kernel_size = 2, .padding = 1, .ceil_mode = true}, dice.normal({1, 1, 5}));
  }
  SECTION("a window over the whole input") {
    check_max_pool<3>(dice, {.kernel_size = 3, .ceil_mode = true}, dice.normal({1, 2, 2, 1, 4}));
  }
  SECTION("half a dilated window") { check_max_pool<2>(dice, {3, 2, "same", {2, 3}}, dice.normal({1, 2, 7, 8})); }
  SECTION("an empty batch") { check_max_pool(dice, two, Grid({0, 2, 4, 4})); }
}

TEST_CASE("average pools match plain loops", "[pool]") {
  Dice dice;
  for_all_axes(8, [&](auto axes) {
    const MaxPoolOptions<axes> window = random_pool<axes>(dice);
    check_avg_pool<axes>(dice, {window.kernel_size, window.stride, window.padding, window.ceil_mode, dice.chance(0.5)},
                         random_image(dice, axes));
  });
  check_avg_pool<1>(dice, {.kernel_size = 2, .ceil_mode = true}, dice.normal({1, 1, 5}));
  check_avg_pool<2>(dice, {.kernel_size = 2}, Grid({0, 2, 4, 4}));
  check_values(op::AvgPool<1>{{.kernel_size = 2, .padding = {{1, 0}}}}, {reals({2, inf, 4}, {1, 1, 3})},
               {reals({1, inf}, {1, 1, 2})});
}

TEST_CASE("adaptive pools match plain loops, shrinking or growing", "[pool]") {
  Dice dice;
  for_all_axes(4, [&](auto axes) {
    const AdaptivePoolOptions<axes> options{per_axis<axes>(dice.sizes(axes, 1, dice.chance(0.25) ? 1 : 5))};
    const Grid x = random_image(dice, axes);
    const Shape output = x.shape().before(2) + options.output_size.dims();
    const Covered covered = covered_adaptively(x.shape().from(2), options.output_size.dims());
    check_average(dice, op::AdaptiveAvgPool<axes>{options}, op::AdaptiveAvgPoolBackward<axes>{options}, x, output,
                  covered, [&](const Dims& at) { return static_cast<double>(covered(at).size()); });
    check_max_pool(dice,
                   {op::AdaptiveMaxPool<axes>{options}, op::AdaptiveMaxPoolWithIndices<axes>{options},
                    op::AdaptiveMaxPoolBackward<axes>{options}},
                   x, output, covered, true);
  });
  check_op(op::AdaptiveAvgPool<2>{{2}}, {Grid({0, 2, 3, 3})}, {Grid({0, 2, 2, 2})});
  check_op(op::AdaptiveMaxPool<2>{{2}}, {Grid({0, 2, 3, 3})}, {Grid({0, 2, 2, 2})});
}

TEST_CASE("pools refuse what does not fit, by name", "[pool]") {
  const Grid x(Shape{1, 1, 4});
  check_refusal(op::MaxPool<1>{}, {x}, {"max_pool1d", "kernel_size is [0]"});
  check_refusal(op::AvgPool<1>{{.kernel_size = 3, .padding = 2}}, {x}, {"avg_pool1d", "half"});
  check_refusal(op::MaxPool<1>{{.kernel_size = 2, .padding = 1, .dilation = 5}}, {x}, {"no cell"});
  check_refusal(op::AdaptiveAvgPool<1>{}, {x}, {"output_size"});
  check_refusal(op::MaxPoolWithIndicesBackward<1>{{2}}, {x, Grid({1, 1, 2}), integers({0, 99}, {1, 1, 2})},
                {"index 99", "4"});
}

}  // namespace kiln::conformance
