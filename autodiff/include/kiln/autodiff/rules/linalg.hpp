#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/linalg.hpp"

namespace kiln {

namespace detail {

/// `x` times the inverse of the transposed triangle `a`.
template <class B>
Value<B> divided_by_transposed(const Value<B>& x, const Value<B>& a, bool upper) {
  return Value<B>(apply<B>(op::SolveTriangular{upper}, a, x.mT())).mT();
}

/// The symmetric matrix that has the lower triangle of `x`.
template <class B>
Value<B> mirrored_lower(const Value<B>& x) {
  return tril(x) + tril(x, -1).mT();
}

/// Which columns of `grad` are not all 0, as a row.
template <class B>
Value<B> used_columns(const Value<B>& grad) {
  return abs(grad).sum({-2}, true) != 0;
}

/// Divides what turns each pair of vectors by the gap between their values. Without a gap the vectors have no
/// derivative. That gives NaN as in PyTorch, but only if one of the two `is_used`.
template <class B>
Value<B> divided_by_gaps(const Value<B>& turns, const Value<B>& values, const Value<B>& is_used) {
  const Value<B> gaps = values - values.mT();
  const Value<B> counts = (is_used | is_used.mT()) & (identity_like(turns) == 0);
  return turns / where((gaps == 0) & ~counts, 1, gaps);
}

template <class B>
Value<B> cholesky_gradient(const Value<B>& lower, const Value<B>& grad) {
  const Value<B> middle = mirrored_lower(matmul(lower.mT(), grad)) * 0.5;
  return divided_by_transposed<B>(apply<B>(op::SolveTriangular{true}, lower.mT(), middle), lower.mT(), true);
}

template <class B>
Value<B> lu_gradient(const Value<B>& packed, const Value<B>& rows, const Value<B>& grad) {
  // The determinant of a singular matrix has a gradient, which is the limit for a pivot that goes to 0. With several
  // such pivots it is 0, as in PyTorch.
  constexpr double nearly_zero = 0x1p-60;
  const Value<B> identity = identity_like(packed);
  const Value<B> lower = tril(packed, -1) + identity;
  const Value<B> upper = triu(packed) + (packed == 0).cast(packed.dtype()) * identity * nearly_zero;
  const Value<B> middle = tril(matmul(lower.mT(), tril(grad, -1)), -1) + triu(matmul(triu(grad), upper.mT()));
  const Value<B> reordered =
      divided_by_transposed<B>(apply<B>(op::SolveTriangular{true}, lower.mT(), middle), upper, true);
  return Value<B>::full(packed.meta(), 0).scatter_add(-2, rows.unsqueeze(-1).expand(packed.shape()), reordered);
}

template <class B>
Value<B> qr_gradient(const Factors<B>& qr, const Factors<B>& grad) {
  const Value<B> middle = mirrored_lower(matmul(qr.right, grad.right.mT()) - matmul(grad.left.mT(), qr.left));
  return divided_by_transposed(grad.left + matmul(qr.left, middle), qr.right, true);
}

template <class B>
Value<B> eigh_gradient(const Factors<B>& eigh, const Factors<B>& grad) {
  const Value<B> turns = matmul(eigh.right.mT(), grad.right);
  const Value<B> middle = divided_by_gaps((turns - turns.mT()) * 0.5, eigh.values, used_columns(grad.right)) +
                          identity_like(turns) * grad.values;
  return matmul(matmul(eigh.right, middle), eigh.right.mT());
}

template <class B>
Value<B> svd_gradient(const Factors<B>& svd, const Factors<B>& grad) {
  const Value<B>& s = svd.values;
  const Value<B> of_u = matmul(svd.left.mT(), grad.left);
  const Value<B> of_v = matmul(svd.right.mT(), grad.right);
  const Value<B> turns = (of_u - of_u.mT()) * s + s.mT() * (of_v - of_v.mT());
  const Value<B> uses_u = used_columns(grad.left);
  const Value<B> middle =
      divided_by_gaps(turns, s * s, uses_u | used_columns(grad.right)) + identity_like(turns) * grad.values;
  Value<B> left = matmul(svd.left, middle);
  // U can also leave the space that it spans.
  if (svd.left.size(-2) != svd.left.size(-1))
    left = left + (grad.left - matmul(svd.left, of_u)) / where((s == 0) & ~uses_u, 1, s);
  return matmul(left, svd.right.mT());
}

template <class B>
Value<B> factorization_gradient(Factorization kind, const Value<B>& packed, const Value<B>& integers,
                                const Value<B>& grad) {
  switch (kind) {
    case Factorization::cholesky: return cholesky_gradient(packed, grad);
    case Factorization::lu: return lu_gradient(packed, integers, grad);
    case Factorization::qr: return qr_gradient<B>({kind, packed}, {kind, grad});
    case Factorization::eigh: return eigh_gradient<B>({kind, packed}, {kind, grad});
    case Factorization::svd: break;
  }
  return svd_gradient<B>({kind, packed}, {kind, grad});
}

}  // namespace detail

template <class B>
Recorded<B, 2> rule(const op::Factorize& op, Needs, Value<B> a) {
  const auto results = apply<B>(op, std::move(a));
  return {results, [op, results](const Value<B>& grad, Sink<B> sink) {
            sink.give(0, detail::factorization_gradient<B>(op.kind, results[0], results[1], grad));
          }};
}

template <class B>
Recorded<B> rule(const op::SolveTriangular& op, Needs, const Value<B>& a, Value<B> b) {
  const Value<B> x = apply<B>(op, a, std::move(b));
  return {x, [op, a, x](Value<B> grad, Sink<B> sink) {
            const Value<B> of_b = apply<B>(op::SolveTriangular{!op.upper, op.unitriangular}, a.mT(), std::move(grad));
            sink.give(1, of_b);
            if (!sink.wants(0)) return;
            const Value<B> of_a = -matmul(of_b, x.mT());
            const int unread = op.unitriangular ? 1 : 0;
            sink.give(0, op.upper ? triu(of_a, unread) : tril(of_a, -unread));
          }};
}

template <class B>
Recorded<B> rule(const op::Fft& op, Needs, Value<B> x) {
  return {apply<B>(op, std::move(x)),
          [op](Value<B> grad, Sink<B> sink) { sink.give(0, apply<B>(op::Fft{!op.inverse}, std::move(grad))); }};
}

template <class B>
Recorded<B> rule(const op::RealFft& op, Needs, Value<B> x) {
  const op::RealFft back{x.size(op.inverse ? -2 : -1), !op.inverse};
  return {apply<B>(op, std::move(x)), [op, back](const Value<B>& grad, Sink<B> sink) {
            if (op.inverse) {
              const Value<B> spectrum = apply<B>(back, grad);
              sink.give(0, spectrum * op::RealFft::multiplicities(spectrum, op.size));
            } else {
              sink.give(0, apply<B>(back, grad / op::RealFft::multiplicities(grad, back.size)));
            }
          }};
}

}  // namespace kiln
