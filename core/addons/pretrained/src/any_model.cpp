#include "kiln/pretrained/any_model.hpp"

#include "capturing.hpp"
#include "exported_batches.hpp"
#include "exported_text.hpp"
#include "kiln/graph/compile.hpp"
#include "kiln/pretrained/add_architecture.hpp"

namespace kiln {

models::ModelOptions detail::options_in(const pretrained::ModelCard& card) {
  const models::Architecture& row = card.architecture();
  require(card.sample_shape || row.takes_any_size, "a {} needs the shape of its samples", card.model);
  const Shape sample = card.sample_shape.value_or(row.usual_batch.from(1));
  require(sample.rank() == row.spatial_axes() + 1 && sample.numel() > 0, "{} takes samples {}, not {}", card.model,
          row.input == models::Input::volumes ? "[C, D, H, W]" : "[C, H, W]", sample);
  return {sample, card.output_count()};
}

namespace pretrained {

AnyModel::AnyModel(BackendChoice backend, ModelCard card, std::unique_ptr<detail::Module> module)
    : backend_(backend),
      card_(std::move(card)),
      module_(std::move(module)),
      fields_(module_->fields()),
      input_(card_.architecture().input),
      first_output_(card_.head() == models::Head::none ? "last_hidden_state" : "logits") {}

AnyModel::AnyModel(const AnyModel& other)
    : AnyModel(other.backend_, other.card_, [&] {
        const BackendScope scope = other.scope();
        return other.module_->clone();
      }()) {
  files_ = other.files_;
  exported_ = other.exported_;
}

AnyModel::AnyModel(AnyModel&& other) noexcept = default;
AnyModel::~AnyModel() = default;

AnyModel& AnyModel::operator=(AnyModel&& other) noexcept = default;
AnyModel& AnyModel::operator=(const AnyModel& other) { return *this = AnyModel(other); }

AnyModel AnyModel::make(BackendChoice backend, ModelCard card) {
  const Registered& row = card.architecture();
  detail::require(row.make_module != nullptr, "a model of the kind {} comes from its file", row.name);
  const BackendScope scope(backend);
  std::unique_ptr<detail::Module> module = row.make_module(card);
  return {backend, std::move(card), std::move(module)};
}

AnyModel AnyModel::load(BackendChoice backend, const StoredModel& stored, const nn::LoadOptions& options) {
  stored.architecture();  // a usage error must stay one
  const BackendScope scope(backend);
  AnyModel loaded = detail::in_context(stored.files.name(), [&] {
    if (stored.exported) {
      AnyModel model(backend, stored.card, stored.exported->make_module());
      nn::quantize(model, options.quantize.value_or(nn::Quantization::none));
      return model;
    }
    detail::require(!detail::has_lora_tensors(stored.weights.file),
                    "it has LoRA's updates, which are not merged into weights; a run has them as an adapter in "
                    "adapter/, and those of its best epoch in best_adapter/");
    const auto build = [&] { return make(backend, stored.card); };
    // Tensors that are not loaded need their initial values.
    AnyModel model = options.strict && !options.skip ? nn::without_initial_values(build) : build();
    kiln::load(model, stored.weights.file, options);
    return model;
  });
  loaded.files_ = std::make_shared<const Files>(stored.files);
  loaded.exported_ = stored.exported;
  return loaded;
}

AnyModel AnyModel::open(BackendChoice backend, StoredModel stored, const nn::LoadOptions& options) {
  stored.name_classes();
  AnyModel model = load(backend, stored, options);
  model.stop_training();
  return model;
}

void AnyModel::stop_training() {
  const BackendScope own = scope();
  nn::walk(*this, []<class Field>(const std::string&, Field& field) {
    if constexpr (nn::AnyMode<Field>) field.training = false;
    if constexpr (nn::AnyParameter<Field>) field.set_frozen(true);
  });
}

AnyModel inner(const AnyModel& model) {
  AnyModel copy = model;
  copy.stop_training();
  return copy;
}

AnyModel compile(const AnyModel& model) {
  AnyModel copy = inner(model);
  // An exported model has plans of its own, and texts seldom have the same length twice.
  const bool reads_samples = copy.input_ == models::Input::pictures || copy.input_ == models::Input::volumes;
  if (!copy.exported_ && reads_samples) copy.plans_.emplace();
  return copy;
}

void save(const AnyModel& model, const std::string& path) {
  const BackendScope scope = model.scope();
  kiln::save(model, path, model.card().metadata());
}

void AnyModel::add_lora(const nn::LoraOptions& options) {
  const BackendScope own = scope();
  module_->add_lora(options);
  card_.lora_rounds = card_.lora_rounds.value_or(0) + 1;
  fields_ = module_->fields();
}

void AnyModel::replace_tensors(
    const std::function<detail::AnyHandle(const std::string&, const detail::AnyHandle&)>& change) {
  detail::replace_tensors(fields_, change);
}

Device AnyModel::device() const {
  for (const auto& [name, pointer] : fields_) {
    const auto device_of = []<class Field>(const Field* field) -> std::optional<Device> {
      if constexpr (nn::AnyParameter<Field>) return field->device();
      return std::nullopt;
    };
    if (const std::optional<Device> found = std::visit(device_of, pointer)) return *found;
  }
  return default_device();
}

std::vector<std::string> AnyModel::input_names() const {
  if (input_ == models::Input::audio) return {"input_features", "decoder_input_ids"};
  if (!exported_) return {input_ == models::Input::text ? "input_ids" : "input"};
  return detail::map_operand([](const graph::Port& port) { return port.name; }, exported_->facts().inputs);
}

std::vector<std::string> AnyModel::output_names() const {
  if (!exported_) return {first_output_};
  return detail::map_operand([](const graph::Port& port) { return port.name; }, exported_->facts().outputs);
}

AnyModel::Values AnyModel::inputs_for(const TensorData& batch) const {
  const auto on_device = [there = device()](const TensorData& data) { return Value<Dynamic>::from(data, there); };
  if (input_ != models::Input::text)
    return {{input_names().at(0), on_device(exported_ ? batch : batch.cast(DType::f32))}};
  const detail::Unpadded parts(batch);
  Values inputs{{"input_ids", on_device(parts.ids)}};
  if (parts.mask) inputs.emplace("attention_mask", on_device(*parts.mask));
  if (parts.types) inputs.emplace("token_type_ids", on_device(*parts.types));
  return inputs;
}

AnyModel::Values AnyModel::forward_by_plan(const Values& inputs) const {
  const detail::AnyHandle x = Dynamic::inner(inputs.at("input"));
  const auto tracer = [&] {
    const std::unique_ptr<detail::Module> twin = module_->clone();
    detail::CapturedCall call(device());
    const BackendScope recording(BackendChoice::of<graph::Capture>());
    const Primitive<Dynamic> input = detail::as_dynamic(call.input(AnyBackend::meta(x)));
    detail::capture_weights(*twin, call);
    return call.finish({detail::as_captured(twin->forward({{"input", input}}).at(first_output_))});
  };
  const auto unplanned = [&] { return detail::AnyHandles{Dynamic::inner(module_->forward(inputs).at(first_output_))}; };
  return {{first_output_, Dynamic::from_inner(plans_.value().run({x}, tracer, unplanned).front())}};
}

void AnyModel::require_its_inputs(const Values& inputs) const {
  std::vector<std::string> known = input_names();
  for (const std::string& needed : known)
    detail::require(inputs.contains(needed), "{}: the input '{}' is missing", name(), needed);
  if (inputs.size() == known.size()) return;
  if (input_ == models::Input::text) known.insert(known.end(), {"attention_mask", "token_type_ids"});
  if (card_.architecture().is_encoder_decoder() && card_.head() == models::Head::language_model)
    known.emplace_back("decoder_input_ids");
  for (const auto& [given, x] : inputs)
    detail::require(std::ranges::count(known, given) > 0, "{}: it has no input '{:.200}'", name(), given);
}

AnyModel::Values AnyModel::forward(Values inputs) const {
  if (!exported_) require_its_inputs(inputs);
  if (plans_ && !Dynamic::is_tracked(inputs.at("input"))) return forward_by_plan(inputs);
  return module_->forward(std::move(inputs));
}

Value<Dynamic> AnyModel::forward(const TensorData& batch) const {
  if (card_.exported_text_head) return detail::output_for_tokens(*this, batch);
  if (exported_) return detail::exported_output(*this, batch);
  if (input_ == models::Input::text && card_.head() == models::Head::classifier) return module_->classify(batch);
  return std::move(forward(inputs_for(batch)).at(first_output_));
}

StateDict AnyModel::run(const StateDict& inputs) const {
  const BackendScope own = scope();
  Values given;
  for (const auto& [input, data] : inputs) given.emplace(input, Value<Dynamic>::from(data, device()));
  StateDict outputs;
  for (const auto& [output, y] : forward(std::move(given))) outputs.emplace(output, Dynamic::read(y));
  return outputs;
}

TensorData AnyModel::predict(const TensorData& batch) const {
  const BackendScope own = scope();
  return Dynamic::read(forward(batch));
}

TensorData AnyModel::embed(const TensorData& pictures) const {
  const BackendScope own = scope();
  return detail::in_context(
      name(), [&] { return Dynamic::read(module_->embed(Value<Dynamic>::from(pictures.cast(DType::f32), device()))); });
}

}  // namespace pretrained
}  // namespace kiln
