#include <algorithm>
#include <chrono>

#include "cli/stored_model.hpp"
#include "kiln/base/machine.hpp"

namespace kiln::cli {
namespace {

constexpr std::int64_t bench_classes = 10;
constexpr int warm_up_steps = 2;
constexpr std::size_t fewest_steps = 3;

Shape batch_shape(const BenchFlags& flags, const ModelCard& card) {
  const ModelFacts& facts = facts_of(card.model);
  if (flags.shape.empty() && card.sample_shape) return Shape{facts.usual_batch[0]} + *card.sample_shape;
  if (flags.shape.empty()) return Dims(std::span(facts.usual_batch).first(facts.spatial_axes + 2));
  if (facts.reads_text() && flags.shape.size() != 2)
    throw UsageError(detail::text("{} reads tokens, so --shape is N,T, not {}", card.model, Dims(flags.shape)));
  return Dims(flags.shape);
}

TensorData random_integers(const Shape& shape, std::int64_t limit, std::uint64_t seed) {
  return op::Random{Distribution::integers, 0, static_cast<double>(limit), seed, shape, DType::i64}.generate();
}

/// A model and a batch to time it on.
struct Workload {
  ModelKind model;
  std::unique_ptr<Network> network;
  data::Example batch;

  Workload(std::unique_ptr<Network> made, const ModelSpec& spec, const Shape& shape)
      : model(spec.kind), network(std::move(made)) {
    if (!facts_of(model).reads_text()) {
      batch = {op::Random{.distribution = Distribution::normal, .shape = shape}.generate(),
               random_integers(shape.before(1), spec.outputs, 1)};
      return;
    }
    const std::int64_t tokens = vocabulary_size(spec.config);
    const bool classifies = pretrained::head_of(spec.config) == models::Head::classifier;
    batch = {random_integers(shape, tokens, 0),
             classifies ? random_integers(shape.before(1), spec.outputs, 1) : random_integers(shape, tokens, 1)};
  }
};

Workload new_workload(const Engine& engine, const BenchFlags& flags) {
  const auto model = parse_enum<ModelKind>(flags.model.value_or("cnn"));
  const Shape shape = batch_shape(flags, {.model = model});
  if (model != ModelKind::gpt) flags.gpt.require_unused();
  const std::optional<Json> config = flags.gpt.config_for(model, shape.size(-1));
  if (facts_of(model).has_config && !config)
    throw UsageError(detail::text("the sizes of a {} come from --weights", model));
  const ModelSpec spec{
      .kind = model, .sample = shape.from(1), .outputs = bench_classes, .config = config.value_or(Json())};
  std::unique_ptr<Network> network = engine.make_network(spec, {});
  if (engine.quantizes == true) network->quantize();
  return {std::move(network), spec, shape};
}

Workload stored_workload(const Engine& engine, const BenchFlags& flags) {
  StoredModel stored(*flags.weights, flags.model, flags.gpt);
  if (flags.mode == "train") stored.give_logits();
  const ModelCard card = stored.required_card();
  const Shape shape = batch_shape(flags, card);
  const bool is_encoder = card.model == ModelKind::bert || card.model == ModelKind::vit;
  if (flags.mode == "train" && is_encoder && stored.head() != models::Head::classifier)
    stored.weights = pretrained::with_new_classifier(stored.weights, {"no", "yes"});
  const bool has_new_head = is_encoder && card.classes.empty();
  const ModelSpec spec{.kind = card.model,
                       .sample = shape.from(1),
                       .outputs = stored.class_count().value_or(has_new_head ? 2 : bench_classes),
                       .config = stored.weights.config};
  return {detail::in_context(*flags.weights, [&] { return stored.load(engine, spec); }), spec, shape};
}

/// What is timed. Reading the result, as each step does, also waits for the device.
struct TimedStep {
  ModelKind model;
  Shape shape;
  std::function<void()> run;
};

TimedStep timed_step(const Engine& engine, const BenchFlags& flags) {
  if (flags.inputs.empty()) {
    const auto work =
        std::make_shared<Workload>(flags.weights ? stored_workload(engine, flags) : new_workload(engine, flags));
    return {work->model, work->batch.input.shape(),
            [work, step = work->network->bench_step(work->batch, flags.mode == "train")] { step(); }};
  }
  if (!is_onnx(*flags.weights) || flags.mode != "infer")
    throw UsageError("--inputs needs an ONNX model and --mode infer");
  const onnx::File file = onnx::File::open(*flags.weights);
  const StateDict inputs = read_all(flags.inputs);
  const auto first = file.graph.inputs().empty() ? inputs.end() : inputs.find(file.graph.inputs()[0].name);
  const Shape shape = first != inputs.end() && first->second.shape().rank() > 0 ? first->second.shape() : Shape{1};
  return {ModelKind::onnx, shape, [step = engine.onnx_step(file, inputs, engine.quantizes == true)] { step(nullptr); }};
}

}  // namespace

int run_command(const BenchFlags& flags) {
  const Engine engine = flags.compute.start(flags.mode == "train");
  const auto [model, shape, step] = timed_step(engine, flags);
  for (int i = 0; i < warm_up_steps; ++i) step();

  std::vector<double> times;
  for (double total = 0; total < flags.seconds * 1e3 || times.size() < fewest_steps; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    step();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  const bool reads_text = facts_of(model).reads_text();
  const std::string unit = reads_text ? "tokens" : "images";
  const double rate = static_cast<double>(reads_text ? shape.numel() : shape[0]) * 1e3 / median;
  if (flags.compute.json) {
    say(Json::object({{"step_ms", median},
                      {"fastest_ms", times.front()},
                      {"steps", times.size()},
                      {unit + "_per_second", rate},
                      {"model", to_string(model)},
                      {"mode", flags.mode},
                      {"backend", engine.name},
                      {"precision", flags.compute.precision.value_or("f32")},
                      {"threads", flags.compute.threads.value_or(default_thread_count())},
                      {"shape", to_json(shape)}})
            .dump());
  } else {
    say(detail::text("{} {} on {}, {}: {:.4g} ms a step, {:.0f} {}/s (the median of {})", model, shape, engine.name,
                     flags.mode, median, rate, unit, times.size()));
  }
  return 0;
}

}  // namespace kiln::cli
