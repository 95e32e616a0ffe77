#pragma once

#include "check.hpp"
#include "kiln/ops/window.hpp"

namespace kiln::detail {

/// Larger options are refused, so that no arithmetic on them overflows.
inline constexpr std::int64_t largest_option = INT32_MAX;

void check_range(const Check& check, std::string_view option, const Dims& values, std::int64_t lowest);

/// Checks that `x` holds floats and is [N, C] followed by `axes` spatial axes. Only N may be 0.
void check_spatial(const Check& check, const TensorMeta& x, std::size_t axes);

/// Checks the options and copies them into a window, without computing its output sizes or "same" padding.
Window checked_window(const Check& check, const Shape& input, const Dims& kernel, const Dims& stride,
                      const AnyPadding& padding, const Dims& dilation);

/// `checked_window` with its output sizes and "same" padding computed for the spatial sizes `input`.
Window slide_window(const Check& check, const Shape& input, const Dims& kernel, const Dims& stride,
                    const AnyPadding& padding, const Dims& dilation, bool ceil_mode);

/// The number of windows along an axis of size `input`, which may be open.
SymInt window_count(SymInt input, const WindowAxis& axis, bool is_same, bool ceil_mode);

}  // namespace kiln::detail
