#include "support.hpp"

namespace kiln::test {
namespace {

using namespace distributions;
using Parameters = Tensor<Training, 1>;

Parameters doubles(std::initializer_list<double> values) {
  return Parameters::from(values, {values.size()}, {DType::f64});
}

/// The entropy and the divergence are means over the samples of `p`, so this ties all the functions together.
void check_means(const auto& p, const auto& q) {
  const auto samples = p.sample(40'000);
  CHECK(max(abs(mean(-p.log_prob(samples), 0) - p.entropy())).item() < 0.03);
  CHECK(max(abs(mean(p.log_prob(samples) - q.log_prob(samples), 0) - kl_divergence(p, q))).item() < 0.03);
  CHECK(min(kl_divergence(p, q)).item() > 0.1);
}

}  // namespace

// The values are those of torch.distributions.
TEST_CASE("distributions have PyTorch's densities", "[distributions]") {
  const Parameters a = doubles({0.5, 2});
  const Parameters b = doubles({1.5, 0.25});
  const Parameters x = doubles({0.25, 0.75});
  const auto covariance = Tensor<Training, 2>::from({2, 0.5, 0.5, 1}, {2, 2}, {DType::f64});
  CHECK(sum(Normal(a, b).log_prob(x)).item() == Approx(-13.37093670));
  CHECK(sum(TanhNormal(Normal(a, b)).log_prob(x)).item() == Approx(-8.41769493));
  CHECK(MultivariateNormal(a, covariance).log_prob(x).item() == Approx(-2.93911353));
  CHECK(sum(Beta(a, b).log_prob(x)).item() == Approx(-0.31338867));
  CHECK(sum(Bernoulli(from_logits, a).log_prob(x)).item() == Approx(-1.47600500));
  CHECK(Categorical(from_probs, a).log_prob(Tensor<Training, 0, Int>::full({}, 1)).item() == Approx(std::log(0.8)));
}

TEST_CASE("samples have the entropy and the divergence of their distribution", "[distributions]") {
  seed(1);
  const Parameters a = doubles({0.5, 2});
  const Parameters b = doubles({1.25, 0.75});
  const auto matrices = Tensor<Training, 3>::from({2, 0.5, 0.5, 1, 1, -0.5, -0.5, 1}, {2, 2, 2}, {DType::f64});
  check_means(Normal(a, b), Normal(-b, 1.5));
  check_means(Normal(a, b), Normal(-1, 2));
  check_means(MultivariateNormal(a, matrices), MultivariateNormal(from_scale_tril, b, matrices[0]));
  check_means(Beta(a, b), Beta(b[0], 2 * b));
  check_means(Bernoulli(from_logits, a), Bernoulli(from_probs, a / 5));
  check_means(Categorical(from_logits, stack({a, 2 * a})), Categorical(from_probs, b));
}

TEST_CASE("densities, entropies, divergences and samples have gradients", "[distributions]") {
  const auto terms = [](const Parameters& a, const Parameters& b) {
    const LocalSeed same_noise(1);
    const MultivariateNormal vectors(a, diag_embed(b) + 0.1);
    const auto squashed = TanhNormal(Normal(a, b)).rsample_with_log_prob();
    return kl_divergence(Normal(a, b), Normal(b, a)) + kl_divergence(Beta(a, b), Beta(b, a)) + squashed.value +
           squashed.log_prob + kl_divergence(Bernoulli(from_logits, a), Bernoulli(from_probs, b / 2)) +
           kl_divergence(Categorical(from_logits, a), Categorical(from_probs, b)) + vectors.rsample() +
           kl_divergence(vectors, MultivariateNormal(b, diag_embed(a))) + Categorical(from_logits, a).gumbel_softmax();
  };
  CHECK(gradcheck({.tolerance = 1e-5}, terms, doubles({0.5, 2}), doubles({1.25, 0.75})).mismatch.empty());
}

TEST_CASE("the mean of beta samples has the first and second derivatives of a / (a + b)", "[distributions]") {
  seed(2);
  const double a = GENERATE(0.3, 2.0);
  const auto sampled = [](const auto& alpha) { return mean(Beta(alpha, ones_like(alpha)).rsample(40'000)); };
  const auto alpha = Tensor<Base, 0>::full({}, a);
  CHECK(sampled(alpha).item() == Approx(a / (a + 1)).epsilon(0.03));
  CHECK(grad(sampled, alpha).item() == Approx(std::pow(a + 1, -2)).epsilon(0.03));
  CHECK(hessian(sampled, alpha).item() == Approx(-2 * std::pow(a + 1, -3)).epsilon(0.1));
  CHECK_THROWS_WITH(Beta(-alpha, alpha).sample(), says("Beta") && says("positive"));
}

TEST_CASE("impossible classes and extreme samples give finite results", "[distributions]") {
  const auto logits = Parameters::from({0, -std::numeric_limits<double>::infinity(), 0}, {3}).require_grad();
  const Categorical masked(from_logits, logits);
  CHECK(masked.entropy().item() == Approx(std::log(2)));
  CHECK(all(isfinite(masked.entropy().backward().at(logits))).item());
  CHECK(!any(masked.sample(100) == 1).item());
  CHECK(std::isinf(kl_divergence(Categorical(from_probs, ones_like(logits)), masked).item()));
  CHECK_THROWS_WITH(masked.log_prob(Tensor<Training, 1, Int>::full({1}, -1)), says("Categorical") && says("-1"));

  const auto ends = Parameters::from({0, 1}, {2});
  CHECK(Bernoulli(from_probs, ends).log_prob(ends).to_vector() == Floats{0, 0});
  CHECK(Bernoulli(from_probs, ends).log_prob(1 - ends).to_vector()[0] == Approx(-15.942385));
  const auto weights = Parameters::from({0, 0.5, 0.5}, {3}).require_grad();
  const auto chosen = Categorical(from_probs, weights).log_prob(Tensor<Training, 0, Int>::ones({}));
  CHECK(chosen.backward().at(weights).to_vector() == Floats{-1, 1, -1});
  const auto hundred = Parameters::full({1}, 100, {DType::bf16});
  CHECK(Beta(hundred, hundred).log_prob(hundred / 200).item() == Approx(2.42).epsilon(0.01));
  const TanhNormal far(Normal(ends + 20, 1));
  CHECK(all(isfinite(far.rsample_with_log_prob().log_prob + far.log_prob(far.sample()))).item());
  const Beta sharp(ends + 1e-3, 1e-3 * ones_like(ends));
  CHECK(all(isfinite(sharp.log_prob(sharp.sample(100)))).item());
}

}  // namespace kiln::test
