#include <cmath>

#include "windows.hpp"

namespace kiln::conformance {

TEST_CASE("interpolation matches its formula", "[resample]") {
  Dice dice;
  for_all_axes(6, [&](auto axes) {
    const bool is_linear = dice.chance(0.6);
    const Grid x = dice.normal(Dims{2, 3} + dice.sizes(axes, 1, 4));
    InterpolateOptions<axes> options{.mode = is_linear ? InterpolateMode::linear : InterpolateMode::nearest,
                                     .align_corners = is_linear && dice.chance(0.5)};
    (dice.chance(0.6) ? options.size : options.scale_factor) = per_axis<axes>(dice.sizes(axes, 1, axes == 3 ? 2 : 4));
    Dims output{2, 3};
    for (std::size_t i = 0; i < axes; ++i)
      output.push_back(options.size[i] + options.scale_factor[i] * x.shape()[i + 2]);

    const auto weight = [&](std::int64_t place, std::int64_t cell, std::int64_t from, std::int64_t to) -> double {
      if (!is_linear) return cell == place * from / to ? 1 : 0;
      const auto [p, n, m] = std::array{static_cast<double>(place), static_cast<double>(from), static_cast<double>(to)};
      const double source =
          options.align_corners ? p * (n - 1) / std::max(m - 1, 1.0) : std::clamp((p + 0.5) * n / m - 0.5, 0.0, n - 1);
      return std::max(0.0, 1 - std::abs(source - static_cast<double>(cell)));
    };
    const Grid y = Grid::of(output, [&](const Dims& at) {
      double total = 0;
      for_each_place(x.shape().from(2), [&](const Dims& cell) {
        double share = 1;
        for (std::size_t i = 0; i < axes; ++i) share *= weight(at[i + 2], cell[i], x.shape()[i + 2], output[i + 2]);
        total += share * x[Dims{at[0], at[1]} + cell];
      });
      return total;
    });
    check_op(op::Interpolate<axes>{options}, {x}, {y});
    check_gradients(op::InterpolateBackward<axes>{options}, {x, y});
  });
  check_refusal(op::Interpolate<1>{}, {Grid({1, 1, 2})}, {"interpolate", "size or scale_factor"});
}

TEST_CASE("padding fills, reflects, replicates and crops", "[resample]") {
  const TensorData line = reals({1, 2, 3});
  check_op(op::Pad<1>{{.padding = {{2, 1}}, .value = 9}}, {line}, {reals({9, 9, 1, 2, 3, 9})});
  check_op(op::Pad<1>{{.padding = {{2, 1}}, .mode = PadMode::reflect}}, {line}, {reals({3, 2, 1, 2, 3, 2})});
  check_op(op::Pad<1>{{.padding = {{-1, 2}}, .mode = PadMode::replicate}}, {line}, {reals({2, 3, 3, 3})});
  check_op(op::Pad<2>{{.padding = {{1, 0}, {0, -1}}}}, {reals({1, 2, 3, 4}, {1, 2, 2})}, {reals({0, 1, 3}, {1, 3, 1})});
  check_op(op::Pad<3>{{.padding = {{0, 1}, 0, {1, 0}}, .mode = PadMode::replicate}}, {reals({1, 2}, {1, 1, 1, 1, 2})},
           {reals({1, 1, 2, 1, 1, 2}, {1, 1, 2, 1, 3})});
  check_op(op::PadBackward<1>{{.padding = 1, .value = 9}}, {line, reals({1, 2, 3, 4, 5})}, {reals({2, 3, 4})});
  check_values(op::Pad<1>{{.padding = 1, .value = -1}}, {integers({7})}, {integers({-1, 7, -1})});
  check_refusal(op::Pad<1>{{.padding = 3, .mode = PadMode::reflect}}, {line}, {"pad1d", "3 cells"});
}

}  // namespace kiln::conformance
