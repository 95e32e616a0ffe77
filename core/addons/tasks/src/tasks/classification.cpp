// One of several classes for each sample.

#include <cmath>
#include <numeric>

#include "built_in.hpp"
#include "kiln/base/log_sum_exp.hpp"
#include "kiln/tensor/loss.hpp"

namespace kiln::tasks {
namespace {

Outcome class_loss(const AnyModel& model, const data::Example& batch) {
  const Tensor<Dynamic, 2> logits = output_rows(model, batch.input);
  const auto labels = Tensor<Dynamic, 1, Int>::from(batch.target, {DType::i64, logits.device()});
  return {cross_entropy(logits, labels), logits.primitive()};
}

void interpret_classes(const ModelCard& card, std::int64_t top, Prediction& prediction) {
  // The softmax of one number is always 1.
  if (card.outputs == pretrained::Outputs::scores || card.classes.size() == 1) return list_scores(prediction);
  std::vector<double> output = prediction.output.to_vector<double>();
  if (card.outputs == pretrained::Outputs::probabilities) {
    // A single sigmoid is the probability of the second of two classes.
    if (output.size() == 1) output.insert(output.begin(), 1 - output[0]);
    return list_classes(card, top, output, output, "probability", prediction);
  }
  std::vector<double> probabilities = output;
  const double log_total = detail::log_sum_exp(output);
  for (double& value : probabilities) value = std::exp(value - log_total);
  list_classes(card, top, output, probabilities, "probability", prediction);
}

class Confusion final : public Review {
 public:
  explicit Confusion(const ModelCard& card) : names_(card.classes), classes_(names_.size()) {}

  void add(const TensorData& output, const TensorData& target) override {
    for (std::int64_t row = 0; const std::int64_t truth : target.to_vector<std::int64_t>()) {
      const std::vector<double> logits = output.row(row++).to_vector<double>();
      const std::int64_t predicted = std::ranges::max_element(logits) - logits.begin();
      const std::int64_t sample = samples_++;
      ++counts_[{truth, predicted}];
      ++classes_.at(truth).targets;
      ++classes_.at(predicted).predicted;
      if (predicted == truth) {
        ++classes_[truth].right;
        continue;
      }
      const double log_total = detail::log_sum_exp(logits);
      const double confidence = std::exp(logits[predicted] - log_total);
      mistakes_.add({sample, log_total - logits[truth], names_[truth],
                     detail::text("{} ({:.0f}%)", names_[predicted], 100 * confidence)});
    }
  }

  std::string write(report::Page& page, const AnyModel& model, const Split& test) const override {
    add_matrix(page);
    add_class_table(page, model.card(), classes_, "Samples");
    add_mistakes(page, "Worst mistakes", mistakes_, test);
    return "";
  }

 private:
  void add_matrix(report::Page& page) const {
    constexpr std::size_t most_that_fit = 30;
    std::vector<std::int64_t> shown(classes_.size());
    std::iota(shown.begin(), shown.end(), 0);
    std::ranges::stable_sort(shown, std::greater(),
                             [&](std::int64_t c) { return classes_[c].targets - classes_[c].right; });
    shown.resize(std::min(shown.size(), most_that_fit));
    std::ranges::sort(shown);

    std::vector<std::string> names;
    std::vector<std::int64_t> samples;
    std::vector<std::vector<std::int64_t>> cells;
    for (const std::int64_t truth : shown) {
      names.push_back(names_[truth]);
      samples.push_back(classes_[truth].targets);
      std::vector<std::int64_t>& row = cells.emplace_back();
      for (const std::int64_t predicted : shown)
        row.push_back(counts_.contains({truth, predicted}) ? counts_.at({truth, predicted}) : 0);
    }
    std::string remark = "True classes down, predicted ones across";
    if (shown.size() < classes_.size()) remark += detail::text("; the {} classes with the most mistakes", shown.size());
    page.add_matrix(remark, names, cells, samples);
  }

  std::vector<std::string> names_;
  std::vector<ClassCounts> classes_;
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> counts_;
  std::int64_t samples_ = 0;
  Worst<Mistake> mistakes_{24};
};

}  // namespace

Task classification_task() {
  return {.name = "classification",
          .targets = data::Task::classification,
          .objective = class_loss,
          .metrics = [](const ModelCard&) { return std::vector{train::accuracy()}; },
          .figures =
              [](const train::Scores& scores) {
                return std::vector{test_figure("accuracy", scores), test_figure("loss", scores)};
              },
          .interpret = interpret_classes,
          .review = [](const ModelCard& card) { return std::make_unique<Confusion>(card); },
          .more_metrics = {train::f1_score(), train::roc_auc()}};
}

}  // namespace kiln::tasks
