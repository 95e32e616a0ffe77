// The last layer of a model that is trained for the data's targets.

#include "kiln/pretrained/config.hpp"
#include "plan.hpp"

namespace kiln::tasks {
namespace {

/// What config.json calls each output. Other programs get a regression's as they are, so its names say what they mean.
std::vector<std::string> output_names(const ModelCard& card) {
  std::vector<std::string> names = card.classes;
  for (const data::ColumnEncoding& target : card.regression_targets())
    names.push_back(detail::text("({} - {}) / {}", target.name, target.mean, target.deviation));
  return names;
}

void replace_head(Plan& plan) {
  pretrained::StoredModel& start = *plan.start;
  if (start.exported) {
    start.exported =
        detail::in_context(start.files.name(), [&] { return start.exported->as_classifier(plan.card.output_count()); });
  } else if (plan.card.has_config()) {
    start.weights = pretrained::with_new_classifier(start.weights, output_names(plan.card), &plan.new_layers);
    plan.card.config = start.weights.config;
  } else {
    plan.load_options.skip = plan.card.architecture().last_layer;
  }
}

}  // namespace

void fit_head(Plan& plan, const std::optional<std::string>& misfit) {
  if (plan.start && (plan.options.new_head || misfit)) {
    if (!plan.options.new_head) plan.notes.push_back(*misfit);
    replace_head(plan);
  }
  if (!plan.card.has_config()) return;
  Json& config = plan.card.config;
  config = pretrained::with_head(config, models::Head::classifier, output_names(plan.card));
  if (!plan.task->problem_type.empty()) config = detail::with_setting(config, "problem_type", plan.task->problem_type);
}

}  // namespace kiln::tasks
