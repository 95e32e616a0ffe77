#pragma once

#include "kiln/data/vision.hpp"
#include "kiln/train/loop.hpp"

/// What a model got right and wrong, and a page that shows it. Link `kiln::vision`.
namespace kiln::train {

/// Takes in a classifier's logits batch by batch. Its memory does not grow with the data.
class Confusion {
 public:
  /// How many of the worst mistakes are kept.
  static constexpr std::size_t most_mistakes = 24;

  /// A sample that got the wrong class.
  struct Mistake {
    std::int64_t sample = 0;     ///< Its index.
    std::int64_t truth = 0;      ///< Its class.
    std::int64_t predicted = 0;  ///< The class that it got.
    double confidence = 0;       ///< The probability that it gave the predicted class.
    double loss = 0;             ///< Its cross-entropy.
  };

  /// The counts of one class.
  struct ClassCounts {
    std::int64_t samples = 0;    ///< Those that have this class.
    std::int64_t predicted = 0;  ///< Those that got it.
    std::int64_t right = 0;      ///< Those that have it and got it.
  };

  /// `logits` [N, classes] and `labels` [N] are those of the next N samples.
  void add(const TensorData& logits, const TensorData& labels);

  /// How many were added.
  std::int64_t samples() const { return samples_; }
  /// The share of them that is right.
  double accuracy() const;
  /// The mean cross-entropy.
  double loss() const { return total_loss_ / static_cast<double>(samples_); }
  /// One cell of the confusion matrix.
  std::int64_t count(std::int64_t truth, std::int64_t predicted) const;
  /// The counts of each class.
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

/// Takes in a regression's outputs batch by batch, and keeps them in the target's own units.
class Predictions {
 public:
  /// `target` is how the targets were standardised. By default they were not.
  explicit Predictions(data::ColumnEncoding target = {}) : target_(std::move(target)) {}

  /// `outputs` and `targets` are [N] or [N, 1], and are those of the next N samples.
  void add(const TensorData& outputs, const TensorData& targets);

  /// What each sample should have got.
  const std::vector<double>& targets() const { return targets_; }
  /// What it got.
  const std::vector<double>& outputs() const { return outputs_; }
  /// "rmse", "mae" and "r2" in those units, and "loss", the mean squared error of the standardised targets.
  Scores scores() const;

 private:
  data::ColumnEncoding target_;
  std::vector<double> targets_;
  std::vector<double> outputs_;
};

/// What the page of a classifier shows.
struct Report {
  std::string title;                    ///< Its heading.
  std::vector<std::string> notes;       ///< Lines about the data and the settings.
  TrainResult result;                   ///< For the curves.
  std::string validation_name;          ///< What the curves call the validation data.
  std::vector<std::string> classes;     ///< The name of each.
  Confusion confusion;                  ///< Of the samples of `test`, in order.
  data::LabelledSet test;               ///< For the worst mistakes.
  bool shows_pictures = true;           ///< Otherwise the mistakes are listed by name, as suits the rows of a table.
  std::vector<std::string> texts = {};  ///< For a text classifier, the test texts, in the place of `test`.
};

/// One page with no script and nothing to fetch. All names in it stay text.
std::string report_html(const Report& report);

/// What the page of a regression shows.
struct RegressionReport {
  std::string title;               ///< Its heading.
  std::vector<std::string> notes;  ///< Lines about the data and the settings.
  TrainResult result;              ///< For the curves.
  std::string validation_name;     ///< What the curves call the validation data.
  Predictions predictions;         ///< Of the samples of `test`, in order.
  data::LabelledSet test;          ///< For the greatest errors.
};

/// Such a page, with the predictions plotted against the targets.
std::string regression_report_html(const RegressionReport& report);

/// What the page of a language model shows.
struct LanguageModelReport {
  /// A piece of the test text, and how the model went on from it.
  struct Sample {
    std::string prompt;        ///< What it was given.
    std::string continuation;  ///< What it wrote.
  };

  std::string title;                ///< Its heading.
  std::vector<std::string> notes;   ///< Lines about the data and the settings.
  TrainResult result;               ///< For the curves.
  std::string validation_name;      ///< What the curves call the validation data.
  double test_loss = 0;             ///< In nats for each token.
  std::vector<double> step_losses;  ///< Those of the last steps, for a finer curve than the epochs give.
  std::vector<Sample> samples;      ///< What the model writes.
};

/// Such a page, with the loss curves and the samples.
std::string language_model_report_html(const LanguageModelReport& report);

}  // namespace kiln::train
