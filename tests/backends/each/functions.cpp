#include <sstream>

#include "support.hpp"

// Outside Kiln's namespace, only argument-dependent lookup finds these.
static double unqualified_calls() {
  const auto x = kiln::Tensor<KILN_BACKEND, 4>::ones({1, 1, 4, 4});
  const auto pooled = max_pool2d(pad2d(conv2d(x, x, {.padding = 1}), {.padding = 1}), {.kernel_size = 2});
  return max(sum(pooled, {2, 3}, kiln::keepdim)).item() + static_cast<double>(sum(argmax(mean(x, 0), 1)).item());
}

namespace kiln::test {

using Vector = Tensor<Base, 1>;
using Indices = Tensor<Base, 1, Int>;

TEST_CASE("reductions, convs and pools need no namespace", "[functions]") { CHECK(unqualified_calls() == 49); }

TEST_CASE("operands of different dtypes are promoted", "[functions]") {
  const auto ones = [](DType dtype) { return Vector::ones({2}, {dtype}); };
  CHECK((ones(DType::f32) + ones(DType::f64)).dtype() == DType::f64);
  CHECK((ones(DType::f16) * ones(DType::bf16)).dtype() == DType::f32);
  CHECK((ones(DType::f16) * Tensor<Base, 0>::ones({}, {DType::f64})).dtype() == DType::f16);
  const Indices counts = Indices::from({1, 2}, {2});
  CHECK((counts * ones(DType::f16) / 4).to_vector() == Floats{0.25, 0.5});
  CHECK((counts / flip(counts, 0) + counts / 2).to_vector() == Floats{1, 3});
  CHECK(((counts > 1) * Vector::full({2}, 3)).to_vector() == Floats{0, 3});
  CHECK(to_vector<double>(where(counts < ones(DType::f32) * 1.5, counts, ones(DType::f64) / 2)) ==
        std::vector{1.0, 0.5});
  CHECK((counts.to(DType::u8) + Tensor<Base, 0, Int>::full({}, 300)).to_vector() == Ints{301, 302});
  Vector total = ones(DType::f32);
  total += ones(DType::f64);
  CHECK(total.dtype() == DType::f32);

  const auto leaf = Tensor<Training, 1>::ones({2}, {DType::f16}).require_grad();
  CHECK(sum(leaf * Tensor<Training, 1>::full({2}, 3, {DType::f64})).backward().at(leaf).data() ==
        TensorData::full({2}, 3, DType::f16));
}

TEST_CASE("a negative index counts from the end, but is no token", "[functions]") {
  const auto x = Tensor<Training, 1>::from({1, 2, 3}, {3}).require_grad();
  const auto indices = Tensor<Training, 1, Int>::from({-1, 0, -3}, {3});
  CHECK(gather(x, 0, indices).to_vector() == Floats{3, 1, 1});
  CHECK(sum(index_select(x, 0, indices)).backward().at(x).to_vector() == Floats{2, 0, 1});
  CHECK(scatter(x, 0, indices, x * 10).to_vector() == Floats{30, 2, 10});
  CHECK_THROWS_WITH(gather(x, 0, indices - 1), says("the index -4") && says("at least -3"));
  CHECK_THROWS_WITH(nn::Embedding<Training>({3, 2}).forward(indices),
                    says("the index -1") && says("Embedding(num_embeddings=3"));
}

TEST_CASE("topk is the start of a stable sort", "[functions]") {
  seed(1);
  const auto noise = round(Tensor<Base, 2>::randn({40, 50}));
  const auto x = where(noise == 2, NAN, noise);
  for (const bool largest : {true, false}) {
    for (const std::int64_t k : {0, 1, 4, 9, 40}) {
      for (const std::int64_t dim : {0, -1})
        CHECK(equal(topk(x, k, {dim, largest}).indices, slice(argsort(x, {dim, largest}), dim, 0, k)));
    }
  }
  const auto leaf = Tensor<Training, 1>::from({1, 5, 3}, {3}).require_grad();
  CHECK(sum(topk(leaf, 2).values).backward().at(leaf).to_vector() == Floats{0, 1, 1});
}

TEST_CASE("draws follow their probabilities", "[functions]") {
  seed(1);
  const Vector weights = Vector::from({1, 0, 3, 0}, {4});
  for (const auto& drawn : {multinomial(weights, 4000, true), squeeze(multinomial(expand(weights, {4000, 4}), 1), 1)}) {
    const Floats shares = (sum(one_hot(drawn, 4), 0) / 4000).to_vector();
    CHECK(shares == Floats{shares[0], 0, shares[2], 0});
    CHECK(shares[2] == Approx(0.75).margin(0.03));
  }
  CHECK(sort(multinomial(weights, 2)).values.to_vector() == Ints{0, 2});
  CHECK_THROWS_WITH(multinomial(weights, 3), says("too few"));
  CHECK_THROWS_WITH(multinomial(-weights, 1), says("the weight -1"));
  CHECK(mean(bernoulli(Vector::full({4000}, 0.2))).item() == Approx(0.2).margin(0.03));
}

TEST_CASE("closeness, NaN and printing are as in PyTorch", "[functions]") {
  const Vector odd = Vector::from({NAN, INFINITY, 1, 1}, {4});
  CHECK(isclose(odd, odd * Vector::from({1, 1, 1.000001F, 1.001F}, {4})).to_vector() ==
        std::vector{false, true, true, false});
  CHECK(allclose(odd, odd, {.equal_nan = true}));
  CHECK_FALSE(allclose(Vector::ones({1}), Vector::full({1}, INFINITY)));
  CHECK(nan_to_num(odd.to(DType::f16), 7).to_vector() == Floats{7, 65504, 1, 1});
  CHECK(prod(Indices::zeros({0})).item() == 1);
  std::ostringstream out;
  out << arange<Base>(2) << ' ' << odd.shape() << ' ' << odd.dtype();
  CHECK(out.str() == "i64 [2]: [0, 1] [4] f32");
}

TEST_CASE("bytes do not wrap around beside a float, and compare with any number", "[functions]") {
  const auto bytes = Tensor<Base, 1, Int>::from({200, 100}, {2}).to(DType::u8);
  CHECK(((bytes - 128.0) / 128.0).data().to_vector<float>() == Floats{0.5625, -0.21875});
  CHECK(sum(bytes > 100.5).item() == 1);
  CHECK(all(-1 < bytes).item());
  CHECK_THROWS_WITH(bytes * 0.5, says("cast<Float>"));
}

TEST_CASE("16-bit arithmetic is not rounded on the way, and draws keep to their bounds", "[functions]") {
  using Line = Tensor<Base, 1>;
  const auto half = [](double value) { return Line::full({1}, value, {DType::f16}); };
  CHECK((half(1e-3) * Tensor<Base, 0>::full({}, 1e5)).to(DType::f32).item() == Approx(100).epsilon(1e-3));
  CHECK(lerp(half(-6e4), half(6e4), 0.25).to(DType::f32).item() == -30000);
  CHECK(max(Line::uniform({4000}, 1, 2, {DType::bf16})).to(DType::f32).item() < 2);
  CHECK_THROWS_WITH(bernoulli(half(1.5)), says("from 0 to 1"));
  CHECK_THROWS_WITH(einsum<"ii">(Tensor<Base, 2>::ones({1, 3})), says("equal sizes"));
}

}  // namespace kiln::test
