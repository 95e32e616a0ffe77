#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backends.hpp"

namespace kiln::conformance {

TEMPLATE_LIST_TEST_CASE("tensors are made from values, numbers and ranges", "[tensor]", Backends) {
  using B = TestType;
  CHECK(Tensor<B, 2>::from({1, 2, 3, 4}, {2, 2}).shape() == Shape{2, 2});
  CHECK(Tensor<B, 1>::from(std::vector{0.1}, {1}).dtype() == DType::f64);
  CHECK(Tensor<B, 0>::full({}, 2.5).item() == 2.5F);
  CHECK(Tensor<B, 2>().shape() == Shape{0, 0});
  CHECK(arange<B>(5, 0, -2).to_vector() == Ints{5, 3, 1});
  CHECK(linspace<B>(0, 1, 3).to_vector() == Floats{0, 0.5, 1});
  CHECK(eye<B>(2).to_vector() == Floats{1, 0, 0, 1});
  CHECK(sort(randperm<B>(4)).values.to_vector() == Ints{0, 1, 2, 3});
  CHECK(ones_like(arange<B>(2)).to_vector() == Ints{1, 1});
  CHECK_THROWS_WITH((Tensor<B, 2>::from({1, 2, 3}, {2, 2})), "3 values arrived, but the shape [2, 2] holds 4");
  CHECK_THROWS_WITH((Tensor<B, 1>::zeros({-1})), ContainsSubstring("negative"));
}

TEMPLATE_LIST_TEST_CASE("a seed gives the same numbers as on the host", "[tensor]", Backends) {
  seed(3);
  const op::Random host{Distribution::normal, 0.0, 1.0, next_generator().state(), {5}};
  seed(3);
  CHECK(Tensor<TestType, 1>::randn({5}).data() == host.generate());
}

TEMPLATE_LIST_TEST_CASE("operators broadcast and take numbers on either side", "[tensor]", Backends) {
  const auto column = Tensor<TestType, 2>::from({1, 2}, {2, 1});
  auto row = Tensor<TestType, 1>::from({10, 20}, {2});
  CHECK((column + row).to_vector() == Floats{11, 21, 12, 22});
  CHECK((1 - row / 10 * 2).to_vector() == Floats{-1, -3});
  CHECK(pow(2, -column).to_vector() == Floats{0.5, 0.25});
  CHECK(((row > 10) | !(row == row)).to_vector() == Bools{false, true});
  CHECK(where(row < 15, row, 0).to_vector() == Floats{10, 0});
  CHECK(clamp(row, 12, 18).to_vector() == Floats{12, 18});
  CHECK(masked_select(row, row != 10).to_vector() == Floats{20});
  CHECK(isfinite(1 / (row - 10)).to_vector() == Bools{false, true});
  const auto before = row;
  row += 1;
  CHECK(before.to_vector() == Floats{10, 20});
  CHECK(row.to_vector() == Floats{11, 21});
  CHECK_THROWS_WITH(cast<Int>(row) * 0.5, ContainsSubstring("cannot take the number 0.5"));
}

TEMPLATE_LIST_TEST_CASE("reductions take no axis, one or several", "[tensor]", Backends) {
  const auto x = reshape(arange<TestType, Float>(6), {1, 2, -1});
  CHECK(sum(x).item() == 15);
  CHECK(mean(x, -1).to_vector() == Floats{1, 4});
  CHECK(max(x, {0, 1}).to_vector() == Floats{3, 4, 5});
  CHECK(min(x, 1, keepdim).shape() == Shape{1, 1, 3});
  CHECK_THAT(stddev(x, 2).to_vector(), close_to({1, 1}));
  CHECK_THAT(population_var(x, 1).to_vector(), close_to({2.25, 2.25, 2.25}));
  CHECK(argmax(x).item() == 5);
  CHECK(sum(x > 1).item() == 4);
  CHECK(any(x > 4, 2).to_vector() == Bools{false, true});
  CHECK_FALSE(all(x > 0).item());
  CHECK(topk(x, 2).indices.to_vector() == Ints{2, 1, 2, 1});
}

TEMPLATE_LIST_TEST_CASE("shape functions fix the result's rank", "[tensor]", Backends) {
  const auto x = reshape(arange<TestType>(6), {2, 3});
  CHECK(transpose(x).to_vector() == Ints{0, 3, 1, 4, 2, 5});
  CHECK(select(x, 1, -1).to_vector() == Ints{2, 5});
  CHECK(stack({x, x}, -1).shape() == Shape{2, 3, 2});
  CHECK(concat({x, flip(x, 0)}).to_vector() == Ints{0, 1, 2, 3, 4, 5, 3, 4, 5, 0, 1, 2});
  CHECK(split(x, 2, 1).back().to_vector() == Ints{2, 5});
  CHECK(flatten<0>(expand(unsqueeze(x, 0), {2, -1, -1})).numel() == 12);
  CHECK(one_hot(select(x, 0, 0), 3).to_vector() == Ints{1, 0, 0, 0, 1, 0, 0, 0, 1});
  CHECK_THROWS_WITH(split(x, {1, 1}, 1), "split: the sizes add up to 2, but dim 1 of [2, 3] has 3");
}

TEMPLATE_LIST_TEST_CASE("no write reaches a tensor through a view of it", "[tensor]", Backends) {
  const auto x = Tensor<TestType, 2>::from({-1, 2, -3, 4}, {2, 2});
  CHECK(relu(transpose(x)).to_vector() == Floats{0, 0, 2, 4});
  CHECK((slice(x, 0, 1) + 1).to_vector() == Floats{-2, 5});
  CHECK(slice_assign(reshape(x, {4}), {.start = 1, .step = 2}, Tensor<TestType, 1>::zeros({2})).to_vector() ==
        Floats{-1, 0, -3, 0});
  CHECK(x.to_vector() == Floats{-1, 2, -3, 4});
  CHECK((expand(Tensor<TestType, 1>::ones({1}), {2, 2}) + x).to_vector() == Floats{0, 3, -2, 5});
  auto y = x * 1;
  auto mirrored = transpose(y);
  const auto difference = std::move(y) - std::move(mirrored);
  CHECK(difference.to_vector() == Floats{0, 5, -5, 0});
}

TEMPLATE_LIST_TEST_CASE("tensors print as aligned rows", "[tensor]", Backends) {
  const auto on_host = [](const auto& x) { return x.to(Device::cpu()); };
  CHECK(fmt::format("{}", on_host(Tensor<TestType, 2>::from({1, 2.5, -3, 4}, {2, 2}))) ==
        "f32 [2, 2]:\n[[  1, 2.5],\n [ -3,   4]]");
  CHECK(fmt::format("{}", on_host(arange<TestType>(2000))) == "i64 [2000]: [0, 1, 2, ..., 1997, 1998, 1999]");
  CHECK(fmt::format("{:>8}", Shape{2, 3}) == "  [2, 3]");
}

TEMPLATE_LIST_TEST_CASE("Conv2dBackward gives the gradients without autodiff", "[conv]", Backends) {
  using Image = Tensor<TestType, 4>;
  const Conv2dBackward<TestType> saved{Image::from({1, 2, 3}, {1, 1, 1, 3}), Image::from({10, 20}, {1, 1, 1, 2}), 2, 0};
  const auto [input, weight] = saved(Image::ones({1, 1, 1, 1}));
  CHECK(input.to_vector() == Floats{10, 20, 0});
  CHECK(weight.to_vector() == Floats{1, 2});
  CHECK_THAT(fmt::format("{}", saved),
             Catch::Matchers::StartsWith("Conv2dBackward(input=f32 [1, 1, 1, 3]") &&
                 Catch::Matchers::EndsWith("stride=[2, 2], padding=[0, 0], dilation=[1, 1], groups=1)"));
}

TEMPLATE_LIST_TEST_CASE("dropout keeps the mean, and can drop whole channels", "[tensor]", Backends) {
  const auto x = Tensor<TestType, 3>::ones({50, 40, 5});
  CHECK(std::abs(mean(dropout(x, {.p = 0.25})).item() - 1) < 0.03);
  const auto by_channel = dropout(x, {.p = 0.5, .by_channel = true});
  CHECK(all(max(by_channel, 2) == min(by_channel, 2)).item());
  CHECK(max(by_channel).item() == 2);
  CHECK(sum(dropout(x, {.p = 1})).item() == 0);
}

TEMPLATE_LIST_TEST_CASE("a plain number is not rounded to a 16-bit tensor's dtype first", "[tensor]", Backends) {
  const auto x = Tensor<TestType, 1>::from({1024, 0.25}, {2}, {.dtype = DType::f16});
  CHECK((x / 131072).to_vector() == Floats{0x1p-7F, 0x1p-19F});
  CHECK((131072 * slice(x, 0, 1)).to_vector() == Floats{32768});
  CHECK((x * 0x1p-30).dtype() == DType::f16);
  CHECK((x * 0x1p-30).to_vector() == Floats{0x1p-20F, 0});
}

}  // namespace kiln::conformance
