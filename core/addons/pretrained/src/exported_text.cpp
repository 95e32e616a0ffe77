#include "exported_text.hpp"

namespace kiln::detail {
namespace {

using ExportedFacts = pretrained::ExportedModel::Facts;

bool has_input(const ExportedFacts& facts, std::string_view name) {
  return std::ranges::count(facts.inputs, name, &graph::Port::name) > 0;
}

TensorData token_input(const std::string& name, const Unpadded& parts) {
  const Shape shape = parts.ids.shape();
  if (name == "input_ids") return parts.ids;
  if (name == "attention_mask") return parts.mask.value_or(TensorData::full(shape, 1, DType::i64));
  return parts.types.value_or(TensorData::full(shape, 0, DType::i64));
}

}  // namespace

bool takes_tokens(const ExportedFacts& facts) {
  const auto is_of_tokens = [](const graph::Port& port) {
    return port.name == "input_ids" || port.name == "attention_mask" || port.name == "token_type_ids";
  };
  return has_input(facts, "input_ids") && std::ranges::all_of(facts.inputs, is_of_tokens);
}

models::Head text_head_of(const ExportedFacts& facts, const Json& config) {
  const graph::Port& first = facts.outputs.at(0);
  // The config may name the class that the encoder was pretrained in, so the file's own names come first.
  if (first.name == "last_hidden_state" || first.name == "token_embeddings") return models::Head::none;
  const auto classes =
      config == Json() ? std::vector<std::string>() : setting_or<std::vector<std::string>>(config, "architectures", {});
  const auto is_for = [&](std::string_view job) { return !classes.empty() && classes[0].ends_with(job); };
  if (facts.outputs.size() > 1 && (first.name == "start_logits" || is_for("ForQuestionAnswering")))
    return models::Head::question_answering;
  if (!first.shape || first.shape->size() != 3) return models::Head::classifier;
  if (is_for("ForTokenClassification")) return models::Head::token_classifier;
  const bool has_vocabulary_logits =
      first.name == "logits" ||
      (config != Json() && (*first.shape)[2] == setting_or<std::int64_t>(config, "vocab_size", 0));
  return has_vocabulary_logits ? models::Head::language_model : models::Head::none;
}

bool takes_padded_batches(const ExportedFacts& facts) {
  const Dims sizes = facts.inputs.at(0).shape.value_or(Dims());
  return has_input(facts, "attention_mask") && (sizes.empty() || sizes[0] < 0);
}

Value<Dynamic> output_for_tokens(const pretrained::AnyModel& model, const TensorData& batch) {
  const ExportedFacts& facts = model.exported()->facts();
  const Unpadded parts(batch);
  require(!parts.mask || has_input(facts, "attention_mask"), "{}: it has no attention_mask, so it takes no padding",
          model.name());
  DynamicValues inputs;
  for (const graph::Port& port : facts.inputs)
    inputs.emplace(port.name, Value<Dynamic>::from(token_input(port.name, parts).cast(port.dtype), default_device()));
  const DynamicValues outputs = model.forward(std::move(inputs));
  const auto output = [&](std::size_t i) { return Value<Dynamic>(outputs.at(facts.outputs.at(i).name)); };
  if (model.card().head() != models::Head::question_answering) return output(0);
  return apply_checked<Dynamic>(op::Concat{2},
                                std::vector<Primitive<Dynamic>>{output(0).unsqueeze(2), output(1).unsqueeze(2)});
}

}  // namespace kiln::detail
