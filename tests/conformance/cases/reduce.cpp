#include <algorithm>
#include <cmath>
#include <numeric>

#include "checks.hpp"

namespace kiln::conformance {
namespace {

using Numbers = std::vector<double>;

/// `fold` of the elements that go into each result, with the reduced axes kept.
Grid folded(const Grid& x, const Dims& dims, const std::function<double(const Numbers&)>& fold) {
  Dims kept = dims.empty() ? Dims::filled(x.shape().rank(), 1) : x.shape().dims();
  for (const std::int64_t dim : dims) kept[x.shape().axis(dim)] = 1;
  const Grid numbering = Grid::of(kept, [&](const Dims& at) { return static_cast<double>(Grid(kept).offset(at)); });
  std::map<double, Numbers> groups;
  for_each_place(x.shape(), [&](const Dims& at) { groups[numbering.broadcast(at)].push_back(x[at]); });
  return Grid::of(kept, [&](const Dims& at) { return fold(groups[numbering[at]]); });
}

double total_of(const Numbers& values) { return std::accumulate(values.begin(), values.end(), 0.0); }
double mean_of(const Numbers& values) { return total_of(values) / static_cast<double>(values.size()); }

double squared_deviations(const Numbers& values) {
  return std::accumulate(values.begin(), values.end(), 0.0,
                         [mean = mean_of(values)](double sum, double v) { return sum + (v - mean) * (v - mean); });
}

double log_sum_exp(const Numbers& values) {
  return std::log(
      std::accumulate(values.begin(), values.end(), 0.0, [](double sum, double v) { return sum + std::exp(v); }));
}

}  // namespace

TEST_CASE("reductions match plain loops over any axes", "[reduce]") {
  const Grid x = Dice().normal({3, 2, 19});
  for (const Dims& dims : {Dims{}, Dims{0}, Dims{1}, Dims{-1}, Dims{2, 0}}) {
    check_op(op::Reduce{ReduceKind::sum, dims, true}, {x}, {folded(x, dims, total_of)});
    check_op(op::Reduce{ReduceKind::mean, dims, true}, {x}, {folded(x, dims, mean_of)});
    check_op(op::Reduce{ReduceKind::max, dims, true}, {x},
             {folded(x, dims, [](const Numbers& v) { return std::ranges::max(v); })});
    check_op(op::Reduce{ReduceKind::min, dims, true}, {x},
             {folded(x, dims, [](const Numbers& v) { return std::ranges::min(v); })});
    check_op(op::LogSumExp{dims, true}, {x}, {folded(x, dims, log_sum_exp)});
    check_op(
        op::Variance{dims, true}, {x},
        {folded(x, dims, [](const Numbers& v) { return squared_deviations(v) / static_cast<double>(v.size() - 1); })});
  }
  check_op(op::Reduce{ReduceKind::sum, {1}}, {x}, {TensorData(folded(x, {1}, total_of)).reshape({3, 19})});
  const Grid points = Dice().normal({19, 3});
  check_op(op::Reduce{ReduceKind::mean, {1}, true}, {points}, {folded(points, {1}, mean_of)});
  check_op(op::Reduce{ReduceKind::max, {1}, true}, {points},
           {folded(points, {1}, [](const Numbers& v) { return std::ranges::max(v); })});
  check_refusal(op::Reduce{ReduceKind::sum, {0, -3}}, {x}, {"sum", "twice"});
  check_refusal(op::Reduce{ReduceKind::mean, {3}}, {x}, {"mean", "dim 3", "[3, 2, 19]"});
}

TEST_CASE("reductions are right on empty, rank-0, tied and extreme inputs", "[reduce]") {
  const Grid empty(Shape{2, 0});
  check_op(op::Reduce{ReduceKind::sum, {1}}, {empty}, {reals({0, 0})});
  check_values(op::Reduce{ReduceKind::mean}, {empty}, {reals({nan}, {})});
  check_values(op::LogSumExp{{1}}, {empty}, {reals({-inf, -inf})});
  check_refusal(op::Reduce{ReduceKind::max, {1}}, {empty}, {"max", "no element"});
  check_op(op::Reduce{ReduceKind::max}, {reals({4}, {})}, {reals({4}, {})});
  check_values(op::Reduce{ReduceKind::min}, {reals({1, nan, -1})}, {reals({nan}, {})});
  check_slope(op::Reduce{ReduceKind::max}, {reals({3, 1, 3})}, reals({0.5, 0, 0.5}));
  check_values(op::LogSumExp{{1}}, {reals({1000, 1000, -inf, -inf, inf, 0}, {3, 2})},
               {reals({1000 + std::log(2), -inf, inf})});
  check_values(op::Reduce{ReduceKind::sum}, {integers({200, 200}).cast(DType::u8)}, {integers({400}, {})});
  check_values(op::Variance{}, {reals({1e6, 1e6 + 1, 1e6 + 2})}, {reals({1}, {})});
  check_close(subject::run(op::Reduce{ReduceKind::mean}, {TensorData::full({1 << 20}, 0.1, DType::f32)})[0],
              TensorData::scalar(0.1F), 1e-6);
}

TEST_CASE("argmax and sort take the first of equals, and NaN as the greatest", "[reduce]") {
  const TensorData x = reals({2, 5, 5, 1, nan, 1}, {2, 3});
  check_values(op::ArgReduce{ArgKind::argmax, 1}, {x}, {integers({1, 1})});
  check_values(op::ArgReduce{ArgKind::argmin, 0, true}, {x}, {integers({1, 1, 1}, {1, 3})});
  check_values(op::Sort{}, {x}, {reals({2, 5, 5, 1, 1, nan}, {2, 3}), integers({0, 1, 2, 0, 2, 1}, {2, 3})});
  check_values(op::Sort{1, true}, {x}, {reals({5, 5, 2, nan, 1, 1}, {2, 3}), integers({1, 2, 0, 1, 0, 2}, {2, 3})});
  check_gradients(op::Sort{0}, {Dice().normal({5, 3})});
}

TEST_CASE("cumsum adds along one axis", "[reduce]") {
  check_op(op::Cumsum{0}, {reals({1, 2, 3, 4}, {2, 2})}, {reals({1, 2, 4, 6}, {2, 2})});
  check_values(op::Cumsum{-1}, {integers({1, 0, 1}).cast(DType::boolean)}, {integers({1, 1, 2})});
}

TEST_CASE("softmax matches its formula, also far from 0", "[reduce]") {
  const Grid x = Dice().normal({3, 11, 2});
  for (const std::int64_t dim : {0, 1, -1}) {
    const Grid total = folded(x, {dim}, log_sum_exp);
    check_op(op::Softmax{SoftmaxKind::softmax, dim}, {x},
             {Grid::of(x.shape(), [&](const Dims& at) { return std::exp(x[at] - total.broadcast(at)); })});
    check_op(op::Softmax{SoftmaxKind::log_softmax, dim}, {x},
             {Grid::of(x.shape(), [&](const Dims& at) { return x[at] - total.broadcast(at); })});
  }
  check_values(op::Softmax{}, {reals({0, -inf, 1000, -1000, -1000, -inf}, {2, 3})},
               {reals({0, 0, 1, 0.5, 0.5, 0}, {2, 3})});
  check_values(op::Softmax{SoftmaxKind::log_softmax}, {reals({200, -200})}, {reals({0, -400})});
  check_op(op::Softmax{}, {Grid({0, 3})}, {Grid({0, 3})});
}

TEST_CASE("norms give each group mean 0 and variance 1, then scale and shift", "[norm]") {
  Dice dice;
  const auto check_norm = [&](const op::Norm& norm, const Shape& shape, const Shape& view, const Dims& dims,
                              const Shape& weight, const Shape& aligned) {
    const TensorData x = dice.uniform(shape, 9, 13);
    const Grid seen = x.reshape(view);
    const Grid mean = folded(seen, dims, mean_of);
    const Grid variance =
        folded(seen, dims, [](const Numbers& v) { return squared_deviations(v) / static_cast<double>(v.size()); });
    const Grid standard = TensorData(Grid::of(view, [&](const Dims& at) {
                            return (seen[at] - mean.broadcast(at)) / std::sqrt(variance.broadcast(at) + norm.eps);
                          })).reshape(shape);
    const Arrays inputs{x, dice.normal(weight), dice.normal(weight)};
    const Grid scale = inputs[1].reshape(aligned);
    const Grid shift = inputs[2].reshape(aligned);
    check_op(
        norm, inputs,
        {Grid::of(shape, [&](const Dims& at) { return standard[at] * scale.broadcast(at) + shift.broadcast(at); })});
    const TensorData found_mean = subject::run(norm, inputs)[1];
    check_close(found_mean, TensorData(mean).reshape(found_mean.shape()));
  };
  check_norm({}, {5, 3}, {5, 3}, {0}, {3}, {3});
  check_norm({}, {2, 1, 5}, {2, 1, 5}, {0, 2}, {1}, {1, 1});
  check_norm({.eps = 0.1}, {2, 19, 3, 4}, {2, 19, 12}, {0, 2}, {19}, {19, 1, 1});
  check_norm({}, {1, 8, 2, 3, 2}, {1, 8, 12}, {0, 2}, {8}, {8, 1, 1, 1});
  check_norm({NormKind::group_norm, 1e-5, 2}, {3, 4, 2, 3}, {3, 2, 12}, {2}, {4}, {4, 1, 1});
  check_norm({NormKind::group_norm, 1e-5, 9}, {2, 9, 5}, {2, 9, 5}, {2}, {9}, {9, 1});
  check_norm({NormKind::layer_norm}, {2, 3, 5}, {2, 15}, {1}, {3, 5}, {3, 5});
  check_norm({NormKind::layer_norm}, {2, 3, 17}, {6, 17}, {1}, {17}, {17});
  const TensorData pair = reals({1, 2});
  check_values(op::Norm{}, {Grid({0, 2, 3}), pair, pair}, {Grid({0, 2, 3})});
  check_refusal(op::Norm{}, {Grid({1, 2}), pair, pair}, {"batch_norm", "1 value per channel"});
  check_refusal(op::Norm{NormKind::group_norm, 1e-5, 3}, {Grid({1, 2}), pair, pair}, {"groups=3"});
}

TEST_CASE("batch norm keeps and uses running statistics", "[norm]") {
  check_op(op::BatchNormInference{1},
           {reals({1, 2, 3, 4}, {1, 2, 2}), reals({2, 3}), reals({0, 1}), reals({1, 2}), reals({3, 8})},
           {reals({0, 1, 2, 3}, {1, 2, 2})});
  check_values(op::RunningStatistics{0.25, 1, 4}, {reals({4}), reals({8}), reals({8}), reals({0.5})},
               {reals({5}), reals({7})});
}

}  // namespace kiln::conformance
