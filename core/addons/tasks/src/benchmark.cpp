#include "kiln/tasks/benchmark.hpp"

#include <chrono>

#include "data/reading.hpp"
#include "kiln/optim/methods.hpp"
#include "kiln/tasks/trainer.hpp"

namespace kiln::tasks {
namespace {

using detail::option;

/// A model, and the work that is timed.
struct Workload {
  ModelCard card;
  Shape shape;
  std::function<void()> step;
};

Shape batch_shape(const BenchOptions& options, const ModelCard& card) {
  const Shape usual = card.architecture().usual_batch;
  if (!options.shape) return card.sample_shape ? usual.before(1) + *card.sample_shape : usual;
  detail::require_usage(!reads_text(card) || options.shape->rank() == 2, "{} reads tokens, so {} is N,T, not {}",
                        card.model, option("shape"), *options.shape);
  return *options.shape;
}

AnyModel new_model(BackendChoice backend, const BenchOptions& options) {
  ModelCard card{.model = options.model.value_or("cnn")};
  const Shape shape = batch_shape(options, card);
  const pretrained::Registered& row = card.architecture();
  if (row.has_config) {
    detail::require_usage(row.new_config != nullptr, "the sizes of a {} come from {}", card.model, option("weights"));
    models::ModelSizes sizes = options.sizes;
    sizes.context = shape.size(-1);
    card.config = row.new_config(sizes);
  } else {
    options.sizes.require_unused();
    card.task = row.usual_task();
    card.sample_shape = shape.from(1);
    card.classes.resize(10);
  }
  AnyModel model = AnyModel::make(backend, card);
  const BackendScope scope(backend);
  nn::quantize(model, options.quantize.value_or(nn::Quantization::none));
  return model;
}

AnyModel stored_model(BackendChoice backend, const BenchOptions& options) {
  pretrained::StoredModel stored(*options.weights, options.model, options.sizes);
  const pretrained::Registered& row = stored.architecture();
  detail::require_not_for_speech(stored.card);
  if (options.trains) stored.give_logits();
  const bool is_encoder = row.transformers && !row.transformers->is_decoder;
  if (options.trains && is_encoder && stored.card.head() != models::Head::classifier) {
    stored.card.classes = {"no", "yes"};
    stored.weights = pretrained::with_new_classifier(stored.weights, stored.card.classes);
    stored.card.config = stored.weights.config;
  }
  stored.name_classes();
  if (!row.has_config && !stored.exported) stored.card.sample_shape = batch_shape(options, stored.card).from(1);
  return AnyModel::load(backend, stored, {.quantize = options.trains ? nn::Quantization::none : options.quantize});
}

TensorData random_integers(const Shape& shape, std::int64_t limit, std::uint64_t seed) {
  return op::Random{Distribution::integers, 0, static_cast<double>(limit), seed, shape, DType::i64}.generate();
}

data::Example random_batch(const ModelCard& card, const Shape& shape) {
  const std::int64_t tokens = reads_text(card) ? detail::setting_or<std::int64_t>(card.config, "vocab_size", 256) : 0;
  const TensorData input = reads_text(card)
                               ? random_integers(shape, tokens, 0)
                               : op::Random{.distribution = Distribution::normal, .shape = shape}.generate();
  const std::optional<data::Task> targets = task_of(card).targets;
  const std::int64_t outputs = std::max<std::int64_t>(card.output_count(), 1);
  if (!targets) return {input, random_integers(shape, tokens, 1)};
  if (targets == data::Task::classification) return {input, random_integers(shape.before(1), outputs, 1)};
  if (targets == data::Task::segmentation) return {input, random_integers(shape.before(1) + shape.from(2), outputs, 1)};
  return {input, random_integers({shape[0], outputs}, 2, 1).cast(DType::f32)};
}

/// The inputs are on the backend already, and the outputs are read.
std::function<void()> inference_step(const AnyModel& model, const std::function<AnyModel::Values()>& make_inputs) {
  const BackendScope scope = model.scope();
  return [fast = std::make_shared<const AnyModel>(compile(model)), inputs = make_inputs()] {
    const BackendScope own = fast->scope();
    for (const auto& [name, output] : fast->forward(inputs)) Dynamic::read(output);
  };
}

/// Only its cost matters. The last axis of `output` counts as classes, with random labels, unless it has one entry.
Tensor<Dynamic, 0> stand_in_loss(const Value<Dynamic>& output) {
  detail::require(is_float(output.dtype()), "the first output is {}, which cannot be trained", output.meta());
  if (output.rank() == 0 || output.size(-1) == 1) return Tensor<Dynamic, 0>((output * output).mean());
  const Tensor<Dynamic, 2> logits(output.as_rows());
  return cross_entropy(logits, Tensor<Dynamic, 1, Int>::from(random_integers({logits.size(0)}, logits.size(1), 1)));
}

std::function<void()> training_step(const AnyModel& given, const std::function<AnyModel::Values()>& make_inputs) {
  const auto model = std::make_shared<AnyModel>(given);
  const auto adam = std::make_shared<optim::Adam<Dynamic>>(optim::AdamOptions{});
  return [model, adam, make_inputs] {
    const BackendScope scope = model->scope();
    const Tensor<Dynamic, 0> loss = stand_in_loss(model->forward(make_inputs()).at(model->output_names()[0]));
    adam->step(*model, loss.backward());
    loss.item();
  };
}

Workload given_workload(BackendChoice backend, const BenchOptions& options) {
  detail::require_usage(options.weights && pretrained::ExportedModel::is_file(*options.weights),
                        "{} needs a file of ONNX or of torch.export", option("inputs"));
  const AnyModel model = AnyModel::load(backend, pretrained::StoredModel(*options.weights),
                                        {.quantize = options.trains ? nn::Quantization::none : options.quantize});
  const std::vector<std::string> names = model.input_names();
  const auto first = names.empty() ? options.inputs->end() : options.inputs->find(names[0]);
  const bool has_batch = first != options.inputs->end() && first->second.shape().rank() > 0;
  StateDict taken = *options.inputs;
  std::erase_if(taken, [&](const auto& named) { return !model.exported()->takes(named.first); });
  const auto make_inputs = [taken] {
    AnyModel::Values inputs;
    for (const auto& [name, data] : taken) inputs.emplace(name, Value<Dynamic>::from(data, default_device()));
    return inputs;
  };
  return {model.card(), has_batch ? first->second.shape() : Shape{1},
          options.trains ? training_step(model, make_inputs) : inference_step(model, make_inputs)};
}

Workload random_workload(BackendChoice backend, const BenchOptions& options) {
  const auto model =
      std::make_shared<AnyModel>(options.weights ? stored_model(backend, options) : new_model(backend, options));
  Workload work{model->card(), batch_shape(options, model->card()), {}};
  const data::Example batch = random_batch(work.card, work.shape);
  if (options.trains) {
    const auto trainer = std::make_shared<Trainer>(*model, task_of(work.card));
    work.step = [model, trainer, batch] { trainer->step(batch); };
  } else if (model->exported() != nullptr) {
    work.step = [frozen = inner(*model), batch] { frozen.predict(batch.input); };
  } else {
    work.step = inference_step(*model, [&] { return model->inputs_for(batch.input); });
  }
  return work;
}

}  // namespace

Timing benchmark(BackendChoice backend, const BenchOptions& options) {
  constexpr int warm_up_steps = 2;
  constexpr std::size_t fewest_steps = 3;
  const Workload work = options.inputs ? given_workload(backend, options) : random_workload(backend, options);
  for (int i = 0; i < warm_up_steps; ++i) work.step();

  std::vector<double> times;
  for (double total = 0; total < options.seconds * 1e3 || times.size() < fewest_steps; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    work.step();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  const bool counts_tokens = reads_text(work.card);
  return {.model = work.card.model,
          .shape = work.shape,
          .steps = std::ssize(times),
          .median_ms = median,
          .fastest_ms = times.front(),
          .unit = counts_tokens ? "tokens" : "images",
          .units_a_second = static_cast<double>(counts_tokens ? work.shape.numel() : work.shape[0]) * 1e3 / median};
}

}  // namespace kiln::tasks
