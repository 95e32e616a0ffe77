// Published files name their tensors in several ways, and hold some that are no weights.

#include "kiln/pretrained/weights.hpp"

#include "kiln/pretrained/registry.hpp"

namespace kiln {
namespace {

using models::Head;
using StoredMap = std::map<std::string, io::StoredTensor>;

bool is_under(std::string_view name, const std::string& field) { return name.starts_with(field + "."); }

bool is_in_a_head(const models::Architecture& row, std::string_view name) {
  return is_under(name, row.transformers->lm_head) || is_under(name, row.last_layer);
}

/// Bare models lack the body's prefix, and the first files of some have TensorFlow's names for a norm's parameters.
StoredMap with_usual_names(StoredMap given, const models::Architecture& row) {
  const models::TransformersNames& names = *row.transformers;
  const bool has_prefix =
      std::ranges::any_of(given, [&](const auto& entry) { return is_under(entry.first, names.body); });
  StoredMap renamed;
  for (auto& [old_name, tensor] : given) {
    std::string name = has_prefix || is_in_a_head(row, old_name) ? old_name : names.body + "." + old_name;
    if (name.ends_with("LayerNorm.gamma") || name.ends_with("LayerNorm.beta"))
      name = name.substr(0, name.rfind('.')) + (name.ends_with("gamma") ? ".weight" : ".bias");
    const auto matches = [&](const std::string& pattern) { return nn::name_matches(pattern, name); };
    if (std::ranges::none_of(names.unused, matches) && !renamed.emplace(name, std::move(tensor)).second)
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

void drop_tensors(StoredMap& tensors, const std::string& field) {
  std::erase_if(tensors, [&](const auto& entry) { return is_under(entry.first, field); });
}

void keep_tied_once(const models::TransformersNames& names, pretrained::Weights& weights) {
  if (names.is_decoder && !detail::setting_or(weights.config, "tie_word_embeddings", names.ties_embedding)) return;
  for (const auto& [name, twin] : names.tied) {
    if (keep_once(weights.file.tensors, name, twin)) continue;
    detail::require(names.is_decoder, "'{}' is not tied to '{}', which Kiln does not implement", twin, name);
    weights.config = detail::with_setting(weights.config, "tie_word_embeddings", false);
  }
}

/// transformers needs one to classify a batch with a decoder.
Json with_padding_token(const Json& config) {
  const Json* end = detail::find_setting(config, "eos_token_id");
  if (end == nullptr || detail::find_setting(config, "pad_token_id") != nullptr) return config;
  return detail::with_setting(config, "pad_token_id", end->type() == Json::Type::array ? end->items().at(0) : *end);
}

}  // namespace

pretrained::Weights detail::normalized(pretrained::Weights weights) {
  Json& config = weights.config;
  const models::Architecture& row = pretrained::architecture_of(config);
  if (!row.transformers) return weights;
  StoredMap& tensors = weights.file.tensors;
  tensors = with_usual_names(std::move(tensors), row);
  if (find_setting(config, "architectures") == nullptr && tensors.contains(row.last_layer + ".weight"))
    config = pretrained::with_head(config, Head::classifier);

  const Head head = pretrained::head_of(config);
  if (head != Head::classifier && head != Head::token_classifier) drop_tensors(tensors, row.last_layer);
  if (head != Head::language_model) drop_tensors(tensors, row.transformers->lm_head);
  keep_tied_once(*row.transformers, weights);
  if (row.completed_config) config = row.completed_config(config, weights.file);
  return weights;
}

pretrained::Weights pretrained::with_new_classifier(Weights weights, const std::vector<std::string>& classes,
                                                    std::vector<std::string>* fresh) {
  return detail::in_context(weights.name, [&] {
    weights.config = with_head(weights.config, Head::classifier, classes);
    const models::Architecture& row = architecture_of(weights.config);
    const models::TransformersNames& names = row.transformers.value();
    if (names.is_decoder) weights.config = with_padding_token(weights.config);
    StoredMap& tensors = weights.file.tensors;
    std::erase_if(tensors, [&](const auto& entry) { return is_in_a_head(row, entry.first); });
    // From a tensor, since the config's sizes have not been checked yet.
    detail::require(tensors.contains(names.embedding), "the tensor '{}' is missing", names.embedding);
    const std::int64_t width = tensors.at(names.embedding).meta.shape.size(-1);
    const auto add_layer = [&](const std::string& name, std::int64_t outputs, bool has_bias) {
      const op::Random draw{.distribution = Distribution::normal,
                            .b = detail::setting_or(weights.config, "initializer_range", 0.02),
                            .seed = next_generator().state(),
                            .shape = {outputs, width}};
      tensors[name + ".weight"] = io::StoredTensor::of(draw.generate());
      if (has_bias) tensors[name + ".bias"] = io::StoredTensor::of(TensorData::full({outputs}, 0, DType::f32));
      if (fresh != nullptr) fresh->push_back(name);
    };
    if (!names.pooler.empty() && !tensors.contains(names.pooler + ".weight")) add_layer(names.pooler, width, true);
    add_layer(row.last_layer, std::ssize(classes), !names.is_decoder);
    return weights;
  });
}

}  // namespace kiln
