#include "cli/trained_model.hpp"

#include <algorithm>
#include <cmath>

#include "kiln/io/text_file.hpp"

namespace kiln::cli {

using detail::require;

void require_numbers(const TensorData& output, const std::string& weights) {
  const TensorData floats = output.cast(DType::f32);
  require(std::ranges::none_of(floats.values<float>(), [](float value) { return std::isnan(value); }),
          "{}: the model's output is NaN", weights);
}

bool TrainedModel::name_classes(const WeightsFlags& flags) {
  const std::optional<std::int64_t> known = stored_.class_count();
  require(known || !stored_.onnx_file,
          "{}: its output is not [N, classes] with a fixed number of classes; kiln run takes any model", path_);
  require(known.has_value(), "{}: the tensor '{}.bias' is missing; are these weights of {}?", path_,
          facts_of(card_.model).head, card_.model);
  const std::int64_t count = *known;
  const bool has_names = flags.classes || !card_.classes.empty();
  if (flags.classes) card_.classes = io::read_lines(*flags.classes);
  for (std::int64_t i = 0; !has_names && i < count; ++i) card_.classes.push_back(std::to_string(i));
  require(std::ssize(card_.classes) == count, "{} names {} classes, but the model has {}",
          flags.classes.value_or(path_), card_.classes.size(), count);
  return has_names;
}

TrainedModel::TrainedModel(StoredModel stored, const WeightsFlags& flags)
    : path_(flags.weights), stored_(std::move(stored)), card_(stored_.required_card()) {
  require(!flags.model || *flags.model == to_string(card_.model), "{}: these are weights of {}, not of {}", path_,
          card_.model, flags.model.value_or(""));
  const bool has_names = stored_.head() == models::Head::classifier && name_classes(flags);

  knows_preprocessing_ = card_.preprocessing || flags.input.preprocess;
  const data::OpenOptions saved = card_.open_options();
  open_options_ = flags.input.options(card_.model, saved);
  open_options_.takes_raw_features = true;  // unless its card has a table's encoding
  if (has_names) open_options_.classes = card_.classes;
  // --preprocess replaces what is done to pictures, but not the scale of the training data.
  data::Preprocessing& chosen = open_options_.preprocessing;
  const data::Preprocessing& learnt = saved.preprocessing;
  std::tie(chosen.keeps_depth, chosen.darkest, chosen.brightest) =
      std::tie(learnt.keeps_depth, learnt.darkest, learnt.brightest);
  if (learnt.table) std::tie(chosen.table, chosen.csv_bytes) = std::tie(learnt.table, learnt.csv_bytes);
  if (open_options_.preprocessing.channels == 0 && card_.sample_shape && card_.sample_shape->rank() > 0) {
    open_options_.preprocessing.channels = (*card_.sample_shape)[0];
  }
}

void TrainedModel::require_fits(const Shape& sample) const {
  const Shape trained = card_.sample_shape.value_or(sample);
  const bool takes_any_size = facts_of(card_.model).takes_any_size;
  require(sample == trained || (takes_any_size && sample.rank() == trained.rank() && sample[0] == trained[0]),
          "a sample is {}, but {} was trained on {}; --size resizes pictures", sample, path_, trained);
}

Shape TrainedModel::sample_shape(const InputFlags& flags) const {
  const data::Preprocessing& pictures = open_options_.preprocessing;
  Shape sample = card_.sample_shape.value_or(Shape());
  if (!flags.shape.empty()) {
    const Shape given = Dims(flags.shape);
    if (given != card_.stored_shape) sample = given;
  } else if (pictures.size > 0 && pictures.channels > 0) {
    sample = {pictures.channels, pictures.size, pictures.size};
  }
  if (sample.rank() == 0)
    throw UsageError(path_ + ": these weights do not say what shape a sample has; add --shape C,H,W");
  require_fits(sample);
  return sample;
}

std::function<TensorData(const TensorData&)> TrainedModel::predictor(const Engine& engine, const data::Samples& samples,
                                                                     bool is_fast) const {
  if (samples.are_picture_files() && !knows_preprocessing_) {
    throw UsageError(
        path_ + ": these weights do not say how to prepare pictures; add --preprocess imagenet or --preprocess none");
  }
  const Shape sample = samples.shape();
  require_fits(sample);
  const std::unique_ptr<Network> network = detail::in_context(detail::text("{}, for samples {}", path_, sample), [&] {
    return stored_.load(engine, card_.spec(sample, stored_.weights.config));
  });
  return [predict = is_fast ? network->fast_predictor() : network->predictor(), path = path_](const TensorData& batch) {
    TensorData logits = predict(batch);
    require_numbers(logits, path);
    return logits;
  };
}

}  // namespace kiln::cli
