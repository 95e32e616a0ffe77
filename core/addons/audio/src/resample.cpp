#include "kiln/audio/resample.hpp"

#include <soxr.h>

#include <array>

#include "kiln/base/error.hpp"

namespace kiln::audio {

Resampler::Resampler(std::int64_t from_rate, std::int64_t to_rate) : state_(nullptr, soxr_delete) {
  for (const std::int64_t rate : {from_rate, to_rate})
    detail::require(rate >= 1000 && rate <= 768'000, "the sample rate is {} Hz, but must be from 1,000 to 768,000",
                    rate);
  if (from_rate == to_rate) return;
  soxr_error_t error = nullptr;
  state_.reset(
      soxr_create(static_cast<double>(from_rate), static_cast<double>(to_rate), 1, &error, nullptr, nullptr, nullptr));
  if (error != nullptr) detail::fail("resampling failed: {}", error);
}

std::vector<float> Resampler::push(std::span<const float> samples, bool is_last) {
  if (!state_) return {samples.begin(), samples.end()};
  std::vector<float> output;
  std::array<float, 4096> block{};
  while (!samples.empty() || is_last) {
    std::size_t used = 0;
    std::size_t made = 0;
    // No input at all tells soxr that the signal has ended.
    const soxr_error_t error = soxr_process(state_.get(), samples.empty() ? nullptr : samples.data(), samples.size(),
                                            &used, block.data(), block.size(), &made);
    if (error != nullptr) detail::fail("resampling failed: {}", error);
    if (samples.empty() && made == 0) break;
    samples = samples.subspan(used);
    output.insert(output.end(), block.begin(), block.begin() + static_cast<std::ptrdiff_t>(made));
  }
  return output;
}

std::vector<float> resample(std::span<const float> samples, std::int64_t from_rate, std::int64_t to_rate) {
  return Resampler(from_rate, to_rate).push(samples, /*is_last=*/true);
}

}  // namespace kiln::audio
