#include <algorithm>
#include <cmath>

#include "kiln/train/report.hpp"

namespace kiln::train {

void Confusion::add(const TensorData& logits, const TensorData& labels) {
  const Shape& shape = logits.shape();
  detail::require(shape.rank() == 2 && shape[1] > 0 && labels.shape() == shape.before(1) &&
                      (classes_.empty() || std::ssize(classes_) == shape[1]),
                  "Confusion: the logits {} and labels {} must be [N, classes] and [N], with the classes as before",
                  shape, labels.shape());
  classes_.resize(static_cast<std::size_t>(shape[1]));
  const std::vector<std::int64_t> truths = labels.to_vector<std::int64_t>();
  for (std::int64_t i = 0; i < shape[0]; ++i, ++samples_) {
    const std::vector<double> row = logits.row(i).to_vector<double>();
    const std::int64_t truth = truths[i];
    IndexRange{"evaluation", "label", shape[1]}.check(truth);
    const auto top = std::ranges::max_element(row);
    const std::int64_t predicted = top - row.begin();
    double total = 0;
    for (const double logit : row) total += std::exp(logit - *top);
    const double loss = *top + std::log(total) - row[truth];

    total_loss_ += loss;
    ++counts_[{truth, predicted}];
    ++classes_[truth].samples;
    ++classes_[predicted].predicted;
    if (predicted == truth) {
      ++classes_[truth].right;
      continue;
    }
    mistakes_.insert(std::ranges::upper_bound(mistakes_, loss, std::greater(), &Mistake::loss),
                     {samples_, truth, predicted, 1 / total, loss});
    if (mistakes_.size() > most_mistakes) mistakes_.pop_back();
  }
}

double Confusion::accuracy() const {
  std::int64_t right = 0;
  for (const ClassCounts& counts : classes_) right += counts.right;
  return static_cast<double>(right) / static_cast<double>(samples_);
}

std::int64_t Confusion::count(std::int64_t truth, std::int64_t predicted) const {
  const auto found = counts_.find({truth, predicted});
  return found == counts_.end() ? 0 : found->second;
}

}  // namespace kiln::train
