#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "kiln/ops/linalg.hpp"

namespace kiln::op {
namespace {

using Points = std::vector<std::complex<double>>;

bool has_only_small_factors(std::size_t length) {
  constexpr std::size_t largest_small_factor = 31;
  for (std::size_t factor = 2; factor <= largest_small_factor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

/// Forward transforms of one length. Eigen's take time in proportion to the length's largest prime factor, so others go
/// by Bluestein's method: a convolution with a chirp, at a length that is a power of 2.
class FourierTransform {
 public:
  explicit FourierTransform(std::size_t length) {
    if (has_only_small_factors(length)) return;
    Points mirrored(std::bit_ceil(2 * length));
    for (std::size_t i = 0; i < length; ++i) {
      const double turns = static_cast<double>(i * i % (2 * length)) / static_cast<double>(length);
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * turns));
      mirrored[i] = mirrored[(mirrored.size() - i) % mirrored.size()] = std::conj(chirp_.back());
    }
    eigen_.fwd(chirp_spectrum_, mirrored);
  }

  void apply(std::span<std::complex<double>> x) {
    points_.assign(x.begin(), x.end());
    if (chirp_.empty()) {
      if (x.size() > 1) eigen_.fwd(x.data(), points_.data(), std::ssize(x));
      return;
    }
    std::ranges::transform(points_, chirp_, points_.begin(), std::multiplies());
    points_.resize(chirp_spectrum_.size());
    eigen_.fwd(spectrum_, points_);
    std::ranges::transform(spectrum_, chirp_spectrum_, spectrum_.begin(), std::multiplies());
    eigen_.inv(points_, spectrum_);
    std::ranges::transform(chirp_, points_, x.begin(), std::multiplies());
  }

 private:
  Eigen::FFT<double> eigen_;
  Points chirp_;
  Points chirp_spectrum_;
  Points points_;
  Points spectrum_;
};

}  // namespace

std::function<void(std::span<double>)> Fft::prepared(std::int64_t length) const {
  const auto size = static_cast<std::size_t>(std::max<std::int64_t>(length, 1));
  const auto transform = std::make_shared<FourierTransform>(size);
  // Eigen makes its tables and buffers in the first call.
  Points example(size);
  transform->apply(example);
  return [transform, size, is_inverse = inverse](std::span<double> parts) {
    const std::span all(reinterpret_cast<std::complex<double>*>(parts.data()), parts.size() / 2);
    for (std::size_t first = 0; first < all.size(); first += size) {
      const auto line = all.subspan(first, size);
      transform->apply(line);
      // The inverse has frequency k where the forward transform has -k.
      if (is_inverse) std::ranges::reverse(line.subspan(1));
    }
  };
}

TensorData Fft::compute(const TensorData& x) const {
  if (x.shape().numel() == 0) return x;
  TensorData y = x.cast(DType::f64);
  prepared(x.shape().size(-2))(y.mutable_values<double>());
  return y.cast(x.dtype());
}

}  // namespace kiln::op
