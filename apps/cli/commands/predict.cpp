#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/trained_model.hpp"
#include "kiln/io/npy.hpp"

namespace kiln::cli {
namespace {

using detail::text;

/// The likeliest classes with their probabilities, best first.
std::vector<std::pair<std::size_t, double>> top_classes(const std::vector<double>& logits, std::int64_t count) {
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t c) { return logits[c]; });
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - logits[order[0]]);
  std::vector<std::pair<std::size_t, double>> top;
  for (const std::size_t c : std::span(order).first(std::min(order.size(), static_cast<std::size_t>(count)))) {
    top.emplace_back(c, std::exp(logits[c] - logits[order[0]]) / total);
  }
  return top;
}

/// Classes that share a name also get their number.
std::vector<std::string> distinct_names(std::vector<std::string> classes) {
  std::map<std::string, int> uses;
  for (const std::string& name : classes) ++uses[name];
  for (std::size_t i = 0; i < classes.size(); ++i) {
    if (uses.at(classes[i]) > 1) classes[i] += text(" (class {})", i);
  }
  return classes;
}

void print_prediction(const PredictFlags& flags, const std::string& input, const TensorData& logits,
                      const std::vector<std::string>& classes) {
  const std::vector<double> values = logits.to_vector<double>();
  std::string line = input + ":";
  Json entries = Json::array();
  for (const auto& [number, probability] : top_classes(values, flags.top)) {
    line += text("{} {} {:.1f}%", entries.items().empty() ? "" : ",", classes[number], 100 * probability);
    entries.push_back(Json::object({{"class", classes[number]}, {"index", number}, {"probability", probability}}));
  }
  say(flags.compute.json ? Json::object({{"input", input}, {"top", entries}}).dump() : line);
}

/// Prints a regression's output in the units of its target, and returns that.
TensorData print_value(const PredictFlags& flags, const std::string& input, const TensorData& output,
                       const data::ColumnEncoding& target) {
  const double value = target.restored(output.to_vector<double>()[0]);
  say(flags.compute.json ? Json::object({{"input", input}, {"value", value}}).dump()
                         : text("{}: {} {:.7g}", input, target.name, value));
  return TensorData::full({1}, value, DType::f32);
}

}  // namespace

int run_command(const PredictFlags& flags) {
  const Engine& engine = flags.compute.start();
  if (flags.out) {
    require_not_an_input(*flags.out, flags.inputs);
    require_not_an_input(*flags.out, {flags.trained.weights});
  }
  const TrainedModel trained(flags.trained);
  const auto samples = data::open_inputs(flags.inputs, trained.open_options());
  const auto predictor = trained.predictor(engine, *samples);

  const std::vector<std::string> classes = distinct_names(trained.card().classes);
  std::vector<TensorData> rows;
  for (std::int64_t first = 0; first < samples->size(); first += flags.batch_size) {
    std::vector<std::int64_t> indices(static_cast<std::size_t>(std::min(flags.batch_size, samples->size() - first)));
    std::iota(indices.begin(), indices.end(), first);
    const TensorData logits = predictor(samples->get_batch(indices));
    for (const std::int64_t index : indices) {
      TensorData row = logits.row(index - first);
      if (const data::ColumnEncoding* target = trained.card().regression_target())
        row = print_value(flags, samples->name(index), row, *target);
      else
        print_prediction(flags, samples->name(index), row, classes);
      if (flags.out) rows.push_back(row);
    }
  }
  if (flags.out) io::write_npy(*flags.out, TensorData::stack(rows));
  return 0;
}

}  // namespace kiln::cli
