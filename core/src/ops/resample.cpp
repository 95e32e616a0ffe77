#include "kiln/ops/resample.hpp"

#include <algorithm>
#include <cmath>

#include "window_rules.hpp"

namespace kiln {
namespace {

using detail::AxisTaps;
using detail::Check;

AxisTaps nearest_taps(std::int64_t input, std::int64_t output, double step) {
  AxisTaps taps{input, output};
  for (std::int64_t out_index = 0; out_index < output; ++out_index) {
    // PyTorch computes the source index in single precision, whatever the dtype.
    const float source = static_cast<float>(out_index) * static_cast<float>(step);
    taps.cells.push_back(static_cast<std::int64_t>(std::min<double>(source, static_cast<double>(input - 1))));
  }
  return taps;
}

void add_linear_taps(AxisTaps& taps, double source) {
  const auto low = static_cast<std::int64_t>(std::clamp(source, 0.0, static_cast<double>(taps.input - 1)));
  const double share = std::max(0.0, source) - static_cast<double>(low);
  taps.cells.insert(taps.cells.end(), {low, std::min(low + 1, taps.input - 1)});
  taps.weights.insert(taps.weights.end(), {1 - share, share});
}

void add_cubic_taps(AxisTaps& taps, double source) {
  double cell = std::floor(source) - 1;
  for (const double weight : detail::cubic_weights(source - std::floor(source))) {
    taps.cells.push_back(static_cast<std::int64_t>(std::clamp(cell++, 0.0, static_cast<double>(taps.input - 1))));
    taps.weights.push_back(weight);
  }
}

/// As in PyTorch, what a negative amount crops does not come round again.
std::int64_t wrapped_cell(std::int64_t cell, std::int64_t size, Sides amounts) {
  const std::int64_t first = std::max<std::int64_t>(-amounts.before, 0);
  const std::int64_t period = size + std::min<std::int64_t>(amounts.after, 0) - first;
  return first + ((cell - first) % period + period) % period;
}

std::int64_t padded_cell(std::int64_t cell, std::int64_t size, Sides amounts, PadMode mode) {
  if (cell >= 0 && cell < size) return cell;
  if (mode == PadMode::constant) return -1;
  if (mode == PadMode::replicate) return cell < 0 ? 0 : size - 1;
  if (mode == PadMode::circular) return wrapped_cell(cell, size, amounts);
  return cell < 0 ? -cell : 2 * (size - 1) - cell;
}

}  // namespace

AxisTaps detail::interpolation_taps(std::int64_t input, std::int64_t output, double step, InterpolateMode mode,
                                    bool align_corners) {
  if (mode == InterpolateMode::nearest) return nearest_taps(input, output, step);
  const bool is_linear = mode == InterpolateMode::linear;
  AxisTaps taps{input, output, is_linear ? 2 : 4};
  if (align_corners) step = static_cast<double>(input - 1) / std::max(1.0, static_cast<double>(output - 1));
  for (std::int64_t out_index = 0; out_index < output; ++out_index) {
    const auto at = static_cast<double>(out_index);
    const double source = align_corners ? at * step : (at + 0.5) * step - 0.5;
    if (is_linear)
      add_linear_taps(taps, source);
    else
      add_cubic_taps(taps, source);
  }
  return taps;
}

detail::TapTables::TapTables(const AxisTaps& taps, std::size_t trailing) {
  const Shape shape = taps.weights.empty() ? Shape{taps.output} : Shape{taps.output, taps.width};
  cells = TensorData::from(taps.cells, shape);
  std::ranges::replace(cells.mutable_values<std::int64_t>(), -1, taps.input);
  if (!taps.weights.empty()) weights = TensorData::from(taps.weights, shape + Dims::filled(trailing, 1));
}

TensorMeta detail::infer_backward(std::string_view op, const TensorMeta& x, const TensorMeta& y,
                                  const TensorMeta& grad) {
  const Check check(op);
  check.is_float("input", x);
  check.matches("gradient", grad, y);
  return x;
}

namespace op {

template <std::size_t Axes>
TensorMeta Interpolate<Axes>::infer(const TensorMeta& x) const {
  const Check check(name);
  detail::check_spatial(check, x, Axes);
  detail::check_range(check, "the input's size", x.shape.from(2).dims(), 1);
  const bool sized = options.size.dims().example() != Dims::filled(Axes, 0);
  check(sized != (options.scale_factor != 0), "give either size or scale_factor");
  check(!options.align_corners || options.mode != InterpolateMode::nearest,
        "align_corners needs the linear mode or the cubic one");
  const Dims given = (sized ? options.size : options.scale_factor).dims();
  detail::check_range(check, sized ? "size" : "scale_factor", given, 1);
  Dims sizes = x.shape.dims();
  for (std::size_t i = 0; i < Axes; ++i) sizes.set(i + 2, sized ? given.sym(i) : given[i] * sizes.sym(i + 2));
  return x.with(check.shape(sizes));
}

template <std::size_t Axes>
detail::Taps Interpolate<Axes>::taps(const Shape& x) const {
  const Shape y = infer({x}).shape;
  detail::Taps all;
  for (std::size_t axis = 2; axis < x.rank(); ++axis) {
    const double step = static_cast<double>(x[axis]) / static_cast<double>(y[axis]);
    all.push_back(detail::interpolation_taps(x[axis], y[axis], step, options.mode, options.align_corners));
  }
  return all;
}

template <std::size_t Axes>
TensorMeta Pad<Axes>::infer(const TensorMeta& x) const {
  const Check check(name, Axes);
  check(x.shape.rank() >= Axes, "the input {} has fewer than {} axes", x.shape, Axes);
  check(!options.padding.same, R"(padding="same" needs a kernel; give numbers)");
  check(options.mode == PadMode::constant || options.value.example().real() == 0,
        "only the constant mode takes a value");
  Full{{}, options.value, x.dtype}.infer();
  Dims sizes = x.shape.dims();
  for (std::size_t i = 0; i < Axes; ++i) {
    const auto [before, after] = options.padding.sides[i];
    const std::size_t axis = sizes.size() - Axes + i;
    const std::int64_t size = sizes.sym(axis).example();
    detail::check_range(check, "padding", {before, after}, -detail::largest_option);
    const std::int64_t kept = size + std::min<std::int64_t>(before, 0) + std::min<std::int64_t>(after, 0);
    check(kept >= 0, "the padding [{}, {}] crops more than the {} cells of the input {}", before, after, size, x.shape);
    check(options.mode == PadMode::constant || (options.mode == PadMode::circular ? kept : size) > 0,
          "the input {} has no cell to repeat", x.shape);
    check(options.mode != PadMode::reflect || std::max(before, after) < size,
          "the padding [{}, {}] must be less than the {} cells that it reflects", before, after, size);
    sizes.set(axis, sizes.sym(axis) + before + after);
  }
  return x.with(check.shape(sizes));
}

template <std::size_t Axes>
detail::Taps Pad<Axes>::taps(const Shape& x) const {
  detail::Taps all;
  for (std::size_t i = 0; i < Axes; ++i) {
    const auto [before, after] = options.padding.sides[i];
    const std::int64_t size = x[x.rank() - Axes + i];
    AxisTaps& along = all.emplace_back(AxisTaps{size, size + before + after});
    for (std::int64_t cell = -before; cell < size + after; ++cell)
      along.cells.push_back(padded_cell(cell, size, {before, after}, options.mode));
  }
  return all;
}

template struct Interpolate<1>;
template struct Interpolate<2>;
template struct Interpolate<3>;
template struct Pad<1>;
template struct Pad<2>;
template struct Pad<3>;

}  // namespace op
}  // namespace kiln
