#pragma once

#include <numbers>

#include "kiln/tensor/activation.hpp"
#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/special.hpp"

namespace kiln {
namespace detail {

/// log(2 pi) / 2.
inline constexpr double log_root_two_pi = 0.91893853320467274178;

/// Standard normal noise like `x`, with axes of the sizes `counts` in front.
template <class B, std::size_t Rank>
auto noise_for(const Tensor<B, Rank>& x, SizeLike auto... counts) {
  return Tensor<B, sizeof...(counts) + Rank>::randn(Shape{SymInt(counts)...} + x.shape(), x.options());
}

}  // namespace detail

namespace distributions {

/// Independent normal distributions. Sum `log_prob` and `entropy` over the axes of one event, such as an action's.
template <class B, std::size_t Rank>
struct Normal {
  Tensor<B, Rank> loc;    ///< The means.
  Tensor<B, Rank> scale;  ///< The standard deviations. One that is not positive gives a NaN `log_prob`.

  ///@{
  /// `Normal(mean, exp(log_std))`, or `Normal(zeros_like(z), 1)`.
  template <std::size_t MeanRank, std::size_t ScaleRank>
  Normal(const Tensor<B, MeanRank>& mean, const Tensor<B, ScaleRank>& deviation)
      : loc(mean + zeros_like(deviation)), scale(deviation + zeros_like(mean)) {}
  Normal(const Tensor<B, Rank>& mean, double deviation) : loc(mean), scale(full_like(mean, deviation)) {
    detail::require(deviation > 0, "Normal: the deviation is {}, but must be positive", deviation);
  }
  ///@}

  /// A sample through which gradients reach the parameters.
  auto rsample(detail::SizeLike auto... counts) const { return loc + scale * detail::noise_for(loc, counts...); }
  /// A sample without gradients.
  auto sample(detail::SizeLike auto... counts) const { return rsample(counts...).detach(); }

  /// The logarithm of the density at each element of `value`.
  template <std::size_t ValueRank>
  auto log_prob(const Tensor<B, ValueRank>& value) const {
    return -0.5 * square((value - loc) / scale) - log(scale) - detail::log_root_two_pi;
  }
  /// The entropy of each element.
  Tensor<B, Rank> entropy() const { return log(scale) + (0.5 + detail::log_root_two_pi); }
};

/// `Normal(0, 1)`, as a prior. It is on no backend, and so has no samples.
template <>
struct Normal<void, 0> {
  double loc;    ///< The mean.
  double scale;  ///< The standard deviation.

  /// Takes the fields in their order.
  Normal(double mean, double deviation) : loc(mean), scale(deviation) {}

  /// The same distribution for each element of `x`.
  template <class B, std::size_t Rank>
  Normal<B, Rank> like(const Tensor<B, Rank>& x) const {
    return {full_like(x, loc), scale};
  }
  /// The logarithm of the density at each element of `value`.
  auto log_prob(const AnyTensor auto& value) const { return like(value).log_prob(value); }
};

/// Deduces that for two numbers.
Normal(double, double) -> Normal<void, 0>;
/// Deduces the rank that the parameters broadcast to.
template <class B, std::size_t MeanRank, std::size_t ScaleRank>
Normal(const Tensor<B, MeanRank>&, const Tensor<B, ScaleRank>&) -> Normal<B, std::max(MeanRank, ScaleRank)>;

/// KL(p || q) for each element.
template <class B, std::size_t RankP, std::size_t RankQ>
auto kl_divergence(const Normal<B, RankP>& p, const Normal<B, RankQ>& q) {
  const auto ratio = p.scale / q.scale;
  return 0.5 * (square(ratio) + square((p.loc - q.loc) / q.scale) - 1) - log(ratio);
}

/// The same from a prior that is given by numbers.
template <class B, std::size_t Rank>
auto kl_divergence(const Normal<B, Rank>& p, const Normal<void, 0>& q) {
  return kl_divergence(p, q.like(p.loc));
}

/// A sample, and the logarithm of the density there.
template <class B, std::size_t Rank>
struct WithLogProb {
  Tensor<B, Rank> value;     ///< The sample.
  Tensor<B, Rank> log_prob;  ///< For each of its elements.
};

/// The `tanh` of a `Normal`, which keeps the actions of a soft actor-critic between -1 and 1. Its entropy has no
/// formula; estimate it by the mean of `-log_prob`.
template <class B, std::size_t Rank>
struct TanhNormal {
  Normal<B, Rank> base;  ///< The distribution before the `tanh`.

  /// `TanhNormal(Normal(mean, deviation))`.
  explicit TanhNormal(Normal<B, Rank> normal) : base(std::move(normal)) {}

  /// A sample through which gradients reach the parameters.
  auto rsample(detail::SizeLike auto... counts) const { return tanh(base.rsample(counts...)); }
  /// A sample without gradients.
  auto sample(detail::SizeLike auto... counts) const { return rsample(counts...).detach(); }

  /// `rsample` with its `log_prob`, which stays exact where the sample rounds to 1 or -1.
  auto rsample_with_log_prob(detail::SizeLike auto... counts) const {
    const auto before = base.rsample(counts...);
    return WithLogProb<B, before.rank>{tanh(before), log_prob_before_tanh(before)};
  }

  /// The logarithm of the density. A `value` of 1 or -1 stands for the nearest that f32 has between them.
  template <std::size_t ValueRank>
  auto log_prob(const Tensor<B, ValueRank>& value) const {
    const auto wide = value.to(accumulator_of(value.dtype()));
    return log_prob_before_tanh(atanh(where(abs(wide) == 1, wide * (1 - 0x1p-24), wide)).to(value.dtype()));
  }

 private:
  // The second term is log(1 - tanh(x)^2), in a form that does not round to log(0).
  auto log_prob_before_tanh(const auto& x) const {
    return base.log_prob(x) - 2 * (std::numbers::ln2 - x - softplus(-2 * x));
  }
};

/// KL(p || q) for each element, which the `tanh` does not change.
template <class B, std::size_t RankP, std::size_t RankQ>
auto kl_divergence(const TanhNormal<B, RankP>& p, const TanhNormal<B, RankQ>& q) {
  return kl_divergence(p.base, q.base);
}

}  // namespace distributions
}  // namespace kiln
