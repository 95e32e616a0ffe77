#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

struct soxr;

namespace kiln::audio {

/// Changes the sample rate of one channel, piece by piece, with soxr at librosa's default quality.
class Resampler {
 public:
  /// The rates are in hertz, from 1,000 to 768,000. Equal ones leave the samples as they are.
  Resampler(std::int64_t from_rate, std::int64_t to_rate);

  /// The output that the next `samples` complete. The filter holds some back, until a call that `is_last`.
  std::vector<float> push(std::span<const float> samples, bool is_last = false);

 private:
  std::unique_ptr<soxr, void (*)(soxr*)> state_;
};

/// The same for a whole signal.
std::vector<float> resample(std::span<const float> samples, std::int64_t from_rate, std::int64_t to_rate);

}  // namespace kiln::audio
