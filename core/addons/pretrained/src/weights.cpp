// Published files name their tensors in several ways, and hold some that are no weights.

#include "kiln/pretrained/weights.hpp"

#include "transformer_facts.hpp"

namespace kiln {
namespace {

using models::Head;
using StoredMap = std::map<std::string, io::StoredTensor>;

bool is_in_a_head(std::string_view name) {
  return name.starts_with("lm_head.") || name.starts_with("score.") || name.starts_with("classifier.") ||
         name.starts_with("cls.");
}

/// Buffers that older versions of transformers saved, and that follow from the config.
bool is_derived(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name.ends_with(".position_ids") ||
         name.ends_with(".rotary_emb.inv_freq");
}

/// Bare models lack the body's prefix, and BERT's first files have TensorFlow's names for a norm's parameters.
StoredMap with_usual_names(StoredMap given, std::string_view body) {
  const bool has_prefix = std::ranges::any_of(given, [&](const auto& entry) { return entry.first.starts_with(body); });
  StoredMap renamed;
  for (auto& [old_name, tensor] : given) {
    std::string name = has_prefix || is_in_a_head(old_name) ? old_name : std::string(body) + old_name;
    if (name.ends_with("LayerNorm.gamma") || name.ends_with("LayerNorm.beta"))
      name = name.substr(0, name.rfind('.')) + (name.ends_with("gamma") ? ".weight" : ".bias");
    if (!is_derived(name) && !renamed.emplace(name, std::move(tensor)).second)
      detail::fail("two tensors stand for '{:.200}'", name);
  }
  return renamed;
}

bool hold_the_same(const io::StoredTensor& a, const io::StoredTensor& b) {
  constexpr std::int64_t piece = 1 << 18;
  const std::int64_t count = a.meta.shape.numel();
  for (std::int64_t first = 0; a.meta == b.meta && first < count; first += piece) {
    const std::int64_t size = std::min(piece, count - first);
    if (a.read_elements(first, size) != b.read_elements(first, size)) return false;
  }
  return a.meta == b.meta;
}

/// A file may hold a tied tensor under either name, or under both. Returns false if it has two that differ.
bool keep_once(StoredMap& tensors, const std::string& name, const std::string& twin) {
  if (!tensors.contains(twin)) return true;
  if (!tensors.try_emplace(name, tensors.at(twin)).second && !hold_the_same(tensors.at(name), tensors.at(twin)))
    return false;
  tensors.erase(twin);
  return true;
}

void drop_tensors(StoredMap& tensors, std::string_view prefix) {
  std::erase_if(tensors, [&](const auto& entry) { return entry.first.starts_with(prefix); });
}

}  // namespace

pretrained::Weights detail::normalized(pretrained::Weights weights) {
  using pretrained::ModelType;
  Json& config = weights.config;
  const TransformerFacts* facts = transformer_facts(pretrained::model_type(config));
  if (facts == nullptr) return weights;
  StoredMap& tensors = weights.file.tensors;
  tensors = with_usual_names(std::move(tensors), facts->body);
  const std::string classifier = std::string(facts->classifier) + ".";
  if (find_setting(config, "architectures") == nullptr && tensors.contains(classifier + "weight"))
    config = pretrained::with_head(config, Head::classifier);

  const Head head = pretrained::head_of(config);
  if (head != Head::classifier && head != Head::token_classifier) drop_tensors(tensors, classifier);
  for (const std::string_view unused : {"cls.seq_relationship.", "vit.pooler."}) drop_tensors(tensors, unused);
  if (head != Head::language_model) {
    for (const std::string_view unused : {"cls.", "lm_head."}) drop_tensors(tensors, unused);
  }
  const std::string embedding(facts->embedding);
  if (facts->type == ModelType::bert) {
    if (!tensors.contains("bert.pooler.dense.weight")) config = with_setting(config, "add_pooling_layer", false);
    require(keep_once(tensors, embedding, "cls.predictions.decoder.weight") &&
                keep_once(tensors, "cls.predictions.bias", "cls.predictions.decoder.bias"),
            "'cls.predictions.decoder' is not tied to the token embedding, which Kiln does not implement");
  } else if (setting_or(config, "tie_word_embeddings", facts->type == ModelType::gpt2) &&
             !keep_once(tensors, embedding, "lm_head.weight")) {
    config = with_setting(config, "tie_word_embeddings", false);
  }
  return weights;
}

pretrained::Weights pretrained::with_new_classifier(Weights weights, const std::vector<std::string>& classes,
                                                    std::vector<std::string>* fresh) {
  return detail::in_context(weights.name, [&] {
    weights.config = with_head(weights.config, Head::classifier, classes);
    const ModelType type = model_type(weights.config);
    const detail::TransformerFacts& facts = *detail::transformer_facts(type);
    // transformers needs one to classify a batch with a decoder.
    if (const Json* end = detail::find_setting(weights.config, "eos_token_id");
        end != nullptr && facts.classifier == "score" &&
        detail::find_setting(weights.config, "pad_token_id") == nullptr)
      weights.config = detail::with_setting(weights.config, "pad_token_id",
                                            end->type() == Json::Type::array ? end->items().at(0) : *end);
    StoredMap& tensors = weights.file.tensors;
    std::erase_if(tensors, [](const auto& entry) { return is_in_a_head(entry.first); });
    // From a tensor, since the config's sizes have not been checked yet.
    const std::string widest(type == ModelType::vit ? "vit.embeddings.cls_token" : facts.embedding);
    detail::require(tensors.contains(widest), "the tensor '{}' is missing", widest);
    const std::int64_t width = tensors.at(widest).meta.shape.size(-1);
    const auto add_layer = [&](const std::string& name, std::int64_t outputs, bool has_bias) {
      const op::Random draw{.distribution = Distribution::normal,
                            .b = detail::setting_or(weights.config, "initializer_range", 0.02),
                            .seed = next_generator().state(),
                            .shape = {outputs, width}};
      tensors[name + ".weight"] = io::StoredTensor::of(draw.generate());
      if (has_bias) tensors[name + ".bias"] = io::StoredTensor::of(TensorData::full({outputs}, 0, DType::f32));
      if (fresh != nullptr) fresh->push_back(name);
    };
    if (type == ModelType::bert && !tensors.contains("bert.pooler.dense.weight"))
      add_layer("bert.pooler.dense", width, true);
    add_layer(std::string(facts.classifier), std::ssize(classes), facts.classifier != "score");
    return weights;
  });
}

}  // namespace kiln
