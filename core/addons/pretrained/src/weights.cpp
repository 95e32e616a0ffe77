// Published files name their tensors in several ways, and hold some that are no weights.

#include "kiln/pretrained/weights.hpp"

#include "kiln/pretrained/export.hpp"

namespace kiln {
namespace {

using models::Head;
using StoredMap = std::map<std::string, io::StoredTensor>;

bool is_under(std::string_view name, const std::string& field) {
  return name == field || name.starts_with(field + ".");
}

/// Whether the tensor belongs to that `head`, or without one to any.
bool is_in_head(const models::TransformersNames& names, std::string_view name, std::optional<Head> head = {}) {
  const auto has_it = [&](const std::string& field) { return is_under(name, field); };
  return std::ranges::any_of(names.classes, [&](const models::TransformersClass& each) {
    return each.head == head.value_or(each.head) && std::ranges::any_of(each.fields, has_it);
  });
}

/// Bare models lack the body's prefix, and the first files of some have TensorFlow's names for a norm's parameters.
StoredMap with_usual_names(StoredMap given, const models::TransformersNames& names) {
  const bool has_prefix =
      std::ranges::any_of(given, [&](const auto& entry) { return is_under(entry.first, names.body); });
  StoredMap renamed;
  for (auto& [old_name, tensor] : given) {
    std::string name = has_prefix || is_in_head(names, old_name) ? old_name : names.body + "." + old_name;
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

/// Files of sentence-transformers name the class that their encoder was pretrained in, but have lost its head.
bool has_lost_its_head(const models::Architecture& row, const pretrained::Weights& weights) {
  const auto predicts_tokens = [&](const auto& entry) {
    return is_in_head(*row.transformers, entry.first, Head::language_model);
  };
  return row.is_encoder() && pretrained::head_of(weights.config) == Head::language_model &&
         std::ranges::none_of(weights.file.tensors, predicts_tokens);
}

/// The start of a tensor in a new head: matrices are normal, a norm's weights are ones, and biases zeros.
TensorData new_values(const std::string& name, const Shape& shape, const Json& config) {
  if (shape.rank() == 1) return TensorData::full(shape, name.ends_with(".bias") ? 0 : 1, DType::f32);
  const double deviation = detail::setting_or(config, "initializer_range", 0.02);
  return op::Random{
      .distribution = Distribution::normal, .b = deviation, .seed = next_generator().state(), .shape = shape}
      .generate();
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
  const models::TransformersNames& names = *row.transformers;
  StoredMap& tensors = weights.file.tensors;
  tensors = with_usual_names(std::move(tensors), names);
  if (find_setting(config, "architectures") == nullptr && tensors.contains(row.last_layer + ".weight"))
    config = pretrained::with_head(config, Head::classifier);
  if (has_lost_its_head(row, weights)) config = pretrained::with_head(config, Head::none);

  const Head head = pretrained::head_of(config);
  std::erase_if(tensors, [&](const auto& entry) {
    return is_in_head(names, entry.first) && !is_in_head(names, entry.first, head);
  });
  keep_tied_once(names, weights);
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
    const detail::NamedMetas wanted = detail::tensors_of({.model = row.name, .config = weights.config});
    std::erase_if(weights.file.tensors, [&](const auto& entry) {
      return is_under(entry.first, row.last_layer) || (is_in_head(names, entry.first) && !wanted.contains(entry.first));
    });
    // Before anything is drawn, since a damaged config may have any sizes.
    detail::match_state(wanted, detail::metas_in(weights.file), {.strict = false});
    for (const auto& [name, meta] : wanted) {
      const bool may_be_new = is_in_head(names, name, Head::classifier) || is_under(name, names.pooler);
      if (!may_be_new || weights.file.tensors.contains(name)) continue;
      weights.file.tensors[name] = io::StoredTensor::of(new_values(name, meta.shape, weights.config));
      if (fresh != nullptr && name.ends_with(".weight")) fresh->push_back(name.substr(0, name.rfind('.')));
    }
    return weights;
  });
}

}  // namespace kiln
