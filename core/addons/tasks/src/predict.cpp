#include "kiln/tasks/predict.hpp"

#include <cmath>
#include <numeric>

#include "data/reading.hpp"
#include "kiln/io/npy.hpp"
#include "kiln/text/texts.hpp"
#include "predict_texts.hpp"

namespace kiln::tasks {
namespace {

/// Takes a prediction that has only its input and its output.
using Take = std::function<void(Prediction)>;
/// `AnyModel::predict` or `AnyModel::embed`.
using Method = TensorData (AnyModel::*)(const TensorData&) const;

bool is_one_array(const std::vector<std::string>& files) { return files.size() == 1 && files[0].ends_with(".npy"); }

/// A float batch is the model's input as it is. The preprocessing of the weights is for pictures.
data::OpenOptions input_options(const ModelCard& card, const std::vector<std::string>& files,
                                const InputOptions& input) {
  data::OpenOptions options = options_of_trained(card, input);
  data::Preprocessing& steps = options.preprocessing;
  const bool changes_pictures = steps.size > 0 || !steps.mean.empty();
  if (!changes_pictures || input.preprocess || input.size || !is_one_array(files)) return options;
  const auto batch = io::ArrayRows::open_npy(files[0]);
  if (!is_float(batch.dtype()) || batch.shape().rank() == 0 || batch.shape().numel() == 0) return options;
  if (!steps.mean.empty() && std::ranges::min(batch.row(0).to_vector<double>()) >= 0)
    detail::warn(input.on_warning,
                 files[0] + " is taken as it is, but its values do not look normalised, as the model expects");
  steps.size = 0;
  steps.mean = steps.deviation = {};
  return options;
}

/// `batch(first, count)` gives some of the `size` inputs, and `run` their outputs.
void predict_batches(const AnyModel& model, Method run, std::int64_t size, std::int64_t batch_size,
                     const std::function<TensorData(std::int64_t, std::int64_t)>& batch,
                     const std::function<std::string(std::int64_t)>& name, const Take& take) {
  const AnyModel fast = compile(model);
  for (std::int64_t first = 0; first < size; first += batch_size) {
    const TensorData output = (fast.*run)(batch(first, std::min(batch_size, size - first)));
    const TensorData floats = output.cast(DType::f32);
    detail::require(std::ranges::none_of(floats.values<float>(), [](float value) { return std::isnan(value); }),
                    "{}: the model's output is NaN", model.name());
    for (std::int64_t i = 0; i < output.shape()[0]; ++i) take({name(first + i), name(first + i), output.row(i)});
  }
}

void predict_samples(const AnyModel& model, Method run, const std::vector<std::string>& files,
                     const PredictOptions& options, const Take& take) {
  const auto samples = data::open_inputs(files, input_options(model.card(), files, options.input));
  require_readable(model, *samples, options.input);
  const auto batch = [&](std::int64_t first, std::int64_t count) {
    std::vector<std::int64_t> indices(static_cast<std::size_t>(count));
    std::iota(indices.begin(), indices.end(), first);
    return samples->get_batch(indices);
  };
  predict_batches(
      model, run, samples->size(), options.batch_size, batch, [&](std::int64_t i) { return samples->name(i); }, take);
}

/// Whether the model takes the array in `file` as it is, and not as pictures or rows that its card knows how to
/// prepare.
bool takes_as_it_is(const AnyModel& model, const std::string& file) {
  if (reads_text(model.card())) return true;
  if (model.exported() == nullptr) return false;
  const bool wants_floats = is_float(model.exported()->facts().inputs.at(0).dtype);
  return !wants_floats || (io::ArrayRows::open_npy(file).dtype() != DType::u8 && !model.card().stored_shape);
}

TensorData checked_tokens(const AnyModel& model, const TensorData& given) {
  detail::require(given.shape().rank() == 2 && given.shape().numel() > 0 && is_integer(given.dtype()),
                  "a {} takes integer token ids [N, T], not {} {}", model.card().model, given.dtype(), given.shape());
  TensorData ids = given.cast(DType::i64);
  const std::int64_t least = std::ranges::min(ids.values<std::int64_t>());
  detail::require(least >= 0, "the token id {} is negative", least);
  return ids;
}

void predict_array(const AnyModel& model, const std::string& file, const PredictOptions& options, const Take& take) {
  TensorData rows = io::read_npy(file);
  detail::in_context(file, [&] {
    if (takes_text(model.card())) rows = checked_tokens(model, rows);
    detail::require(rows.shape().rank() > 0 && rows.shape().numel() > 0,
                    "the array is {}, but must be [samples, ...] and not empty", rows.shape());
    predict_batches(
        model, &AnyModel::predict, rows.shape()[0], options.batch_size,
        [&](std::int64_t first, std::int64_t count) { return rows.rows(first, count); },
        [&](std::int64_t i) { return detail::text("{}[{}]", file, i); }, take);
  });
}

}  // namespace

void for_each_prediction(const AnyModel& model, const std::vector<std::string>& files, const PredictOptions& options,
                         const std::function<void(Prediction)>& take) {
  detail::require_usage(options.batch_size > 0 && options.top > 0, "{} and {} must be positive",
                        detail::option("batch_size"), detail::option("top"));
  const ModelCard& card = model.card();
  const Task& task = task_of(card);
  const auto interpreted = [&](Prediction prediction) {
    if (card.output_count() > 0 && task.interpret) task.interpret(card, options.top, prediction);
    take(std::move(prediction));
  };
  if (is_one_array(files) && takes_as_it_is(model, files[0]))
    predict_array(model, files[0], options, interpreted);
  else if (takes_text(card))
    predict_texts(model, files, options, interpreted);
  else
    predict_samples(model, &AnyModel::predict, files, options, interpreted);
}

std::vector<Prediction> predict(const AnyModel& model, const std::vector<std::string>& files,
                                const PredictOptions& options) {
  std::vector<Prediction> all;
  for_each_prediction(model, files, options, [&](Prediction prediction) { all.push_back(std::move(prediction)); });
  return all;
}

Embeddings embed(const AnyModel& model, const std::vector<std::string>& files, const PredictOptions& options) {
  detail::require_usage(options.batch_size > 0, "{} must be positive", detail::option("batch_size"));
  const auto is_of_texts = [](const std::string& file) {
    return text::has_json_lines_suffix(file) || data::has_table_suffix(file);
  };
  if (takes_text(model.card()) || std::ranges::any_of(files, is_of_texts)) return {embed_texts(model, files, options)};
  Embeddings result;
  std::vector<TensorData> vectors;
  predict_samples(model, &AnyModel::embed, files, options, [&](Prediction each) {
    result.pictures.push_back(std::move(each.input));
    vectors.push_back(each.output.cast(DType::f32));
  });
  result.vectors = TensorData::stack(vectors);
  return result;
}

AnyModel open_to_predict(BackendChoice backend, pretrained::StoredModel stored, const std::vector<std::string>& files,
                         const InputOptions& input, const nn::LoadOptions& options) {
  const graph::Ending ending = stored.exported ? stored.exported->facts().ending : graph::Ending::logits;
  // Training works on logits, even if the file keeps its last activation. Only training notes how its data was stored.
  const bool was_trained = stored.card.stored_shape.has_value();
  if (ending == graph::Ending::softmax || (ending == graph::Ending::sigmoid && was_trained)) stored.give_logits();
  return open_for_samples(backend, std::move(stored), options, [&](const ModelCard& card) {
    InputOptions quiet = input;
    quiet.on_warning = [](const std::string&) {};
    return data::open_inputs(files, input_options(card, files, quiet))->shape();
  });
}

pretrained::StoredModel with_sample_shape(pretrained::StoredModel stored, const InputOptions& input) {
  if (stored.exported || stored.architecture().input == models::Input::text) return stored;
  ModelCard& card = stored.card;
  const data::Preprocessing pictures = options_of_trained(card, input).preprocessing;
  std::optional<Shape> sample = card.sample_shape;
  if (input.shape && input.shape != card.stored_shape) sample = input.shape;
  if (!input.shape && pictures.size > 0 && pictures.channels > 0)
    sample = {pictures.channels, pictures.size, pictures.size};
  if (sample) require_fits(card, stored.files.name(), *sample);
  card.sample_shape = sample;
  if (input.preprocess || input.size) card.preprocessing = pictures;
  return stored;
}

}  // namespace kiln::tasks
