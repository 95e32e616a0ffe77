#include "cli/results.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kiln/io/npy.hpp"

namespace kiln::cli {
namespace {

using Meaning = Results::Meaning;

Meaning meaning_of(const StoredModel& stored, std::size_t classes) {
  const onnx::Ending ending = stored.onnx_file ? stored.onnx_file->graph.ending() : onnx::Ending::logits;
  const Json* problem = stored.has_config() ? stored.weights.config.find("problem_type") : nullptr;
  const auto is_for = [&](const char* name) { return problem != nullptr && *problem == Json(name); };
  if (ending == onnx::Ending::sigmoid) return Meaning::probabilities;
  if (is_for("multi_label_classification")) return Meaning::independent_logits;
  // The softmax of one number is always 1.
  if (ending == onnx::Ending::other || classes == 1 || is_for("regression")) return Meaning::scores;
  return Meaning::logits;
}

std::vector<double> probabilities_of(std::vector<double> output, Meaning meaning) {
  if (meaning == Meaning::probabilities) return output;
  if (meaning == Meaning::independent_logits) {
    for (double& value : output) value = 1 / (1 + std::exp(-value));
    return output;
  }
  const double greatest = std::ranges::max(output);
  for (double& value : output) value = std::exp(value - greatest);
  const double total = std::reduce(output.begin(), output.end());
  for (double& value : output) value /= total;
  return output;
}

/// Classes that share a name also get their number.
std::vector<std::string> distinct_names(std::vector<std::string> classes) {
  std::map<std::string, int> uses;
  for (const std::string& name : classes) ++uses[name];
  for (std::size_t i = 0; i < classes.size(); ++i) {
    if (uses.at(classes[i]) > 1) classes[i] += detail::text(" (class {})", i);
  }
  return classes;
}

}  // namespace

Results::Results(const PredictFlags& flags, const ModelCard& card, const StoredModel& stored)
    : flags_(flags), classes_(distinct_names(card.classes)), meaning_(meaning_of(stored, classes_.size())) {
  if (const data::ColumnEncoding* target = card.regression_target()) target_ = *target;
}

void Results::add(const std::string& input, TensorData output) {
  if (target_) {
    output = print_value(input, output);
  } else if (!classes_.empty()) {
    std::vector<double> values = output.to_vector<double>();
    // A single sigmoid is the probability of the second of two classes.
    if (meaning_ == Meaning::probabilities && values.size() == 1) values.insert(values.begin(), 1 - values[0]);
    if (meaning_ == Meaning::scores)
      print_scores(input, values);
    else
      print_classes(input, values);
  }
  if (flags_.out) rows_.push_back(std::move(output));
}

void Results::finish() const {
  const bool has_printed = !classes_.empty() || target_;
  // This comes last, so that a fault in the model or the input is reported first.
  if (!has_printed && !flags_.out)
    throw UsageError(flags_.trained.weights + " has no classes to print, so its output needs --out");
  if (!flags_.out) return;
  const TensorData all = TensorData::stack(rows_);
  io::write_npy(*flags_.out, all);
  if (has_printed) return;
  say(flags_.compute.json ? Json::object({{"out", *flags_.out}, {"shape", to_json(all.shape())}}).dump()
                          : detail::text("wrote {}, which is {}", *flags_.out, all.shape()));
}

void Results::print_classes(const std::string& input, const std::vector<double>& output) const {
  detail::require(output.size() == classes_.size(), "the model gives {} numbers for {} classes", output.size(),
                  classes_.size());
  const std::vector<double> probabilities = probabilities_of(output, meaning_);
  std::vector<std::size_t> order(output.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t c) { return output[c]; });
  order.resize(std::min(order.size(), static_cast<std::size_t>(flags_.top)));
  std::string line = input + ":";
  Json entries = Json::array();
  for (const std::size_t c : order) {
    line += detail::text("{} {} {:.1f}%", entries.items().empty() ? "" : ",", classes_[c], 100 * probabilities[c]);
    entries.push_back(Json::object({{"class", classes_[c]}, {"index", c}, {"probability", probabilities[c]}}));
  }
  say(flags_.compute.json ? Json::object({{"input", input}, {"top", entries}}).dump() : line);
}

void Results::print_scores(const std::string& input, const std::vector<double>& scores) const {
  say(flags_.compute.json ? Json::object({{"input", input}, {"scores", to_json(scores)}}).dump()
                          : fmt::format("{}: {:.7g}", input, fmt::join(scores, ", ")));
}

TensorData Results::print_value(const std::string& input, const TensorData& output) const {
  const double value = target_->restored(output.to_vector<double>()[0]);
  say(flags_.compute.json ? Json::object({{"input", input}, {"value", value}}).dump()
                          : detail::text("{}: {} {:.7g}", input, target_->name, value));
  return TensorData::full({1}, value, DType::f32);
}

}  // namespace kiln::cli
