#include "conv/methods.hpp"

namespace kiln::detail::cpu::narrow {
namespace {

/// col2im for one line: adds each window's taps, which are contiguous in `spread`, to the input pixels that they read.
void fold_line(const WindowAxis& axis, Index channels, const float* spread, float* line) {
  std::fill_n(line, axis.input * channels, 0.0F);
  for (Index tap = 0; tap < axis.kernel; ++tap) {
    const Index start = axis.cell(0, tap);
    const Index first = std::max<Index>(0, ceil_div(-start, axis.stride));
    const Index last = std::min(axis.output, ceil_div(axis.input - start, axis.stride));
    for (Index c = 0; c < channels; ++c) {
      for (Index out_index = first; out_index < last; ++out_index)
        line[(start + out_index * axis.stride) * channels + c] +=
            spread[(out_index * axis.kernel + tap) * channels + c];
    }
  }
}

}  // namespace

bool pays(const ConvGeometry& conv) {
  constexpr Index most_columns = 64;  // each takes memory for every output pixel
  const Index taps = conv.window[2].kernel;
  return conv.groups == 1 && !fills_a_vector(conv.in_channels) && taps > 1 && taps * conv.in_channels <= most_columns;
}

void input_gradient(const ConvProblem& conv, const Array& weight, const Array& dy, const Array& dx) {
  const WindowAxis& wide = conv.window[2];
  ConvProblem widened = conv;
  widened.in_channels *= wide.kernel;
  widened.window.axes[2] = {.input = wide.output, .output = wide.output};
  const Array filters = channels_last(weight);
  const Array spread = Array::allocate({widened.input()}, channels_last_strides(widened.input()));
  direct::input_gradient(widened, filters.view(widened.weight(), filters.strides), dy, spread);

  const Index spread_line = wide.output * widened.in_channels;
  parallel_for(spread.numel() / spread_line, 4 * spread_line, [&](Index first, Index last) {
    for (Index line = first; line < last; ++line) {
      fold_line(wide, conv.in_channels, spread.as<float>() + line * spread_line,
                dx.as<float>() + line * wide.input * conv.in_channels);
    }
  });
}

}  // namespace kiln::detail::cpu::narrow
