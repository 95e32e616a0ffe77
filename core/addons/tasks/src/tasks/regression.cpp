// One number or several for each sample. The model learns them standardised, and users see them in their own units.

#include <fmt/ranges.h>

#include "built_in.hpp"
#include "kiln/tensor/loss.hpp"

namespace kiln::tasks {
namespace {

using Targets = std::vector<data::ColumnEncoding>;

Targets targets_of(const ModelCard& card) {
  return {card.regression_targets().begin(), card.regression_targets().end()};
}

/// f64 [N, K], from any shape with those elements.
TensorData in_own_units(const TensorData& standardised, const Targets& targets) {
  std::vector<double> values = standardised.to_vector<double>();
  detail::require(values.size() % targets.size() == 0, "the model gives {} for {} targets", standardised.shape(),
                  targets.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = targets[i % targets.size()].restored(values[i]);
  return TensorData::from(values, {std::ssize(values) / std::ssize(targets), std::ssize(targets)});
}

Outcome squared_error(const AnyModel& model, const data::Example& batch) {
  const Tensor<Dynamic, 2> output = output_rows(model, batch.input);
  detail::require(output.numel() == batch.target.shape().numel(), "the model's output is {}, but the targets are {}",
                  output.shape(), batch.target.shape());
  const auto target = Tensor<Dynamic, 2>::from(batch.target.reshape(output.shape()), output.options());
  return {mse_loss(output, target), output.primitive()};
}

/// Hands another accumulator its batches in the targets' own units.
class InOwnUnits final : public detail::AnyAccumulator {
 public:
  InOwnUnits(const train::Metric& metric, Targets targets) : inner_(metric.start()), targets_(std::move(targets)) {}

  void add(const TensorData& output, const TensorData& target) override {
    inner_->add(in_own_units(output, targets_), in_own_units(target, targets_));
  }
  double result() override { return inner_->result(); }

 private:
  std::unique_ptr<AnyAccumulator> inner_;
  Targets targets_;
};

std::vector<train::Metric> error_metrics(const ModelCard& card) {
  const Targets targets = targets_of(card);
  train::Metric rmse = train::root_mean_squared_error();
  rmse.start = [plain = rmse, targets] { return std::make_unique<InOwnUnits>(plain, targets); };
  train::Metric mae = train::mean_absolute_error();
  mae.total = [plain = mae.total, targets](const TensorData& output, const TensorData& target) {
    return plain(in_own_units(output, targets), in_own_units(target, targets));
  };
  return {rmse, mae, train::r2_score()};
}

std::vector<report::Figure> error_figures(const train::Scores& scores) {
  return {{"test rmse", detail::text("{:.5g}", scores.at("rmse"))},
          {"mae", detail::text("{:.5g}", scores.at("mae"))},
          {"r2", detail::text("{:.4f}", scores.at("r2"))}};
}

void interpret_values(const ModelCard& card, std::int64_t, Prediction& prediction) {
  const Targets targets = targets_of(card);
  const TensorData restored = in_own_units(prediction.output, targets);
  const std::vector<double> values = restored.to_vector<double>();
  prediction.output = restored.reshape({std::ssize(targets)}).cast(DType::f32);
  if (values.size() == 1) {
    prediction.text = detail::text("{} {:.7g}", targets[0].name, values[0]);
    prediction.fields.add("value", values[0]);
  } else {
    prediction.text = fmt::format("{:.7g}", fmt::join(values, ", "));
    prediction.fields.add("values", to_json(values));
  }
}

class Errors final : public Review {
 public:
  explicit Errors(const ModelCard& card)
      : targets_(targets_of(card)), plotted_(std::min(targets_.size(), most_plotted)) {}

  void add(const TensorData& output, const TensorData& target) override {
    const TensorData all_got = in_own_units(output, targets_);
    const TensorData all_wanted = in_own_units(target, targets_);
    for (std::int64_t row = 0; row < all_got.shape()[0]; ++row) {
      const std::vector<double> got = all_got.row(row).to_vector<double>();
      const std::vector<double> wanted = all_wanted.row(row).to_vector<double>();
      double loss = 0;
      for (std::size_t k = 0; k < got.size(); ++k) loss += std::pow((got[k] - wanted[k]) / targets_[k].deviation, 2);
      for (std::size_t k = 0; k < plotted_.size(); ++k) {
        plotted_[k].targets.push_back(wanted[k]);
        plotted_[k].predictions.push_back(got[k]);
      }
      mistakes_.add({samples_++, loss, listed(wanted), listed(got)});
    }
  }

  std::string write(report::Page& page, const AnyModel&, const Split& test) const override {
    for (std::size_t k = 0; k < plotted_.size(); ++k)
      page.add_scatter("Predictions of " + targets_[k].name, plotted_[k].targets, plotted_[k].predictions);
    add_mistakes(page, "Greatest errors", mistakes_, test);
    return "";
  }

 private:
  static constexpr std::size_t most_plotted = 6;

  struct Column {
    std::vector<double> targets;
    std::vector<double> predictions;
  };

  std::string listed(std::span<const double> values) const {
    return fmt::format("{:.6g}{}", fmt::join(values.first(plotted_.size()), ", "),
                       values.size() > most_plotted ? ", …" : "");
  }

  Targets targets_;
  std::vector<Column> plotted_;
  std::int64_t samples_ = 0;
  Worst<Mistake> mistakes_{12};
};

}  // namespace

Task regression_task() {
  return {.name = "regression",
          .targets = data::Task::regression,
          .objective = squared_error,
          .metrics = error_metrics,
          .figures = error_figures,
          .interpret = interpret_values,
          .review = [](const ModelCard& card) { return std::make_unique<Errors>(card); },
          .problem_type = "regression"};
}

}  // namespace kiln::tasks
