#include "support.hpp"

namespace kiln::test {
namespace {

/// (x0^2 x1, x1^3, 5).
struct Bent {
  auto operator()(const auto& x) const { return stack({square(x[0]) * x[1], pow(x[1], 3), full_like(x[0], 5)}); }
};

}  // namespace

TEST_CASE("a function has a gradient, a Jacobian and its products, and a Hessian", "[derivatives]") {
  const auto x = Tensor<Base, 1>::from({3, 2}, {2});
  const auto total = [](const auto& at) { return sum(Bent()(at)); };
  CHECK(grad(total, x).to_vector() == Floats{12, 21});
  CHECK(value_and_grad(total, x).output.item() == 31);
  CHECK(jacobian(Bent(), x).shape() == Shape{3, 2});
  CHECK(jacobian(Bent(), x).to_vector() == Floats{12, 9, 0, 12, 0, 0});
  CHECK(hessian(total, x).to_vector() == Floats{4, 6, 6, 12});
  CHECK(vjp(Bent(), x, Tensor<Base, 1>::from({1, -1, 7}, {3})).derivative.to_vector() == Floats{12, -3});
  const auto [output, along] = jvp(Bent(), x, Tensor<Base, 1>::from({1, -1}, {2}));
  CHECK(output.to_vector() == Floats{18, 8, 5});
  CHECK(along.to_vector() == Floats{3, -12, 0});
  CHECK_THROWS_WITH(vjp(Bent(), x, x), says("vjp") && says("[2]") && says("[3]"));
  CHECK_THROWS_WITH(jvp(Bent(), x, output), says("jvp") && says("[2]") && says("[3]"));
}

TEST_CASE("what does not depend on x has the derivative 0", "[derivatives]") {
  const auto x = Tensor<Base, 1>::from({3, 2}, {2});
  const auto linear = [](const auto& at, const auto& weights) { return sum(at * weights); };
  const auto constant = [](const auto&, const auto& other) { return sum(other); };
  CHECK(hessian(linear, x, x).to_vector() == Floats(4, 0));
  CHECK(grad(constant, x, x).to_vector() == Floats(2, 0));
  CHECK(jvp(constant, x, x, x).derivative.item() == 0);
  CHECK(jacobian([](const auto& at) { return slice(at, 0, 2); }, x).shape() == Shape{0, 2});
}

TEST_CASE("a derivative has gradients by x, and by the models and tensors after it", "[derivatives]") {
  nn::Linear<Training> layer{{.in_features = 1, .out_features = 1, .bias = false}};
  layer.weight = Tensor<Training, 2>::full({1, 1}, 2);
  const auto x = Tensor<Training, 1>::from({3}, {1}).require_grad();
  const auto scale = Tensor<Training, 0>::full({}, 5).require_grad();
  const auto function = [](const auto& at, const auto& net, const auto& factor, int power) {
    return sum(factor * pow(net.forward(at), power));
  };
  // 2 scale w^2 x
  const auto slope = sum(grad(function, x, layer, scale, 2));
  const auto gradients = slope.backward();
  CHECK(slope.item() == 120);
  CHECK(gradients.at(x).item() == 40);
  CHECK(gradients.at(layer.weight).item() == 120);
  CHECK(gradients.at(scale).item() == 24);
}

TEST_CASE("L-BFGS finds the minimum of Rosenbrock's function, and keeps its history between steps", "[lbfgs]") {
  nn::Parameter<Training, 1> x = Tensor<Training, 1>::from({-1.2, 1}, {2}, {DType::f64});
  int calls = 0;
  const auto loss = [&] {
    ++calls;
    return square(1 - x[0]) + 100 * square(x[1] - square(x[0]));
  };
  optim::LBFGS<Training> lbfgs{{.max_iter = 5, .tolerance_change = 1e-14}};
  double reached = 1;
  for (int step = 0; step < 10; ++step) reached = lbfgs.step(x, loss);
  CHECK(calls < 90);
  CHECK(reached == loss().item());
  CHECK(max(abs(x - 1)).item() < 1e-6);
}

TEST_CASE("L-BFGS steps back from NaN, leaves frozen weights alone, and loses none to an error", "[lbfgs]") {
  nn::Linear<Training> layer{{1, 1}};
  layer.weight = Tensor<Training, 2>::full({1, 1}, 0.5);
  nn::freeze(layer, "bias");
  const double bias = layer.bias->item();
  const auto loss = [&] { return sum(layer.weight * 100 - log(layer.weight) + square(layer.bias->get())); };
  optim::LBFGS<Training>({.lr = 10, .max_iter = 50}).step(layer, loss);
  CHECK(layer.weight.item() == Approx(0.01).epsilon(0.01));
  CHECK(layer.bias->item() == bias);

  layer.weight = Tensor<Training, 2>::full({1, 1}, 0.5);
  const auto failing = [&] {
    detail::require(layer.weight.item() == 0.5, "too far");
    return loss();
  };
  CHECK_THROWS_WITH(optim::LBFGS<Training>().step(layer, failing), says("too far"));
  CHECK(layer.weight.item() == 0.5);
  auto stale = loss();
  CHECK_THROWS_WITH(optim::LBFGS<Training>().step(layer, [&] { return stale; }), says("compute it anew"));
  std::vector twins(2, layer);
  CHECK_THROWS_WITH(optim::LBFGS<Training>().step(twins, loss), says("copies of one parameter"));
  CHECK_THROWS_WITH(optim::LBFGS<Training>({.max_iter = 0}), says("max_iter"));
}

}  // namespace kiln::test
