#include "kiln/train/metrics.hpp"

#include "support.hpp"

namespace kiln::test {
namespace {

/// In two batches, since a metric must not depend on them.
double score(const train::Metric& metric, const TensorData& output, const TensorData& target) {
  const auto accumulator = metric.start();
  const std::int64_t rest = output.shape()[0] - 1;
  accumulator->add(output.rows(0, 1), target.rows(0, 1));
  accumulator->add(output.rows(1, rest), target.rows(1, rest));
  return accumulator->result();
}

}  // namespace

TEST_CASE("F1 and AUC have their textbook values", "[train]") {
  const TensorData logits = TensorData::from<float>({2, -1, 1, -3, 1}, {5, 1});
  const TensorData labels = TensorData::from<std::int64_t>({1, 1, 0, 0, 1}, {5});
  CHECK(score(train::f1_score(), logits, labels) == Approx(2.0 / 3));
  CHECK(score(train::roc_auc(), logits, labels) == Approx(4.5 / 6));

  const TensorData three = TensorData::from<float>({1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 9}, {5, 3});
  const TensorData classes = TensorData::from<std::int64_t>({0, 1, 1, 2, -100}, {5});
  CHECK(score(train::f1_score(), three, classes) == Approx((2.0 / 3 + 2.0 / 3 + 1) / 3));
  CHECK(score(train::roc_auc(), three, classes) == Approx((2.5 / 3 + 0.75 + 1) / 3));
  CHECK(score(train::mean_iou(), three, classes) == Approx((0.5 + 0.5 + 1) / 3));
  CHECK(train::accuracy().total(three, classes) / train::accuracy().count(classes) == 0.75);
}

TEST_CASE("a regression is scored in its target's units", "[train]") {
  const TensorData output = TensorData::from<float>({1, 2, 4}, {3, 1});
  const TensorData target = TensorData::from<float>({1, 3, 2}, {3});
  CHECK(score(train::root_mean_squared_error(10), output, target) == Approx(10 * std::sqrt(5.0 / 3)));
  CHECK(score(train::r2_score(), output, target) == Approx(-1.5));
  CHECK_THROWS_WITH(train::mean_absolute_error().total(output, target.rows(0, 2)), says("one shape"));
}

}  // namespace kiln::test
