#pragma once

#include "kiln/ops/linalg.hpp"
#include "kiln/ops/resample.hpp"
#include "kiln/tensor/unfold.hpp"

namespace kiln::fft {

/// Which direction divides by the number of points: the inverse, both by its square root, or the forward one.
enum class Norm : std::uint8_t { backward, ortho, forward };
constexpr auto names_of(Norm) { return names("backward", "ortho", "forward"); }

/// The options of a transform. Its axes are counted without the last one of a complex tensor.
struct Options {
  static constexpr std::string_view type_name = "FftOptions";
  Dims dims = {-1};  ///< The axes to transform: `{-2, -1}` gives PyTorch's `fft2`.
  /// The number of points along each of them, to which the input is cut or padded with zeros. Empty or -1 keeps it.
  Dims sizes = {};
  Norm norm = Norm::backward;  ///< Which direction is scaled.
};

/// The options of `stft`.
struct StftOptions {
  static constexpr std::string_view type_name = "StftOptions";
  std::int64_t hop_length = 0;          ///< The step between frames. 0 stands for a quarter of `n_fft`.
  bool center = true;                   ///< Whether the signal is padded by half a frame at each end.
  PadMode pad_mode = PadMode::reflect;  ///< What fills that padding.
  bool normalized = false;              ///< Whether the result is divided by the square root of `n_fft`.
  bool onesided = true;                 ///< Whether the frequencies above the middle are left out.
};

}  // namespace kiln::fft

/// The functions of <kiln/fft.hpp>.
namespace kiln::detail::fft {

using kiln::fft::Norm;
using kiln::fft::Options;

template <class B>
Value<B> as_complex(const Value<B>& real) {
  return real.unsqueeze(-1).append(real.rank(), 0);
}

template <class B>
Value<B> conjugated(const Value<B>& x) {
  return Value<B>::concat({x.slice(-1, 0, 1), -x.slice(-1, 1, 2)}, -1);
}

/// Cut, or padded with zeros.
template <class B>
Value<B> resized(const Value<B>& x, std::int64_t axis, SymInt size) {
  if (size <= x.size(axis)) return size == x.size(axis) ? x : x.slice(axis, 0, size);
  const Shape missing = x.shape().with(static_cast<std::size_t>(axis), size - x.size(axis));
  return Value<B>::concat({x, Value<B>::full(x.meta().with(missing), 0)}, axis);
}

/// One axis of a transform.
struct Axis {
  std::int64_t dim;
  /// Nothing if it follows from the input.
  std::optional<SymInt> points;
};

/// For the complex tensor `x`.
inline std::vector<Axis> axes_of(const Shape& x, const Options& options) {
  require(x.rank() > 0 && x.size(-1) == 2, "the input {} must end in an axis of 2, for the real and imaginary parts",
          x);
  require(!options.dims.empty() && (options.sizes.empty() || options.sizes.size() == options.dims.size()),
          "there are the dims {} and the sizes {}", options.dims, options.sizes);
  const Shape points = x.before(x.rank() - 1);
  reduced_shape(points, options.dims);  // throws if an axis is named twice
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < options.dims.size(); ++i) {
    Axis& axis = axes.emplace_back(Axis{static_cast<std::int64_t>(points.axis(options.dims[i])), {}});
    if (options.sizes.empty() || options.sizes.sym(i) == -1) continue;
    axis.points = options.sizes.sym(i);
    require(*axis.points > 0, "the sizes {} must be positive", options.sizes);
  }
  return axes;
}

template <class B>
Value<B> normalized(const Value<B>& x, SymInt points, bool inverse, Norm norm) {
  if (norm == Norm::ortho) return x * rsqrt(x.scalar(points));
  return inverse == (norm == Norm::backward) ? x / points : x;
}

template <class B>
Value<B> along_axis(const Value<B>& x, const Axis& axis, bool inverse, Norm norm) {
  const SymInt points = axis.points.value_or(x.size(axis.dim));
  const Value<B> lines = movedim(resized(x, axis.dim, points), axis.dim, -2);
  return normalized(movedim(Value<B>(apply<B>(op::Fft{inverse}, lines)), -2, axis.dim), points, inverse, norm);
}

template <class B>
Value<B> transform(Value<B> x, const Options& options, bool inverse) {
  for (const Axis& axis : axes_of(x.shape(), options)) x = along_axis(x, axis, inverse, options.norm);
  return x;
}

/// The half of the last axis that mirrors the other is dropped first, which halves the work on the others.
template <class B>
Value<B> from_real(const Value<B>& real, const Options& options, bool inverse) {
  const std::vector<Axis> axes = axes_of(real.shape() + Shape{2}, options);
  const std::int64_t last = axes.back().dim;
  const SymInt points = axes.back().points.value_or(real.size(last));
  Value<B> x = apply<B>(op::RealFft{points / 2 + 1}, movedim(resized(real, last, points), last, -1));
  x = normalized(movedim(inverse ? conjugated(x) : x, -2, last), points, inverse, options.norm);
  for (std::size_t i = 0; i + 1 < axes.size(); ++i) x = along_axis(x, axes[i], inverse, options.norm);
  return x;
}

template <class B>
Value<B> to_real(Value<B> x, const Options& options, bool inverse) {
  const std::vector<Axis> axes = axes_of(x.shape(), options);
  const std::int64_t last = axes.back().dim;
  const SymInt points = axes.back().points.value_or(2 * (x.size(last) - 1));
  require(points > 0, "the input {} gives no points along dim {}", x.shape(), last);
  x = x.slice(last, 0, points / 2 + 1);
  for (std::size_t i = 0; i + 1 < axes.size(); ++i) x = along_axis(x, axes[i], inverse, options.norm);
  x = movedim(normalized(inverse ? x : conjugated(x), points, inverse, options.norm), last, -2);
  return movedim(Value<B>(apply<B>(op::RealFft{points, true}, x)), -1, last);
}

/// `window` has `n_fft` entries. The result is [..., frequencies, frames, 2].
template <class B>
Value<B> stft(Value<B> signal, const Value<B>& window, const kiln::fft::StftOptions& options) {
  const std::int64_t n_fft = window.size(0);
  if (options.center) signal = apply<B>(op::Pad<1>{{n_fft / 2, options.pad_mode}}, signal);
  const Value<B> frames = unfold(signal, -1, n_fft, options.hop_length != 0 ? options.hop_length : n_fft / 4) * window;
  const Options along_frames{.norm = options.normalized ? Norm::ortho : Norm::backward};
  if (options.onesided) return from_real(frames, along_frames, false).transpose(-3, -2);
  return transform(as_complex(frames), along_frames, false).transpose(-3, -2);
}

/// Adds the frames up where they overlap, and divides by the overlap of the squared window.
template <class B>
Value<B> istft(const Value<B>& spectrum, const Value<B>& window, const kiln::fft::StftOptions& options,
               std::optional<SymInt> length) {
  const std::int64_t n_fft = window.size(0);
  const std::int64_t hop = options.hop_length != 0 ? options.hop_length : n_fft / 4;
  require(spectrum.rank() >= 3 && spectrum.size(-3) == (options.onesided ? n_fft / 2 + 1 : n_fft),
          "the frequencies of {} do not go with a window of {}", spectrum.shape(), n_fft);
  require(hop > 0 && hop <= n_fft, "hop_length is {}, but must be from 1 to {}", hop, n_fft);
  const Options along_frames{.sizes = {n_fft}, .norm = options.normalized ? Norm::ortho : Norm::backward};
  const Value<B> frames = to_real(spectrum.transpose(-3, -2), along_frames, true) * window;
  const SymInt total = n_fft + (frames.size(-2) - 1) * hop;
  const Value<B> places = window_indices<B>(total, n_fft, hop, 1, window.device());
  const SymInt first = options.center ? n_fft / 2 : 0;
  const SymInt count = length.value_or(total - 2 * first);
  const auto overlapped = [&](const Value<B>& parts) {
    const Shape shape = parts.shape().before(parts.rank() - 2) + Shape{total};
    const Value<B> sums = Value<B>::full(parts.meta().with(shape), 0).index_add(-1, places, parts);
    return sums.slice(-1, first, combine_sizes(SizeOp::add, first, count));
  };
  const Value<B> signal = overlapped(frames) / overlapped((window * window).expand(places.shape()));
  return resized(signal, signal.ndim() - 1, count);
}

}  // namespace kiln::detail::fft
