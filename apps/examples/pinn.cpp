// A physics-informed network solves the heat equation u_t = 0.1 u_xx, from u(0, x) = sin(pi x) and with cold ends. Its
// loss has second derivatives of the network, so training takes third ones. Adam starts, and L-BFGS finishes.

#include <numbers>

#include "backend.hpp"
#include "timed_steps.hpp"

using namespace kiln;
using namespace kiln::indexing;

namespace {

using Points = Tensor<Training, 2>;  // rows of t and x
using std::numbers::pi;
constexpr double diffusion = 0.1;

template <Backend B>
struct Temperature {
  nn::Linear<B> first{{2, 32}};
  nn::Linear<B> second{{32, 32}};
  nn::Linear<B> last{{32, 1}};

  Tensor<B, 1> forward(const Tensor<B, 2>& points) const {
    return squeeze(last.forward(tanh(second.forward(tanh(first.forward(points))))), 1);
  }
};

Tensor<Training, 1> solution(const Points& points) {
  return exp(-diffusion * pi * pi * points.index(Slice(), 0)) * sin(pi * points.index(Slice(), 1));
}

/// u_t - 0.1 u_xx. Each output depends on its own row alone, so the gradient of their sum has the derivatives of all.
Tensor<Training, 1> residuals(const Temperature<Training>& model, const Points& points) {
  const auto total = [](const auto& x, const auto& net) { return sum(net.forward(x)); };
  const auto slopes = [&](const auto& x, const auto& net) { return grad(total, x, net); };
  Points along_x = zeros_like(points);
  along_x.at(Slice(), 1) = 1;
  const auto [first, second] = vjp(slopes, points, along_x, model);
  return first.index(Slice(), 0) - diffusion * second.index(Slice(), 1);
}

}  // namespace

int main() {
  return run_example([] {
    const Points inside = Points::rand({512, 2});
    Points edge = Points::rand({96, 2});
    edge.at(Slice(0, 32), 0) = 0;
    edge.at(Slice(32, 64), 1) = 0;
    edge.at(Slice(64), 1) = 1;
    const auto known = solution(edge);

    Temperature<Training> model;
    const auto loss = [&] { return mean(square(residuals(model, inside))) + mse_loss(model.forward(edge), known); };
    optim::Adam<Training> adam{{.lr = 0.01}};
    take_steps(500, [&] {
      const auto value = loss();
      adam.step(model, value.backward());
      return value.item();
    });
    optim::LBFGS<Training> lbfgs{{.max_iter = 300}};
    fmt::println("after L-BFGS: loss {:.7f}", lbfgs.step(model, loss));

    const Points unseen = Points::rand({1000, 2});
    const double error = max(abs(model.forward(unseen) - solution(unseen))).item();
    fmt::println("the largest error is {:.4f}", error);
    return error < 0.01;
  });
}
