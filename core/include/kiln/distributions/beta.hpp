#pragma once

#include "kiln/distributions/discrete.hpp"
#include "kiln/tensor/special.hpp"

namespace kiln {
namespace detail {

/// The logarithms of draws from gamma distributions, and their first and second derivatives by the concentration at a
/// fixed quantile (Figurnov et al., Implicit Reparameterization Gradients). All are f64.
std::array<TensorData, 3> draw_log_gammas(const TensorData& concentrations);

/// A Taylor polynomial gives the draws their derivatives.
template <class B, std::size_t Rank>
Tensor<B, Rank> log_gamma_sample(const Tensor<B, Rank>& concentration) {
  const auto wide = concentration.to(accumulator_of(concentration.dtype()));
  const auto [value, slope, bend] = draw_log_gammas(wide.data());
  const auto like = [&](const TensorData& data) { return Tensor<B, Rank>::from(data, wide.options()); };
  const auto shift = wide - wide.detach();
  return like(value) + shift * (like(slope) + 0.5 * shift * like(bend));
}

}  // namespace detail

namespace distributions {

/// Independent beta distributions, for actions between 0 and 1.
template <class B, std::size_t Rank>
struct Beta {
  Tensor<B, Rank> concentration1;  ///< Often called alpha. It is positive, and draws the samples toward 1.
  Tensor<B, Rank> concentration0;  ///< Often called beta. It is positive, and draws them toward 0.

  /// Takes the fields in their order.
  template <std::size_t AlphaRank, std::size_t BetaRank>
  Beta(const Tensor<B, AlphaRank>& alpha, const Tensor<B, BetaRank>& beta)
      : concentration1(alpha + zeros_like(beta)), concentration0(beta + zeros_like(alpha)) {}

  /// A sample with first and second derivatives by the parameters. It is drawn on the host, and is never 0 or 1.
  auto rsample(detail::SizeLike auto... counts) const {
    using Sample = Tensor<B, sizeof...(counts) + Rank>;
    const Shape shape = Shape{SymInt(counts)...} + concentration1.shape();
    const Sample toward_one = detail::log_gamma_sample(Sample(detail::checked(concentration1).expand(shape)));
    const Sample toward_zero = detail::log_gamma_sample(Sample(detail::checked(concentration0).expand(shape)));
    const DType dtype = concentration1.dtype();
    const detail::DTypeFacts& facts = detail::facts_of(dtype);
    const double below_one = 1 - std::ldexp(1, -facts.significand_bits);
    return clamp(sigmoid(toward_one - toward_zero), 4 / facts.largest, below_one).to(dtype);
  }
  /// A sample without gradients.
  auto sample(detail::SizeLike auto... counts) const { return rsample(counts...).detach(); }

  /// The logarithm of the density at each element of `value`.
  template <std::size_t ValueRank>
  auto log_prob(const Tensor<B, ValueRank>& value) const {
    const auto x = value.to(DType::f64);
    return wide().log_density(log(x), log1p(-x)).to(concentration1.dtype());
  }
  /// The entropy of each element.
  Tensor<B, Rank> entropy() const { return -wide().mean_log_prob_under(wide()).to(concentration1.dtype()); }

  /// KL(p || q) for each element.
  template <std::size_t OtherRank>
  friend auto kl_divergence(const Beta<B, OtherRank>& p, const Beta& q) {
    return q.divergence_of(p);
  }

 private:
  template <class, std::size_t>
  friend struct Beta;

  /// The terms of the density are large, and nearly cancel.
  Beta wide() const { return {concentration1.to(DType::f64), concentration0.to(DType::f64)}; }

  auto log_density(const auto& log_x, const auto& log_rest) const {
    return detail::weighted_log(concentration1 - 1, log_x) + detail::weighted_log(concentration0 - 1, log_rest) +
           lgamma(concentration1 + concentration0) - lgamma(concentration1) - lgamma(concentration0);
  }

  auto mean_log_prob_under(const auto& other) const {
    const auto both = digamma(other.concentration1 + other.concentration0);
    return log_density(digamma(other.concentration1) - both, digamma(other.concentration0) - both);
  }

  auto divergence_of(const auto& p) const {
    return (-wide().mean_log_prob_under(p.wide()) - p.wide().entropy()).to(concentration1.dtype());
  }
};

/// Deduces the rank that the parameters broadcast to.
template <class B, std::size_t AlphaRank, std::size_t BetaRank>
Beta(const Tensor<B, AlphaRank>&, const Tensor<B, BetaRank>&) -> Beta<B, std::max(AlphaRank, BetaRank)>;

}  // namespace distributions
}  // namespace kiln
