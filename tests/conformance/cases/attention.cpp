#include <algorithm>
#include <cmath>
#include <numbers>

#include "checks.hpp"

namespace kiln::conformance {
namespace {

/// The inputs are the query, the key, the value and perhaps a mask.
Grid plain_attention(const AttentionOptions& options, const Arrays& inputs) {
  const Grid q = inputs[0];
  const Grid k = inputs[1];
  const Grid v = inputs[2];
  const Grid mask = inputs.size() > 3 ? Grid(inputs[3]) : Grid(Shape{});
  const bool is_bool = inputs.size() > 3 && inputs[3].dtype() == DType::boolean;
  const std::int64_t keys = k.shape()[2];
  const std::int64_t width = q.shape()[3];
  Grid y(q.shape().with(3, v.shape()[3]));
  for_each_place(q.shape().before(3), [&](const Dims& at) {
    const std::int64_t head = at[1] / (q.shape()[1] / k.shape()[1]);
    std::vector<double> powers;
    double total = 0;
    for (std::int64_t j = 0; j < keys; ++j) {
      double score = 0;
      for (std::int64_t e = 0; e < width; ++e) score += q[at + Dims{e}] * k[{at[0], head, j, e}];
      score *= options.scale.value_or(1 / std::sqrt(static_cast<double>(width)));
      const double entry = mask.broadcast(at + Dims{j});
      const bool is_later = options.is_causal && j > at[2] + (options.from_end ? keys - q.shape()[2] : 0);
      total += powers.emplace_back(is_later ? 0 : is_bool ? entry * std::exp(score) : std::exp(score + entry));
    }
    for (std::int64_t j = 0; j < keys && total > 0; ++j) {
      for (std::int64_t e = 0; e < v.shape()[3]; ++e) y[at + Dims{e}] += powers[j] / total * v[{at[0], head, j, e}];
    }
  });
  return y;
}

void check_attention(const AttentionOptions& options, const Arrays& inputs) {
  check_op(op::Attention{options}, inputs, {plain_attention(options, inputs)});
}

}  // namespace

TEST_CASE("attention matches plain loops, with grouped heads and either causal mask", "[attention]") {
  Dice dice;
  for (const Dims& lengths : {Dims{5, 5}, Dims{1, 9}, Dims{3, 7}, Dims{6, 2}}) {
    const Arrays inputs{dice.normal({2, 4, lengths[0], 3}), dice.normal({2, 2, lengths[1], 3}),
                        dice.normal({2, 2, lengths[1], 3})};
    check_attention({}, inputs);
    check_attention({.is_causal = true}, inputs);
    check_attention({.is_causal = true, .scale = 0.7, .from_end = true}, inputs);
  }
  check_attention({.scale = -0.5},
                  {dice.normal({1, 1, 4, 19}), dice.normal({1, 1, 35, 19}), dice.normal({1, 1, 35, 2})});
  check_attention({}, {dice.normal({0, 2, 4, 3}), dice.normal({0, 1, 5, 3}), dice.normal({0, 1, 5, 3})});
}

TEST_CASE("attention takes masks that broadcast, and a query that sees nothing gives zeros", "[attention]") {
  Dice dice;
  for (const Shape& shape : {Shape{3, 5}, Shape{2, 1, 1, 5}, Shape{2, 3, 1}, Shape{5}}) {
    Arrays inputs{dice.normal({2, 2, 3, 4}), dice.normal({2, 1, 5, 4}), dice.normal({2, 1, 5, 4}),
                  dice.indices(shape, 2).cast(DType::boolean)};
    check_attention({}, inputs);
    check_attention({.is_causal = true}, inputs);
    inputs[3] = dice.normal(shape);
    check_attention({}, inputs);
  }
  const Arrays hidden{dice.normal({1, 1, 2, 4}), dice.normal({1, 1, 2, 4}), dice.normal({1, 1, 2, 4}),
                      reals({-inf, -inf, 0, -inf}, {2, 2})};
  check_values(op::Attention{}, hidden, {plain_attention({}, hidden)});
}

TEST_CASE("a row that a huge negative bias hides still has weights that add up to 1", "[attention]") {
  const TensorData zeros = TensorData::full({1, 1, 4, 2}, 0, DType::f32);
  const TensorData ones = TensorData::full({1, 1, 4, 2}, 1, DType::f32);
  const TensorData bias = TensorData::full({4, 4}, -1e9, DType::f32);
  check_close(subject::gradients(op::Attention{}, {zeros, zeros, ones, bias}, ones, Form::owned, 1)[2], ones);
}

TEST_CASE("attention over several blocks of queries drops the same weights in both passes", "[attention]") {
  Dice dice;
  const Arrays inputs{dice.normal({1, 2, 262, 2}), dice.normal({1, 1, 21, 2}), dice.normal({1, 1, 21, 2})};
  check_values(op::Attention{{.is_causal = true}}, inputs, {plain_attention({.is_causal = true}, inputs)});
  const op::Attention dropping{{.dropout_p = 0.25, .is_causal = true}, 7};
  check_gradients(dropping, inputs);

  const TensorData ones = Grid(inputs[2].shape(), 1);
  const TensorData kept = subject::run(dropping, {inputs[0], inputs[1], ones})[0];
  const double count = static_cast<double>(kept.shape().numel());
  CHECK(std::abs(dot(kept, Grid(kept.shape(), 1)) / count - 1) < 0.05);
  CHECK(dot(kept, kept) / count > 1.005);
}

// A GPU's fused kernels take only such widths.
TEST_CASE("attention with heads of 16 matches plain loops, also in bf16", "[attention]") {
  Dice dice;
  const auto noise = [&](const Shape& shape) { return dice.normal(shape).cast(DType::bf16).cast(DType::f64); };
  for (const std::int64_t queries : {1, 6, 11}) {
    Arrays inputs{noise({2, 4, queries, 16}), noise({2, 2, 11, 16}), noise({2, 2, 11, 16})};
    for (const bool has_mask : {false, true}) {
      if (has_mask) inputs.push_back(dice.indices({2, 1, 1, 11}, 2).cast(DType::boolean));
      for (const AttentionOptions& options : {AttentionOptions{}, AttentionOptions{.is_causal = true},
                                              AttentionOptions{.is_causal = true, .from_end = true}}) {
        check_attention(options, inputs);
        Arrays narrow = inputs;
        for (TensorData& x : std::span(narrow).first(3)) x = x.cast(DType::bf16);
        check_close(subject::run(op::Attention{options}, narrow)[0].cast(DType::f64), plain_attention(options, inputs),
                    0.02);
      }
    }
  }
}

TEST_CASE("a kernel that draws its own dropout draws the same for a seed, and in the backward pass", "[attention]") {
  Dice dice;
  const auto noise = [&](const Shape& shape) { return dice.normal(shape).cast(DType::f32); };
  const op::Attention dropping{.options = {.dropout_p = 0.5}, .seed = 7, .allows_own_dropout = true};
  const Arrays inputs{noise({2, 4, 9, 16}), noise({2, 2, 9, 16}), noise({2, 2, 9, 16}), noise({9, 9})};
  const TensorData output = subject::run(dropping, inputs)[0];
  check_close(subject::run(dropping, inputs)[0], output);
  // The output is linear in the values, so this holds only if the backward pass drops what the forward pass has.
  const TensorData of_values = subject::gradients(dropping, inputs, output, Form::owned, 1)[2];
  CHECK(std::abs(dot(of_values, inputs[2]) / dot(output, output) - 1) < 1e-4);
  // The gradient of a mask needs the dropout of the decomposition.
  const TensorData in_f64 = subject::gradients(
      dropping, {Grid(inputs[0]), Grid(inputs[1]), Grid(inputs[2]), Grid(inputs[3])}, Grid(output), Form::owned)[2];
  check_close(subject::gradients(dropping, inputs, output, Form::owned)[2].cast(DType::f64), in_f64, 1e-4);
}

TEST_CASE("attention names the operands that do not fit", "[attention]") {
  const TensorData q = Grid({1, 3, 2, 4});
  check_refusal(op::Attention{}, {q, Grid({1, 2, 2, 4}), Grid({1, 2, 2, 4})}, {"attention", "3 heads"});
  check_refusal(op::Attention{}, {q, q, Grid({1, 3, 5, 4})}, {"[1, 3, 5, 4]"});
  check_refusal(op::Attention{}, {q, q, q, Grid({3, 2})}, {"mask", "[3, 2]"});
}

TEST_CASE("rope turns each pair by its position times its frequency", "[attention]") {
  const Grid x = Dice().normal({2, 3, 4, 38});
  for (const Grid& positions : {Grid(integers({0, 1, 2, 50})), Grid(Dice().indices({2, 1, 4}, 40))}) {
    for (const bool interleaved : {false, true}) {
      const Grid y = Grid::of(x.shape(), [&](const Dims& at) {
        const std::int64_t pair = interleaved ? at[3] / 2 : at[3] % 19;
        const double a = x[replaced(at, 3, interleaved ? 2 * pair : pair)];
        const double b = x[replaced(at, 3, interleaved ? 2 * pair + 1 : pair + 19)];
        const double angle =
            positions.broadcast({at[0], at[1], at[2]}) * std::pow(500, static_cast<double>(-pair) / 19);
        const bool is_first = interleaved ? at[3] % 2 == 0 : at[3] < 19;
        return is_first ? a * std::cos(angle) - b * std::sin(angle) : a * std::sin(angle) + b * std::cos(angle);
      });
      check_op(op::Rope{{.base = 500, .interleaved = interleaved}}, {x, positions.as(DType::i64)}, {y});
    }
  }
  check_refusal(op::Rope{}, {Grid({2, 3}), integers({0, 1})}, {"rope", "pairs"});
}

TEST_CASE("Llama 3's scaling slows only the slow frequencies", "[attention]") {
  // Within 64 positions, the three pairs make 10.2, 2.04 and 0.41 turns.
  const op::Rope rope{{.base = 125, .factor = 8, .original_context = 64}};
  const double blend = (0.2 * 32 / std::numbers::pi - 1) / 3;
  check_close(rope.frequencies(6), reals({1, 0.2 * blend + 0.025 * (1 - blend), 0.005}));
}

TEST_CASE("rms_norm matches plain loops", "[norm]") {
  Dice dice;
  const Grid x = dice.normal({2, 3, 21});
  const Grid weight = dice.normal({21});
  const Grid y = Grid::of(x.shape(), [&](const Dims& at) {
    double squares = 0;
    for (std::int64_t j = 0; j < 21; ++j) squares += std::pow(x[replaced(at, 2, j)], 2);
    return x[at] / std::sqrt(squares / 21 + 0.1) * weight[{at[2]}];
  });
  check_op(op::RmsNorm{0.1}, {x, weight}, {y});
  check_gradients(op::RmsNorm{1e-6}, {x, dice.normal({3, 21})});
  check_op(op::RmsNorm{}, {Grid({0, 21}), weight}, {Grid({0, 21})});
}

}  // namespace kiln::conformance
