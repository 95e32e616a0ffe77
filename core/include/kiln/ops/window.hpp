#pragma once

#include <array>
#include <concepts>
#include <span>
#include <vector>

#include "kiln/base/describe.hpp"

/// The options and geometry of a window that slides over 1, 2 or 3 spatial axes.
namespace kiln {

/// The most spatial axes that a conv or pool can have.
inline constexpr std::size_t max_spatial_axes = 3;

/// A size for each axis, given as one number for all or as a list: `2`, `{1, 2}`.
template <std::size_t Axes>
class PerAxis {
 public:
  constexpr PerAxis() = default;
  /// The same size on every axis.
  template <detail::SizeLike T>
  constexpr PerAxis(T all) {
    for (std::size_t axis = 0; axis < Axes; ++axis) set(axis, all);
  }
  /// One size for each axis.
  template <detail::SizeLike... T>
    requires(sizeof...(T) == Axes && Axes > 1)
  constexpr PerAxis(T... each) : sizes_{SymInt(each).example()...}, formulas_{SymInt(each).formula()...} {}
  /// The sizes in a list, which must have one for each axis.
  static PerAxis of(const Dims& list) {
    PerAxis all;
    for (std::size_t axis = 0; axis < Axes; ++axis) all.set(axis, list.sym(axis));
    return all;
  }

  ///@{
  /// The size on `axis`.
  constexpr std::int64_t operator[](std::size_t axis) const { return sym(axis); }
  constexpr std::int64_t& operator[](std::size_t axis) {
    set(axis, static_cast<std::int64_t>(sym(axis)));
    return sizes_[axis];
  }
  ///@}
  /// The size on `axis`, which stays open if it is.
  constexpr SymInt sym(std::size_t axis) const { return SymInt::with_formula(sizes_[axis], formulas_[axis]); }
  /// Replaces the size on `axis`.
  constexpr void set(std::size_t axis, SymInt size) {
    sizes_[axis] = size.example();
    formulas_[axis] = size.formula();
  }
  /// The sizes as a list.
  Dims dims() const {
    Dims list;
    while (list.size() < Axes) list.push_back(sym(list.size()));
    return list;
  }
  bool operator==(const PerAxis& other) const { return dims() == other.dims(); }

 private:
  std::array<std::int64_t, Axes> sizes_{};
  std::array<detail::FormulaId, Axes> formulas_{};
};

/// The padding of one axis: `1` or `{1, 0}`.
struct Sides {
  std::int64_t before = 0;  ///< At the start of the axis.
  std::int64_t after = 0;   ///< At its end.

  constexpr Sides() = default;
  /// The same amount on both sides.
  constexpr Sides(std::int64_t both) : before(both), after(both) {}
  /// The same from a size, which this fixes if it is open.
  template <std::same_as<SymInt> Size>
  constexpr Sides(Size both) : before(both), after(both) {}
  /// A separate amount for each side.
  constexpr Sides(std::int64_t leading, std::int64_t trailing) : before(leading), after(trailing) {}
  bool operator==(const Sides&) const = default;
};

namespace detail {

/// `Padding` without the number of axes in its type.
struct AnyPadding {
  std::array<Sides, max_spatial_axes> sides{};  ///< The amounts on each axis, unless `same`.
  bool same = false;                            ///< Whether the amounts follow from the input's size, for "same".

  /// Reads "same" or "valid".
  static AnyPadding parse(std::string_view word);
  /// Reads what `json` writes, or one number for all axes.
  static AnyPadding parse(const Json& json, std::size_t axes);
  /// "same", or a list with a number or a pair for each axis.
  Json json(std::size_t axes) const;
  bool operator==(const AnyPadding&) const = default;
};

Dims per_axis_from_json(const Json& json, std::size_t axes);

}  // namespace detail

/// The padding of a conv or pool: `1`, `{1, 2}`, `{{1, 0}, {2, 2}}`, `"valid"` for none, or `"same"` for an output of
/// ceil(input / stride).
template <std::size_t Axes>
class Padding : public detail::AnyPadding {
 public:
  constexpr Padding() = default;
  /// The same amount on both sides of every axis.
  template <detail::SizeLike T>
  constexpr Padding(T all) {
    for (std::size_t axis = 0; axis < Axes; ++axis) sides[axis] = static_cast<std::int64_t>(all);
  }
  /// For one axis.
  constexpr Padding(Sides width)
    requires(Axes == 1)
      : AnyPadding{{width}} {}
  /// For two axes.
  constexpr Padding(Sides height, Sides width)
    requires(Axes == 2)
      : AnyPadding{{height, width}} {}
  /// For three axes.
  constexpr Padding(Sides depth, Sides height, Sides width)
    requires(Axes == 3)
      : AnyPadding{{depth, height, width}} {}
  /// "same" or "valid".
  Padding(const char* word) : AnyPadding(parse(std::string_view(word))) {}
};

/// For `to_json`: a list of the sizes.
template <std::size_t Axes>
Json write_json(const PerAxis<Axes>& sizes) {
  return detail::write_json(sizes.dims());
}

/// For `from_json`: reads a list, or one number for all axes.
template <std::size_t Axes>
void read_json(const Json& json, PerAxis<Axes>& sizes) {
  sizes = PerAxis<Axes>::of(detail::per_axis_from_json(json, Axes));
}

/// For `to_json`: "same", or a list with a number or a pair for each axis.
template <std::size_t Axes>
Json write_json(const Padding<Axes>& padding) {
  return padding.json(Axes);
}

/// For `from_json`: reads such a list, one number for all axes, "same" or "valid".
template <std::size_t Axes>
void read_json(const Json& json, Padding<Axes>& padding) {
  static_cast<detail::AnyPadding&>(padding) = detail::AnyPadding::parse(json, Axes);
}

/// A sliding window along one axis of a known input, with "same" and `ceil_mode` resolved. A "tap" is one element of
/// the kernel, and a "cell" is an index along the axis.
struct WindowAxis {
  std::int64_t input = 1;     ///< The input's size, without padding.
  std::int64_t kernel = 1;    ///< The kernel's size.
  std::int64_t stride = 1;    ///< The step between windows.
  std::int64_t dilation = 1;  ///< The spacing between taps.
  std::int64_t before = 0;    ///< The padding at the start.
  std::int64_t after = 0;     ///< The padding at the end.
  std::int64_t output = 1;    ///< The output's size, which is the number of windows.

  /// The dilated kernel's size.
  std::int64_t reach() const { return (kernel - 1) * dilation + 1; }
  /// The input index that `tap` reads for output index `out_index`. In the padding, it is outside [0, input).
  std::int64_t cell(std::int64_t out_index, std::int64_t tap) const {
    return out_index * stride - before + tap * dilation;
  }
  bool operator==(const WindowAxis&) const = default;
};

/// The geometry of a conv or pool on all spatial axes. Their number is a run-time value, so one kernel serves all.
struct Window {
  std::size_t rank = 0;                             ///< The number of spatial axes.
  std::array<WindowAxis, max_spatial_axes> axes{};  ///< The first `rank` are in use.

  const WindowAxis* begin() const { return axes.data(); }
  const WindowAxis* end() const { return axes.data() + rank; }
  /// Spatial axis number `axis`.
  const WindowAxis& operator[](std::size_t axis) const { return axes[axis]; }
  /// The last spatial axis.
  const WindowAxis& back() const { return axes[rank - 1]; }

  /// One field of every axis, as in `window.each(&WindowAxis::stride)`.
  Dims each(std::int64_t WindowAxis::* field) const;
  /// The output's spatial sizes.
  Shape output() const { return each(&WindowAxis::output); }
  /// The same window with axes of size 1 in front, up to `wider_rank`.
  Window lifted_to(std::size_t wider_rank) const;
  bool operator==(const Window&) const = default;
};

namespace detail {

/// For each output index of one axis, the `width` input indices that it reads. -1 stands for padding.
struct AxisTaps {
  std::int64_t input = 0;
  std::int64_t output = 0;
  std::int64_t width = 1;
  std::vector<std::int64_t> cells = {};
  /// One for each cell, or none if they would all be 1.
  std::vector<double> weights = {};
};

using Taps = std::vector<AxisTaps>;

/// `window.output()` for `x` [N, C, ...], whose sizes may be open. The window is that of its example.
Shape windowed_sizes(const Shape& x, const Window& window, bool is_same, bool ceil_mode);

Taps taps_of(const Window& window);
/// Windows that split `input` as evenly as possible into `output` parts.
Taps adaptive_taps(const Shape& input, const Dims& output);

/// The taps of all axes as flat indices into one channel, [outputs, taps]. Padding has the channel's size as index.
TensorData plane_taps(const Taps& taps);
/// `plane_taps` with padding replaced by the window's last valid index, which changes no maximum.
TensorData inside_plane_taps(const Taps& taps);

}  // namespace detail
}  // namespace kiln
