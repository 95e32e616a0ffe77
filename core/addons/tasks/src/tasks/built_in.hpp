#pragma once

#include "kiln/tasks/task.hpp"

/// Kiln's own tasks, each in the file of its name, and what they share.
namespace kiln::tasks {

Task classification_task();
Task regression_task();
Task multilabel_task();
Task segmentation_task();
Task language_model_task();

/// A score with four decimals.
report::Figure test_figure(const std::string& name, const train::Scores& scores);
/// A dash if `whole` is 0.
std::string percent(std::int64_t part, std::int64_t whole);
/// `model.forward`, which must give [N, outputs].
Tensor<Dynamic, 2> output_rows(const AnyModel& model, const TensorData& batch);

/// Has `prediction` list the `top` classes with the greatest `ranks`, each with its share under the name `key`.
void list_classes(const ModelCard& card, std::int64_t top, const std::vector<double>& ranks,
                  const std::vector<double>& shares, std::string_view key, Prediction& prediction);
/// Has it list its output as it is.
void list_scores(Prediction& prediction);

/// How often one class was the target, the prediction, and both.
struct ClassCounts {
  std::int64_t targets = 0;
  std::int64_t predicted = 0;
  std::int64_t right = 0;
};

/// A table of each class's precision and recall, with the number of its targets under the heading `unit`.
void add_class_table(report::Page& page, const ModelCard& card, const std::vector<ClassCounts>& counts,
                     const std::string& unit);

/// The samples with the greatest `loss`, worst first, so that a review's memory does not grow with the data.
template <class Mistake>
class Worst {
 public:
  explicit Worst(std::size_t most) : most_(most) {}

  void add(Mistake mistake) {
    const auto place = std::ranges::upper_bound(kept_, mistake.loss, std::greater(), &Mistake::loss);
    kept_.insert(place, std::move(mistake));
    if (kept_.size() > most_) kept_.pop_back();
  }
  const std::vector<Mistake>& all() const { return kept_; }

 private:
  std::size_t most_;
  std::vector<Mistake> kept_;
};

/// A sample that a model got wrong, in words.
struct Mistake {
  std::int64_t sample = 0;
  double loss = 0;
  std::string target;
  std::string prediction;
};

/// Shows pictures as tiles, and any other samples in a table.
void add_mistakes(report::Page& page, const std::string& title, const Worst<Mistake>& mistakes, const Split& test);

}  // namespace kiln::tasks
