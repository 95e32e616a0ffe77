#include <ATen/ATen.h>
#undef CHECK  // LibTorch's logging has a macro of this name

#include "kiln/aten.hpp"
#include "kiln/libtorch/interop.hpp"
#include "support.hpp"

// The functions of linalg, fft and their like against ATen's own, and with a check of their gradients.
namespace kiln::test {
namespace {

using Stack = Tensor<Training, 3>;

/// On two f64 tensors [2, 4, 4].
void check_formula(const std::string& name, const auto& own, const auto& twin) {
  INFO(name);
  const Stack a = Stack::randn({2, 4, 4}, {DType::f64});
  const Stack b = Stack::randn({2, 4, 4}, {DType::f64});
  const auto found = own(a, b);
  CHECK(error_of(found.data(), from_aten<found.rank>(twin(to_aten(a.inner()), to_aten(b.inner()))).data()) < 1e-10);
  CHECK(gradcheck({.tolerance = 1e-5}, own, a, b).mismatch.empty());
}

Stack symmetric(const Stack& x) { return matmul(x, transpose(x, 1, 2)) + eye<Training>(4, x.options()); }
at::Tensor symmetric(const at::Tensor& x) { return x.matmul(x.mT()) + at::eye(4, x.options()); }

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): they are statements of a lambda.
#define KILN_COMPARE(own, twin)                                                                   \
  check_formula(                                                                                  \
      #own, []([[maybe_unused]] const Stack& a, [[maybe_unused]] const Stack& b) { return own; }, \
      []([[maybe_unused]] const at::Tensor& a, [[maybe_unused]] const at::Tensor& b) { return twin; })
// NOLINTEND(bugprone-macro-parentheses)

TEST_CASE("linalg has ATen's values", "[scientific]") {
  seed(1);
  KILN_COMPARE(linalg::solve(symmetric(a) + a, b), at::linalg_solve(symmetric(a) + a, b));
  KILN_COMPARE(linalg::solve(symmetric(a), select(b, 2, 0)), at::linalg_solve(symmetric(a), b.select(2, 0)));
  KILN_COMPARE(linalg::solve_triangular(symmetric(a), b, {.upper = true}),
               at::linalg_solve_triangular(symmetric(a), b, true));
  KILN_COMPARE(linalg::cholesky_solve(b, linalg::cholesky(symmetric(a))), at::linalg_solve(symmetric(a), b));
  KILN_COMPARE(linalg::inv(symmetric(a) + b), (symmetric(a) + b).inverse());
  KILN_COMPARE(linalg::det(a), a.det());
  KILN_COMPARE(linalg::slogdet(a).logabsdet * linalg::slogdet(a).sign, a.det().abs().log() * a.det().sign());
  KILN_COMPARE(linalg::qr(slice(a, 2, 1)).q, std::get<0>(at::linalg_qr(a.slice(2, 1))));
  KILN_COMPARE(linalg::qr(slice(a, 1, 1)).r, std::get<1>(at::linalg_qr(a.slice(1, 1))));
  KILN_COMPARE(linalg::eigh(symmetric(a)).eigenvalues, at::linalg_eigvalsh(symmetric(a)));
  KILN_COMPARE(square(linalg::eigh(symmetric(a)).eigenvectors), std::get<1>(at::linalg_eigh(symmetric(a))).square());
  KILN_COMPARE(linalg::svd(a).s, at::linalg_svdvals(a));
  KILN_COMPARE(square(linalg::svd(slice(a, 2, 1)).u), std::get<0>(at::linalg_svd(a.slice(2, 1), false)).square());
  KILN_COMPARE(square(linalg::svd(slice(a, 1, 1)).u), std::get<0>(at::linalg_svd(a.slice(1, 1), false)).square());
  KILN_COMPARE(linalg::lstsq(slice(a, 2, 1), b), at::linalg_pinv(a.slice(2, 1)).matmul(b));
  KILN_COMPARE(linalg::pinv(matmul(slice(a, 2, 2), slice(b, 1, 2)), 1e-9),
               at::linalg_pinv(a.slice(2, 2).matmul(b.slice(1, 2)), 1e-9));
  KILN_COMPARE(linalg::matrix_exp(a), a.matrix_exp());
}

TEST_CASE("fft has ATen's values", "[scientific]") {
  seed(2);
  KILN_COMPARE(fft::rfft(a, {.dims = {1, 2}, .sizes = {3, 7}}), at::view_as_real(at::fft_rfft2(a, {{3, 7}})));
  KILN_COMPARE(fft::irfft(stack({a, b}, 3), {.sizes = {7}, .norm = fft::Norm::ortho}),
               at::fft_irfft(at::complex(a, b), 7, -1, "ortho"));
  KILN_COMPARE(fft::fft(stack({a, b}, 3), {.dims = {0, 1, 2}}), at::view_as_real(at::fft_fftn(at::complex(a, b))));
  KILN_COMPARE(fft::multiply(stack({a, b}, 3), stack({b[0], a[1]}, 2)),
               at::view_as_real(at::complex(a, b) * at::complex(b[0], a[1])));
  KILN_COMPARE(a * fft::fftfreq<Training>(4, 0.3, a.options()) + fft::rfftfreq<Training>(7, 2, a.options()),
               a * at::fft_fftfreq(4, 0.3, a.options()) + at::fft_rfftfreq(7, 2, a.options()));
  KILN_COMPARE(fft::ifft(stack({a, b}, 3), {.dims = {1}}), at::view_as_real(at::fft_ifft(at::complex(a, b), {}, 1)));
  KILN_COMPARE(fft::stft(flatten(a), select(select(b, 0, 0), 0, 0), {.hop_length = 3}),
               at::view_as_real(at::stft(a.flatten(1), 4, 3, {}, b[0][0], true, "reflect", false, true, true)));
}

TEST_CASE("istft has ATen's values", "[scientific]") {
  seed(4);
  KILN_COMPARE(fft::istft(stack({slice(a, 1, 1), slice(b, 1, 1)}, 3), square(select(select(b, 0, 0), 0, 0)) + 1,
                          {.hop_length = 2}),
               at::istft(at::complex(a.slice(1, 1), b.slice(1, 1)), 4, 2, {}, b[0][0].square() + 1));
}

TEST_CASE("the losses of sequences, soft targets and rare labels have ATen's values", "[scientific]") {
  seed(5);
  using Lengths = Tensor<Training, 1, Int>;
  KILN_COMPARE(ctc_loss(log_softmax(transpose(a, 0, 1), 2), Tensor<Training, 2, Int>::from({1, 1, 3, 9}, {2, 2}),
                        Lengths::from({4, 3}, {2}), Lengths::from({2, 1}, {2})),
               at::ctc_loss(a.transpose(0, 1).log_softmax(2), at::tensor({1, 1, 3, 0}, at::kLong).view({2, 2}),
                            at::IntArrayRef{4, 3}, at::IntArrayRef{2, 1}));
  KILN_COMPARE(cross_entropy(a, softmax(b, 1), {.label_smoothing = 0.1}),
               at::cross_entropy_loss(a, b.softmax(1), {}, at::Reduction::Mean, -100, 0.1));
  KILN_COMPARE(binary_cross_entropy_with_logits(a, sigmoid(b), {.pos_weight = exp(mean(b, {0, 1}))}),
               at::binary_cross_entropy_with_logits(a, b.sigmoid(), {}, b.mean({0, 1}).exp()));
}

TEST_CASE("counts and grids have ATen's values", "[scientific]") {
  seed(6);
  KILN_COMPARE(bincount(cast<Int>(abs(flatten<0>(a)) * 2), flatten<0>(b), 9),
               at::bincount((a.flatten().abs() * 2).to(at::kLong), b.flatten(), 9));
  KILN_COMPARE(meshgrid(flatten<0>(a), sum(b, {0, 1}))[1] * meshgrid(flatten<0>(a), sum(b, {0, 1}))[0],
               at::outer(a.flatten(), b.sum({0, 1})));
  KILN_COMPARE(fmod(a * 5, abs(b) + 1), at::fmod(a * 5, b.abs() + 1));

  const auto x = Tensor<Base, 2, Int>::uniform({3, 5}, -3, 4);
  const auto [values, inverse, counts] = at::_unique2(to_aten(x), true, true, true);
  CHECK(at::equal(to_aten(unique(x).values), values));
  CHECK(at::equal(to_aten(unique(x).inverse), inverse));
  CHECK(at::equal(to_aten(unique(x).counts), counts));
}

TEST_CASE("distances, orders, scatters and samplers have ATen's values", "[scientific]") {
  seed(3);
  KILN_COMPARE(cdist(a, b, 3), at::cdist(a, b, 3));
  KILN_COMPARE(cross(slice(a, 2, 1), slice(b, 2, 1)), at::linalg_cross(a.slice(2, 1), b.slice(2, 1)));
  KILN_COMPARE(atan2(sinh(a), digamma(square(b) + 1)), a.sinh().atan2((b.square() + 1).digamma()));
  KILN_COMPARE(median(a, 1).values, std::get<0>(a.median(1)));
  KILN_COMPARE(unfold(a, 1, 3, 1), a.unfold(1, 3, 1));
  KILN_COMPARE(b * searchsorted(sort(a).values, b), b * at::searchsorted(std::get<0>(a.sort()), b));
  KILN_COMPARE(scatter_reduce(a, 2, cast<Int>(b > 0), b, {ScatterReduction::prod}),
               a.scatter_reduce(2, (b > 0).to(at::kLong), b, "prod"));
  KILN_COMPARE(scatter_reduce(a, 1, cast<Int>(b > 0), b, {ScatterReduction::amin, false}),
               a.scatter_reduce(1, (b > 0).to(at::kLong), b, "amin", false));
  KILN_COMPARE(index_put(a, {arange<Training>(2), arange<Training>(2) - 1}, select(b, 1, 0)),
               a.index_put({at::arange(2), at::arange(2) - 1}, b.select(1, 0)));
  KILN_COMPARE(grid_sample(unsqueeze(a, 1), reshape(b, {2, 4, 2, 2}), {.padding_mode = GridPadding::reflection}),
               at::grid_sampler(a.unsqueeze(1), b.reshape({2, 4, 2, 2}), 0, 2, false));
}

TEST_CASE("any of ATen's operators has derivatives of any order", "[aten]") {
  using Twice = Tensor<Autodiff<Training>, 1>;
  const auto x = Tensor<Training, 1>::from({1, 2}, {2}).require_grad();
  const Twice lifted = Twice::from_inner(x).require_grad();
  const auto slopes = sum(aten::call<Twice>("pow", lifted, 3)).backward().at(lifted);
  CHECK(slopes.to_vector() == Floats{3, 12});
  CHECK(sum(slopes).backward().at(x).to_vector() == Floats{6, 12});

  const auto both = aten::call_untyped<Training>("std_mean", x, std::vector{0}, aten::Keyword{"correction", 0});
  const auto total = Tensor<Training, 0>(both.at(0)) * 4 + Tensor<Training, 0>(both.at(1));
  CHECK(total.backward().at(x).to_vector() == Floats{-1.5, 2.5});
}

TEST_CASE("an operator of ATen's that draws has the gradient of its own draws", "[aten]") {
  const auto x = Tensor<Training, 1>::ones({64}).require_grad();
  const auto y = aten::call<Tensor<Training, 1>>("dropout", x, 0.5, true);
  CHECK(sum(y).backward().at(x).to_vector() == y.to_vector());
  CHECK(!equal(y, aten::call<Tensor<Training, 1>>("dropout", x, 0.5, true)));
}

TEST_CASE("only ATen's operators that compute new tensors are reached", "[aten]") {
  const auto x = Tensor<Base, 1>::ones({2});
  for (const std::string name : {"from_file", "empty", "add_", "as_strided", "_unsafe_index", "no_such_thing"})
    CHECK_THROWS_WITH(aten::call_untyped<Base>(name, x), says(name) && says("no such operator"));
  CHECK_THROWS_WITH(aten::call_untyped<Base>("sin", x, x), says("do not fit") && says("aten::sin(Tensor self)"));
  CHECK_THROWS_WITH(aten::call_untyped<Base>("ones_like", x, aten::Keyword{"dtype", 99}), says("do not fit"));
}

}  // namespace kiln::test
