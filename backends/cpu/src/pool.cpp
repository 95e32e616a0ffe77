#include "fusion.hpp"

namespace kiln::detail::cpu {
namespace {

/// The maximum's index within its window must fit in a byte.
bool has_kernel(const TensorMeta& x, const Window& window) {
  return can_fuse(x) && Shape(window.each(&WindowAxis::kernel)).numel() <= 256;
}

/// A max pool's indices in compact form: one byte for each maximum's index within its window, channels-last.
class ArgmaxTaps final : public Recipe {
 public:
  ArgmaxTaps(const Window& given, Index count) : window(given), taps(count) {}

  Array make(const TensorMeta& meta) const override {
    const auto& [deep, high, wide] = window.axes;
    Array out = Array::allocate(meta, channels_last_strides(meta.shape));
    const Index channels = meta.shape[1];
    parallel_for(out.numel() / channels, 8 * channels, [&](Index first, Index last) {
      for (Index pixel = first; pixel < last; ++pixel) {
        const Index line = pixel / wide.output;
        for (Index at = pixel * channels; at < (pixel + 1) * channels; ++at) {
          const Index tap = taps.get()[at];
          const Index z = deep.cell(line / high.output % deep.output, tap / wide.kernel / high.kernel);
          const Index y = high.cell(line % high.output, tap / wide.kernel % high.kernel);
          out.as<Index>()[at] = (z * high.input + y) * wide.input + wide.cell(pixel % wide.output, tap % wide.kernel);
        }
      }
    });
    return out;
  }

  bool is_only_an_encoding() const override { return true; }

  /// Always has three spatial axes.
  Window window;
  Buffer<std::uint8_t> taps;
};

/// Calls `visit(output index, tap)` for each window along `axis` that reads `cell`.
template <class Visit>
void for_each_reader(const WindowAxis& axis, Index cell, const Visit& visit) {
  for (Index tap = axis.kernel; tap-- > 0;) {
    const Index start = cell + axis.before - tap * axis.dilation;
    if (start >= 0 && start % axis.stride == 0 && start / axis.stride < axis.output) visit(start / axis.stride, tap);
  }
}

class UnpoolRecipe final : public PieceRecipe {
 public:
  UnpoolRecipe(std::shared_ptr<const ArgmaxTaps> argmax_taps, Array grad, const Shape& input)
      : argmax_(std::move(argmax_taps)), grad_(std::move(grad)), strides_(channels_last_strides(input)) {
    const auto& [deep, high, wide] = argmax_->window.axes;
    for (Index z = 0; z < deep.input; ++z) {
      for (Index y = 0; y < high.input; ++y) {
        starts_.push_back(readers_.size());
        for_each_reader(deep, z, [&](Index out_z, Index tap_z) {
          for_each_reader(high, y, [&](Index out_y, Index tap_y) {
            readers_.push_back(
                {out_z * high.output + out_y, static_cast<int>((tap_z * high.kernel + tap_y) * wide.kernel)});
          });
        });
      }
    }
    starts_.push_back(readers_.size());
  }

  const Dims& strides() const override { return strides_; }

  Array make(const TensorMeta& meta) const override {
    Array out = Array::allocate(meta, strides_);
    produce_all(out, Lines(meta.shape).floats(), 1);
    return out;
  }

  void produce(Index first, Index line_floats, float* out, float*) const override {
    const Index line = first / line_floats;
    const auto& [deep, high, wide] = argmax_->window.axes;
    const Index channels = grad_.shape()[1];
    const Index first_line = line / (deep.input * high.input) * deep.output * high.output;
    const auto input_line = static_cast<std::size_t>(line % (deep.input * high.input));
    std::array<PoolLine, 256> lines;
    std::size_t count = 0;
    for (std::size_t i = starts_[input_line]; i < starts_[input_line + 1]; ++i) {
      const Index at = (first_line + readers_[i].line) * wide.output * channels;
      lines[count++] = {grad_.as<float>() + at, argmax_->taps.get() + at, readers_[i].first_tap};
    }
    simd().max_unpool(wide, channels, std::span(lines).first(count), out);
  }

 private:
  struct Reader {
    Index line;
    int first_tap;
  };

  std::shared_ptr<const ArgmaxTaps> argmax_;
  Array grad_;
  Dims strides_;
  /// For each input line of one sample, the output lines that read it.
  std::vector<std::size_t> starts_;
  std::vector<Reader> readers_;
};

/// `window` has three axes, and `taps` may be null.
Handle max_pool(const Window& window, const TensorMeta& result, Handle x, std::uint8_t* taps) {
  const auto& [deep, high, wide] = window.axes;
  const Lines in_lines(Cpu::meta(x).shape);
  const Lines out_lines(result.shape);
  const LineSource source(std::move(x), /*has_scratch=*/false);  // it may read a line several times
  Array out = Array::allocate(result, channels_last_strides(result.shape));
  const Index most_lines = deep.kernel * high.kernel;
  parallel_for(out_lines.count, most_lines * in_lines.floats(), [&](Index first, Index last) {
    const Buffer<float> buffers(source.array() != nullptr ? 0 : (most_lines + 1) * in_lines.floats());
    const Index buffer_step = source.array() != nullptr ? 0 : in_lines.floats();
    std::vector<PoolLine> lines;
    for (Index line = first; line < last; ++line) {
      lines.clear();
      for (Index tap_z = 0; tap_z < deep.kernel; ++tap_z) {
        const Index z = deep.cell(line / high.output % deep.output, tap_z);
        for (Index tap_y = 0; tap_y < high.kernel && z >= 0 && z < deep.input; ++tap_y) {
          const Index y = high.cell(line % high.output, tap_y);
          if (y < 0 || y >= high.input) continue;
          const Index number = line / out_lines.per_sample * in_lines.per_sample + z * high.input + y;
          const float* values =
              source.read(number, buffers.get() + (std::ssize(lines) + 1) * buffer_step, buffers.get());
          lines.push_back({values, nullptr, static_cast<int>((tap_z * high.kernel + tap_y) * wide.kernel)});
        }
      }
      const Index at = line * out_lines.floats();
      simd().max_pool(wide, out_lines.channels, lines, out.as<float>() + at, taps != nullptr ? taps + at : nullptr);
    }
  });
  return wrap(std::move(out));
}

}  // namespace

template <std::size_t Axes>
Handle MaxPoolKernels<Axes>::run(const op::MaxPool<Axes>& op, Handle x) {
  const TensorMeta input = Cpu::meta(x);
  const Window window = op.options.window(input);
  if (!has_kernel(input, window)) return op.template decompose<Cpu>(std::move(x));
  return max_pool(window.lifted_to(3), pooled(input, op.options), std::move(x), nullptr);
}

template <std::size_t Axes>
std::array<Handle, 2> MaxPoolKernels<Axes>::run(const op::MaxPoolWithIndices<Axes>& op, Handle x) {
  const TensorMeta input = Cpu::meta(x);
  const Window window = op.options.window(input);
  if (!has_kernel(input, window)) return op.template decompose<Cpu>(std::move(x));
  const TensorMeta result = pooled(input, op.options);
  const auto argmax_taps = std::make_shared<ArgmaxTaps>(window.lifted_to(3), result.shape.numel());
  return {max_pool(argmax_taps->window, result, std::move(x), argmax_taps->taps.get()),
          defer(result.with(DType::i64), argmax_taps)};
}

template <std::size_t Axes>
Handle MaxPoolKernels<Axes>::run(const op::MaxPoolWithIndicesBackward<Axes>& op, Handle x, Handle grad,
                                 Handle indices) {
  const TensorMeta input = Cpu::meta(x);
  auto argmax_taps = recipe_as<ArgmaxTaps>(indices);
  if (argmax_taps == nullptr || !can_fuse(input) || argmax_taps->window != op.options.window(input).lifted_to(3)) {
    return op.template decompose<Cpu>(std::move(x), std::move(grad), std::move(indices));
  }
  return defer(
      input, std::make_shared<UnpoolRecipe>(std::move(argmax_taps), channels_last(take(std::move(grad))), input.shape));
}

template struct MaxPoolKernels<1>;
template struct MaxPoolKernels<2>;
template struct MaxPoolKernels<3>;

}  // namespace kiln::detail::cpu
