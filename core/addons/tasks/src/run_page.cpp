#include "run_page.hpp"

#include <numeric>

#include "kiln/base/table.hpp"

namespace kiln::tasks {
namespace {

report::Curve validation_curve(const train::TrainResult& result, const std::string& name, const std::string& score) {
  report::Curve curve{name, {}};
  for (const train::EpochReport& epoch : result.epochs) {
    if (epoch.validation.contains(score)) curve.values.push_back(epoch.validation.at(score));
  }
  return curve;
}

/// The means of up to 60 stretches of steps.
void add_step_losses(report::Page& page, const std::vector<double>& losses) {
  if (losses.size() < 2) return;
  const std::size_t stretch = (losses.size() + 59) / 60;
  report::Curve curve{"train", {}};
  for (std::size_t first = 0; first < losses.size(); first += stretch) {
    const auto part = std::span(losses).subspan(first, std::min(stretch, losses.size() - first));
    curve.values.push_back(std::reduce(part.begin(), part.end()) / static_cast<double>(part.size()));
  }
  page.add_curves(detail::text("Loss in the last {} steps", losses.size()), {curve},
                  stretch == 1 ? "step" : detail::text("stretch of {} steps", stretch));
}

}  // namespace

report::Page run_page(const Plan& plan, const train::TrainOptions& loop, const train::TrainResult& result,
                      const train::Scores& test, const std::vector<double>& step_losses) {
  report::Page page(detail::text("{} on {}", plan.options.init.value_or(plan.card.model), plan.data_name), plan.notes);
  std::vector<report::Figure> figures = plan.task->figures(test);
  figures.insert(figures.end(), {{"steps", detail::grouped_digits(result.steps)},
                                 {"of training", detail::text("{:.1f} s", result.seconds)},
                                 {"best epoch", std::to_string(result.best_epoch)}});
  page.add_figures(figures);

  std::vector<report::Curve> losses{{"train", {}}, validation_curve(result, loop.validation_name, "loss")};
  for (const train::EpochReport& epoch : result.epochs) losses[0].values.push_back(epoch.train_loss);
  if (losses[1].values.size() != losses[0].values.size()) losses.pop_back();
  page.add_curves("Loss", losses);
  if (loop.metrics.empty())
    add_step_losses(page, step_losses);
  else
    page.add_curves(loop.metrics[0].name, {validation_curve(result, loop.validation_name, loop.metrics[0].name)});
  return page;
}

}  // namespace kiln::tasks
