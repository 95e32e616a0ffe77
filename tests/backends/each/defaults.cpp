// Where PyTorch's users expect something without asking for it.

#include "kiln/graph/compile.hpp"
#include "support.hpp"

namespace kiln::test {

TEST_CASE("f64 keeps its digits on the way in and out", "[defaults]") {
  const auto x = Tensor<Base, 1>::from({0.1, 1e-60}, {2}, {DType::f64});
  CHECK(to_vector<double>(x) == std::vector{0.1, 1e-60});
  CHECK(min(x).item() == 1e-60);
  CHECK_THROWS_WITH(x.to_vector(), says("to_vector<double>"));
}

TEST_CASE("require_grad on an activation keeps its gradient, and those before it", "[defaults]") {
  const auto x = Tensor<Training, 1>::from({1, 2}, {2}).require_grad();
  const auto hidden = (x * 3).require_grad();
  const auto gradients = sum(hidden * hidden).backward();
  CHECK(gradients.at(hidden).to_vector() == Floats{6, 12});
  CHECK(gradients.at(x).to_vector() == Floats{18, 36});
}

TEST_CASE("batch norm is exact on large pictures that are mostly flat", "[defaults]") {
  seed(1);
  const auto noise = Tensor<Base, 4>::rand({4, 3, 32, 32});
  const auto flat = pad2d(noise, {.padding = 240}) + 0.7;
  // Sums are measured from the first pixel, which may be none, almost 4 or very many deviations from the mean.
  const auto is_first = reshape(arange<Base, Float>(flat.numel()) == 0, flat.shape());
  const auto pictures = where(is_first, flat + GENERATE(0.0, 0.14, 50.0), flat);
  const auto results = [&](DType dtype) {
    const auto norm = to(nn::BatchNorm2d<Training>{{3}}, dtype);
    const auto x = Tensor<Training, 4>::from_inner(pictures.to(dtype)).require_grad();
    const auto y = norm.forward(x);
    const auto gradients = mean(y * x.detach()).backward();
    return std::pair(y.data(), gradients.at(norm.weight.value()).data());
  };
  const auto [found, found_gradient] = results(DType::f32);
  const auto [exact, exact_gradient] = results(DType::f64);
  CHECK(error_of(found, exact) < 1e-5);
  CHECK(error_of(found_gradient, exact_gradient) < 1e-4);
}

TEST_CASE("batch norm updates its statistics under outer", "[defaults]") {
  const nn::BatchNorm1d<Training> norm{{1}};
  outer(norm).forward(Tensor<Autodiff<Training>, 2>::from({9, 11}, {2, 1}));
  CHECK(norm.running_mean.get().item() == Approx(1));
}

TEST_CASE("a parameter group keeps the settings that it does not name", "[defaults]") {
  nn::Linear<Training> layer{{1, 1}};
  const double before = layer.bias->item();
  optim::SGD<Training> optimizer({.lr = 0.5, .weight_decay = 9});
  optimizer.add_group("bias", {.weight_decay = 0});
  optimizer.step(layer, sum(layer.forward(Tensor<Training, 2>::ones({1, 1}))).backward());
  CHECK(layer.bias->item() == Approx(before - 0.5));
}

TEST_CASE("an embedding's padding row starts as zeros, and gets no gradient", "[defaults]") {
  const nn::Embedding<Training> table{{.num_embeddings = 3, .embedding_dim = 1, .padding_idx = -1}};
  CHECK(table.weight.to_vector()[2] == 0);
  const auto rows = table.forward(Tensor<Training, 1, Int>::from({2, 0, 0}, {3}));
  CHECK(sum(rows).backward().at(table.weight).to_vector() == Floats{2, 0, 0});
}

TEST_CASE("compile does not take a formula for an activation that it only resembles", "[defaults]") {
  const auto nearly_silu = [](const auto&, const auto& x) {
    return x * (sigmoid(x) + exp((x - 0.75) * (x - 0.75) * -400));
  };
  const nn::Linear<Base> unused{{1, 1}};
  const auto x = Tensor<Base, 1>::from({0.75, -1}, {2});
  CHECK(error_of(compile(unused, nearly_silu).forward(x).data(), nearly_silu(unused, x).data()) < 1e-6);
}

}  // namespace kiln::test
