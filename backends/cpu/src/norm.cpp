#include <cmath>

#include "chain.hpp"
#include "row_norm.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

/// Sums are kept in f32 over at most this many pixels.
constexpr Index pixels_in_f32 = 256;

/// Batch norm has one set of statistics with a group for each channel. Group norm has a set for each sample.
struct NormSets {
  NormSets(const op::Norm& norm, const Shape& shape)
      : lines(shape),
        count(norm.kind == NormKind::batch_norm ? 1 : shape[0]),
        group_size(norm.kind == NormKind::batch_norm ? 1 : shape[1] / norm.groups),
        lines_each(lines.count / count),
        values(static_cast<double>(lines_each * lines.pixels * group_size)) {}

  /// Coefficients and sums are numbered `set * channels + channel`.
  Index coefficients() const { return count * lines.channels; }

  Lines lines;
  Index count;
  Index group_size;
  Index lines_each;
  /// The number of elements in one group.
  double values;
};

/// Two sums for each coefficient.
using Sums = std::vector<std::array<double, 2>>;

/// Calls `block(first line, last line, the sums of its set, scratch of three lines)` on blocks of whole lines within
/// one set.
template <class Block>
Sums sum_blocks(const NormSets& sets, const Block& block) {
  const Index parts = parts_for(sets.lines.count, sets.lines.floats());
  const Index lines_per_block = std::max<Index>(1, pixels_in_f32 / sets.lines.pixels);
  std::vector<Sums> partial(static_cast<std::size_t>(parts), Sums(static_cast<std::size_t>(sets.coefficients())));
  split(sets.lines.count, parts, [&](Index part, Index first, Index last) {
    const Buffer<float> scratch(3 * sets.lines.floats());
    while (first < last) {
      const Index set = first / sets.lines_each;
      const Index end = std::min({last, first + lines_per_block, (set + 1) * sets.lines_each});
      block(std::exchange(first, end), end, partial[part].data() + set * sets.lines.channels, scratch.get());
    }
  });
  for (const Sums& other : std::span(partial).subspan(1)) {
    for (std::size_t i = 0; i < other.size(); ++i)
      partial[0][i] = {partial[0][i][0] + other[i][0], partial[0][i][1] + other[i][1]};
  }
  return std::move(partial[0]);
}

/// The sums of x and of its square. Each block is centred on its first pixel, to avoid cancellation in f32.
Sums moments(const NormSets& sets, const float* x) {
  const Index channels = sets.lines.channels;
  return sum_blocks(sets, [&](Index first, Index last, std::array<double, 2>* sums, float* scratch) {
    for (Index pixel = first * sets.lines.pixels, end = last * sets.lines.pixels; pixel < end; pixel += pixels_in_f32) {
      const Index count = std::min(pixels_in_f32, end - pixel);
      const float* centre = x + pixel * channels;
      std::fill_n(scratch, 2 * channels, 0.0F);
      simd().channel_sums(count, channels, centre, centre, nullptr, scratch, scratch + channels);
      for (Index c = 0; c < channels; ++c) {
        const double shifted = static_cast<double>(count) * centre[c];
        sums[c][0] += shifted + scratch[c];
        sums[c][1] += scratch[channels + c] + (shifted + 2.0 * scratch[c]) * centre[c];
      }
    }
  });
}

Array vector_of(Handle x) { return contiguous(take(std::move(x))); }

bool has_kernel(const op::Norm& norm, const TensorMeta& x) { return norm.kind != NormKind::layer_norm && can_fuse(x); }

}  // namespace

std::array<Handle, 3> Cpu::run(const op::Norm& op, Primitive x, Primitive weight, Primitive bias) {
  if (op.kind == NormKind::layer_norm && meta(x).dtype != DType::f64)
    return detail::cpu::layer_norm(op, std::move(x), std::move(weight), std::move(bias));
  if (!has_kernel(op, meta(x))) return op.decompose<Cpu>(std::move(x), std::move(weight), std::move(bias));
  const TensorMeta statistic{op.geometry(meta(x), meta(weight)).statistics};
  const NormSets sets(op, meta(x).shape);
  Array in = channels_last(take(std::move(x)));
  const Array scale = vector_of(std::move(weight));
  const Array shift = vector_of(std::move(bias));
  const Sums sums = moments(sets, in.as<float>());

  Array means = Array::allocate(statistic);
  Array inverse_stds = Array::allocate(statistic);
  Epilogue epilogue;
  for (Index first = 0; first < sets.coefficients(); first += sets.group_size) {
    double mean = 0;
    double square = 0;
    for (Index i = first; i < first + sets.group_size; ++i) {
      mean += sums[i][0] / sets.values;
      square += sums[i][1] / sets.values;
    }
    const double inverse_std = 1 / std::sqrt(std::max(square - mean * mean, 0.0) + op.eps);
    means.as<float>()[first / sets.group_size] = static_cast<float>(mean);
    inverse_stds.as<float>()[first / sets.group_size] = static_cast<float>(inverse_std);
    for (Index i = first; i < first + sets.group_size; ++i) {
      const float factor = epilogue.scale.emplace_back(inverse_std * scale.as<float>()[i % sets.lines.channels]);
      epilogue.shift.push_back(static_cast<float>(shift.as<float>()[i % sets.lines.channels] - mean * factor));
    }
  }
  return {defer_epilogue(wrap(std::move(in)), std::move(epilogue)), wrap(std::move(means)),
          wrap(std::move(inverse_stds))};
}

std::array<Handle, 3> Cpu::run(const op::NormBackward& op, Primitive x, Primitive weight, Primitive mean,
                               Primitive inverse_std, Primitive grad) {
  if (op.options.kind == NormKind::layer_norm && meta(x).dtype != DType::f64)
    return layer_norm_backward(op.options, std::move(x), std::move(weight), std::move(grad));
  if (!has_kernel(op.options, meta(x))) return op.decompose<Cpu>(x, weight, mean, inverse_std, grad);
  const NormSets sets(op.options, meta(x).shape);
  const Lines& lines = sets.lines;
  const Index channels = lines.channels;
  const Array in = channels_last(take(std::move(x)));
  const Array scale = vector_of(std::move(weight));
  const Array means = vector_of(std::move(mean));
  const Array inverse_stds = vector_of(std::move(inverse_std));
  std::vector<float> centres(static_cast<std::size_t>(sets.coefficients()));
  for (Index i = 0; i < sets.coefficients(); ++i) centres[i] = means.as<float>()[i / sets.group_size];

  // If the gradient is a recipe, the first pass writes its values into `dx`, and the second reads them there.
  if (!is_only_handle(grad)) take(grad);
  const LineSource dy(std::move(grad), /*has_scratch=*/true);
  Array dx =
      dy.array() != nullptr && claim_for_writing(*dy.array()) ? *dy.array() : Array::allocate(in.meta, in.strides);
  const Sums sums = sum_blocks(sets, [&](Index first, Index last, std::array<double, 2>* own, float* scratch) {
    std::fill_n(scratch, 2 * channels, 0.0F);
    for (Index line = first; line < last; ++line) {
      const float* gradient = dy.read(line, dx.as<float>() + line * lines.floats(), scratch + 2 * lines.floats());
      simd().channel_sums(lines.pixels, channels, in.as<float>() + line * lines.floats(),
                          centres.data() + line / sets.lines_each * channels, gradient, scratch, scratch + channels);
    }
    for (Index c = 0; c < channels; ++c) own[c] = {own[c][0] + scratch[c], own[c][1] + scratch[channels + c]};
  });

  Array weight_gradient = take(Value<Cpu>::full(scale.meta, 0));
  Array bias_gradient = take(Value<Cpu>::full(scale.meta, 0));
  const Buffer<float> coefficients(3 * sets.coefficients());
  for (Index first = 0; first < sets.coefficients(); first += sets.group_size) {
    const double inverse = inverse_stds.as<float>()[first / sets.group_size];
    double along_ones = 0;
    double along_input = 0;
    for (Index i = first; i < first + sets.group_size; ++i) {
      const auto [total, weighted] = sums[i];
      along_ones += total * scale.as<float>()[i % channels] / sets.values;
      along_input += weighted * scale.as<float>()[i % channels] / sets.values;
      weight_gradient.as<float>()[i % channels] += static_cast<float>(weighted * inverse);
      bias_gradient.as<float>()[i % channels] += static_cast<float>(total);
    }
    for (Index i = first; i < first + sets.group_size; ++i) {
      float* abc = coefficients.get() + i / channels * 3 * channels + i % channels;
      abc[0] = static_cast<float>(inverse * scale.as<float>()[i % channels]);
      abc[channels] = static_cast<float>(-along_input * inverse * inverse * inverse);
      abc[2 * channels] = static_cast<float>(-along_ones * inverse);
    }
  }

  const float* gradient = (dy.array() != nullptr ? *dy.array() : dx).as<float>();
  parallel_for(lines.count, lines.floats(), [&](Index first, Index last) {
    for (Index line = last; line-- > first;) {  // the lines that came last are still in the cache
      const Index at = line * lines.floats();
      const Index set_start = line / sets.lines_each * channels;
      simd().norm_backward(lines.pixels, channels, in.as<float>() + at, centres.data() + set_start, gradient + at,
                           coefficients.get() + 3 * set_start, dx.as<float>() + at);
    }
  });
  return {wrap(std::move(dx)), wrap(std::move(weight_gradient)), wrap(std::move(bias_gradient))};
}

Handle Cpu::run(const op::BatchNormInference& op, Primitive x, Primitive weight, Primitive bias, Primitive mean,
                Primitive variance) {
  if (!can_fuse(meta(x))) return op.decompose<Cpu>(x, weight, bias, mean, variance);
  const std::array vectors{vector_of(std::move(weight)), vector_of(std::move(bias)), vector_of(std::move(mean)),
                           vector_of(std::move(variance))};
  Epilogue epilogue;
  for (Index c = 0; c < vectors[0].numel(); ++c) {
    const float factor = epilogue.scale.emplace_back(vectors[0].as<float>()[c] /
                                                     std::sqrt(vectors[3].as<float>()[c] + static_cast<float>(op.eps)));
    epilogue.shift.push_back(vectors[1].as<float>()[c] - vectors[2].as<float>()[c] * factor);
  }
  return defer_epilogue(std::move(x), std::move(epilogue));
}

}  // namespace kiln
