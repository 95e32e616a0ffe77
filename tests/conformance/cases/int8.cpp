#include <cmath>
#include <set>

#include "checks.hpp"

namespace kiln::conformance {

TEST_CASE("round_to_int8 gives whole multiples of a scale for each 32 values", "[int8]") {
  Dice dice;
  for (const std::int64_t dim : {0, 1}) {
    const Shape shape{dice.pick({1, 33, 70}), dice.pick({5, 32, 65})};
    const TensorData matrix = dice.normal(shape).cast(DType::f32);
    const Grid x = matrix;
    const Grid expected = Grid::of(shape, [&](const Dims& place) {
      double largest = 0;
      for (std::int64_t i = place[dim] / 32 * 32; i < std::min(shape[dim], place[dim] / 32 * 32 + 32); ++i)
        largest = std::max(largest, std::abs(x[replaced(place, dim, i)]));
      const auto scale = TensorData::scalar(static_cast<float>(largest) / 127).cast(DType::bf16).item<float>();
      return std::nearbyint(static_cast<float>(x[place]) / scale) * scale;
    });
    const TensorData found = subject::run(op::RoundWeights{.dim = dim}, {matrix})[0];
    check_close(found, expected.as(DType::f32), 0);
    check_close(subject::run(op::RoundWeights{.dim = dim}, {found})[0], found, 0);
  }
}

TEST_CASE("round_to_int8 keeps zeros, and spreads a NaN over its group", "[int8]") {
  const TensorData matrix = reals({0, 0, 1e-40, 0, nan, 1, inf, 1}, {4, 2}).cast(DType::f32);
  check_close(subject::run(op::RoundWeights{}, {matrix})[0],
              reals({0, 0, 0, 0, nan, nan, nan, nan}, {4, 2}).cast(DType::f32), 0);
  check_refusal(op::RoundWeights{}, {reals({1, 2}, {1, 2})}, {"round_to_int8", "f64", "f32"});
}

TEST_CASE("round_to_int4 leaves 16 values in a group, misses less than even steps would, and changes nothing twice",
          "[int8]") {
  Dice dice;
  for (const std::int64_t dim : {0, 1}) {
    const op::RoundWeights op{Rounding::round_to_int4, dim};
    const TensorData matrix = dice.normal(Shape{70, 70}).cast(DType::f32);
    const TensorData found = subject::run(op, {matrix})[0];
    const Grid x = matrix;
    const Grid y = found;
    std::set<double> in_one_group;
    for (std::int64_t i = 32; i < 64; ++i) in_one_group.insert(y[replaced({3, 3}, dim, i)]);
    CHECK(in_one_group.size() <= 16);
    double squares = 0;
    for (std::int64_t i = 0; i < 4900; ++i) squares += std::pow(x[{i / 70, i % 70}] - y[{i / 70, i % 70}], 2);
    // Sixteen even steps up to each group's greatest magnitude miss a normal value by 0.086.
    CHECK(std::sqrt(squares / 4900) < 0.078);
    check_close(subject::run(op, {found})[0], found, 0);
  }
  check_close(subject::run(op::RoundWeights{Rounding::round_to_int4},
                           {reals({0, 0, 1e-40, 0, nan, 1, inf, 1}, {4, 2}).cast(DType::f32)})[0],
              reals({0, 0, 0, 0, nan, nan, nan, nan}, {4, 2}).cast(DType::f32), 0);
}

TEST_CASE("floats become bytes by truncation, and whole numbers beyond a byte wrap around", "[int8]") {
  for (const double last : {255.9, 300.0}) {
    const Grid x =
        Grid::of({37}, [&](const Dims& at) { return at[0] == 36 ? last : 6.9 * static_cast<double>(at[0]); });
    const Grid expected =
        Grid::of({37}, [&](const Dims& at) { return std::fmod(std::trunc(static_cast<float>(x[at])), 256); });
    CHECK(subject::run(op::Cast{DType::u8}, {x.as(DType::f32)})[0] == expected.as(DType::u8));
  }
}

TEST_CASE("integer_product is exact, also for the largest bytes", "[int8]") {
  Dice dice;
  for (int draw = 0; draw < 10; ++draw) {
    const bool is_one_wide_row = draw >= 8;
    const Shape left{is_one_wide_row ? 1 : dice.pick({1, 3, 13}), draw < 2 ? 1100 : dice.pick({0, 1, 31, 70})};
    const Shape right{left[1], is_one_wide_row ? dice.pick({90, 230}) : dice.pick({1, 9, 40})};
    const auto bytes = [&](const Shape& shape, int fixed) -> Grid {
      return draw < 2 ? Grid(shape, fixed) : Grid(dice.indices(shape, 256));
    };
    const Grid a = bytes(left, 255);
    const Grid a_zero = bytes({left[0]}, 0);
    const Grid b = bytes(right, 255 * draw);
    const Grid b_zero = bytes({right[1]}, 255 - 255 * draw);
    const Grid expected = Grid::of({left[0], right[1]}, [&](const Dims& at) {
      double sum = 0;
      for (std::int64_t k = 0; k < left[1]; ++k)
        sum += (a[{at[0], k}] - a_zero[{at[0]}]) * (b[{k, at[1]}] - b_zero[{at[1]}]);
      return sum;
    });
    const Arrays inputs{a.as(DType::u8), a_zero.as(DType::u8), b.as(DType::u8), b_zero.as(DType::u8)};
    CHECK(subject::run(op::IntegerProduct{}, inputs)[0] == expected.as(DType::i32));

    const Grid scale = dice.normal({right[1]});
    const Grid bias = dice.normal({right[1]});
    const Grid scaled = Grid::of({1, left[0], right[1]}, [&](const Dims& at) {
      return expected[{at[1], at[2]}] * scale[{at[2]}] + bias[{at[2]}];
    });
    const Arrays of_layer{
        inputs[0].reshape(Shape{1} + left), inputs[1], inputs[2], inputs[3], scale.as(DType::f32), bias.as(DType::f32)};
    check_close(subject::run(op::IntegerLinear{}, of_layer)[0], scaled.as(DType::f32));
  }
}

TEST_CASE("integer_product is exact where a few bytes lie far from the rest of their row", "[int8]") {
  Dice dice;
  const Shape left{9, 475};
  const Shape right{left[1], 37};
  for (const double usual : {0, 100, 255}) {
    // Two of 0 and two of 255 stand side by side, at another place in each row, up to the last.
    const Grid a = Grid::of(left, [&](const Dims& at) {
      const std::int64_t place = left[1] - 1 - at[1] - 53 * at[0];
      if (place < 0 || place >= 4) return usual;
      return place < 2 ? 255.0 : 0.0;
    });
    const Grid near_top = dice.indices(right, 4);
    const Grid b = Grid::of(right, [&](const Dims& at) { return 255 - near_top[at]; });
    const Grid expected = Grid::of({left[0], right[1]}, [&](const Dims& at) {
      double sum = 0;
      for (std::int64_t k = 0; k < left[1]; ++k) sum += a[{at[0], k}] * b[{k, at[1]}];
      return sum;
    });
    const Arrays inputs{a.as(DType::u8), Grid(left.before(1), 0).as(DType::u8), b.as(DType::u8),
                        Grid(right.from(1), 0).as(DType::u8)};
    CHECK(subject::run(op::IntegerProduct{}, inputs)[0] == expected.as(DType::i32));
  }
}

TEST_CASE("quantize_dynamically spans the range and 0, and rounds halves to even", "[int8]") {
  const auto check = [](const std::vector<double>& x, const std::vector<double>& bytes, float scale, int zero_point) {
    const Arrays found = subject::run(op::QuantizeDynamically{}, {reals(x).cast(DType::f32)});
    CHECK(found[0] == reals(bytes).cast(DType::u8));
    CHECK(found[1].item<float>() == scale);
    CHECK(found[2].item<std::int64_t>() == zero_point);
  };
  check({-10, 500, 1, 3, 0}, {0, 255, 5, 7, 5}, 2, 5);
  check({255, 100}, {255, 100}, 1, 0);
  check({-510, -2}, {0, 254}, 2, 255);
  check({0, 0}, {0, 0}, 1, 0);
}

}  // namespace kiln::conformance
