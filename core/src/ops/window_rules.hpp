#pragma once

#include "check.hpp"
#include "kiln/ops/window.hpp"

namespace kiln::detail {

/// Larger options are refused, so that no arithmetic on them overflows.
inline constexpr std::int64_t largest_option = INT32_MAX;

void check_range(const Check& check, std::string_view option, const Dims& values, std::int64_t lowest);

/// `x` holds floats, and is [N, C] and `axes` spatial axes that are not empty.
void check_spatial(const Check& check, const TensorMeta& x, std::size_t axes);

/// Checks the options and copies them into a window, whose outputs and "same" padding are still open.
Window checked_window(const Check& check, const Shape& input, const Dims& kernel, const Dims& stride,
                      const AnyPadding& padding, const Dims& dilation);

/// Slides a window over the spatial sizes `input`.
Window slide_window(const Check& check, const Shape& input, const Dims& kernel, const Dims& stride,
                    const AnyPadding& padding, const Dims& dilation, bool ceil_mode);

}  // namespace kiln::detail
