#include "kiln/ops/linalg.hpp"

#include "check.hpp"

namespace kiln::op {
namespace {

using detail::Check;

void check_wide_matrices(const Check& check, const TensorMeta& x) {
  check(x.dtype == DType::f32 || x.dtype == DType::f64, "the input is {}, but must be f32 or f64", x);
  check(x.shape.rank() >= 2, "the input {} must have at least 2 axes", x.shape);
}

void check_square(const Check& check, const Shape& shape) {
  check(shape.example().size(-1) == shape.example().size(-2), "the matrices of {} must be square", shape);
}

}  // namespace

std::array<TensorMeta, 2> Factorize::infer(const TensorMeta& a) const {
  const Check check(to_string(kind));
  check_wide_matrices(check, a);
  const Shape batch = a.shape.before(a.shape.rank() - 2);
  const SymInt rows = a.shape.sym_size(-2);
  const SymInt columns = a.shape.sym_size(-1);
  if (kind == Factorization::qr || kind == Factorization::svd)
    check(rows.example() >= columns.example(), "the matrices of {} have more columns than rows", a.shape);
  else
    check_square(check, a.shape);
  const auto results = [&](SymInt all_rows, SymInt integers) -> std::array<TensorMeta, 2> {
    return {a.with(batch + Shape{all_rows, columns}), a.with(batch + Shape{integers}).with(DType::i64)};
  };
  switch (kind) {
    case Factorization::cholesky: return results(rows, 1);
    case Factorization::lu: return results(rows, rows);
    case Factorization::qr: return results(rows + columns, 0);
    case Factorization::eigh: return results(1 + rows, 0);
    case Factorization::svd: break;
  }
  return results(1 + rows + columns, 0);
}

void Factorize::refuse(std::int64_t matrix) const {
  detail::fail("{}: matrix {} of the batch is {}", kind, matrix,
               kind == Factorization::lu ? "singular" : "not positive definite");
}

TensorMeta SolveTriangular::infer(const TensorMeta& a, const TensorMeta& b) const {
  const Check check(name);
  check_wide_matrices(check, a);
  check_square(check, a.shape);
  check.goes_with(a, "right-hand side", b);
  const std::size_t last = a.shape.rank() - 1;
  check(b.shape.rank() == a.shape.rank() && b.shape.example().before(last) == a.shape.example().before(last),
        "the matrices {} and the right-hand side {} may differ only in their last size", a.shape, b.shape);
  return b;
}

TensorMeta RealFft::infer(const TensorMeta& x) const {
  const Check check(name);
  const std::size_t axes = inverse ? 2 : 1;
  check(x.shape.rank() >= axes, "the input {} has too few axes", x.shape);
  const Shape lines = x.shape.before(x.shape.rank() - axes);
  const std::int64_t given = x.shape.example()[lines.rank()];
  const std::int64_t points = inverse ? size.example() : given;
  const std::int64_t frequencies = inverse ? given : size.example();
  check(!inverse || x.shape.example().size(-1) == 2, "the input {} must end in an axis of 2", x.shape);
  check(x.dtype == DType::f32 || x.dtype == DType::f64, "the input is {}, but must be f32 or f64", x.dtype);
  check(points > 0 && frequencies >= 0 && frequencies <= points / 2 + 1, "{} points do not have {} frequencies", points,
        frequencies);
  return x.with(lines + (inverse ? Shape{size} : Shape{size, 2}));
}

TensorMeta Fft::infer(const TensorMeta& x) const {
  const Check check(name);
  check_wide_matrices(check, x);
  check(x.shape.example().size(-1) == 2, "the input {} must end in an axis of 2, for the real and imaginary parts",
        x.shape);
  check(x.shape.example().size(-2) > 0, "the input {} has no points", x.shape);
  return x;
}

}  // namespace kiln::op
