#include "kiln/train/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln::train {
namespace {

using detail::require;

/// A classifier's output and target as rows of logits with a class each. Rows with a negative class are left out.
struct ClassRows {
  ClassRows(std::string_view metric, const TensorData& output, const TensorData& target, bool takes_one_logit) {
    const Shape& shape = output.shape();
    const bool has_class_axis = shape.rank() >= 2 && target.shape() == shape.before(1) + shape.from(2);
    require(has_class_axis || (takes_one_logit && shape == target.shape()),
            "{}: the output {} and the target {} must be [N, C, ...] and [N, ...]", metric, shape, target.shape());
    const std::int64_t given = has_class_axis ? shape[1] : 1;
    const std::int64_t plane = has_class_axis ? shape.from(2).numel() : 1;
    const bool is_one_logit = takes_one_logit && given == 1;
    classes = is_one_logit ? 2 : given;
    const std::vector<double> values = output.to_vector<double>();
    const std::vector<std::int64_t> all_labels = target.to_vector<std::int64_t>();
    for (std::int64_t i = 0; i < std::ssize(all_labels); ++i) {
      if (all_labels[i] < 0) continue;
      require(all_labels[i] < classes || !takes_one_logit,
              "{}: the target has the class {}, but the output has {} classes", metric, all_labels[i], classes);
      labels.push_back(all_labels[i]);
      if (is_one_logit) logits.push_back(0);
      for (std::int64_t c = 0; c < given; ++c) logits.push_back(values[(i / plane * given + c) * plane + i % plane]);
    }
  }

  std::span<const double> row(std::size_t i) const { return std::span(logits).subspan(i * classes, classes); }
  std::int64_t predicted(std::size_t i) const { return std::ranges::max_element(row(i)) - row(i).begin(); }

  std::int64_t classes = 0;
  std::vector<double> logits;
  std::vector<std::int64_t> labels;
};

double plane_of(const TensorData& target) { return static_cast<double>(target.shape().from(1).numel()); }

/// How often each class is the target or the prediction, and how often both.
class Overlaps {
 public:
  struct Counts {
    double mentions = 0;
    double right = 0;
  };

  void add(const ClassRows& rows) {
    counts_.resize(std::max<std::size_t>(counts_.size(), rows.classes));
    for (std::size_t i = 0; i < rows.labels.size(); ++i) {
      const std::int64_t predicted = rows.predicted(i);
      require(rows.labels[i] < rows.classes, "the target has the class {}, but the output has {} classes",
              rows.labels[i], rows.classes);
      ++counts_[rows.labels[i]].mentions;
      ++counts_[predicted].mentions;
      counts_[predicted].right += predicted == rows.labels[i] ? 1 : 0;
    }
  }

  std::size_t classes() const { return counts_.size(); }

  /// The mean of `score` over the classes from `first` on that were mentioned.
  double mean(std::size_t first, double (*score)(const Counts&)) const {
    double total = 0;
    double classes = 0;
    for (const Counts& counts : std::span(counts_).subspan(first)) {
      if (counts.mentions == 0) continue;
      total += score(counts);
      ++classes;
    }
    return total / std::max(classes, 1.0);
  }

 private:
  std::vector<Counts> counts_;
};

struct F1 {
  void add(const TensorData& output, const TensorData& target) { overlaps.add({"f1", output, target, true}); }
  double result() const {
    return overlaps.mean(overlaps.classes() == 2 ? 1 : 0,
                         [](const Overlaps::Counts& counts) { return 2 * counts.right / counts.mentions; });
  }

  Overlaps overlaps;
};

struct MeanIou {
  void add(const TensorData& output, const TensorData& target) { overlaps.add({"iou", output, target, false}); }
  double result() const {
    return overlaps.mean(
        0, [](const Overlaps::Counts& counts) { return counts.right / (counts.mentions - counts.right); });
  }

  Overlaps overlaps;
};

class RocAuc {
 public:
  void add(const TensorData& output, const TensorData& target) {
    const ClassRows rows("auc", output, target, true);
    scores_.resize(rows.classes == 2 ? 1 : rows.classes);
    for (std::size_t i = 0; i < rows.labels.size(); ++i) {
      const std::span<const double> logits = rows.row(i);
      if (rows.classes == 2) {  // the log-odds keep their order where probabilities round to 1
        scores_[0].emplace_back(logits[1] - logits[0], rows.labels[i] == 1);
        continue;
      }
      const double top = std::ranges::max(logits);
      double total = 0;
      for (const double logit : logits) total += std::exp(logit - top);
      for (std::int64_t c = 0; c < rows.classes; ++c)
        scores_[c].emplace_back(logits[c] - top - std::log(total), rows.labels[i] == c);
    }
  }

  double result() {
    double total = 0;
    double classes = 0;
    for (Scored& scored : scores_) {
      if (std::ranges::any_of(scored, [](const auto& entry) { return std::isnan(entry.first); })) return NAN;
      const double area = area_of(scored);
      total += std::isnan(area) ? 0 : area;
      classes += std::isnan(area) ? 0 : 1;
    }
    return classes > 0 ? total / classes : NAN;
  }

 private:
  /// Each sample's score for one class, and whether it is of that class.
  using Scored = std::vector<std::pair<double, bool>>;

  /// The chance that a positive scores above a negative, with a tie counting half.
  static double area_of(Scored& scored) {
    std::ranges::sort(scored);
    double negatives = 0;
    double wins = 0;
    for (auto first = scored.begin(); first != scored.end();) {
      const auto last =
          std::find_if(first, scored.end(), [&](const auto& entry) { return entry.first != first->first; });
      const auto tied_positives =
          static_cast<double>(std::count_if(first, last, [](const auto& entry) { return entry.second; }));
      const double tied_negatives = static_cast<double>(last - first) - tied_positives;
      wins += tied_positives * (negatives + tied_negatives / 2);
      negatives += tied_negatives;
      first = last;
    }
    const double pairs = negatives * (static_cast<double>(scored.size()) - negatives);
    return pairs > 0 ? wins / pairs : NAN;
  }

  std::vector<Scored> scores_;
};

/// The output less the target, element by element.
std::vector<double> errors_of(std::string_view metric, const TensorData& output, const TensorData& target) {
  const Shape& shape = output.shape();
  require(shape.rank() > 0 &&
              (shape == target.shape() || shape == target.shape() + Shape{1} || shape + Shape{1} == target.shape()),
          "{}: the output {} and the target {} must have one shape", metric, shape, target.shape());
  std::vector<double> errors = output.to_vector<double>();
  std::ranges::transform(errors, target.to_vector<double>(), errors.begin(), std::minus());
  return errors;
}

struct RootMeanSquare {
  void add(const TensorData& output, const TensorData& target) {
    const std::vector<double> errors = errors_of("rmse", output, target);
    squares = std::inner_product(errors.begin(), errors.end(), errors.begin(), squares);
    count += static_cast<double>(errors.size());
  }
  double result() const { return scale * std::sqrt(squares / count); }

  double scale = 1;
  double squares = 0;
  double count = 0;
};

class R2 {
 public:
  void add(const TensorData& output, const TensorData& target) {
    const std::vector<double> errors = errors_of("r2", output, target);
    const std::vector<double> values = target.to_vector<double>();
    const auto width = static_cast<std::size_t>(plane_of(target));
    require(columns_.empty() || columns_.size() == width, "r2: the target {} has other columns than before",
            target.shape());
    columns_.resize(width);
    for (std::size_t i = 0; i < values.size(); ++i) {
      // Welford's update, which stays exact for values far from 0.
      Column& column = columns_[i % width];
      const double deviation = values[i] - column.mean;
      column.mean += deviation / ++column.count;
      column.spread += deviation * (values[i] - column.mean);
      column.error += errors[i] * errors[i];
    }
  }

  /// As in scikit-learn, a constant column scores 1 if it is met exactly, else 0.
  double result() const {
    double total = 0;
    for (const Column& column : columns_)
      total += column.spread > 0 ? 1 - column.error / column.spread : column.error == 0 ? 1 : 0;
    return total / static_cast<double>(columns_.size());
  }

 private:
  struct Column {
    double count = 0;
    double mean = 0;
    double spread = 0;
    double error = 0;
  };

  std::vector<Column> columns_;
};

}  // namespace

Metric accuracy() {
  const auto right = [](const TensorData& output, const TensorData& target) {
    const ClassRows rows("accuracy", output, target, false);
    double count = 0;
    for (std::size_t i = 0; i < rows.labels.size(); ++i) count += rows.predicted(i) == rows.labels[i] ? 1 : 0;
    return count / plane_of(target);
  };
  const auto labelled = [](const TensorData& target) {
    const auto count =
        std::ranges::count_if(target.to_vector<std::int64_t>(), [](std::int64_t label) { return label >= 0; });
    return static_cast<double>(count) / plane_of(target);
  };
  return {.name = "accuracy", .total = right, .count = labelled};
}

Metric f1_score() { return metric("f1", Better::higher, F1()); }
Metric mean_iou() { return metric("iou", Better::higher, MeanIou()); }
Metric roc_auc() { return metric("auc", Better::higher, RocAuc()); }

Metric mean_absolute_error(double scale) {
  const auto total = [scale](const TensorData& output, const TensorData& target) {
    double sum = 0;
    for (const double error : errors_of("mae", output, target)) sum += std::abs(error);
    return scale * sum / plane_of(target);
  };
  return {.name = "mae", .total = total, .better = Better::lower};
}

Metric root_mean_squared_error(double scale) { return metric("rmse", Better::lower, RootMeanSquare{.scale = scale}); }
Metric r2_score() { return metric("r2", Better::higher, R2()); }

}  // namespace kiln::train
