#include <algorithm>
#include <numeric>

#include "cli/results.hpp"
#include "cli/trained_model.hpp"
#include "kiln/io/npy.hpp"
#include "kiln/text/texts.hpp"

namespace kiln::cli {
namespace {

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
  Results results(flags, trained.card(), stored);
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
  const std::size_t count = std::exchange(card.classes, io::read_lines(*flags.trained.classes)).size();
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
  Results results(flags, with_class_names(flags, card), stored);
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

std::string short_name(const text::TextPair& texts) {
  if (texts.text_pair.empty()) return detail::text("{:.60}", texts.text);
  return detail::text("{:.30} | {:.40}", texts.text, texts.text_pair);
}

void predict_texts(const Engine& engine, const PredictFlags& flags, const StoredModel& stored, Results& results) {
  const pretrained::TextModel model = stored.text_model(engine);
  for (const std::string& path : flags.inputs) {
    const std::vector<text::TextPair> texts = text::read_text_pairs(
        path, flags.text_column.value_or(stored.card->text_column.value_or("text")), flags.trained.input.header);
    const TensorData logits = detail::in_context(path, [&] { return model.classify_pairs(texts, flags.batch_size); });
    for (std::int64_t i = 0; const text::TextPair& each : texts)
      results.add(flags.compute.json ? each.text : short_name(each), logits.row(i++));
  }
}

void predict_text(const Engine& engine, const PredictFlags& flags, const StoredModel& stored) {
  const bool are_tokens = flags.inputs.size() == 1 && flags.inputs[0].ends_with(".npy");
  if (!are_tokens && stored.head() != models::Head::classifier) {
    throw UsageError(flags.trained.weights +
                     " is no text classifier, so predict takes only token ids in a .npy file; kiln embed and kiln "
                     "generate take text");
  }
  Results results(flags, with_class_names(flags, *stored.card), stored);
  if (are_tokens)
    predict_tokens(engine, flags, stored, results);
  else
    predict_texts(engine, flags, stored, results);
  results.finish();
}

}  // namespace

int run_command(const PredictFlags& flags) {
  const Engine engine = flags.compute.start();
  StoredModel stored(flags.trained.weights, flags.trained.model);
  if (flags.out) {
    require_not_an_input(*flags.out, flags.inputs);
    if (flags.trained.classes) require_not_an_input(*flags.out, {*flags.trained.classes});
    stored.require_not_its_file(*flags.out);
  }
  if (stored.onnx_file && stored.onnx_file->graph.ending() == onnx::Ending::softmax) stored.give_logits();
  if (facts_of(stored.required_card().model).reads_text())
    predict_text(engine, flags, stored);
  else if (is_raw_array(flags, stored))
    predict_array(engine, flags, stored);
  else
    predict_samples(engine, flags, stored);
  return 0;
}

}  // namespace kiln::cli
