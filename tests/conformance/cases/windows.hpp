#pragma once

#include "checks.hpp"

/// The meaning of sliding windows, stated apart from the library's own geometry.
namespace kiln::conformance {

template <std::size_t Axes>
PerAxis<Axes> per_axis(const Dims& values) {
  PerAxis<Axes> sizes;
  for (std::size_t axis = 0; axis < Axes; ++axis) sizes[axis] = values[axis];
  return sizes;
}

struct Sliding {
  Dims kernel;
  Dims stride;
  Dims dilation;
  Dims before;
  Dims after;

  template <std::size_t Axes>
  static Sliding of(const Shape& input, const Dims& kernel, const Dims& stride, const Dims& dilation,
                    const Padding<Axes>& padding) {
    Sliding window{kernel, stride, dilation, {}, {}};
    for (std::size_t i = 0; i < Axes; ++i) {
      const std::int64_t windows = (input[i] + stride[i] - 1) / stride[i];
      const std::int64_t total = std::max<std::int64_t>(0, (windows - 1) * stride[i] + window.span(i) - input[i]);
      window.before.push_back(padding.same ? total / 2 : padding.sides[i].before);
      window.after.push_back(padding.same ? total - total / 2 : padding.sides[i].after);
    }
    return window;
  }

  std::int64_t span(std::size_t axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }

  /// Counts the windows that fit. With `ceil_mode`, one more may hang over if it starts before the input's end.
  Shape output(const Shape& input, bool ceil_mode = false) const {
    Dims sizes = Dims::filled(kernel.size(), 0);
    for (std::size_t i = 0; i < kernel.size(); ++i) {
      const std::int64_t end = input[i] + after[i] + (ceil_mode ? stride[i] - 1 : 0);
      for (std::int64_t start = -before[i]; start + span(i) <= end && (!ceil_mode || start < input[i]);
           start += stride[i])
        ++sizes[i];
    }
    return sizes;
  }

  /// The spatial cell that `tap` of a window reads. `place` and `tap` may have leading axes, which are passed over.
  Dims cell(const Dims& place, const Dims& tap) const {
    Dims at;
    for (std::size_t i = 0, n = kernel.size(); i < n; ++i)
      at.push_back(place[place.size() - n + i] * stride[i] - before[i] + tap[tap.size() - n + i] * dilation[i]);
    return at;
  }
};

/// Calls `work(axes)` with 1, 2 and 3 as compile-time constants, `rounds` times each.
void for_all_axes(int rounds, const auto& work) {
  for (int round = 0; round < rounds; ++round) {
    work(std::integral_constant<std::size_t, 1>{});
    work(std::integral_constant<std::size_t, 2>{});
    work(std::integral_constant<std::size_t, 3>{});
  }
}

}  // namespace kiln::conformance
