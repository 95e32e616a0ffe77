// Fits the kernel of a Gaussian process to noisy samples of a curve, by L-BFGS on the marginal likelihood. It must find
// how large the noise is, and predict the curve between the samples.

#include "backend.hpp"

using namespace kiln;

namespace {

constexpr TensorOptions in_f64{DType::f64, Device::cpu()};

template <Backend B>
struct Process {
  nn::Parameter<B, 0> log_length = Tensor<B, 0>::zeros({}, in_f64);
  nn::Parameter<B, 0> log_height = Tensor<B, 0>::zeros({}, in_f64);
  nn::Parameter<B, 0> log_noise = Tensor<B, 0>::zeros({}, in_f64);

  Tensor<B, 2> kernel(const Tensor<B, 1>& a, const Tensor<B, 1>& b) const {
    return exp(2 * log_height - 0.5 * square((unsqueeze(a, 1) - b) / exp(log_length)));
  }

  /// Of noisy samples at `x`.
  auto prior(const Tensor<B, 1>& x) const {
    return distributions::MultivariateNormal(zeros_like(x), kernel(x, x) + exp(2 * log_noise) * eye<B>(x.size(0)));
  }

  /// The curve at `places`, given the samples `y` at `x`.
  distributions::Normal<B, 1> posterior(const Tensor<B, 1>& x, const Tensor<B, 1>& y,
                                        const Tensor<B, 1>& places) const {
    const auto across = kernel(x, places);
    const auto weights = linalg::cholesky_solve(across, prior(x).scale_tril);
    return {matmul(y, weights), sqrt(exp(2 * log_height) - sum(across * weights, 0))};
  }
};

}  // namespace

int main() {
  return run_example([] {
    const auto curve = [](const auto& x) { return sin(3 * x) + 0.3 * x; };
    const auto x = Tensor<Training, 1>::uniform({120}, -3, 3, in_f64);
    const auto y = curve(x) + 0.1 * randn_like(x);

    Process<Training> process;
    optim::LBFGS<Training> lbfgs{{.max_iter = 50}};
    const double loss = lbfgs.step(process, [&] { return -process.prior(x).log_prob(y); });

    const auto places = linspace<Training>(-2.9, 2.9, 200, in_f64);
    const auto posterior = process.posterior(x, y, places);
    const auto errors = abs(posterior.loc - curve(places));
    const double noise = exp(process.log_noise).item();
    const double covered = mean(cast<Float>(errors < 3 * posterior.scale)).item();
    fmt::println("loss {:.1f}, noise {:.3f}, mean error {:.3f}, {:.0f}% within three deviations", loss, noise,
                 mean(errors).item(), 100 * covered);
    return std::abs(noise - 0.1) < 0.025 && mean(errors).item() < 0.05 && covered > 0.9;
  });
}
