#include "support.hpp"

namespace kiln::test {

TEST_CASE("linalg and fft have second derivatives", "[numerics]") {
  using Twice = Tensor<Autodiff<Training>, 2>;
  const auto total = [](const Twice& a) {
    const Twice positive = matmul(a, transpose(a)) + eye<Autodiff<Training>>(3, a.options());
    return sum(linalg::solve(positive, a)) + sum(linalg::cholesky(positive)) + linalg::det(a) +
           sum(sin(linalg::qr(a).q)) + sum(pow(linalg::eigh(positive).eigenvectors, 4)) + sum(linalg::svd(a).s) +
           sum(linalg::matrix_exp(a)) + sum(linalg::pinv(slice(positive, 1, 1))) + sum(sin(fft::rfft(a)));
  };
  const auto gradient = [&](const Tensor<Training, 2>& a) {
    const Twice input = Twice::from_inner(a).require_grad();
    return total(input).backward().at(input);
  };
  seed(1);
  CHECK(gradcheck({.tolerance = 1e-5}, gradient, Tensor<Training, 2>::randn({3, 3}, {DType::f64})).mismatch.empty());
}

TEST_CASE("equal eigenvalues have gradients, and their vectors have none", "[numerics]") {
  const auto a = eye<Training>(2).require_grad();
  CHECK(sum(linalg::eigh(a).eigenvalues).backward().at(a).to_vector() == Floats{1, 0, 0, 1});
  CHECK(!all(isfinite(sum(linalg::eigh(a).eigenvectors).backward().at(a))).item());
}

TEST_CASE("searchsorted puts NaN last, and grid_sample reads no cell for it", "[numerics]") {
  const auto sorted = Tensor<Base, 1>::from({1, 2, 3}, {3});
  CHECK(searchsorted(sorted, Tensor<Base, 1>::from({NAN, 2}, {2})).to_vector() == Ints{3, 1});
  const auto grid = Tensor<Base, 4>::from({NAN, 0, 0, 0}, {1, 1, 2, 2});
  CHECK(grid_sample(Tensor<Base, 4>::ones({1, 1, 2, 2}), grid).to_vector()[1] == 1);
}

TEST_CASE("a target that is too long for its input has an infinite ctc_loss, or none", "[numerics]") {
  const auto x = Tensor<Training, 3>::zeros({2, 1, 3}).require_grad();
  const auto targets = Tensor<Training, 2, Int>::from({1, 1}, {1, 2});
  const auto two = Tensor<Training, 1, Int>::from({2}, {1});
  CHECK(std::isinf(ctc_loss(x, targets, two, two).item()));
  CHECK(ctc_loss(x, targets, two, two, {.zero_infinity = true}).backward().at(x).to_vector() == Floats(6, 0));
  CHECK_THROWS_WITH(ctc_loss(x, targets, two + 1, two), says("input_lengths") && says("from 0 to 2"));
}

}  // namespace kiln::test
