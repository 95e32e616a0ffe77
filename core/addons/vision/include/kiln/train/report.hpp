#pragma once

#include "kiln/data/vision.hpp"
#include "kiln/train/loop.hpp"

/// What a classifier got right and wrong, and a page that shows it. Link `kiln::vision`.
namespace kiln::train {

/// Takes in a classifier's logits batch by batch. Its memory does not grow with the data.
class Confusion {
 public:
  static constexpr std::size_t most_mistakes = 24;

  struct Mistake {
    std::int64_t sample = 0;
    std::int64_t truth = 0;
    std::int64_t predicted = 0;
    /// The probability that it gave the predicted class.
    double confidence = 0;
    double loss = 0;
  };

  struct ClassCounts {
    std::int64_t samples = 0;
    std::int64_t predicted = 0;
    std::int64_t right = 0;
  };

  /// `logits` [N, classes] and `labels` [N] are those of the next N samples.
  void add(const TensorData& logits, const TensorData& labels);

  std::int64_t samples() const { return samples_; }
  double accuracy() const;
  /// The mean cross-entropy.
  double loss() const { return total_loss_ / static_cast<double>(samples_); }
  std::int64_t count(std::int64_t truth, std::int64_t predicted) const;
  const std::vector<ClassCounts>& classes() const { return classes_; }
  /// Those with the greatest loss, worst first.
  const std::vector<Mistake>& mistakes() const { return mistakes_; }

 private:
  std::int64_t samples_ = 0;
  double total_loss_ = 0;
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> counts_;
  std::vector<ClassCounts> classes_;
  std::vector<Mistake> mistakes_;
};

struct Report {
  std::string title;
  /// Lines about the data and the settings.
  std::vector<std::string> notes;
  TrainResult result;
  std::string validation_name;
  std::vector<std::string> classes;
  /// Of the samples of `test`, in order.
  Confusion confusion;
  data::LabelledSet test;
};

/// One page with no script and nothing to fetch. All names in it stay text.
std::string report_html(const Report& report);

}  // namespace kiln::train
