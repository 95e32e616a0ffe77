#include "support.hpp"

namespace kiln::test {

TEST_CASE("a tensor over the caller's memory copies nothing, and is never written to", "[memory]") {
  Floats values{-1, 2, -3, 4, -5, 6};
  auto x = from_memory<Base, 2>(values, {2, 3});
  CHECK(memory_of(x).data == values.data());
  values[0] = -7;
  const auto negated = -std::move(x);
  CHECK(relu(negated).to_vector() == Floats{7, 0, 3, 0, 5, 0});
  CHECK(values == Floats{-7, 2, -3, 4, -5, 6});
  const auto by_columns = from_memory<Training, 2>({.data = values.data(), .meta = {{3, 2}}, .strides = {1, 3}});
  CHECK(by_columns.to_vector() == Floats{-7, 4, 2, -5, -3, 6});
}

TEST_CASE("an op sees the caller's memory as it is when the op is called", "[memory]") {
  Floats values(128UL * 128, 1);
  const auto matrix = from_memory<Base, 2>(values, {128, 128});
  const auto image = from_memory<Base, 4>(values, {1, 16, 32, 32});
  const auto ones = Tensor<Base, 2>::ones({128, 128});
  const nn::BatchNorm2d<Base> norm{{16}};
  std::vector<std::tuple<Tensor<Base, 2>, Tensor<Base, 2>, Tensor<Base, 4>, Tensor<Base, 4>>> results;
  for (int round = 1; round <= 4; ++round) {
    std::ranges::fill(values, round);
    results.emplace_back(linear(ones, matrix), linear(ones, ones) + matrix,
                         relu(conv2d(image, Tensor<Base, 4>::ones({4, 16, 1, 1}))), norm.forward(image));
  }
  std::ranges::fill(values, 0);
  for (int round = 1; round <= 4; ++round) {
    const auto& [as_weight, as_residual, convolved, normalized] = results[round - 1];
    CHECK(min(as_weight).item() == Approx(128 * round));
    CHECK(min(as_residual).item() == Approx(128 + round));
    CHECK(min(convolved).item() == Approx(16 * round));
    CHECK(min(normalized).item() == Approx(round).epsilon(1e-4));
  }
}

TEST_CASE("an op with nothing to do does not return the caller's memory", "[memory]") {
  Floats values(4, 1);
  const auto x = from_memory<Base, 4>(values, {1, 1, 4, 1});
  const std::vector<Tensor<Base, 4>> results{mean(x, 0, keepdim),
                                             sum(x, 1, keepdim),
                                             max(x, 3, keepdim),
                                             prod(x, 0, keepdim),
                                             cumsum(x, 0),
                                             flip(x, 3),
                                             pad2d(x, {.padding = 0}),
                                             max_pool2d(x, {.kernel_size = 1}),
                                             adaptive_avg_pool2d(x, {.output_size = {4, 1}}),
                                             interpolate(x, InterpolateOptions<2>{.size = {4, 1}}),
                                             concat(std::vector{x}, 0),
                                             repeat(x, {1, 1, 1, 1}),
                                             repeat_interleave(x, 1, 0),
                                             x * 1,
                                             x + 0};
  std::ranges::fill(values, 9);
  for (std::size_t i = 0; i < results.size(); ++i) {
    CAPTURE(i);
    CHECK(results[i].to_vector() == Floats(4, 1));
  }
}

TEST_CASE("from_memory keeps a temporary alive", "[memory]") {
  const auto x = from_memory<Base, 1>(Floats(64, 2), {64});
  const Floats reused(64, 7);
  CHECK(x.to_vector() == Floats(64, 2));
}

TEST_CASE("shared memory lives as long as either side needs it", "[memory]") {
  auto values = std::make_shared<Floats>(4, 1);
  const std::weak_ptr<Floats> watched = values;
  std::optional view = slice(from_memory<Base, 1>({.data = values->data(), .meta = {{4}}, .owner = values}), 0, 1);
  values.reset();
  CHECK(view->to_vector() == Floats{1, 1, 1});
  view.reset();
  CHECK(watched.expired());

  auto x = Tensor<Base, 1>::full({3}, 2);
  const MemoryView lent = memory_of(x);
  const auto negated = -std::move(x);
  CHECK(negated.to_vector() == Floats{-2, -2, -2});
  CHECK(static_cast<const float*>(lent.data)[2 * lent.strides[0]] == 2);
}

TEST_CASE("from_memory refuses what cannot be a tensor", "[memory]") {
  const Floats values(6);
  const auto over = [](const MemoryView& view) { return from_memory<Base, 1>(view); };
  CHECK_THROWS_WITH((from_memory<Base, 2>(values, {2, 4})), says("6 values do not fill the shape [2, 4]"));
  CHECK_THROWS_WITH(over({.meta = {{2}}}), says("null"));
  CHECK_THROWS_WITH(over({.data = &values[1], .meta = {{2}}, .strides = {-1}}), says("negative"));
  CHECK_THROWS_WITH(over({.data = values.data(), .meta = {{2}}, .strides = {1, 1}}), says("do not fit"));
  CHECK_THROWS_WITH(over({.data = std::as_bytes(std::span(values)).data() + 1, .meta = {{2}}}), says("multiple of 4"));
  CHECK(over({.meta = {{0}}}).numel() == 0);
}

}  // namespace kiln::test
