#pragma once

#include <array>
#include <concepts>
#include <span>
#include <vector>

#include "kiln/base/describe.hpp"

/// The options and geometry of a window that slides over 1, 2 or 3 spatial axes.
namespace kiln {

inline constexpr std::size_t max_spatial_axes = 3;

/// A size for each axis, given as one number for all or as a list: `2`, `{1, 2}`.
template <std::size_t Axes>
class PerAxis {
 public:
  constexpr PerAxis() = default;
  template <std::integral T>
  constexpr PerAxis(T all) {
    sizes_.fill(static_cast<std::int64_t>(all));
  }
  template <std::integral... T>
    requires(sizeof...(T) == Axes && Axes > 1)
  constexpr PerAxis(T... each) : sizes_{static_cast<std::int64_t>(each)...} {}

  constexpr std::int64_t operator[](std::size_t axis) const { return sizes_[axis]; }
  constexpr std::int64_t& operator[](std::size_t axis) { return sizes_[axis]; }
  Dims dims() const { return Dims(sizes_); }
  bool operator==(const PerAxis&) const = default;

 private:
  std::array<std::int64_t, Axes> sizes_{};
};

/// The padding of one axis: `1` or `{1, 0}`.
struct Sides {
  std::int64_t before = 0;
  std::int64_t after = 0;

  constexpr Sides() = default;
  constexpr Sides(std::int64_t both) : before(both), after(both) {}
  constexpr Sides(std::int64_t leading, std::int64_t trailing) : before(leading), after(trailing) {}
  bool operator==(const Sides&) const = default;
};

namespace detail {

/// `Padding` without the number of axes in its type.
struct AnyPadding {
  std::array<Sides, max_spatial_axes> sides{};
  bool same = false;

  static AnyPadding parse(std::string_view word);
  static AnyPadding parse(const Json& json, std::size_t axes);
  Json json(std::size_t axes) const;
  bool operator==(const AnyPadding&) const = default;
};

Dims per_axis_from_json(const Json& json, std::size_t axes);

}  // namespace detail

/// `1`, `{1, 2}`, `{{1, 0}, {2, 2}}`, `"valid"`, or `"same"` for an output of ceil(input / stride).
template <std::size_t Axes>
class Padding : public detail::AnyPadding {
 public:
  constexpr Padding() = default;
  template <std::integral T>
  constexpr Padding(T all) {
    for (std::size_t axis = 0; axis < Axes; ++axis) sides[axis] = static_cast<std::int64_t>(all);
  }
  constexpr Padding(Sides width)
    requires(Axes == 1)
      : AnyPadding{{width}} {}
  constexpr Padding(Sides height, Sides width)
    requires(Axes == 2)
      : AnyPadding{{height, width}} {}
  constexpr Padding(Sides depth, Sides height, Sides width)
    requires(Axes == 3)
      : AnyPadding{{depth, height, width}} {}
  Padding(const char* word) : AnyPadding(parse(std::string_view(word))) {}
};

template <std::size_t Axes>
Json write_json(const PerAxis<Axes>& sizes) {
  return detail::write_json(sizes.dims());
}

template <std::size_t Axes>
void read_json(const Json& json, PerAxis<Axes>& sizes) {
  const Dims given = detail::per_axis_from_json(json, Axes);
  for (std::size_t axis = 0; axis < Axes; ++axis) sizes[axis] = given[axis];
}

template <std::size_t Axes>
Json write_json(const Padding<Axes>& padding) {
  return padding.json(Axes);
}

template <std::size_t Axes>
void read_json(const Json& json, Padding<Axes>& padding) {
  static_cast<detail::AnyPadding&>(padding) = detail::AnyPadding::parse(json, Axes);
}

/// A window on one axis of a known input, with "same" and `ceil_mode` worked out.
struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;
  std::int64_t output = 1;

  /// The cells from the window's first tap to its last.
  std::int64_t reach() const { return (kernel - 1) * dilation + 1; }
  /// The input cell that `tap` of window `place` reads, which lies outside the input in the padding.
  std::int64_t cell(std::int64_t place, std::int64_t tap) const { return place * stride - before + tap * dilation; }
  bool operator==(const WindowAxis&) const = default;
};

/// What kernels get from conv and pool options, so that one kernel serves every number of axes.
struct Window {
  std::size_t rank = 0;
  std::array<WindowAxis, max_spatial_axes> axes{};

  const WindowAxis* begin() const { return axes.data(); }
  const WindowAxis* end() const { return axes.data() + rank; }
  const WindowAxis& operator[](std::size_t axis) const { return axes[axis]; }
  const WindowAxis& back() const { return axes[rank - 1]; }

  /// One field of every axis, as in `window.each(&WindowAxis::stride)`.
  Dims each(std::int64_t WindowAxis::* field) const;
  Shape output() const { return each(&WindowAxis::output); }
  /// The same window with axes of size 1 in front, up to `wider_rank`.
  Window lifted_to(std::size_t wider_rank) const;
  bool operator==(const Window&) const = default;
};

namespace detail {

/// For each output cell of one axis, the `width` input cells that it reads; -1 is no cell.
struct AxisTaps {
  std::int64_t input = 0;
  std::int64_t output = 0;
  std::int64_t width = 1;
  std::vector<std::int64_t> cells = {};
  /// One for each cell, or none if they would all be 1.
  std::vector<double> weights = {};
};

using Taps = std::vector<AxisTaps>;

Taps taps_of(const Window& window);
/// Windows that split `input` as evenly as possible into `output` parts.
Taps adaptive_taps(const Shape& input, const Dims& output);

/// The taps of all axes as flat places in one plane, [outputs, taps]. A tap outside is one past the plane's end.
TensorData plane_taps(const Taps& taps);
/// The same with each tap outside replaced by the window's last cell, which changes no maximum.
TensorData inside_plane_taps(const Taps& taps);

}  // namespace detail
}  // namespace kiln
