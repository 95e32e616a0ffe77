#pragma once

#include "kiln/linalg/formulas.hpp"

namespace kiln::detail::linalg {

/// `formula(a, b)` for `b` as matrices. With one axis less than `a`, it holds vectors.
template <class B, std::size_t Rank, std::size_t RightRank, class Formula>
Tensor<B, RightRank> solution(std::string_view function, const Tensor<B, Rank>& a, const Tensor<B, RightRank>& b,
                              const Formula& formula) {
  static_assert(Rank >= 2 && (RightRank == Rank || RightRank + 1 == Rank),
                "wrong rank: the right-hand side has the rank of the matrices, or one less for vectors");
  return result_of<Tensor<B, RightRank>>(function, [&] {
    if (RightRank == Rank) return formula(checked(a), checked(b));
    require(b.shape() == a.shape().before(Rank - 1), "the vectors {} must have the first sizes of the matrices {}",
            b.shape(), a.shape());
    return formula(checked(a), checked(b).unsqueeze(-1)).squeeze(-1);
  });
}

template <class B, std::size_t Rank>
Value<Checked<B>> matrices(const Tensor<B, Rank>& a) {
  static_assert(Rank >= 2, "wrong rank: the functions of linalg take matrices");
  return checked(a);
}

}  // namespace kiln::detail::linalg

/// `torch.linalg`, in f32 and f64. The last two axes hold matrices, and any others are a batch. A right-hand side is
/// [..., N, K], or [..., N] for vectors. Everything here has derivatives of any order.
namespace kiln::linalg {

/// X with `a` X = `b`. Throws if a matrix is singular.
template <class B, std::size_t Rank, std::size_t RightRank>
Tensor<B, RightRank> solve(const Tensor<B, Rank>& a, const Tensor<B, RightRank>& b) {
  return detail::linalg::solution("solve", a, b, [](const auto& matrix, const auto& right) {
    return detail::linalg::Lu(matrix, true).solve(right);
  });
}

/// The same for a triangle, which is lower unless `options` say otherwise: `{.upper = true}`.
template <class B, std::size_t Rank, std::size_t RightRank>
Tensor<B, RightRank> solve_triangular(const Tensor<B, Rank>& a, const Tensor<B, RightRank>& b,
                                      const op::SolveTriangular& options = {}) {
  return detail::linalg::solution("solve_triangular", a, b, [&](const auto& matrix, const auto& right) {
    return detail::linalg::solve_triangular(matrix, right, options.upper, options.unitriangular);
  });
}

/// The lower triangle L with L L^T = `a`. Throws unless each matrix is positive definite.
template <class B, std::size_t Rank>
Tensor<B, Rank> cholesky(const Tensor<B, Rank>& a) {
  return Tensor<B, Rank>(detail::linalg::cholesky(detail::linalg::matrices(a)));
}

/// `torch.cholesky_solve`: `solve(a, b)`, given `cholesky(a)`.
template <class B, std::size_t Rank, std::size_t RightRank>
Tensor<B, RightRank> cholesky_solve(const Tensor<B, RightRank>& b, const Tensor<B, Rank>& lower) {
  return detail::linalg::solution("cholesky_solve", lower, b, [](const auto& matrix, const auto& right) {
    return detail::linalg::cholesky_solve(right, matrix);
  });
}

/// The inverse. Throws if a matrix is singular.
template <class B, std::size_t Rank>
Tensor<B, Rank> inv(const Tensor<B, Rank>& a) {
  return detail::result_of<Tensor<B, Rank>>(
      "inv", [&] { return detail::linalg::Lu(detail::linalg::matrices(a), true).inverse(); });
}

/// The determinant.
template <class B, std::size_t Rank>
Tensor<B, Rank - 2> det(const Tensor<B, Rank>& a) {
  return detail::result_of<Tensor<B, Rank - 2>>(
      "det", [&] { return detail::linalg::Lu(detail::linalg::matrices(a), false).determinant(); });
}

/// What `slogdet` returns.
template <class B, std::size_t Rank>
struct SlogdetResult {
  Tensor<B, Rank> sign;       ///< 1, -1, or 0 for a singular matrix.
  Tensor<B, Rank> logabsdet;  ///< The logarithm of the determinant's magnitude.
};

/// The determinant in a form that does not overflow.
template <class B, std::size_t Rank>
SlogdetResult<B, Rank - 2> slogdet(const Tensor<B, Rank>& a) {
  const auto lu = detail::in_context("slogdet", [&] { return detail::linalg::Lu(detail::linalg::matrices(a), false); });
  return {Tensor<B, Rank - 2>(lu.sign_of_determinant()), Tensor<B, Rank - 2>(lu.log_of_determinant())};
}

/// What `qr` returns for [..., M, N], where K is the lesser of M and N.
template <class B, std::size_t Rank>
struct QrResult {
  Tensor<B, Rank> q;  ///< Orthonormal columns, [..., M, K].
  Tensor<B, Rank> r;  ///< An upper triangle, [..., K, N].
};

/// The reduced QR factorization.
template <class B, std::size_t Rank>
QrResult<B, Rank> qr(const Tensor<B, Rank>& a) {
  const auto [q, r] = detail::linalg::qr(detail::linalg::matrices(a));
  return {Tensor<B, Rank>(q), Tensor<B, Rank>(r)};
}

/// What `eigh` returns.
template <class B, std::size_t Rank>
struct EighResult {
  Tensor<B, Rank - 1> eigenvalues;  ///< In rising order.
  Tensor<B, Rank> eigenvectors;     ///< As columns, each of either sign.
};

/// The eigenvalues and eigenvectors of the symmetric matrices that have the lower triangles of `a`.
template <class B, std::size_t Rank>
EighResult<B, Rank> eigh(const Tensor<B, Rank>& a) {
  const auto [values, vectors] = detail::linalg::eigh(detail::linalg::matrices(a));
  return {Tensor<B, Rank - 1>(values), Tensor<B, Rank>(vectors)};
}

/// What `svd` returns for [..., M, N], where K is the lesser of M and N.
template <class B, std::size_t Rank>
struct SvdResult {
  Tensor<B, Rank> u;      ///< Orthonormal columns, [..., M, K].
  Tensor<B, Rank - 1> s;  ///< The singular values in falling order, [..., K].
  Tensor<B, Rank> vh;     ///< Orthonormal rows, [..., K, N].
};

/// The singular value decomposition, as with `full_matrices=False`.
template <class B, std::size_t Rank>
SvdResult<B, Rank> svd(const Tensor<B, Rank>& a) {
  const auto [u, s, vh] = detail::linalg::svd(detail::linalg::matrices(a));
  return {Tensor<B, Rank>(u), Tensor<B, Rank - 1>(s), Tensor<B, Rank>(vh)};
}

/// The pseudo-inverse. Singular values up to `rcond` times the largest count as 0. By default that is the machine
/// epsilon times the longer side.
template <class B, std::size_t Rank>
Tensor<B, Rank> pinv(const Tensor<B, Rank>& a, std::optional<double> rcond = {}) {
  return detail::result_of<Tensor<B, Rank>>("pinv",
                                            [&] { return detail::linalg::pinv(detail::linalg::matrices(a), rcond); });
}

/// The X of least norm among those for which `a` X is nearest to `b`. `rcond` is as for `pinv`.
template <class B, std::size_t Rank, std::size_t RightRank>
Tensor<B, RightRank> lstsq(const Tensor<B, Rank>& a, const Tensor<B, RightRank>& b, std::optional<double> rcond = {}) {
  return detail::linalg::solution("lstsq", a, b, [&](const auto& matrix, const auto& right) {
    return matmul(detail::linalg::pinv(matrix, rcond), right);
  });
}

/// The matrix exponential. It reads the matrices' norms on the host, so a graph cannot record it.
template <class B, std::size_t Rank>
Tensor<B, Rank> matrix_exp(const Tensor<B, Rank>& a) {
  return detail::result_of<Tensor<B, Rank>>("matrix_exp",
                                            [&] { return detail::linalg::matrix_exp(detail::linalg::matrices(a)); });
}

}  // namespace kiln::linalg
