// Resize and Upsample, one axis at a time.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

/// Where the outputs of one axis lie in its input.
struct ResizedAxis {
  std::int64_t dim = 0;
  std::int64_t input = 0;
  std::int64_t output = 0;
  double scale = 1;
  /// The region of interest, as shares of the axis.
  double start = 0;
  double end = 1;
  /// If not, the scale is the exact ratio of the sizes.
  bool has_given_scale = false;
};

class Resizer {
 public:
  explicit Resizer(const Call& node)
      : node_(node),
        is_old_(node.opset() < 11),
        mode_(choice(node, "mode", {"nearest", "linear", "cubic"})),
        coordinates_(is_old_ ? std::size_t{asymmetric}
                             : choice(node, "coordinate_transformation_mode",
                                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})) {}

  Array result() const {
    const bool rounds = mode_ != nearest && !is_float(node_[0].dtype());
    Array x = mode_ == nearest ? node_[0] : as_floats(node_[0]);
    const std::vector<ResizedAxis> all = axes();
    // PyTorch and ONNX Runtime both copy the input then, even if a scale is not 1.
    const auto keeps_size = [](const ResizedAxis& axis) { return axis.output == axis.input; };
    if (coordinates_ != crop && std::ranges::all_of(all, keeps_size)) return node_[0];
    for (const ResizedAxis& axis : all) {
      if (axis.output == axis.input && axis.scale == 1 && coordinates_ != crop && coordinates_ != tf_half_pixel)
        continue;
      require(axis.input > 0, "axis {} of the input is empty", axis.dim);
      x = mode_ == nearest ? nearest_entries(x, axis) : weighted_entries(x, axis);
    }
    for (const ResizedAxis& axis : all) {
      if (coordinates_ == crop) x = extrapolated(x, axis);
    }
    const ElementType& type = ElementType::of(node_[0]);
    return rounds ? clamped(unary(UnaryKind::round, x), type.lowest(), type.highest()) : x;
  }

 private:
  enum Mode : std::uint8_t { nearest, linear, cubic };
  enum Coordinates : std::uint8_t { half_pixel, symmetric, pytorch, corners, asymmetric, tf_half_pixel, crop };

  std::vector<ResizedAxis> axes() const {
    const Array& x = node_[0];
    const Dims dims = node_.has_attribute("axes") ? Dims(node_.integers("axes")) : Dims::range(0, x.rank());
    const std::size_t scales_input = is_old_ ? 1 : 2;
    const std::vector<double> scales = node_.has(scales_input) ? reals_of(node_[scales_input]) : node_.reals("scales");
    const std::vector<double> sizes = node_.has(3) ? reals_of(node_[3]) : std::vector<double>();
    const std::vector<double> region = coordinates_ == crop ? reals_of(node_[1]) : std::vector<double>();
    require((sizes.empty() ? scales : sizes).size() == dims.size() &&
                (coordinates_ != crop || region.size() == 2 * dims.size()),
            "its scales, sizes or roi do not fit {} axes", dims.size());
    std::vector<ResizedAxis> all;
    for (std::size_t i = 0; i < dims.size(); ++i) {
      ResizedAxis& axis = all.emplace_back(
          ResizedAxis{.dim = static_cast<std::int64_t>(x.shape().axis(dims[i])), .input = x.size(dims[i])});
      const auto input = static_cast<double>(axis.input);
      axis.scale = !sizes.empty() ? (axis.input > 0 ? sizes[i] / input : 1) : scales[i];
      axis.has_given_scale = sizes.empty();
      require(axis.scale > 0, "a scale is {}", axis.scale);
      // Scales are f32, and so is their product with the size.
      axis.output = table_size(sizes.empty() ? static_cast<float>(input * axis.scale) : sizes[i]);
      if (!region.empty()) std::tie(axis.start, axis.end) = std::tie(region[i], region[dims.size() + i]);
    }
    const std::size_t policy = choice(node_, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy == 0 || sizes.empty()) return all;
    const auto [least, most] = std::ranges::minmax(all, {}, &ResizedAxis::scale);
    for (ResizedAxis& axis : all) {
      axis.scale = policy == 1 ? least.scale : most.scale;
      axis.output = table_size(axis.scale * static_cast<double>(axis.input) + 0.5);
    }
    return all;
  }

  /// Where output `index` lies in the input.
  double source(const ResizedAxis& axis, std::int64_t index) const {
    const auto place = static_cast<double>(index);
    const auto input = static_cast<double>(axis.input);
    // ONNX's reference takes `scale * input` here, which may be a fraction. The exporters and engines do not.
    const auto output = static_cast<double>(axis.output);
    const double centred = (place + 0.5) / axis.scale - 0.5;
    switch (coordinates_) {
      case half_pixel: return centred;
      case symmetric: return centred + input / 2 * (1 - output / (axis.scale * input));
      case pytorch: return output > 1 ? centred : 0;
      case corners: return output > 1 ? place * (input - 1) / (output - 1) : 0;
      case asymmetric: return place / axis.scale;
      case tf_half_pixel: return centred + 0.5;
      default: break;  // crop
    }
    return std::lerp(axis.start, axis.end, output > 1 ? place / (output - 1) : 0.5) * (input - 1);
  }

  /// The same, without the rounding error that could move it across a whole or a half, and not far outside.
  double tidy_source(const ResizedAxis& axis, std::int64_t index) const {
    const double place = source(axis, index);
    require(!std::isnan(place), "its roi is not finite");
    const double half = std::round(2 * place) / 2;
    // A scale such as 0.2 has been rounded to f32, which leaves 1 / 0.2 just short of 5.
    const double error = axis.has_given_scale ? 2e-7 * (std::abs(place) + 1) : 1e-9;
    return std::clamp(std::abs(place - half) < error ? half : place, -1e9, 1e9);
  }

  Array nearest_entries(const Array& x, const ResizedAxis& axis) const {
    const std::size_t rounding =
        is_old_ ? (axis.scale < 1 ? 3 : 2)
                : choice(node_, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    Ints cells;
    while (std::ssize(cells) < axis.output) {
      const double place = tidy_source(axis, std::ssize(cells));
      const std::array rounded{std::ceil(place - 0.5), std::floor(place + 0.5), std::floor(place), std::ceil(place)};
      cells.push_back(std::clamp<std::int64_t>(static_cast<std::int64_t>(rounded[rounding]), 0, axis.input - 1));
    }
    return x.index_select(axis.dim, list(cells));
  }

  double weight_at(double distance) const {
    const double a = node_.real("cubic_coeff_a");
    if (mode_ == linear || distance >= 2) return std::max(0.0, 1 - distance);
    return distance <= 1 ? ((a + 2) * distance - a - 3) * distance * distance + 1
                         : a * (((distance - 5) * distance + 8) * distance - 4);
  }

  Array weighted_entries(const Array& x, const ResizedAxis& axis) const {
    const double narrowing = node_.integer("antialias") != 0 ? std::min(axis.scale, 1.0) : 1;
    const std::int64_t reach = table_size(std::ceil((mode_ == linear ? 1 : 2) / narrowing));
    table_size(2 * static_cast<double>(reach * axis.output));
    const bool excludes_outside = node_.integer("exclude_outside") != 0;
    Ints cells;
    std::vector<double> weights;
    for (std::int64_t index = 0; index < axis.output; ++index) {
      const double place = tidy_source(axis, index);
      const auto first = static_cast<std::int64_t>(std::floor(place)) - reach + 1;
      double total = 0;
      for (std::int64_t cell = first; cell < first + 2 * reach; ++cell) {
        const bool is_outside = cells.emplace_back(std::clamp<std::int64_t>(cell, 0, axis.input - 1)) != cell;
        total += weights.emplace_back(
            is_outside && excludes_outside ? 0 : weight_at(std::abs(static_cast<double>(cell) - place) * narrowing));
      }
      for (double& weight : std::span(weights).last(2 * reach)) weight /= total != 0 ? total : 1;
    }
    const Shape taps{axis.output, 2 * reach};
    const Array shares = factors(weights, x).reshape(taps + Dims::filled(x.rank() - axis.dim - 1, 1));
    return (x.index_select(axis.dim, list(cells).reshape(taps)) * shares).sum({axis.dim + 1});
  }

  Array extrapolated(const Array& x, const ResizedAxis& axis) const {
    Ints is_outside;
    while (std::ssize(is_outside) < axis.output) {
      const double place = tidy_source(axis, std::ssize(is_outside));
      is_outside.push_back(int{place < 0 || place > static_cast<double>(axis.input - 1)});
    }
    return where(list(is_outside).per_channel(x.rank() - axis.dim + 1) != 0,
                 Array::full({}, node_.real("extrapolation_value")).cast(x.dtype()), x);
  }

  const Call& node_;
  /// Upsample, or Resize of opset 10.
  bool is_old_;
  std::size_t mode_;
  std::size_t coordinates_;
};

}  // namespace

void add_resize(KernelTable& table) {
  table["Resize"] = table["Upsample"] = one([](Call& node) { return Resizer(node).result(); });
}

}  // namespace kiln::detail::onnx
