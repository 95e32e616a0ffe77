// Giving a model an adapter, and taking one from it.

#include "kiln/pretrained/any_model.hpp"

namespace kiln::pretrained {
namespace {

bool is_in_a_head(const models::TransformersNames& names, const std::string& tensor) {
  const std::string field = tensor.substr(0, tensor.find('.'));
  return std::ranges::any_of(
      names.classes, [&](const models::TransformersClass& each) { return std::ranges::count(each.fields, field) > 0; });
}

/// Under the names that transformers' class for that `head` has. A flat class lacks the body's prefix.
template <class Value>
std::map<std::string, Value> under_class_names(const std::map<std::string, Value>& given,
                                               const models::TransformersNames& names, models::Head head) {
  if (!std::ranges::find(names.classes, head, &models::TransformersClass::head)->is_flat) return given;
  std::map<std::string, Value> renamed;
  for (const auto& [name, value] : given)
    renamed.emplace(name.substr(name.starts_with(names.body + ".") ? names.body.size() + 1 : 0), value);
  return renamed;
}

/// The reverse: Kiln's models always have that prefix.
template <class Value>
std::map<std::string, Value> with_body_prefix(const std::map<std::string, Value>& given,
                                              const models::TransformersNames& names) {
  std::map<std::string, Value> renamed;
  for (const auto& [name, value] : given)
    renamed.emplace(name.starts_with(names.body + ".") || is_in_a_head(names, name) ? name : names.body + "." + name,
                    value);
  return renamed;
}

/// The model's `card` with the head that Kiln has `trained`. All else stays the model's own, as it does in peft.
ModelCard with_trained_head(const ModelCard& card, ModelCard trained) {
  Json config = with_head(card.config, models::Head::classifier, class_names(trained.config));
  for (const char* key : {"problem_type", "kiln_max_length", "pad_token_id"}) {
    if (const Json* value = detail::find_setting(trained.config, key))
      config = detail::with_setting(config, key, *value);
  }
  trained.config = config;
  return trained;
}

/// peft does not name the classes of a head that it has trained, so they are the model's own, or numbers.
ModelCard tuned_card(ModelCard card, const Adapter& adapter) {
  if (adapter.card) {
    detail::require(adapter.card->model == card.model, "it is for a {}, but the model is a {}", adapter.card->model,
                    card.model);
    card.lora_rounds = adapter.card->lora_rounds;
    card.held_out = adapter.card->held_out;
    return adapter.card->head() == models::Head::classifier ? with_trained_head(card, *adapter.card) : card;
  }
  const auto head = adapter.tensors.find(card.architecture().last_layer + ".weight");
  if (head == adapter.tensors.end() || head->second.shape().rank() != 2) return card;
  const std::int64_t classes = head->second.shape()[0];
  const bool has_such_a_head = card.head() == models::Head::classifier || card.head() == models::Head::token_classifier;
  if (has_such_a_head && std::ssize(class_names(card.config)) == classes) return card;
  const bool is_for_texts = !adapter.task || adapter.task == "SEQ_CLS";
  detail::require(is_for_texts, "it has a new head for the task {:.40}, which Kiln adds only for SEQ_CLS",
                  adapter.task.value_or(""));
  card.classes.clear();
  while (std::ssize(card.classes) < classes) card.classes.push_back(std::to_string(card.classes.size()));
  card.has_class_names = false;
  card.task = "classification";
  card.config = with_head(card.config, models::Head::classifier, card.classes);
  return card;
}

/// What tells peft which class wraps the model.
std::optional<std::string> peft_task(const ModelCard& card) {
  if (card.architecture().input != models::Input::text) return std::nullopt;
  if (card.head() == models::Head::classifier) return "SEQ_CLS";
  if (card.head() != models::Head::language_model || card.architecture().is_encoder()) return std::nullopt;
  return card.architecture().is_encoder_decoder() ? "SEQ_2_SEQ_LM" : "CAUSAL_LM";
}

void require_takes_adapter(const AnyModel& model, const Adapter& adapter) {
  detail::require(model.card().architecture().transformers && model.exported() == nullptr,
                  "it is for a transformer, and {} is none", model.name());
  detail::require(model.module().lora_updates().empty(), "the model has updates already; give the adapter to its base");
  const std::int64_t rounds = adapter.card ? adapter.card->lora_rounds.value_or(0) : 0;
  detail::require(rounds == 0 || model.card().lora_rounds.value_or(0) < rounds,
                  "the weights in {} have it or another adapter merged in already; it belongs on {}", model.name(),
                  adapter.base);
}

}  // namespace

AnyModel AnyModel::with_adapter(const Adapter& adapter) const {
  const BackendScope on_backend = scope();
  return detail::in_context(adapter.name, [&] {
    require_takes_adapter(*this, adapter);
    const models::TransformersNames& names = *card_.architecture().transformers;
    const StateDict replaced = with_body_prefix(adapter.tensors, names);
    const std::map<std::string, detail::FieldPointer> own(fields_.begin(), fields_.end());
    const nn::LoraUpdates updates = with_body_prefix(adapter.updates, names);
    for (const auto& [name, twin] : names.tied) {
      const bool changes_one =
          replaced.contains(name) || replaced.contains(twin) || updates.contains(twin.substr(0, twin.rfind('.')));
      detail::require(
          !changes_one || own.contains(twin),
          "it changes '{}' or '{}', which this model ties into one tensor; merge it with peft's merge_and_unload", name,
          twin);
    }

    AnyModel tuned = nn::without_initial_values([&] { return make(backend_, tuned_card(card_, adapter)); });
    nn::walk(tuned, [&]<nn::Stored Field>(const std::string& name, Field& field) {
      if (replaced.contains(name)) return;
      detail::require(own.contains(name), "neither it nor the model has '{}'", name);
      const Field& shared = *std::get<Field*>(own.at(name));
      detail::require(shared.get().shape() == field.get().shape(), "it was trained on a model whose '{}' is {}, not {}",
                      name, field.get().shape(), shared.get().shape());
      field = shared;
    });
    const detail::NamedMetas wanted = detail::metas_in_model(tuned);
    for (const auto& [name, data] : replaced)
      detail::require(wanted.contains(name), "the model has no tensor '{:.200}'", name);
    if (!replaced.empty()) nn::load_state_dict(tuned, replaced, {.strict = false});
    tuned.module_->set_lora(updates);
    tuned.fields_ = tuned.module_->fields();
    tuned.files_ = files_;
    tuned.stop_training();
    return tuned;
  });
}

Adapter AnyModel::adapter() const {
  const BackendScope on_backend = scope();
  Adapter adapter{.updates = module_->lora_updates(),
                  .card = card_,
                  .task = peft_task(card_),
                  .base = files_ ? files_->name() : ""};
  const std::optional<models::TransformersNames>& names = card_.architecture().transformers;
  detail::require(names && !adapter.updates.empty(),
                  "{}: only a transformer with the updates of add_lora has an adapter", name());
  nn::walk(*this, [&](const std::string& tensor, const nn::AnyParameter auto& parameter) {
    const bool is_in_classifier = card_.head() == models::Head::classifier && is_in_a_head(*names, tensor);
    if (tensor.find(".lora.") == std::string::npos && (is_in_classifier || !parameter.is_frozen()))
      adapter.tensors[tensor] = parameter.data();
  });
  adapter.updates = under_class_names(adapter.updates, *names, card_.head());
  adapter.tensors = under_class_names(adapter.tensors, *names, card_.head());
  return adapter;
}

}  // namespace kiln::pretrained
