// Interpolation, and sampling on a grid.

#include "kiln/tensor/grid_sample.hpp"
#include "numbers.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

enum class Resizing : std::uint8_t { plain, from_centres, antialiased };

AxisTaps nearest_to_centres(std::int64_t input, std::int64_t output, double step) {
  AxisTaps taps{input, output};
  for (std::int64_t i = 0; i < output; ++i) {
    const float source = (static_cast<float>(i) + 0.5F) * static_cast<float>(step);
    taps.cells.push_back(static_cast<std::int64_t>(std::min<double>(source, static_cast<double>(input - 1))));
  }
  return taps;
}

/// As in Pillow: the filter is widened by the step, and the weights inside the axis are made to add up to 1.
AxisTaps antialiased_taps(std::int64_t input, std::int64_t output, double step, InterpolateMode mode) {
  const bool is_cubic = mode == InterpolateMode::cubic;
  const auto filter = [&](double d) {
    if (!is_cubic) return std::max(0.0, 1 - d);
    if (d < 1) return (1.5 * d - 2.5) * d * d + 1;
    return d < 2 ? ((2.5 - 0.5 * d) * d - 4) * d + 2 : 0;
  };
  const double stretch = std::max(step, 1.0);
  const double reach = std::min((is_cubic ? 2 : 1) * stretch, static_cast<double>(input));
  AxisTaps taps{input, output, 2 * static_cast<std::int64_t>(std::ceil(reach)) + 1};
  for (std::int64_t i = 0; i < output; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * step;
    const auto first = static_cast<std::int64_t>(std::clamp(centre - reach + 0.5, 0.0, static_cast<double>(input)));
    double total = 0;
    for (std::int64_t cell = first; cell < first + taps.width; ++cell) {
      taps.cells.push_back(std::min(cell, input - 1));
      total += taps.weights.emplace_back(
          cell < input ? filter(std::abs(static_cast<double>(cell) + 0.5 - centre) / stretch) : 0);
    }
    for (double& weight : std::span(taps.weights).last(static_cast<std::size_t>(taps.width))) weight /= total;
  }
  return taps;
}

/// What one call asks for. With `scales`, those place the samples, and not the ratio of the sizes.
struct Resize {
  InterpolateMode mode;
  Resizing how;
  bool align_corners;
  Dims sizes;
  std::vector<double> scales;

  void complete_for(const Shape& input) {
    require(sizes.empty() ? scales.size() == input.rank() : sizes.size() == input.rank(), "the sizes do not fit {}",
            input);
    if (scales.size() != input.rank()) scales.clear();
    for (const double scale : scales) require(scale > 0 && scale < 0x1p31, "the scale factor is {}", scale);
    for (std::size_t axis = sizes.size(); axis < input.rank(); ++axis) {
      const double scale = scales[axis];
      sizes.push_back(scale == std::floor(scale)
                          ? combine_sizes(SizeOp::multiply, input.dims().sym(axis), as_size(scale))
                          : as_size(std::floor(static_cast<double>(input[axis]) * scale)));
    }
  }

  bool follows_the_sizes(const Shape& input) const {
    for (std::size_t axis = 0; axis < scales.size() && !align_corners; ++axis) {
      const bool is_whole = scales[axis] == std::floor(scales[axis]);
      if (!is_whole && static_cast<double>(input[axis]) * scales[axis] != static_cast<double>(sizes[axis]))
        return false;
    }
    return true;
  }

  AxisTaps taps_along(std::size_t axis, std::int64_t input) const {
    const std::int64_t output = sizes[axis];
    constexpr std::int64_t longest = 1 << 24;
    require(input > 0 && output > 0 && output <= longest, "{} cells cannot become {}", input, output);
    const auto ratio = [](std::int64_t a, std::int64_t b) {
      return b > 0 ? static_cast<double>(a) / static_cast<double>(b) : 0;
    };
    double step = scales.empty() ? ratio(input, output) : 1 / scales[axis];
    if (align_corners) step = ratio(input - 1, output - 1);
    if (how == Resizing::from_centres) return nearest_to_centres(input, output, step);
    if (how == Resizing::antialiased) return antialiased_taps(input, output, step, mode);
    const bool only_copies = input == output && mode != InterpolateMode::cubic;
    return interpolation_taps(input, output, only_copies ? 1 : step, mode, align_corners);
  }
};

Array resized_by(const Array& given, Resize resize) {
  require(given.rank() > 2, "the input {} has no spatial axis", given.shape());
  // Pictures of bytes are rounded at the end.
  const Array x = is_float(given.dtype()) ? given : given.cast(DType::f32);
  const Shape input = x.shape().from(2);
  resize.complete_for(input);
  const Array y = with_axes(input.rank(), [&](auto axes) {
    if (resize.how == Resizing::plain && resize.follows_the_sizes(input))
      return run(op::Interpolate<axes>{{PerAxis<axes>::of(resize.sizes), 0, resize.mode, resize.align_corners}}, x);
    Taps taps;
    while (taps.size() < axes) taps.push_back(resize.taps_along(taps.size(), input[taps.size()]));
    return resample(x, taps);
  });
  return is_float(given.dtype()) ? y : clamped(round(y), 0, UINT8_MAX);
}

template <InterpolateMode Mode, Resizing How = Resizing::plain>
void add_resizing(OperatorTable& table, std::string_view names) {
  using Scale = std::optional<double>;
  table.add(text("{}(input, output_size=[], align_corners=False, scale_factors=[])", names),
            [](Array x, Dims sizes, bool aligns, std::vector<double> scales) {
              return resized_by(x, {Mode, How, aligns, sizes, std::move(scales)});
            });
  table.add(text("{}(self, output_size, align_corners=False, scales=None, scales_d=None, scales_h=None, scales_w=None)",
                 names),
            [](Array x, Dims sizes, bool aligns, Scale only, Scale depth, Scale height, Scale width) {
              Resize resize{Mode, How, aligns, sizes, {}};
              for (const Scale scale : {only, depth, height, width}) {
                if (scale) resize.scales.push_back(*scale);
              }
              return resized_by(x, resize);
            });
}

Array grid_sampled(const Array& x, const Array& grid, std::int64_t mode, std::int64_t padding, bool align_corners) {
  constexpr std::array modes{InterpolateMode::linear, InterpolateMode::nearest, InterpolateMode::cubic};
  require(mode >= 0 && mode < 3 && padding >= 0 && padding < 3, "there is no mode {} with the padding {}", mode,
          padding);
  return grid_sample(x, grid.cast(x.dtype()),
                     {modes.at(static_cast<std::size_t>(mode)), static_cast<GridPadding>(padding), align_corners});
}

Array affine_grid(const Array& theta, Dims size, bool align_corners) {
  const Shape cells = Shape(size).from(std::min<std::size_t>(2, size.size()));
  Arrays places{filled(cells, 1, theta.dtype())};
  for (std::size_t axis = cells.rank(); axis-- > 0;) {
    const SymInt count = cells.dims().sym(axis);
    const Array from_middle = counting(count).cast(theta.dtype()) * 2 - (count - 1);
    const Array line = from_middle / (align_corners ? sym_max(count - 1, 1) : count);
    places.insert(places.end() - 1, line.per_channel(cells.rank() - axis + 1).expand(cells));
  }
  return matmul(Array::stack(places, -1).as_rows(), theta.mT())
      .reshape(Shape{theta.size(0)} + cells + Shape{cells.rank()});
}

}  // namespace

void add_resize(OperatorTable& table) {
  using enum InterpolateMode;
  add_resizing<nearest>(table, "upsample_nearest1d|upsample_nearest2d|upsample_nearest3d");
  add_resizing<nearest, Resizing::from_centres>(
      table, "_upsample_nearest_exact1d|_upsample_nearest_exact2d|_upsample_nearest_exact3d");
  add_resizing<linear>(table, "upsample_linear1d|upsample_bilinear2d|upsample_trilinear3d");
  add_resizing<cubic>(table, "upsample_bicubic2d");
  add_resizing<linear, Resizing::antialiased>(table, "_upsample_bilinear2d_aa");
  add_resizing<cubic, Resizing::antialiased>(table, "_upsample_bicubic2d_aa");
  table.add(
      "grid_sampler|grid_sampler_2d|grid_sampler_3d(input, grid, interpolation_mode, padding_mode, align_corners)",
      grid_sampled);
  table.add("affine_grid_generator(theta, size, align_corners)", affine_grid);
}

}  // namespace kiln::detail::pt2
