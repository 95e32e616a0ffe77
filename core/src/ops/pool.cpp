#include "kiln/ops/pool.hpp"

#include <algorithm>

#include "window_rules.hpp"

namespace kiln {
namespace {

using detail::Check;

/// Whether some window covers only padding. One that straddles the input can, if the dilation exceeds the input's size.
bool has_empty_window(const WindowAxis& axis) {
  if (axis.cell(axis.output - 1, 0) >= axis.input) return true;
  for (std::int64_t out_index = 0; axis.dilation > axis.input && out_index < axis.output; ++out_index) {
    const std::int64_t start = axis.cell(out_index, 0);
    if (start >= 0) break;
    if ((start % axis.dilation + axis.dilation) % axis.dilation >= axis.input) return true;
  }
  return false;
}

template <class Options>
Window pool_window(const Check& check, const TensorMeta& x, const Options& options, const Dims& dilation) {
  detail::check_spatial(check, x, dilation.size());
  const Window window = detail::slide_window(check, x.shape.from(2), options.kernel_size.dims(), options.stride.dims(),
                                             options.padding, dilation, options.ceil_mode);
  for (const WindowAxis& axis : window) {
    check(std::max(axis.before, axis.after) <= axis.reach() / 2,
          "the padding [{}, {}] is more than half the window of {} cells", axis.before, axis.after, axis.reach());
    check(!has_empty_window(axis), "with dilation {} and padding [{}, {}], a window holds no cell of the input {}",
          axis.dilation, axis.before, axis.after, x.shape);
  }
  return window;
}

/// Gives the elements of each window the weight 1 / divisor(output index, number of elements that are not padding).
template <class Divisor>
void weigh_evenly(detail::AxisTaps& taps, const Divisor& divisor) {
  for (std::int64_t out_index = 0; out_index < taps.output; ++out_index) {
    const std::span cells(taps.cells.data() + out_index * taps.width, static_cast<std::size_t>(taps.width));
    const double weight = 1 / static_cast<double>(divisor(out_index, taps.width - std::ranges::count(cells, -1)));
    for (const std::int64_t cell : cells) taps.weights.push_back(cell < 0 ? 0 : weight);
  }
}

}  // namespace

template <std::size_t Axes>
Window MaxPoolOptions<Axes>::window(const TensorMeta& x, std::string_view op) const {
  return pool_window(Check(op, Axes), x, *this, dilation.dims());
}

template <std::size_t Axes>
Window AvgPoolOptions<Axes>::window(const TensorMeta& x) const {
  return pool_window(Check("avg_pool", Axes), x, *this, Dims::filled(Axes, 1));
}

template <std::size_t Axes>
TensorMeta AdaptivePoolOptions<Axes>::output(const TensorMeta& x, std::string_view op) const {
  const Check check(op, Axes);
  detail::check_spatial(check, x, Axes);
  detail::check_range(check, "the input's size", x.shape.from(2).dims(), 1);
  detail::check_range(check, "output_size", output_size.dims(), 1);
  return x.with(check.shape(x.shape.before(2).dims() + output_size.dims()));
}

detail::Taps detail::average_taps(const Window& window, bool count_include_pad) {
  Taps taps = taps_of(window);
  for (std::size_t i = 0; i < window.rank; ++i) {
    const WindowAxis& axis = window[i];
    // The part of a window that `ceil_mode` lets extend beyond the padding is never counted.
    weigh_evenly(taps[i], [&](std::int64_t out_index, std::int64_t inside) {
      return count_include_pad ? std::min(axis.kernel, axis.input + axis.after - axis.cell(out_index, 0)) : inside;
    });
  }
  return taps;
}

detail::Taps detail::adaptive_average_taps(const Shape& input, const Dims& output) {
  Taps taps = adaptive_taps(input, output);
  for (AxisTaps& axis : taps) weigh_evenly(axis, [](std::int64_t, std::int64_t inside) { return inside; });
  return taps;
}

TensorMeta detail::infer_max_pool_backward(std::string_view op, const TensorMeta& x, const TensorMeta& y,
                                           const TensorMeta& grad, const TensorMeta& indices) {
  Check(op).matches("index tensor", indices, y.with(DType::i64));
  return infer_backward(op, x, y, grad);
}

template struct MaxPoolOptions<1>;
template struct MaxPoolOptions<2>;
template struct MaxPoolOptions<3>;
template struct AvgPoolOptions<1>;
template struct AvgPoolOptions<2>;
template struct AvgPoolOptions<3>;
template struct AdaptivePoolOptions<1>;
template struct AdaptivePoolOptions<2>;
template struct AdaptivePoolOptions<3>;

}  // namespace kiln
