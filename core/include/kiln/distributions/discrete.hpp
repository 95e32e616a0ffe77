#pragma once

#include "kiln/tensor/activation.hpp"
#include "kiln/tensor/checked.hpp"
#include "kiln/tensor/index.hpp"
#include "kiln/tensor/reduce.hpp"
#include "kiln/tensor/sampling.hpp"

namespace kiln {
namespace detail {

/// As in PyTorch, a probability of 0 counts as the dtype's epsilon, since a saturated softmax or sigmoid gives it.
auto log_of_probability(const auto& p) {
  return log(masked_fill(p, p == 0, std::ldexp(1, 1 - facts_of(p.dtype()).significand_bits)));
}

/// `weight * logarithm`, where 0 log(0) is 0.
auto weighted_log(const auto& weight, const auto& logarithm) {
  return weight * where((weight == 0) & isinf(logarithm), 0, logarithm);
}

}  // namespace detail

namespace distributions {

/// The type of `from_logits`.
struct FromLogits {};
/// Says that a tensor holds a network's raw outputs, as PyTorch's `logits=` does.
inline constexpr FromLogits from_logits;
/// The type of `from_probs`.
struct FromProbs {};
/// Says that a tensor holds probabilities, as PyTorch's `probs=` does.
inline constexpr FromProbs from_probs;

/// Choices among the C classes of a tensor [..., C]. A logit of minus infinity rules its class out.
template <class B, std::size_t Rank>
struct Categorical {
  static_assert(Rank >= 1, "wrong rank: Categorical takes [..., C]");

  Tensor<B, Rank> logits;  ///< The logarithms of the probabilities.
  Tensor<B, Rank> probs;   ///< The probability of each class.

  ///@{
  /// `Categorical(from_logits, x)`, or `Categorical(from_probs, p)`, which need not sum to 1.
  Categorical(FromLogits, const Tensor<B, Rank>& x) : logits(log_softmax(x, -1)), probs(exp(logits)) {}
  Categorical(FromProbs, const Tensor<B, Rank>& p) : probs(p / sum(p, -1, keepdim)) {
    logits = detail::log_of_probability(probs);
  }
  ///@}
  /// \cond
  explicit Categorical(const Tensor<B, Rank>&) {
    static_assert(detail::never<B>, "write Categorical(from_logits, x) or Categorical(from_probs, p)");
  }
  /// \endcond

  /// A class for each row, [...]. It reads the probabilities on the host.
  auto sample(detail::SizeLike auto... counts) const {
    const Shape shape = Shape{SymInt(counts)...} + logits.shape();
    return squeeze(multinomial(Tensor<B, sizeof...(counts) + Rank>(detail::checked(probs).expand(shape)), 1), -1);
  }

  /// `F.gumbel_softmax`: a soft one-hot sample [..., C] with gradients. It gets harder as `temperature` falls.
  Tensor<B, Rank> gumbel_softmax(double temperature = 1) const {
    detail::require(temperature > 0, "gumbel_softmax: the temperature is {}, but must be positive", temperature);
    const auto wide = logits.to(accumulator_of(logits.dtype()));
    return softmax((wide - log(-log(rand_like(wide)))) / temperature, -1).to(logits.dtype());
  }

  /// The logarithm of the probability of each class in `value`.
  template <std::size_t ValueRank>
  auto log_prob(const Tensor<B, ValueRank, Int>& value) const {
    return detail::result_of<Tensor<B, std::max(ValueRank, Rank - 1)>>("Categorical", [&] {
      const Shape rows = detail::broadcast_shapes(value.shape(), logits.shape().before(Rank - 1));
      const auto classes = detail::checked(value).cast(DType::i64).expand(rows).unsqueeze(-1);
      return detail::checked(logits).expand(rows + Shape{logits.size(-1)}).gather(-1, classes).squeeze(-1);
    });
  }
  /// The entropy of each row.
  Tensor<B, Rank - 1> entropy() const { return -sum(detail::weighted_log(probs, logits), -1); }
};

/// KL(p || q) for each row.
template <class B, std::size_t RankP, std::size_t RankQ>
auto kl_divergence(const Categorical<B, RankP>& p, const Categorical<B, RankQ>& q) {
  return -sum(detail::weighted_log(p.probs, q.logits), -1) - p.entropy();
}

/// Independent choices between 0 and 1.
template <class B, std::size_t Rank>
struct Bernoulli {
  Tensor<B, Rank> probs;  ///< The probability of a 1.

  ///@{
  /// `Bernoulli(from_logits, x)` or `Bernoulli(from_probs, p)`.
  Bernoulli(FromLogits, const Tensor<B, Rank>& x)
      : probs(sigmoid(x)), log_one_(logsigmoid(x)), log_zero_(logsigmoid(-x)) {}
  Bernoulli(FromProbs, const Tensor<B, Rank>& p)
      : probs(p), log_one_(detail::log_of_probability(p)), log_zero_(detail::log_of_probability(1 - p)) {}
  ///@}
  /// \cond
  explicit Bernoulli(const Tensor<B, Rank>&) {
    static_assert(detail::never<B>, "write Bernoulli(from_logits, x) or Bernoulli(from_probs, p)");
  }
  /// \endcond

  /// Zeros and ones, as floats. It reads the probabilities on the host.
  auto sample(detail::SizeLike auto... counts) const {
    const Shape shape = Shape{SymInt(counts)...} + log_one_.shape();
    return bernoulli(Tensor<B, sizeof...(counts) + Rank>(detail::checked(probs).expand(shape)));
  }

  /// The logarithm of each element's probability. A `value` between 0 and 1, such as a pixel, gives minus the binary
  /// cross-entropy.
  template <std::size_t ValueRank>
  auto log_prob(const Tensor<B, ValueRank>& value) const {
    return detail::weighted_log(value, log_one_) + detail::weighted_log(1 - value, log_zero_);
  }
  /// The entropy of each element.
  Tensor<B, Rank> entropy() const { return -log_prob(probs); }

 private:
  Tensor<B, Rank> log_one_;
  Tensor<B, Rank> log_zero_;
};

/// KL(p || q) for each element.
template <class B, std::size_t RankP, std::size_t RankQ>
auto kl_divergence(const Bernoulli<B, RankP>& p, const Bernoulli<B, RankQ>& q) {
  return -q.log_prob(p.probs) - p.entropy();
}

}  // namespace distributions
}  // namespace kiln
