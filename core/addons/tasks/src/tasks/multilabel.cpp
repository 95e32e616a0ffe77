// Any number of classes for each sample. A class is predicted where its logit is above 0.

#include <cmath>

#include "built_in.hpp"
#include "kiln/tensor/loss.hpp"

namespace kiln::tasks {
namespace {

Outcome label_loss(const AnyModel& model, const data::Example& batch) {
  const Tensor<Dynamic, 2> logits = output_rows(model, batch.input);
  const auto marks = Tensor<Dynamic, 2>::from(batch.target, logits.options());
  return {binary_cross_entropy_with_logits(logits, marks), logits.primitive()};
}

void interpret_labels(const ModelCard& card, std::int64_t top, Prediction& prediction) {
  const std::vector<double> output = prediction.output.to_vector<double>();
  std::vector<double> probabilities = output;
  if (card.outputs != pretrained::Outputs::probabilities) {
    for (double& value : probabilities) value = 1 / (1 + std::exp(-value));
  }
  list_classes(card, top, output, probabilities, "probability", prediction);
  Json labels = Json::array();
  for (std::size_t c = 0; c < output.size(); ++c) {
    if (probabilities[c] > 0.5) labels.push_back(card.classes[c]);
  }
  prediction.fields.add("labels", labels);
}

class LabelCounts final : public Review {
 public:
  explicit LabelCounts(const ModelCard& card) : names_(card.classes), classes_(names_.size()) {}

  void add(const TensorData& output, const TensorData& target) override {
    for (std::int64_t row = 0; row < output.shape()[0]; ++row) {
      const std::vector<double> logits = output.row(row).to_vector<double>();
      const std::vector<double> marks = target.row(row).to_vector<double>();
      Mistake mistake{.sample = samples_++, .target = "", .prediction = ""};
      for (std::size_t c = 0; c < classes_.size(); ++c) {
        const bool is_target = marks.at(c) != 0;
        const bool is_predicted = logits.at(c) > 0;
        if (is_target) count(c, classes_[c].targets, mistake.target);
        if (is_predicted) count(c, classes_[c].predicted, mistake.prediction);
        if (is_target && is_predicted) ++classes_[c].right;
        if (is_target != is_predicted) mistake.loss += std::abs(logits[c]);
      }
      if (mistake.target == mistake.prediction) continue;
      if (mistake.target.empty()) mistake.target = "no class";
      if (mistake.prediction.empty()) mistake.prediction = "no class";
      mistakes_.add(std::move(mistake));
    }
  }

  std::string write(report::Page& page, const AnyModel& model, const Split& test) const override {
    add_class_table(page, model.card(), classes_, "Samples");
    add_mistakes(page, "Worst mistakes", mistakes_, test);
    return "";
  }

 private:
  void count(std::size_t c, std::int64_t& counter, std::string& tags) const {
    ++counter;
    tags += (tags.empty() ? "" : " | ") + names_[c];
  }

  std::vector<std::string> names_;
  std::vector<ClassCounts> classes_;
  std::int64_t samples_ = 0;
  Worst<Mistake> mistakes_{24};
};

}  // namespace

Task multilabel_task() {
  return {.name = "multilabel",
          .targets = data::Task::multilabel,
          .objective = label_loss,
          // With one logit for each label, it counts all labels together, as scikit-learn's "micro".
          .metrics = [](const ModelCard&) { return std::vector{train::f1_score()}; },
          .figures =
              [](const train::Scores& scores) {
                return std::vector{test_figure("f1", scores), test_figure("loss", scores)};
              },
          .interpret = interpret_labels,
          .review = [](const ModelCard& card) { return std::make_unique<LabelCounts>(card); },
          .more_metrics = {train::roc_auc()},
          .problem_type = "multi_label_classification"};
}

}  // namespace kiln::tasks
