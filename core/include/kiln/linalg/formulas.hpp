#pragma once

#include <cmath>

#include "kiln/ops/linalg.hpp"
#include "kiln/tensor/checked.hpp"

/// The functions of <kiln/linalg.hpp>, on matrices whose leading axes broadcast.
namespace kiln::detail::linalg {

inline Shape batch_of(const Shape& matrices) {
  require(matrices.rank() >= 2, "{} must have at least 2 axes", matrices);
  return matrices.before(matrices.rank() - 2);
}

template <class B>
Value<B> with_batch(const Value<B>& x, const Shape& batch) {
  return x.expand(batch + x.shape().from(x.rank() - 2));
}

template <class B>
Value<B> diagonal_of_square(const Value<B>& x) {
  return apply<B>(op::Slice{.dim = -1, .step = x.size(-1) + 1}, x.flatten(-2));
}

template <class B>
Value<B> solve_triangular(const Value<B>& a, const Value<B>& b, bool upper, bool unitriangular = false) {
  if (a.rank() >= 2 && b.rank() > a.rank()) {
    // A first axis that `a` lacks joins the columns, so that `a` is not copied for each of its entries.
    const Value<B> columns = movedim(b, 0, -1);
    const Value<B> solved = solve_triangular(a, columns.flatten(-2), upper, unitriangular);
    return movedim(solved.reshape(solved.shape().before(solved.rank() - 1) + columns.shape().from(b.rank() - 2)), -1,
                   0);
  }
  const Shape batch = broadcast_shapes(batch_of(a.shape()), batch_of(b.shape()));
  return apply<B>(op::SolveTriangular{upper, unitriangular}, with_batch(a, batch), with_batch(b, batch));
}

template <class B>
Value<B> cholesky(const Value<B>& a) {
  return std::get<0>(apply<B>(op::Factorize{Factorization::cholesky}, a));
}

template <class B>
Value<B> cholesky_solve(const Value<B>& b, const Value<B>& lower) {
  return solve_triangular(lower.mT(), solve_triangular(lower, b, false), true);
}

template <class B>
class Lu {
 public:
  /// With `checks`, a singular matrix is an error.
  Lu(const Value<B>& a, bool checks) {
    auto [packed, rows] = apply<B>(op::Factorize{Factorization::lu, checks}, a);
    packed_ = std::move(packed);
    rows_ = std::move(rows);
  }

  Value<B> solve(const Value<B>& b) const {
    require(b.rank() >= 2 && b.size(-2) == packed_.size(-1), "the matrices {} do not go with the right-hand side {}",
            packed_.shape(), b.shape());
    const Value<B> all = with_batch(b, broadcast_shapes(batch_of(packed_.shape()), batch_of(b.shape())));
    const Value<B> reordered = all.gather(-2, rows_.unsqueeze(-1).expand(all.shape()));
    return solve_triangular(packed_, solve_triangular(packed_, reordered, false, true), true);
  }
  Value<B> inverse() const { return solve(identity_like(packed_)); }

  Value<B> pivots() const { return diagonal_of_square(packed_); }
  Value<B> determinant() const { return parity() * Value<B>(apply<B>(op::Prod{{-1}}, pivots())); }
  Value<B> sign_of_determinant() const {
    return parity() * Value<B>(apply<B>(op::Prod{{-1}}, sign(pivots().detach())));
  }
  Value<B> log_of_determinant() const { return log(abs(pivots())).sum({-1}); }

 private:
  /// The sign of the order of the rows, from the number of pairs that are swapped.
  Value<B> parity() const {
    const Value<B> swapped = triu(rows_.unsqueeze(-1) > rows_.unsqueeze(-2)).sum({-2, -1});
    return (1 - swapped % 2 * 2).cast(packed_.dtype());
  }

  Value<B> packed_;
  Value<B> rows_;
};

template <class B>
Factors<B> factors_of(Factorization kind, const Value<B>& a) {
  return {kind, std::get<0>(apply<B>(op::Factorize{kind}, a))};
}

/// Q and R.
template <class B>
std::array<Value<B>, 2> qr(const Value<B>& a) {
  const bool is_wide = a.size(-2) < a.size(-1);
  const Factors<B> found = factors_of(Factorization::qr, is_wide ? a.slice(-1, 0, a.size(-2)) : a);
  if (!is_wide) return {found.left, found.right};
  return {found.left, Value<B>::concat({found.right, matmul(found.left.mT(), a.slice(-1, a.size(-2), INT64_MAX))}, -1)};
}

/// The values and the vectors.
template <class B>
std::array<Value<B>, 2> eigh(const Value<B>& a) {
  const Factors<B> found = factors_of(Factorization::eigh, a);
  return {found.values.squeeze(-2), found.right};
}

/// U, the singular values, and V transposed.
template <class B>
std::array<Value<B>, 3> svd(const Value<B>& a) {
  const bool is_wide = a.size(-2) < a.size(-1);
  Factors<B> found = factors_of(Factorization::svd, is_wide ? a.mT() : a);
  if (is_wide) std::swap(found.left, found.right);
  return {found.left, found.values.squeeze(-2), found.right.mT()};
}

/// Singular values up to this share of the largest are rounding errors.
inline double default_rcond(const TensorMeta& a) {
  const auto side = static_cast<double>(std::max(a.shape.size(-1), a.shape.size(-2)));
  return std::ldexp(side, 1 - facts_of(a.dtype).significand_bits);
}

/// Which of the falling singular `values` are above `rcond` times the largest.
template <class B>
Value<B> is_significant(const Value<B>& values, double rcond) {
  return values > values.slice(-1, 0, 1) * rcond;
}

// Singular vectors have no derivative where singular values are equal, but the pseudo-inverse has. So the SVD only
// chooses bases C and R for the columns and rows, and the result is R (C^T A R)^-1 C^T.
template <class B>
Value<B> pinv(const Value<B>& a, std::optional<double> rcond) {
  const auto [u, values, transposed_v] = svd(a.detach());
  const Value<B> is_kept = is_significant(values, rcond.value_or(default_rcond(a.meta()))).unsqueeze(-2);
  const Value<B> scale = where(is_kept, 1 / values.unsqueeze(-2), 0);
  const Value<B> columns = u * is_kept.cast(a.dtype()) + zeros_with_gradient(matmul(a, transposed_v.mT() * scale));
  const Value<B> rows = transposed_v.mT() * is_kept.cast(a.dtype()) + zeros_with_gradient(matmul(a.mT(), u * scale));
  const Value<B> middle = matmul(matmul(columns.mT(), a), rows);
  return matmul(rows, Lu<B>(middle + where(is_kept, 0, identity_like(middle)), false).solve(columns.mT()));
}

/// Each matrix is halved until its norm is at most 1, where a short series is exact, and the result is squared as
/// often.
template <class B>
Value<B> matrix_exp(const Value<B>& a) {
  require(is_float(a.dtype()) && a.size(-1) == a.size(-2), "{} must be square matrices of floats", a.meta());
  if (a.numel() == 0) return a;
  constexpr int terms = 18;
  const Value<B> wide = a.cast(DType::f64);
  const Value<B> norms = abs(wide.detach()).sum({-2}, true).max({-1}, true);
  const Value<B> is_finite = norms < std::numeric_limits<double>::infinity();
  const Value<B> halvings = ceil(log(at_least(where(is_finite, norms, 1), 1)) / std::log(2));
  const Value<B> small = wide * pow(wide.scalar(0.5), halvings);
  const Value<B> identity = identity_like(wide);
  Value<B> result = identity;
  for (int term = terms; term > 0; --term) result = matmul(small, result) / term + identity;
  const auto most = B::read(halvings.max()).template item<std::int64_t>();
  for (std::int64_t done = 0; done < most; ++done) result = where(halvings > done, matmul(result, result), result);
  return result.cast(a.dtype());
}

}  // namespace kiln::detail::linalg
