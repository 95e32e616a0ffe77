#pragma once

#include "kiln/fft/formulas.hpp"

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
