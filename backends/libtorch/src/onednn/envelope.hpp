#pragma once

#include <algorithm>

#include "kiln/ops/conv.hpp"

/// Which convs oneDNN may compute for ATen. It is well tried on the shapes of common networks,
/// and has given wrong values and overrun buffers outside them. So this lists what is allowed, not what has failed.
namespace kiln::detail::onednn {

enum class ConvPass : std::uint8_t { forward, input_gradient, weight_gradient };

/// A square or cubic window of ordinary size, which pads no more than "same" does, over an input that is not tiny.
inline bool has_common_window(const Window& window, std::int64_t smallest_input) {
  // Leading axes of size 1, which were added only to raise the conv's rank, do not count.
  const WindowAxis* first =
      std::find_if(window.begin(), window.end() - 1, [](const WindowAxis& axis) { return axis != WindowAxis{}; });
  return std::all_of(first, window.end(), [&](const WindowAxis& axis) {
    return axis.kernel == first->kernel && axis.stride == first->stride && axis.kernel <= 7 &&
           axis.stride <= std::min<std::int64_t>(axis.kernel, 2) && axis.dilation == 1 &&
           std::max(axis.before, axis.after) <= (axis.kernel - 1) / 2 && axis.input >= smallest_input;
  });
}

inline bool is_within_envelope(const ConvGeometry& conv, ConvPass pass) {
  constexpr std::int64_t vector = 16;  // AVX-512's floats. Few networks use the kernels for a part of a vector.
  const std::int64_t kernel = conv.window.back().kernel;
  const std::int64_t inputs = conv.in_channels / conv.groups;
  const std::int64_t outputs = conv.out_channels / conv.groups;
  if (conv.batch == 0 || !has_common_window(conv.window, 7)) return false;
  if (inputs % vector == 0 && outputs % vector == 0) return true;
  if (kernel == 1 || kernel % 2 == 0) return false;
  // Networks for volumes are narrow, with as few as 8 channels.
  const bool is_volume = std::ranges::count(conv.window.each(&WindowAxis::kernel), 3) == 3;
  if (is_volume && conv.groups == 1 && inputs % 8 == 0 && outputs % 8 == 0) return true;
  // Depthwise, as in MobileNet, and narrow groups, as in ResNeXt. Both are common only in 2-D.
  if (conv.groups > 1) {
    const bool is_planar = std::ranges::count(conv.window.each(&WindowAxis::kernel), kernel) == 2;
    const bool is_depthwise = inputs == 1 && conv.groups % 8 == 0;
    const bool has_narrow_groups = kernel == 3 && inputs % 4 == 0 && conv.groups % vector == 0;
    return is_planar && inputs == outputs && (is_depthwise || has_narrow_groups);
  }
  // A first layer on grey or colour pictures, whose input gradient few networks ask for.
  return (inputs == 1 || inputs == 3) && outputs % vector == 0 && pass != ConvPass::input_gradient &&
         has_common_window(conv.window, 16);
}

/// Its bf16 kernels get only the plainest of those convs: in 2-D, without groups, and over whole vectors of channels.
inline bool is_within_bf16_envelope(const ConvGeometry& conv, ConvPass pass) {
  const auto is_used = [](const WindowAxis& axis) { return axis != WindowAxis{}; };
  return conv.groups == 1 && conv.in_channels % 16 == 0 && std::ranges::count_if(conv.window, is_used) == 2 &&
         is_within_envelope(conv, pass);
}

}  // namespace kiln::detail::onednn
