#include "batch_norm_sums.hpp"

#include <ATen/ops/zeros.h>

namespace kiln::detail::libtorch::channels_last_norm {
namespace {

/// Less work than this is not worth a thread.
constexpr std::int64_t elements_per_task = 1 << 15;

/// For each channel, the sum of `a - a_origin`, and of its products with `b - b_origin`, as f64 [2, C].
at::Tensor channel_sums(const at::Tensor& a, const float* a_origin, const at::Tensor& b, const float* b_origin) {
  // So few terms lose nothing in f32, which is twice as fast.
  constexpr std::int64_t rows_in_f32 = 16;
  const std::int64_t channels = a.size(1);
  const std::int64_t rows = a.numel() / channels;
  const std::int64_t parts = std::clamp<std::int64_t>(a.numel() / elements_per_task, 1, at::get_num_threads());
  const at::Tensor totals = at::zeros({parts, 2, channels}, at::kDouble);
  const float* const as = a.const_data_ptr<float>();
  const float* const bs = b.const_data_ptr<float>();
  const auto add_part = [&](std::int64_t part) {
    std::vector<double> total(2 * channels);
    std::vector<float> block(2 * channels);
    float* const sums = block.data();
    float* const products = sums + channels;
    const std::int64_t end = rows * (part + 1) / parts;
    for (std::int64_t row = rows * part / parts; row < end; ++row) {
#pragma omp simd
      for (std::int64_t c = 0; c < channels; ++c) {
        const float term = as[row * channels + c] - a_origin[c];
        sums[c] += term;
        products[c] += term * (bs[row * channels + c] - b_origin[c]);
      }
      if ((row + 1) % rows_in_f32 != 0 && row + 1 != end) continue;
#pragma omp simd
      for (std::int64_t i = 0; i < 2 * channels; ++i) {
        total[i] += sums[i];
        sums[i] = 0;
      }
    }
    std::ranges::copy(total, totals.data_ptr<double>() + part * 2 * channels);
  };
  at::parallel_for(0, parts, 1, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t part = first; part < last; ++part) add_part(part);
  });
  return totals.sum(0);
}

struct Moments {
  at::Tensor mean;
  at::Tensor variance;
  bool was_near_mean = true;
};

/// Each channel's mean and variance in one pass, from its distances to `origin` [C].
Moments moments_about(const at::Tensor& x, const at::Tensor& origin) {
  // At this distance from the mean, the variance loses about one of its seven digits.
  constexpr double most_deviations = 4;
  const std::int64_t channels = x.size(1);
  const float* const origins = origin.const_data_ptr<float>();
  const at::Tensor sums = channel_sums(x, origins, x, origins).div_(x.numel() / channels);
  const double* const shifts = sums.const_data_ptr<double>();
  const double* const squares = shifts + channels;
  Moments found{x.new_empty({channels}), x.new_empty({channels})};
  for (std::int64_t c = 0; c < channels; ++c) {
    const double variance = std::max(squares[c] - shifts[c] * shifts[c], 0.0);
    found.mean.data_ptr<float>()[c] = static_cast<float>(origins[c] + shifts[c]);
    found.variance.data_ptr<float>()[c] = static_cast<float>(variance);
    if (std::abs(shifts[c]) > most_deviations * std::sqrt(variance)) found.was_near_mean = false;
  }
  return found;
}

}  // namespace

std::pair<at::Tensor, at::Tensor> statistics(const at::Tensor& x) {
  // Squares cancel unless they are measured from near the mean. The first pixel mostly is.
  Moments found = moments_about(x, x.as_strided({x.size(1)}, {1}));
  if (!found.was_near_mean) found = moments_about(x, found.mean);
  return {found.mean, found.variance};
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> backward(const at::Tensor& grad, const at::Tensor& x,
                                                        const at::Tensor& weight, const at::Tensor& mean,
                                                        const at::Tensor& inverse_std) {
  const std::int64_t channels = x.size(1);
  const std::int64_t count = x.numel() / channels;
  const float* const means = mean.const_data_ptr<float>();
  const std::vector<float> zeros(channels);
  const at::Tensor sums = channel_sums(grad, zeros.data(), x, means).to(at::kFloat);
  const at::Tensor bias_grad = sums[0];
  const at::Tensor weight_grad = sums[1].mul(inverse_std);

  const at::Tensor mean_grad = bias_grad.div(count);
  const at::Tensor slope = weight_grad.mul(inverse_std).div_(count);
  const at::Tensor scale = weight.mul(inverse_std);
  const at::Tensor input_grad = x.new_empty_strided(x.sizes(), x.strides());
  const float* const mean_grads = mean_grad.const_data_ptr<float>();
  const float* const slopes = slope.const_data_ptr<float>();
  const float* const scales = scale.const_data_ptr<float>();
  const float* const xs = x.const_data_ptr<float>();
  const float* const dys = grad.const_data_ptr<float>();
  float* const dxs = input_grad.data_ptr<float>();
  at::parallel_for(0, count, elements_per_task / channels + 1, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t at = first * channels; at < last * channels; at += channels) {
#pragma omp simd
      for (std::int64_t c = 0; c < channels; ++c)
        dxs[at + c] = (dys[at + c] - mean_grads[c] - (xs[at + c] - means[c]) * slopes[c]) * scales[c];
    }
  });
  return {input_grad, weight_grad, bias_grad};
}

}  // namespace kiln::detail::libtorch::channels_last_norm
