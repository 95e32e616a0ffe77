#include <thread>

#include "backends.hpp"

namespace kiln::conformance {
namespace {

using Vector = Tensor<Tracking, 1>;
using Images = Tensor<Tracking, 4>;

template <class B>
struct Block {
  nn::Conv2d<B> conv{{.in_channels = 3, .out_channels = 16, .kernel_size = 3, .padding = "same"}};
  nn::BatchNorm2d<B> norm{{16}};
  nn::Dropout<B> drop{{.p = 0.25}};

  Tensor<B, 4> forward(Tensor<B, 4> x) const {
    return drop.forward(max_pool2d(relu(norm.forward(conv.forward(std::move(x)))), {.kernel_size = 2}));
  }
};

}  // namespace

TEST_CASE("max_pool1d adds up gradients where windows overlap", "[pool]") {
  const auto x = Tensor<Tracking, 3>::from({1, 9, 2}, {1, 1, 3}).require_grad();
  const auto y = max_pool1d(x, {.kernel_size = 2, .stride = 1});
  CHECK(sum(y).backward().at(x).to_vector() == Floats{0, 2, 0});
}

TEST_CASE("backward takes a seed, stops at detach, and returns gradients that add", "[autodiff]") {
  const auto x = Vector::from({1, 2}, {2}).require_grad();
  const auto first = (x * x).backward(Vector::from({1, 10}, {2}));
  CHECK(first.at(x).to_vector() == Floats{2, 40});
  CHECK((first + sum(x * x.detach()).backward()).at(x).to_vector() == Floats{3, 42});
  CHECK(first.at(x).to_vector() == Floats{2, 40});
  CHECK_THROWS_WITH(first.at(x * 2), ContainsSubstring("require_grad()"));
  CHECK_THROWS_WITH((x * 2).backward(), ContainsSubstring("not one number"));
  CHECK_THROWS_WITH(sum(x.detach()).backward(), ContainsSubstring("depends on no parameter"));
}

TEST_CASE("the gradients of slices add up, whether those meet, overlap, leave gaps or cross", "[autodiff]") {
  Generator dice(1);
  const auto x = Tensor<Tracking, 2>::zeros({4, 4}).require_grad();
  for (int draw = 0; draw < 200; ++draw) {
    auto total = sum(x) * (draw % 2);
    Floats expected(16, static_cast<float>(draw % 2));
    for (std::int64_t weight = 1, stop = 0; weight <= 4; ++weight) {
      const std::int64_t dim = dice.below(4) == 0 ? 0 : 1;
      const std::int64_t start = dice.below(4) == 0 ? dice.below(4) : stop % 4;
      stop = start + dice.below(5 - start);
      total = total + sum(slice(x, dim, start, stop)) * weight;
      for (std::int64_t i = 0; i < 16; ++i) {
        const std::int64_t place = dim == 0 ? i / 4 : i % 4;
        if (place >= start && place < stop) expected[i] += static_cast<float>(weight);
      }
    }
    CHECK(total.backward().at(x).to_vector() == expected);
  }
}

TEST_CASE("a graph serves one pass unless it is kept", "[autodiff]") {
  const auto x = Vector::from({3}, {1}).require_grad();
  const auto y = sum(x * x);
  CHECK(y.backward({.keep_graph = true}).at(x).item() == 6);
  CHECK(y.backward().at(x).item() == 6);
  CHECK_THROWS_WITH(y.backward(), ContainsSubstring("keep_graph"));
}

TEST_CASE("checkpoint gives the same gradients, dropout masks and statistics", "[autodiff]") {
  const Block<Tracking> plain;
  const auto recomputed = to(plain, default_device());
  const auto x = Images::randn({2, 3, 6, 4}).require_grad();
  seed(7);
  const auto expected = sum(square(plain.forward(x))).backward();
  const std::uint64_t state_after = random_state();
  seed(7);
  const auto nested = [&](const Images& in) {
    return checkpoint([&](const Images& inner) { return recomputed.forward(inner); }, in);
  };
  const auto found = sum(square(checkpoint(nested, x))).backward();
  CHECK(random_state() == state_after);
  CHECK_THAT(found.at(x).to_vector(), close_to(expected.at(x).to_vector()));
  CHECK_THAT(found.at(recomputed.norm.weight.value()).to_vector(),
             close_to(expected.at(plain.norm.weight.value()).to_vector()));
  CHECK(nn::state_dict(recomputed) == nn::state_dict(plain));
}

TEST_CASE("eight threads differentiate through shared parameters as one does", "[autodiff]") {
  Block<Tracking> block;
  block.drop.options.p = 0;
  const auto x = Images::randn({2, 3, 6, 4});
  const auto weight_gradient = [&] {
    return sum(square(block.forward(x))).backward().at(block.conv.weight).to_vector();
  };
  Floats expected;  // on a thread too, since this one may be in an OpenMP team and so add in another order
  std::jthread([&] { expected = weight_gradient(); }).join();
  std::array<Floats, 8> found;
  {
    std::vector<std::jthread> threads;
    threads.reserve(found.size());
    for (Floats& result : found) threads.emplace_back([&] { result = weight_gradient(); });
  }
  for (const Floats& result : found) CHECK_THAT(result, close_to(expected));
  CHECK(block.norm.num_batches_tracked.get().item() == 9);
}

TEST_CASE("an optimizer step changes no tensor that shares the old parameter", "[optim]") {
  nn::Parameter<Tracking, 1> weight = Vector::from({1, 2}, {2});
  const auto before = weight.inner();
  optim::Adam<Tracking> adam{{.lr = 0.5}};
  for (int step = 0; step < 2; ++step) adam.step(weight, sum(weight).backward());
  CHECK_THAT(weight.to_vector(), close_to({0, 1}));
  CHECK(before.to_vector() == Floats{1, 2});
}

TEST_CASE("gradcheck passes a right gradient and names a wrong one", "[autodiff]") {
  const auto x = Vector::randn({3}, {.dtype = DType::f64});
  CHECK(gradcheck([](const Vector& a, const Vector& b) { return dropout(tanh(a) * b); }, x, x + 1));
  CHECK_THAT(gradcheck([](const Vector& a) { return a * a.detach(); }, x).mismatch,
             ContainsSubstring("element 0 of input 0"));
  CHECK_THROWS_WITH(gradcheck([](const Vector& a) { return a; }, x.to(DType::f32)), ContainsSubstring("f64"));
}

TEST_CASE("16-bit parameters train as f32 ones do", "[optim]") {
  const auto trained = [](auto optimizer, DType dtype, double slope) {
    nn::Parameter<Tracking, 1> weight = Vector::ones({4}, {dtype});
    for (int step = 0; step < 100; ++step) {
      optimizer.step(weight, sum(weight * slope).backward());
      if (step == 50) optimizer.load_state_dict(optimizer.state_dict());
    }
    CHECK(weight.dtype() == dtype);
    return mean(weight.to(DType::f32)).item();
  };
  const auto about = [](float value) { return Catch::Matchers::WithinAbs(value, 0x1p-8); };
  for (const DType dtype : {DType::f16, DType::bf16}) {
    CHECK_THAT(trained(optim::Adam<Tracking>({.lr = 1e-3}), dtype, 1e-3), about(0.9F));
    CHECK_THAT(trained(optim::SGD<Tracking>({.lr = 1e-4}), dtype, 1), about(0.99F));
    CHECK(trained(optim::RMSprop<Tracking>(), dtype, 0) == 1);
  }
}

TEST_CASE("a 16-bit parameter that is given new values goes on from those", "[optim]") {
  nn::Parameter<Tracking, 1> weight = Vector::ones({2}, {DType::bf16});
  optim::SGD<Tracking> sgd{{.lr = 0.25}};
  sgd.step(weight, sum(weight).backward());
  weight = Vector::from({0.75, 8}, {2}, {DType::bf16});
  sgd.step(weight, sum(weight).backward());
  CHECK(weight.to_vector() == Floats{0.5, 7.75});
}

TEST_CASE("16-bit gradients are clipped and added up in f32", "[optim]") {
  const auto x = Vector::ones({4}, {DType::f16}).require_grad();
  auto gradients = x.backward(x * 30'000);
  CHECK(optim::clip_grad_norm(gradients, 0.001).item() == 60'000);
  CHECK_THAT(gradients.at(x).to_vector(), Catch::Matchers::Approx(Floats(4, 0.0005F)).epsilon(1e-3));

  const auto weight = Vector::ones({1}, {DType::bf16}).require_grad();
  CHECK(sum(concat(std::vector(1000, weight))).backward().at(weight).item() == 1000);
}

}  // namespace kiln::conformance
