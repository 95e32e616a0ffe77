#include <cmath>

#include "checks.hpp"

namespace kiln::conformance {
namespace {

constexpr std::array all_reductions{Reduction::mean, Reduction::sum, Reduction::none};

TensorData reduced(const Grid& losses, Reduction reduction, double divisor) {
  if (reduction == Reduction::none) return losses;
  return reals({dot(losses, Grid(losses.shape(), 1)) / (reduction == Reduction::mean ? divisor : 1)}, {});
}

}  // namespace

TEST_CASE("cross-entropy matches its formula, with weights, smoothing and an ignored label", "[loss]") {
  Dice dice;
  constexpr std::int64_t classes = 4;
  for (const Shape& shape : {Shape{5, classes}, Shape{2, classes, 3, 2}}) {
    const TensorData logits = dice.normal(shape);
    const Grid log_p = subject::run(op::Softmax{SoftmaxKind::log_softmax, 1}, {logits})[0];
    Grid labels = dice.indices(shape.before(1) + shape.from(2), classes);
    labels[Dims::filled(shape.rank() - 1, 0)] = default_ignore_index;
    for (const bool is_weighted : {false, true}) {
      const Grid weight = is_weighted ? Grid(dice.uniform({classes}, 0.5, 2)) : Grid({classes}, 1);
      Arrays inputs{logits, labels.as(DType::i64)};
      if (is_weighted) inputs.emplace_back(weight);
      for (const double smoothing : {0.0, 0.2}) {
        double divisor = 0;
        const Grid losses = Grid::of(labels.shape(), [&](const Dims& at) {
          double loss = 0;
          for (std::int64_t c = 0; c < classes && labels[at] >= 0; ++c) {
            const bool is_label = static_cast<double>(c) == labels[at];
            divisor += is_label ? weight[{c}] : 0;
            loss -= weight[{c}] * ((is_label ? 1 - smoothing : 0) + smoothing / classes) *
                    log_p[Dims{at[0], c} + Shape(at).from(1).dims()];
          }
          return loss;
        });
        for (const Reduction reduction : all_reductions) {
          const op::CrossEntropy loss{reduction, default_ignore_index, smoothing};
          const TensorData expected = reduced(losses, reduction, divisor);
          if (!is_weighted) check_values(loss, inputs, {expected});
          check_close(subject::run(loss, inputs)[0], expected);
          check_gradients(loss, inputs);
        }
      }
    }
  }
}

TEST_CASE("cross-entropy is right in the corners", "[loss]") {
  check_values(op::CrossEntropy{}, {reals({1e8, 1e8}, {1, 2}), integers({1})}, {reals({std::log(2)}, {})});
  check_values(op::CrossEntropy{}, {reals({-inf, 0}, {1, 2}), integers({1})}, {reals({0}, {})});
  check_values(op::CrossEntropy{}, {Grid({0, 3}), integers({})}, {reals({nan}, {})});
  check_values(op::NllLoss{.ignore_index = 0}, {reals({-1, -2, -3, -4}, {2, 2}), integers({0, 1})}, {reals({4}, {})});
  check_slope(op::NllLoss{}, {reals({-1, -2}, {1, 2}), integers({default_ignore_index})}, Grid({1, 2}));
  check_refusal(op::CrossEntropy{}, {Grid({1, 3}), integers({7})}, {"cross_entropy", "label 7", "3"});
  check_refusal(op::CrossEntropy{}, {Grid({1, 3}), integers({0, 1})}, {"[2]", "[1]"});
}

TEST_CASE("pointwise losses match their formulas", "[loss]") {
  using enum PointLossKind;
  Dice dice;
  const auto entropy = [](double p, double t) { return -t * std::log(p) - (1 - t) * std::log(1 - p); };
  const std::vector<std::pair<PointLossKind, std::function<double(double, double)>>> formulas{
      {mse_loss, [](double x, double t) { return (x - t) * (x - t); }},
      {l1_loss, [](double x, double t) { return std::abs(x - t); }},
      {huber_loss,
       [](double x, double t) {
         return std::abs(x - t) < 0.3 ? (x - t) * (x - t) / 2 : 0.3 * (std::abs(x - t) - 0.15);
       }},
      {binary_cross_entropy, entropy},
      {binary_cross_entropy_with_logits, [&](double x, double t) { return entropy(1 / (1 + std::exp(-x)), t); }}};
  const Grid x = dice.uniform({3, 7}, 0.1, 0.9);
  const Grid target = dice.uniform({3, 7}, 0, 1);
  for (const auto& [kind, formula] : formulas) {
    const Grid losses = Grid::of(x.shape(), [&](const Dims& at) { return formula(x[at], target[at]); });
    for (const Reduction reduction : all_reductions)
      check_op(op::PointLoss{kind, reduction, 0.3}, {x, target}, {reduced(losses, reduction, 21)});
  }
  const Arrays saturated{reals({100, 100, -100}), reals({1, 0, 1})};
  check_values(op::PointLoss{binary_cross_entropy_with_logits, Reduction::none}, saturated, {reals({0, 100, 100})});
  check_slope(op::PointLoss{binary_cross_entropy_with_logits, Reduction::sum}, saturated, reals({0, 1, -1}));
  check_values(op::PointLoss{binary_cross_entropy, Reduction::none}, {reals({0, 0}), reals({0, 1})}, {reals({0, 100})});
  check_refusal(op::PointLoss{}, {x, reals({1})}, {"mse_loss", "[1]", "[3, 7]"});
}

TEST_CASE("Adam's step matches its formula, however its operands lie", "[optim]") {
  Dice dice;
  const Shape shape{3, 5, 2, 3};
  const Grid p = dice.normal(shape);
  const Grid g = dice.normal(shape);
  const Grid m = dice.normal(shape);
  const Grid v = dice.uniform(shape, 0.1, 1);
  for (const bool decoupled : {false, true}) {
    const auto slope = [&](const Dims& at) { return g[at] + (decoupled ? 0 : 0.3 * p[at]); };
    const Grid mean = Grid::of(shape, [&](const Dims& at) { return 0.8 * m[at] + 0.2 * slope(at); });
    const Grid square = Grid::of(shape, [&](const Dims& at) { return 0.9 * v[at] + 0.1 * slope(at) * slope(at); });
    const Grid updated = Grid::of(shape, [&](const Dims& at) {
      return p[at] * (decoupled ? 1 - 0.1 * 0.3 : 1) -
             0.1 * mean[at] / (1 - 0.8 * 0.8) / (std::sqrt(square[at] / (1 - 0.9 * 0.9)) + 0.01);
    });
    check_values(op::AdamStep{0.1, 0.8, 0.9, 0.01, 0.3, decoupled, 2}, {p, g, m, v}, {updated, mean, square});
  }
}

TEST_CASE("linear_cross_entropy is the cross-entropy of a linear layer, in pieces of any size", "[loss]") {
  Dice dice;
  const Arrays inputs{dice.normal({6, 3}), dice.normal({5, 3}), integers({4, -100, 0, 5, 4})};
  const TensorData logits = subject::run(op::Linear{}, {inputs[1], inputs[0]})[0];
  const Arrays expected = subject::run(op::CrossEntropy{}, {logits, inputs[2]});
  for (const std::int64_t logits_at_once : {1, 12, 1000})
    check_op(op::LinearCrossEntropy{.logits_at_once = logits_at_once}, inputs, expected);
  check_refusal(op::LinearCrossEntropy{}, {inputs[0], inputs[1], integers({0, 0, 0, 6, 0})}, {"label", "6"});
}

}  // namespace kiln::conformance
