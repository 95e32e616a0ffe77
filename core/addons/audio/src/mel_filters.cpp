#include <cmath>

#include "kiln/audio/spectrogram.hpp"

namespace kiln::audio {
namespace {

// Slaney's scale is linear up to its knee. Above it, 27 mels multiply the frequency by 6.4.
constexpr double knee_hertz = 1000;
constexpr double knee_mels = 15;
double log_step() { return std::log(6.4) / 27; }

double to_mels(double hertz) {
  return hertz < knee_hertz ? hertz / knee_hertz * knee_mels : knee_mels + std::log(hertz / knee_hertz) / log_step();
}

double to_hertz(double mels) {
  return mels < knee_mels ? mels / knee_mels * knee_hertz : knee_hertz * std::exp((mels - knee_mels) * log_step());
}

}  // namespace

TensorData mel_filters(const SpectrogramOptions& options) {
  detail::require(options.n_fft > 1 && options.n_mels > 0 && options.sample_rate > 0,
                  "mel_filters: n_fft is {}, n_mels {} and sample_rate {}, but must be above 1, 0 and 0", options.n_fft,
                  options.n_mels, options.sample_rate);
  const auto rate = static_cast<double>(options.sample_rate);
  const auto corner = [&](std::int64_t i) {
    return to_hertz(to_mels(rate / 2) * static_cast<double>(i) / static_cast<double>(options.n_mels + 1));
  };
  const std::int64_t frequencies = options.n_fft / 2 + 1;
  TensorData filters = TensorData::allocate({options.n_mels, frequencies}, DType::f32);
  float* weight = filters.mutable_values<float>().data();
  for (std::int64_t band = 0; band < options.n_mels; ++band) {
    const double low = corner(band);
    const double peak = corner(band + 1);
    const double high = corner(band + 2);
    for (std::int64_t i = 0; i < frequencies; ++i) {
      const double hertz = static_cast<double>(i) * rate / static_cast<double>(options.n_fft);
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      *weight++ = static_cast<float>(std::max(height, 0.0) * 2 / (high - low));
    }
  }
  return filters;
}

}  // namespace kiln::audio
