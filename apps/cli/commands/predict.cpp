#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/trained_model.hpp"
#include "kiln/io/npy.hpp"
#include "kiln/text/texts.hpp"

namespace kiln::cli {
namespace {

/// The likeliest classes with their probabilities, best first. Independent classes get a sigmoid each, not a softmax.
std::vector<std::pair<std::size_t, double>> top_classes(const std::vector<double>& logits, std::int64_t count,
                                                        bool are_independent) {
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t c) { return logits[c]; });
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - logits[order[0]]);
  std::vector<std::pair<std::size_t, double>> top;
  for (const std::size_t c : std::span(order).first(std::min(order.size(), static_cast<std::size_t>(count)))) {
    top.emplace_back(c,
                     are_independent ? 1 / (1 + std::exp(-logits[c])) : std::exp(logits[c] - logits[order[0]]) / total);
  }
  return top;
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

/// Prints what a model gives for each input, and keeps it for --out.
class Results {
 public:
  Results(const PredictFlags& flags, const ModelCard& card, const Json& config)
      : flags_(flags), classes_(distinct_names(card.classes)) {
    if (const data::ColumnEncoding* target = card.regression_target()) target_ = *target;
    if (config.type() == Json::Type::null) return;
    const Json* problem = config.find("problem_type");
    are_independent_ = problem != nullptr && *problem == Json("multi_label_classification");
    are_scores_ = !target_ && !are_independent_ &&
                  (classes_.size() == 1 || (problem != nullptr && *problem == Json("regression")));
  }

  void add(const std::string& input, TensorData output) {
    if (target_)
      output = print_value(input, output);
    else if (are_scores_)
      print_scores(input, output.to_vector<double>());
    else if (!classes_.empty())
      print_classes(input, output.to_vector<double>());
    if (flags_.out) rows_.push_back(std::move(output));
  }

  void finish() const {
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

 private:
  void print_classes(const std::string& input, const std::vector<double>& logits) const {
    std::string line = input + ":";
    Json entries = Json::array();
    for (const auto& [number, probability] : top_classes(logits, flags_.top, are_independent_)) {
      line += detail::text("{} {} {:.1f}%", entries.items().empty() ? "" : ",", classes_[number], 100 * probability);
      entries.push_back(Json::object({{"class", classes_[number]}, {"index", number}, {"probability", probability}}));
    }
    say(flags_.compute.json ? Json::object({{"input", input}, {"top", entries}}).dump() : line);
  }

  void print_scores(const std::string& input, const std::vector<double>& scores) const {
    say(flags_.compute.json ? Json::object({{"input", input}, {"scores", to_json(scores)}}).dump()
                            : fmt::format("{}: {:.7g}", input, fmt::join(scores, ", ")));
  }

  /// Prints a regression's output in the units of its target, and returns that.
  TensorData print_value(const std::string& input, const TensorData& output) const {
    const double value = target_->restored(output.to_vector<double>()[0]);
    say(flags_.compute.json ? Json::object({{"input", input}, {"value", value}}).dump()
                            : detail::text("{}: {} {:.7g}", input, target_->name, value));
    return TensorData::full({1}, value, DType::f32);
  }

  const PredictFlags& flags_;
  std::vector<std::string> classes_;
  std::optional<data::ColumnEncoding> target_;
  bool are_independent_ = false;
  bool are_scores_ = false;
  std::vector<TensorData> rows_;
};

/// A float batch is the model's input as it is. The preprocessing of the weights is for pictures.
data::OpenOptions input_options(const PredictFlags& flags, data::OpenOptions options) {
  const InputFlags& given = flags.trained.input;
  data::Preprocessing& steps = options.preprocessing;
  const bool changes_pictures = steps.size > 0 || !steps.mean.empty();
  if (!changes_pictures || given.preprocess || given.size || !flags.inputs[0].ends_with(".npy")) return options;
  const auto batch = io::ArrayRows::open_npy(flags.inputs[0]);
  if (!is_float(batch.dtype()) || batch.shape().rank() == 0 || batch.shape().numel() == 0) return options;
  if (!steps.mean.empty() && std::ranges::min(batch.row(0).to_vector<double>()) >= 0)
    warn(flags.inputs[0] + " is taken as it is, but its values do not look normalised, as the model expects");
  steps.size = 0;
  steps.mean = steps.deviation = {};
  return options;
}

void predict_samples(const Engine& engine, const PredictFlags& flags, const StoredModel& stored) {
  const TrainedModel trained(stored, flags.trained);
  Results results(flags, trained.card(), stored.weights.config);
  const auto samples = data::open_inputs(flags.inputs, input_options(flags, trained.open_options()));
  const auto predictor = trained.predictor(engine, *samples, /*is_fast=*/true);
  for (std::int64_t first = 0; first < samples->size(); first += flags.batch_size) {
    std::vector<std::int64_t> indices(static_cast<std::size_t>(std::min(flags.batch_size, samples->size() - first)));
    std::iota(indices.begin(), indices.end(), first);
    const TensorData logits = predictor(samples->get_batch(indices));
    for (const std::int64_t index : indices) results.add(samples->name(index), logits.row(index - first));
  }
  results.finish();
}

/// Gives the rows of the array in the input file to `predictor` as they are.
void predict_rows(const PredictFlags& flags, const std::function<TensorData(const TensorData&)>& predictor,
                  const TensorData& rows, Results& results) {
  const std::int64_t count = rows.shape()[0];
  for (std::int64_t first = 0; first < count; first += flags.batch_size) {
    const TensorData output = predictor(rows.rows(first, std::min(flags.batch_size, count - first)));
    require_numbers(output, flags.trained.weights);
    for (std::int64_t i = 0; i < output.shape()[0]; ++i)
      results.add(detail::text("{}[{}]", flags.inputs[0], first + i), output.row(i));
  }
}

/// `card` with the names in the file of --classes.
ModelCard with_class_names(const PredictFlags& flags, ModelCard card) {
  if (!flags.trained.classes) return card;
  const std::size_t count = std::exchange(card.classes, read_class_names(*flags.trained.classes)).size();
  detail::require(card.classes.size() == count, "{} names {} classes, but the model has {}", *flags.trained.classes,
                  card.classes.size(), count);
  return card;
}

/// An ONNX model may take any array, and give any.
void predict_array(const Engine& engine, const PredictFlags& flags, const StoredModel& stored) {
  ModelCard card = *stored.card;
  if (card.regression_target() == nullptr) {
    card.classes.resize(static_cast<std::size_t>(stored.class_count().value_or(0)));
    for (std::size_t i = stored.card->classes.size(); i < card.classes.size(); ++i) card.classes[i] = std::to_string(i);
  }
  Results results(flags, with_class_names(flags, card), {});
  const TensorData rows = io::read_npy(flags.inputs[0]);
  detail::in_context(flags.inputs[0], [&] {
    detail::require(rows.shape().rank() > 0 && rows.shape().numel() > 0,
                    "the array is {}, but must be [samples, ...] and not empty", rows.shape());
    predict_rows(flags, stored.load(engine, {})->fast_predictor(), rows, results);
  });
  results.finish();
}

/// Whether the input is an array for an ONNX model, and not pictures or rows that its card knows how to prepare.
bool is_raw_array(const PredictFlags& flags, const StoredModel& stored) {
  if (!stored.onnx_file || flags.inputs.size() != 1 || !flags.inputs[0].ends_with(".npy")) return false;
  const DType dtype = io::ArrayRows::open_npy(flags.inputs[0]).dtype();
  const DType wanted = stored.onnx_file->graph.inputs()[0].dtype;
  return !is_float(wanted) || (dtype != DType::u8 && !stored.card->stored_shape);
}

void predict_tokens(const Engine& engine, const PredictFlags& flags, const StoredModel& stored, Results& results) {
  const std::string& path = flags.inputs[0];
  const auto predictor = stored.load_for_text(engine)->predictor();
  const TensorData given = io::read_npy(path);
  detail::in_context(path, [&] {
    detail::require(given.shape().rank() == 2 && given.shape().numel() > 0 && is_integer(given.dtype()),
                    "a {} takes integer token ids [N, T], not {} {}", stored.card->model, given.dtype(), given.shape());
    const TensorData ids = given.cast(DType::i64);
    const std::int64_t least = std::ranges::min(ids.values<std::int64_t>());
    detail::require(least >= 0, "the token id {} is negative", least);
    predict_rows(flags, predictor, ids, results);
  });
}

void predict_texts(const Engine& engine, const PredictFlags& flags, const StoredModel& stored, Results& results) {
  const pretrained::TextModel model = stored.text_model(engine);
  for (const std::string& path : flags.inputs) {
    const std::vector<std::string> texts =
        text::read_texts(path, flags.text_column.value_or(stored.card->text_column.value_or("text")));
    const TensorData logits = detail::in_context(path, [&] { return model.classify(texts, flags.batch_size); });
    for (std::int64_t i = 0; const std::string& each : texts)
      results.add(flags.compute.json ? each : detail::text("{:.60}", each), logits.row(i++));
  }
}

void predict_text(const Engine& engine, const PredictFlags& flags, const StoredModel& stored) {
  const bool are_tokens = flags.inputs.size() == 1 && flags.inputs[0].ends_with(".npy");
  if (!are_tokens && stored.head() != models::Head::classifier) {
    throw UsageError(flags.trained.weights +
                     " is no text classifier, so predict takes only token ids in a .npy file; kiln embed and kiln "
                     "generate take text");
  }
  Results results(flags, with_class_names(flags, *stored.card), stored.weights.config);
  (are_tokens ? predict_tokens : predict_texts)(engine, flags, stored, results);
  results.finish();
}

}  // namespace

int run_command(const PredictFlags& flags) {
  const Engine engine = flags.compute.start();
  if (flags.out) {
    require_not_an_input(*flags.out, flags.inputs);
    require_not_an_input(*flags.out, {flags.trained.weights});
  }
  const StoredModel stored(flags.trained.weights, flags.trained.model);
  (facts_of(stored.required_card().model).reads_text() ? predict_text
   : is_raw_array(flags, stored)                       ? predict_array
                                                       : predict_samples)(engine, flags, stored);
  return 0;
}

}  // namespace kiln::cli
