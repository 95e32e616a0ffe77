#include "kiln/autocast.hpp"

#include <catch2/catch_get_random_seed.hpp>

#include "kiln/graph/compile.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

using Mixed = Autocast<Base>;

struct WithDType {
  explicit WithDType(DType dtype) { Mixed::set_dtype(dtype); }
  ~WithDType() { Mixed::set_dtype(DType::bf16); }
};

template <std::size_t Rank>
Tensor<Mixed, Rank> mixed(const Tensor<Base, Rank>& x) {
  return Tensor<Mixed, Rank>(x.primitive());
}

/// Whether this processor multiplies bf16 faster than f32. Otherwise the backend keeps to f32.
bool has_bf16() {
#ifdef KILN_TESTS_libtorch
  return detail::libtorch::has_cpu_bf16();
#else
  return detail::cpu::bf16_unit() != detail::cpu::Bf16Unit::off;
#endif
}

template <Backend B>
struct SequenceNet {
  nn::LSTM<B> lstm{{.input_size = 24, .hidden_size = 40, .batch_first = true}};
  nn::Linear<B> qkv{{40, 120}};
  nn::Linear<B> head{{40, 17}};

  Tensor<B, 3> forward(const Tensor<B, 3>& x) const {
    const auto parts = split(split_heads(qkv.forward(lstm.forward(x).output), 6), 2, 1);
    return gelu(
        head.forward(merge_heads(scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true}))));
  }
};

template <class B>
std::vector<TensorData> output_and_gradients(const SequenceNet<Autodiff<B>>& net, const TensorData& x) {
  const auto y = net.forward(Tensor<Autodiff<B>, 3>::from(x));
  const auto gradients = sum(y * y).backward();
  std::vector<TensorData> all{y.data()};
  nn::walk(net,
           [&](const std::string&, const nn::AnyParameter auto& p) { all.push_back(gradients.at(p.get()).data()); });
  return all;
}

}  // namespace

TEST_CASE("Autocast sums products in f32, for operands of any size and layout", "[autocast][sweep]") {
  seed(Catch::getSeed());
  Generator random(Catch::getSeed());
  const auto size = [&] { return Ints{1, 9, 16, 33, 64, 71, 130, 300, 555}[random.below(9)]; };
  const auto matrix = [&](std::int64_t rows, std::int64_t columns) {
    if (random.uniform() < 0.2) return slice(bf16_noise<2>({rows, 2 * columns}), 1, 0, 2 * columns, 2);
    return random.uniform() < 0.5 ? bf16_noise<2>({rows, columns}) : transpose(bf16_noise<2>({columns, rows}));
  };
  const GuardPages guard;
  for (int draw = 0; draw < 40; ++draw) {
    const std::int64_t depth = draw == 0 ? 9001 : size();
    const auto a = matrix(draw == 0 ? 33 : size(), depth);
    const auto b = matrix(depth, draw == 0 ? 40 : size());
    INFO(fmt::format("{} times {}", a.shape(), b.shape()));
    const auto expected = matmul(a.to(DType::f64), b.to(DType::f64));
    CHECK(is_rounded_once(Tensor<Base, 2>(matmul(mixed(a), mixed(b)).primitive()), expected));
    for (int use = 0; use < 3; ++use) {
      const auto y = relu(linear(mixed(a), mixed(transpose(b))));
      CHECK(is_rounded_once(Tensor<Base, 2>(y.primitive()), relu(expected)));
    }
  }
}

TEST_CASE("Autocast rounds the operands of products and convs to bf16, where the processor has it", "[autocast]") {
  // bf16 has 8 bits, so this becomes 256.
  constexpr float odd = 257;
  const float expected = has_bf16() ? 256 : odd;
  const auto product = matmul(Tensor<Mixed, 2>::full({128, 256}, odd), Tensor<Mixed, 2>::ones({256, 128}));
  CHECK(product.to_vector() == Floats(product.numel(), 256 * expected));
  const auto conv = conv2d(Tensor<Mixed, 4>::full({2, 64, 16, 16}, odd), Tensor<Mixed, 4>::ones({64, 64, 1, 1}));
  CHECK(conv.to_vector() == Floats(conv.numel(), 64 * expected));
}

TEST_CASE("Autocast keeps tensors in f32, and gradients near those of f32", "[autocast]") {
  seed(4);
  const WithDType chosen(GENERATE(DType::bf16, DType::f16, DType::f32));
  const SequenceNet<Training> net;
  const TensorData x = Tensor<Base, 3>::randn({9, 61, 24}).data();
  const auto expected = output_and_gradients(net, x);
  const auto found = output_and_gradients(to_backend<Autodiff<Mixed>>(net), x);
  const double allowed = Mixed::dtype() == DType::f32 ? 0 : Mixed::dtype() == DType::f16 ? 0x1p-8 : 0x1p-5;
  for (std::size_t i = 0; i < found.size(); ++i) {
    CAPTURE(i, to_string(Mixed::dtype()));
    CHECK(found[i].dtype() == DType::f32);
    CHECK(error_of(found[i], expected[i]) <= allowed);
  }
  const bool rounds = Mixed::dtype() == DType::f16 || (Mixed::dtype() == DType::bf16 && has_bf16());
  CHECK((error_of(found[0], expected[0]) > 1e-5) == rounds);
}

TEST_CASE("Autocast rounds in compiled models too, but leaves short sums and f64 alone", "[autocast]") {
  const WithDType half(DType::f16);
  nn::Linear<Mixed> layer{{16, 1, false}};
  nn::init::constant(layer.weight, 1);
  const auto x = Tensor<Mixed, 2>::full({1, 16}, 2049);
  CHECK(layer.forward(x).item() == 16 * 2048);
  CHECK(compile(layer).forward(x).item() == 16 * 2048);
  CHECK(to(layer, DType::f64).forward(x.to(DType::f64)).item() == 16 * 2049);
  CHECK(matmul(slice(x, 1, 0, 1), Tensor<Mixed, 2>::ones({1, 1})).item() == 2049);
  CHECK_THROWS_WITH(Mixed::set_dtype(DType::i32), says("bf16, f16 or f32"));
}

TEST_CASE("a LossScaler saves gradients that f16 would lose, and backs off when they overflow", "[autocast]") {
  const WithDType half(DType::f16);
  using Matrix = Tensor<Autodiff<Mixed>, 2>;
  const Matrix weight = Matrix::ones({1, 16}).require_grad();
  const auto loss = [&](double factor) { return sum(linear(Matrix::ones({16, 16}), weight)) * factor; };
  CHECK(loss(0x1p-30).backward().at(weight).to_vector() == Floats(16, 0));

  optim::LossScaler scaler{.growth_interval = 2};
  auto gradients = scaler.backward(loss(0x1p-30));
  REQUIRE(scaler.unscale(gradients));
  CHECK(gradients.at(weight).to_vector() == Floats(16, 0x1p-26F));
  gradients = scaler.backward(loss(1));
  CHECK_FALSE(scaler.unscale(gradients));
  CHECK(scaler.scale == 32768);
  for (int step = 0; step < 2; ++step) {
    gradients = scaler.backward(loss(0x1p-10));
    CHECK(scaler.unscale(gradients));
  }
  CHECK(scaler.scale == 65536);
}

}  // namespace kiln::test
