#pragma once

#include "kiln/distributions/normal.hpp"
#include "kiln/linalg.hpp"
#include "kiln/tensor/linalg.hpp"
#include "kiln/tensor/matmul.hpp"

namespace kiln::distributions {

/// The type of `from_scale_tril`.
struct FromScaleTril {};
/// Says that a matrix is the Cholesky factor of a covariance.
inline constexpr FromScaleTril from_scale_tril;

/// Normal distributions of vectors [..., D], with covariances [..., D, D].
template <class B, std::size_t Rank, std::size_t MatrixRank>
struct MultivariateNormal {
  static_assert(Rank >= 1 && MatrixRank >= 2, "wrong rank: MultivariateNormal takes [..., D] and [..., D, D]");

  Tensor<B, std::max(Rank, MatrixRank - 1)> loc;  ///< The means.
  Tensor<B, MatrixRank> scale_tril;               ///< The lower triangles L whose L L^T are the covariances.

  /// Throws unless each `covariance` is positive definite.
  MultivariateNormal(const Tensor<B, Rank>& mean, const Tensor<B, MatrixRank>& covariance)
      : MultivariateNormal(from_scale_tril, mean, linalg::cholesky(covariance)) {}
  /// Reads the lower triangles of `factor`, whose diagonals are positive.
  MultivariateNormal(FromScaleTril, const Tensor<B, Rank>& mean, const Tensor<B, MatrixRank>& factor)
      : loc(mean + zeros_like(diagonal(factor))), scale_tril(tril(factor)) {
    detail::require(factor.size(-1) == factor.size(-2), "MultivariateNormal: the matrices {} are not square",
                    factor.shape());
  }

  /// A sample through which gradients reach the parameters.
  auto rsample(detail::SizeLike auto... counts) const {
    return loc + squeeze(matmul(scale_tril, unsqueeze(detail::noise_for(loc, counts...), -1)), -1);
  }
  /// A sample without gradients.
  auto sample(detail::SizeLike auto... counts) const { return rsample(counts...).detach(); }

  /// The logarithm of the density at each vector of `value`.
  template <std::size_t ValueRank>
  auto log_prob(const Tensor<B, ValueRank>& value) const {
    return -0.5 * whitened_squares(unsqueeze(value - loc, -1)) - log_normalizer();
  }
  /// The entropy of each distribution.
  auto entropy() const { return log_normalizer() + 0.5 * sum(ones_like(loc), -1); }

  /// KL(p || q) for each distribution.
  template <std::size_t OtherRank, std::size_t OtherMatrixRank>
  friend auto kl_divergence(const MultivariateNormal<B, OtherRank, OtherMatrixRank>& p, const MultivariateNormal& q) {
    return 0.5 * q.whitened_squares(p.scale_tril) - q.log_prob(p.loc) - p.entropy();
  }

 private:
  auto log_normalizer() const { return sum(log(diagonal(scale_tril)) + detail::log_root_two_pi, -1); }

  /// The sum of the squares of L^-1 `columns`, for each matrix.
  template <std::size_t ColumnsRank>
  auto whitened_squares(const Tensor<B, ColumnsRank>& columns) const {
    using detail::checked;
    const auto solved = detail::result_of<Tensor<B, std::max(ColumnsRank, MatrixRank)>>("MultivariateNormal", [&] {
      return detail::linalg::solve_triangular(checked(scale_tril), checked(columns), false, false);
    });
    return sum(square(solved), {-2, -1});
  }
};

}  // namespace kiln::distributions
