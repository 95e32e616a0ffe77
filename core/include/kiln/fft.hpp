#pragma once

#include "kiln/fft/formulas.hpp"
#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/view.hpp"

/// `torch.fft`, in f32 and f64, for any length and along any axes. A complex tensor is a real one with a last axis of
/// 2, as from `torch.view_as_real`.
namespace kiln::fft {

/// The Fourier transform of the complex `x`.
template <class B, std::size_t Rank>
Tensor<B, Rank> fft(const Tensor<B, Rank>& x, const Options& options = {}) {
  return detail::result_of<Tensor<B, Rank>>("fft",
                                            [&] { return detail::fft::transform(detail::checked(x), options, false); });
}

/// The inverse of `fft`.
template <class B, std::size_t Rank>
Tensor<B, Rank> ifft(const Tensor<B, Rank>& x, const Options& options = {}) {
  return detail::result_of<Tensor<B, Rank>>("ifft",
                                            [&] { return detail::fft::transform(detail::checked(x), options, true); });
}

/// The transform of the real `x`, which is complex. The last of the `dims` keeps only n / 2 + 1 frequencies.
template <class B, std::size_t Rank>
Tensor<B, Rank + 1> rfft(const Tensor<B, Rank>& x, const Options& options = {}) {
  return detail::result_of<Tensor<B, Rank + 1>>(
      "rfft", [&] { return detail::fft::from_real(detail::checked(x), options, false); });
}

/// The inverse of `rfft`. Without `sizes`, the last of the `dims` gets an even number of points.
template <class B, std::size_t Rank>
Tensor<B, Rank - 1> irfft(const Tensor<B, Rank>& x, const Options& options = {}) {
  return detail::result_of<Tensor<B, Rank - 1>>(
      "irfft", [&] { return detail::fft::to_real(detail::checked(x), options, true); });
}

/// The frequency of each entry of `fft` for `n` points that are `d` apart: 0, the positive ones, and the negative ones.
template <Backend B>
Tensor<B, 1> fftfreq(std::int64_t n, double d = 1, const TensorOptions& options = {}) {
  const auto entries = arange<B, Float>(0, n, 1, options);
  return where(2 * entries < n, entries, entries - n) / (static_cast<double>(n) * d);
}

/// The same for `rfft`, whose n / 2 + 1 frequencies are not negative.
template <Backend B>
Tensor<B, 1> rfftfreq(std::int64_t n, double d = 1, const TensorOptions& options = {}) {
  return arange<B, Float>(0, n / 2 + 1, 1, options) / (static_cast<double>(n) * d);
}

/// The product of the complex tensors `a` and `b`, which broadcast.
template <class B, std::size_t RankA, std::size_t RankB>
auto multiply(const Tensor<B, RankA>& a, const Tensor<B, RankB>& b) {
  detail::require(a.size(-1) == 2 && b.size(-1) == 2, "multiply: {} and {} must both have a last axis of 2", a.shape(),
                  b.shape());
  return a * slice(b, -1, 0, 1) + concat({-slice(a, -1, 1), slice(a, -1, 0, 1)}, -1) * slice(b, -1, 1);
}

/// `torch.stft`: the transform of each frame of `signal` [..., T] times `window` [n_fft], as
/// [..., frequencies, frames, 2].
template <class B, std::size_t Rank>
Tensor<B, Rank + 2> stft(const Tensor<B, Rank>& signal, const Tensor<B, 1>& window, const StftOptions& options = {}) {
  return detail::result_of<Tensor<B, Rank + 2>>(
      "stft", [&] { return detail::fft::stft(detail::checked(signal), detail::checked(window), options); });
}

/// `torch.istft`: the real signal whose `stft` is `spectrum`, cut or padded to `length`. A sample that no window covers
/// is NaN.
template <class B, std::size_t Rank>
Tensor<B, Rank - 2> istft(const Tensor<B, Rank>& spectrum, const Tensor<B, 1>& window, const StftOptions& options = {},
                          std::optional<std::int64_t> length = {}) {
  static_assert(Rank >= 3, "wrong rank: istft takes [..., frequencies, frames, 2]");
  return detail::result_of<Tensor<B, Rank - 2>>(
      "istft", [&] { return detail::fft::istft(detail::checked(spectrum), detail::checked(window), options, length); });
}

}  // namespace kiln::fft
