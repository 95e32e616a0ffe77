// Trains a network to have slope 1 everywhere, as WGAN-GP asks of its critic. The penalty is a function of a
// gradient, so its own gradient is a second derivative: the decorator is applied twice.

#include "backend.hpp"

using namespace kiln;

namespace {

using Twice = Autodiff<Training>;

template <Backend B>
struct Critic {
  nn::Conv1d<B> conv{{.in_channels = 1, .out_channels = 8, .kernel_size = 3}};
  nn::Linear<B> out{{.in_features = 24, .out_features = 1}};

  Tensor<B, 2> forward(const Tensor<B, 3>& x) const {
    return out.forward(flatten(avg_pool1d(tanh(conv.forward(x)), {.kernel_size = 2})));
  }
};

}  // namespace

int main() {
  return run_example([] {
    Critic<Training> critic;
    optim::Adam<Training> adam{{.lr = 0.01}};
    double penalty = 1;
    for (int step = 0; step < 200; ++step) {
      const auto x = Tensor<Twice, 3>::randn({32, 1, 8}).require_grad();
      const Tensor<Training, 3> slope = sum(outer(critic).forward(x)).backward().at(x);
      const auto loss = mean(square(sqrt(sum(square(slope), {1, 2})) - 1));
      adam.step(critic, loss.backward());
      penalty = loss.item();
      if (step % 50 == 0) fmt::println("step {}: penalty {:.5f}", step, penalty);
    }
    return penalty < 0.01;
  });
}
