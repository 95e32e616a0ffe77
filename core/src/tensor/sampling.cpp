#include "kiln/tensor/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln::detail {
namespace {

void draw_with_replacement(std::vector<double> weights, Generator& generator, std::span<std::int64_t> out) {
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  const auto last = std::ranges::lower_bound(weights, weights.back());  // the last category with a nonzero weight
  for (std::int64_t& index : out)
    index = std::upper_bound(weights.begin(), last, generator.uniform() * weights.back()) - weights.begin();
}

/// The exponential race, equivalent to Gumbel top-k: draws Exp(1) / weight for each category and takes the smallest.
void draw_without_replacement(const std::vector<double>& weights, Generator& generator, std::span<std::int64_t> out) {
  std::vector<std::pair<double, std::int64_t>> arrivals;
  for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] > 0) arrivals.emplace_back(-std::log1p(-generator.uniform()) / weights[i], i);
  }
  require(arrivals.size() >= out.size(),
          "multinomial: a row has {} weights above 0, too few for {} draws without replacement", arrivals.size(),
          out.size());
  std::ranges::partial_sort(arrivals, arrivals.begin() + std::ssize(out));
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = arrivals[i].second;
}

}  // namespace

TensorData draw_categories(const TensorData& weights, std::int64_t count, bool replacement) {
  const Shape& shape = weights.shape();
  require(count > 0, "multinomial: num_samples is {}, but must be positive", count);
  const TensorData rows = weights.reshape({shape.before(shape.rank() - 1).numel(), shape.size(-1)});
  TensorData drawn = TensorData::allocate(shape.with(shape.rank() - 1, count), DType::i64);
  Generator generator = next_generator();
  for (std::int64_t i = 0; i < rows.shape()[0]; ++i) {
    std::vector<double> row = rows.row(i).to_vector<double>();
    for (const double weight : row)
      require(weight >= 0 && std::isfinite(weight),
              "multinomial: row {} has the weight {}, but each must be finite and at least 0", i, weight);
    const double largest = row.empty() ? 0 : std::ranges::max(row);
    require(largest > 0, "multinomial: row {} has no weight above 0", i);
    for (double& weight : row) weight /= largest;
    const std::span out = drawn.mutable_values<std::int64_t>().subspan(i * count, count);
    if (replacement)
      draw_with_replacement(std::move(row), generator, out);
    else
      draw_without_replacement(row, generator, out);
  }
  return drawn;
}

void require_probabilities(const TensorData& values) {
  for (const double p : values.to_vector<double>())
    require(p >= 0 && p <= 1, "bernoulli: the probability {} is not from 0 to 1", p);
}

}  // namespace kiln::detail
