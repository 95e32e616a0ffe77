#include "kiln/pretrained/model_card.hpp"

#include "kiln/pretrained/config.hpp"
#include "kiln/pretrained/registry.hpp"

namespace kiln::pretrained {
namespace {

/// Calls `visit(key, field)` on the fields that are stored as JSON, but for the config.
void for_each_stored(auto& card, const auto& visit) {
  visit("kiln.sample_shape", card.sample_shape);
  visit("kiln.stored_shape", card.stored_shape);
  visit("kiln.classes", card.classes);
  visit("kiln.preprocessing", card.preprocessing);
  visit("kiln.held_out", card.held_out);
  visit("kiln.text_column", card.text_column);
  visit("kiln.label_column", card.label_column);
  visit("kiln.lora_rounds", card.lora_rounds);
}

/// Earlier releases knew two tasks, and did not name them.
std::string unnamed_task(const ModelCard& card) {
  if (!card.regression_targets().empty()) return "regression";
  return card.classes.empty() ? "" : "classification";
}

}  // namespace

ModelCard ModelCard::from(const io::Metadata& metadata) {
  detail::require(metadata.contains("kiln.model"), "its metadata has no kiln.model");
  ModelCard card{.model = metadata.at("kiln.model")};
  for_each_stored(card, [&]<class Field>(const std::string& key, Field& field) {
    if (metadata.contains(key))
      field = detail::in_context(key, [&] { return from_json<Field>(Json::parse(metadata.at(key))); });
  });
  if (metadata.contains("kiln.config"))
    card.config = detail::in_context("kiln.config", [&] { return Json::parse(metadata.at("kiln.config")); });
  // Kiln 0.1 exported a regression with one class.
  if (!card.regression_targets().empty()) card.classes.clear();
  card.task = metadata.contains("kiln.task") ? metadata.at("kiln.task") : unnamed_task(card);
  return card;
}

io::Metadata ModelCard::metadata() const {
  io::Metadata stored{{"kiln.model", model}};
  if (!task.empty()) stored["kiln.task"] = task;
  if (has_config()) stored["kiln.config"] = config.dump();
  for_each_stored(*this, [&](const std::string& key, const auto& field) {
    if (const Json value = to_json(field); value != Json()) stored[key] = value.dump();
  });
  return stored;
}

const Registered& ModelCard::architecture() const {
  if (has_config()) return architecture_of(config);
  return architecture_named(
      model, sample_shape && sample_shape->rank() == 4 ? models::Input::volumes : models::Input::pictures);
}

models::Head ModelCard::head() const {
  return has_config() ? head_of(config) : exported_text_head.value_or(models::Head::classifier);
}

std::span<const data::ColumnEncoding> ModelCard::regression_targets() const {
  return preprocessing ? preprocessing->regression_targets() : std::span<const data::ColumnEncoding>();
}

std::int64_t ModelCard::output_count() const {
  return regression_targets().empty() ? std::ssize(classes) : std::ssize(regression_targets());
}

}  // namespace kiln::pretrained

void kiln::detail::require_not_for_speech(const pretrained::ModelCard& card) {
  require_usage(card.architecture().input != models::Input::audio,
                "a {} turns speech into text, which is the job of kiln transcribe and of SpeechModel", card.model);
}
