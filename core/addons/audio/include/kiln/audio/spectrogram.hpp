#pragma once

#include <numbers>

#include "kiln/fft.hpp"
#include "kiln/tensor.hpp"

namespace kiln::audio {

/// The options of the spectrograms. The defaults are Whisper's.
struct SpectrogramOptions {
  static constexpr std::string_view type_name = "SpectrogramOptions";
  std::int64_t n_fft = 400;           ///< The samples in a frame.
  std::int64_t hop_length = 160;      ///< The samples from one frame to the next.
  std::int64_t n_mels = 80;           ///< The bands of a mel spectrogram.
  std::int64_t sample_rate = 16'000;  ///< In hertz. The bands reach up to half of it.
};

/// f32 [n_mels, n_fft / 2 + 1]: triangles of equal area on Slaney's mel scale, as `librosa.filters.mel` has them.
TensorData mel_filters(const SpectrogramOptions& options = {});

/// The power of each frequency in `signal` [..., T], as [..., n_fft / 2 + 1, 1 + T / hop_length]. Frames are centred
/// and have a Hann window, as in `torchaudio.transforms.Spectrogram`.
template <class B, std::size_t Rank>
Tensor<B, Rank + 1> spectrogram(const Tensor<B, Rank>& signal, const SpectrogramOptions& options = {}) {
  const Tensor<B, 1> angles = arange<B, Float>(0, options.n_fft, 1, signal.options()) *
                              (2 * std::numbers::pi / static_cast<double>(options.n_fft));
  const Tensor<B, Rank + 2> spectrum = fft::stft(signal, 0.5 - 0.5 * cos(angles), {.hop_length = options.hop_length});
  return sum(spectrum * spectrum, -1);
}

/// The same in mel bands, [..., n_mels, frames].
template <class B, std::size_t Rank>
Tensor<B, Rank + 1> mel_spectrogram(const Tensor<B, Rank>& signal, const SpectrogramOptions& options = {}) {
  return matmul(Tensor<B, 2>::from(mel_filters(options), signal.options()), spectrogram(signal, options));
}

}  // namespace kiln::audio
