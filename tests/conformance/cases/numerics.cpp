#include <cmath>
#include <complex>
#include <numbers>

#include "checks.hpp"

namespace kiln::conformance {
namespace {

/// Rows `first` to `first + count` of each matrix [2, rows, columns].
Grid rows_of(const Grid& packed, std::int64_t first, std::int64_t count) {
  return Grid::of(packed.shape().with(1, count), [&](const Dims& at) { return packed[{at[0], first + at[1], at[2]}]; });
}

/// The sum over k of `term(matrix, i, k, j)`, for each of two matrices.
Grid matrix_sums(std::int64_t rows, std::int64_t depth, std::int64_t columns,
                 const std::function<double(std::int64_t, std::int64_t, std::int64_t, std::int64_t)>& term) {
  return Grid::of({2, rows, columns}, [&](const Dims& at) {
    double sum = 0;
    for (std::int64_t k = 0; k < depth; ++k) sum += term(at[0], at[1], k, at[2]);
    return sum;
  });
}

Grid positive_definite(Dice& dice, std::int64_t n) {
  const Grid x = dice.normal({2, n, n});
  return matrix_sums(n, n, n,
                     [&](auto m, auto i, auto k, auto j) { return x[{m, i, k}] * x[{m, j, k}] + (i == j ? 0.5 : 0); });
}

}  // namespace

TEST_CASE("the special functions have their values and derivatives", "[special]") {
  using enum SpecialKind;
  const std::vector<std::pair<SpecialKind, double (*)(double)>> functions{
      {asin, std::asin},   {acos, std::acos},   {atan, std::atan},   {sinh, std::sinh}, {cosh, std::cosh},
      {asinh, std::asinh}, {acosh, std::acosh}, {atanh, std::atanh}, {erfc, std::erfc}, {lgamma, std::lgamma}};
  Dice dice;
  for (const auto& [kind, function] : functions) {
    const Grid x = kind == acosh || kind == lgamma ? dice.uniform({2, 5}, 1.2, 4) : dice.uniform({2, 5}, -0.8, 0.8);
    check_op(op::Special{kind}, {x}, {Grid::of(x.shape(), [&, f = function](const Dims& at) { return f(x[at]); })});
  }
  check_op(op::Special{erfinv}, {reals({std::erf(-1.0), std::erf(0.2)})}, {reals({-1, 0.2})});
  check_close(subject::run(op::Special{erfinv}, {reals({std::erf(1e-12)})})[0], reals({1e-12}));
  check_op(op::Special{polygamma}, {reals({1, 2})}, {reals({-std::numbers::egamma, 1 - std::numbers::egamma})});
  check_refusal(op::Special{polygamma, -1}, {reals({1})}, {"polygamma", "order"});
}

TEST_CASE("atan2 broadcasts, and has the gradient 0 at the origin", "[special]") {
  Dice dice;
  const Grid y = dice.uniform({3, 1}, 0.2, 1);
  const Grid x = dice.normal({4});
  check_op(op::SpecialBinary{}, {y, x},
           {Grid::of({3, 4}, [&](const Dims& at) { return std::atan2(y.broadcast(at), x.broadcast(at)); })});
  check_slope(op::SpecialBinary{}, {reals({0, 0}), reals({0, -2})}, reals({0, -0.5}));
}

TEST_CASE("fmod is exact, and has the sign of its first operand", "[special]") {
  const op::SpecialBinary fmod{SpecialBinaryKind::fmod};
  check_op(fmod, {reals({7.5, -7.5, 1}), reals({2})}, {reals({1.5, -1.5, 1})});
  check_close(subject::run(fmod, {reals({1}), reals({0.1})})[0], reals({std::fmod(1, 0.1)}));
}

TEST_CASE("polygamma is quick far left of 0", "[special]") {
  const double found = subject::run(op::Special{SpecialKind::polygamma, 1}, {reals({0.5 - 1e11})})[0].item<double>();
  // ATen's own series has nine digits.
  CHECK(std::abs(found / (std::numbers::pi * std::numbers::pi) - 1) < 1e-9);
}

TEST_CASE("the factors multiply to their matrix", "[linalg]") {
  Dice dice;
  const std::int64_t n = dice.between(1, 5);
  const Grid square = positive_definite(dice, n);
  const Grid tall = dice.normal({2, n + 2, n});
  const auto factors = [](Factorization kind, const Grid& a) -> Grid {
    return subject::run(op::Factorize{kind}, {a})[0];
  };

  const Grid lower = factors(Factorization::cholesky, square);
  check_close(matrix_sums(n, n, n, [&](auto m, auto i, auto k, auto j) { return lower[{m, i, k}] * lower[{m, j, k}]; }),
              square);
  const Grid eigh = factors(Factorization::eigh, square);
  check_close(matrix_sums(n, n, n,
                          [&](auto m, auto i, auto k, auto j) {
                            return eigh[{m, 1 + i, k}] * eigh[{m, 0, k}] * eigh[{m, 1 + j, k}];
                          }),
              square);
  const Grid qr = factors(Factorization::qr, tall);
  check_close(
      matrix_sums(n + 2, n, n, [&](auto m, auto i, auto k, auto j) { return qr[{m, i, k}] * qr[{m, n + 2 + k, j}]; }),
      tall);
  const Grid svd = factors(Factorization::svd, tall);
  const Grid v = rows_of(svd, n + 3, n);
  check_close(
      matrix_sums(n + 2, n, n,
                  [&](auto m, auto i, auto k, auto j) { return svd[{m, 1 + i, k}] * svd[{m, 0, k}] * v[{m, j, k}]; }),
      tall);
}

TEST_CASE("lu pivots, and a matrix that cannot be factorized is named", "[linalg]") {
  const TensorData a = reals({0, 1, 0, 1, 0, 3, 4, 2, 0}, {3, 3});
  check_op(op::Factorize{Factorization::lu}, {a},
           {reals({4, 2, 0, 0, 1, 0, 0.25, -0.5, 3}, {3, 3}), integers({2, 0, 1})});
  const TensorData second_is_singular = reals({2, 0, 0, 2, 1, 2, 2, 4}, {2, 2, 2});
  check_refusal(op::Factorize{Factorization::lu}, {second_is_singular}, {"lu", "matrix 1", "singular"});
  check_refusal(op::Factorize{}, {second_is_singular}, {"cholesky", "matrix 1", "not positive definite"});
  CHECK(subject::run(op::Factorize{.checks = false}, {second_is_singular})[1] == integers({0, 2}, {2, 1}));
  check_refusal(op::Factorize{Factorization::qr}, {reals({1, 2}, {1, 2})}, {"qr", "more columns"});
}

TEST_CASE("solve_triangular reads one triangle", "[linalg]") {
  const TensorData a = reals({2, 3, 1, 4}, {2, 2});
  const TensorData b = reals({2, 8}, {2, 1});
  check_op(op::SolveTriangular{}, {a, b}, {reals({1, 1.75}, {2, 1})});
  check_op(op::SolveTriangular{.upper = true}, {a, b}, {reals({-2, 2}, {2, 1})});
  check_op(op::SolveTriangular{.unitriangular = true}, {a, b}, {reals({2, 6}, {2, 1})});
}

TEST_CASE("fft is the sum that defines it, at any length", "[fft]") {
  Dice dice;
  for (const std::int64_t n : {1, 2, 12, 37}) {
    const bool inverse = dice.chance(0.5);
    const Grid x = dice.normal({2, n, 2});
    const Grid expected = matrix_sums(n, n, 2, [&](auto line, auto frequency, auto k, auto part) {
      const double angle =
          (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(frequency * k) / static_cast<double>(n);
      const std::complex<double> term = std::complex(x[{line, k, 0}], x[{line, k, 1}]) * std::polar(1.0, angle);
      return part == 0 ? term.real() : term.imag();
    });
    check_op(op::Fft{inverse}, {x}, {expected});
  }
}

TEST_CASE("real_fft gives the lowest frequencies, and its inverse the real signal that has them", "[fft]") {
  Dice dice;
  for (const std::int64_t n : {1, 2, 7, 12, 40}) {
    const std::int64_t frequencies = dice.chance(0.5) ? n / 2 + 1 : dice.between(1, n / 2 + 1);
    const auto wave = [&](std::int64_t frequency, std::int64_t point, std::int64_t part) {
      const double angle = -2 * std::numbers::pi * static_cast<double>(frequency * point) / static_cast<double>(n);
      return part == 0 ? std::cos(angle) : std::sin(angle);
    };
    const Grid x = dice.normal({2, n});
    check_op(op::RealFft{frequencies}, {x}, {matrix_sums(frequencies, n, 2, [&](auto line, auto f, auto k, auto part) {
               return x[{line, k}] * wave(f, k, part);
             })});
    const Grid y = dice.normal({2, frequencies, 2});
    const Grid signal = matrix_sums(n, frequencies, 1, [&](auto line, auto k, auto f, auto) {
      return (f == 0 || 2 * f == n ? 1 : 2) * (y[{line, f, 0}] * wave(f, k, 0) + y[{line, f, 1}] * wave(f, k, 1));
    });
    check_op(op::RealFft{n, true}, {y}, {Grid::of({2, n}, [&](const Dims& at) { return signal[{at[0], at[1], 0}]; })});
  }
  check_refusal(op::RealFft{3}, {reals({1, 2, 3})}, {"real_fft", "3 points", "3 frequencies"});
}

TEST_CASE("circular padding wraps what is not cropped, and cubic interpolation has PyTorch's weights", "[resample]") {
  const TensorData x = reals({1, 2, 3, 4}, {1, 1, 4});
  check_op(op::Pad<1>{{Sides{2, 1}, PadMode::circular}}, {x}, {reals({3, 4, 1, 2, 3, 4, 1}, {1, 1, 7})});
  check_op(op::Pad<1>{{Sides{-1, 1}, PadMode::circular}}, {x}, {reals({2, 3, 4, 2}, {1, 1, 4})});
  check_op(op::Interpolate<1>{{.size = 2, .mode = InterpolateMode::cubic}}, {x},
           {reals({1.40625, 3.59375}, {1, 1, 2})});
}

}  // namespace kiln::conformance
