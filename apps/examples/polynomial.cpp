// Fits a cubic with bare tensors and a hand-written update.

#include "backend.hpp"

using namespace kiln;

int main() {
  return run_example([] {
    const auto x = linspace<Training>(-1, 1, 200);
    const auto powers = stack({ones_like(x), x, x * x, x * x * x}, 1);
    const auto truth = Tensor<Training, 1>::from({0.5, -2, 1, 3}, {4});
    const auto y = matmul(powers, truth) + 0.01 * randn_like(x);

    auto weights = Tensor<Training, 1>::zeros({4}).require_grad();
    for (int step = 0; step < 1000; ++step) {
      const auto loss = mean(square(matmul(powers, weights) - y));
      const auto updated = weights.inner() - 0.5 * loss.backward().at(weights);
      weights = Tensor<Training, 1>::from_inner(updated).require_grad();
    }
    fmt::println("found {}\nwanted {}", weights, truth);
    return max(abs(weights - truth)).item() < 0.05;
  });
}
