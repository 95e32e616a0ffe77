#include "kiln/pretrained/config.hpp"

#include <algorithm>
#include <sstream>

#include "kiln/pretrained/registry.hpp"

namespace kiln::pretrained {
namespace {

using detail::find_setting;
using detail::setting_or;
using detail::with_setting;
using models::Head;

std::vector<std::string> imagenet_classes() {
  std::istringstream lines(
#include "imagenet_classes.inc"
  );
  std::vector<std::string> classes;
  for (std::string line; std::getline(lines, line);) classes.push_back(line);
  return classes;
}

Head head_in(const models::Architecture& row, const Json& config) {
  if (!row.transformers) return row.input == models::Input::text ? Head::language_model : Head::classifier;
  const auto named = setting_or<std::vector<std::string>>(config, "architectures", {});
  if (named.empty()) return row.is_encoder() ? Head::none : Head::language_model;
  for (const models::TransformersClass& each : row.transformers->classes) {
    if (each.name == named[0]) return each.head;
  }
  detail::fail("Kiln does not implement the architecture '{:.80}'", named[0]);
}

std::string class_with(const models::Architecture& row, Head head) {
  const models::TransformersNames names = row.transformers.value_or(models::TransformersNames{});
  for (const models::TransformersClass& each : names.classes) {
    if (each.head == head) return each.name;
  }
  detail::fail("Kiln has no {} with a {} head", row.model_type, head);
}

}  // namespace

Head head_of(const Json& config) {
  const models::Architecture& row = architecture_of(config);
  return detail::in_context("config.json", [&] { return head_in(row, config); });
}

std::vector<std::string> class_names(const Json& config) {
  const bool is_timm = find_setting(config, "architecture") != nullptr;
  if (find_setting(config, "label_names") != nullptr)
    return setting_or<std::vector<std::string>>(config, "label_names", {});
  const Json* names = find_setting(config, "id2label");
  const std::int64_t count = names != nullptr ? std::ssize(names->keys())
                             : is_timm        ? setting_or<std::int64_t>(config, "num_classes", 1000)
                                              : setting_or<std::int64_t>(config, "num_labels", 2);
  detail::require(count > 0 && count <= 1 << 20, "config.json: it has {} classes", count);
  if (is_timm && names == nullptr && count == 1000) return imagenet_classes();
  std::vector<std::string> classes(static_cast<std::size_t>(count));
  std::map<std::string, const Json*> by_number;
  for (std::size_t i = 0; names != nullptr && i < classes.size(); ++i)
    by_number[names->keys()[i]] = &names->values()[i];
  for (std::size_t i = 0; i < classes.size(); ++i) {
    const Json* name = by_number[std::to_string(i)];
    detail::require(names == nullptr || name != nullptr, "config.json: id2label has no class {}", i);
    classes[i] = name == nullptr                      ? detail::text("LABEL_{}", i)
                 : name->type() == Json::Type::string ? name->string()
                                                      : name->dump();
  }
  return classes;
}

Json with_head(const Json& config, Head head, const std::vector<std::string>& classes) {
  const models::Architecture& row = architecture_of(config);
  if (!row.transformers && head == head_of(config) && classes.empty()) return config;
  Json changed = with_setting(config, "architectures", Json::array({class_with(row, head)}));
  if (classes.empty()) return changed;
  Json names = Json::object();
  Json numbers = Json::object();
  std::map<std::string, std::size_t> number_of;
  for (std::size_t i = 0; i < classes.size(); ++i) {
    names.add(std::to_string(i), classes[i]);
    number_of[classes[i]] = i;
  }
  for (const auto& [label, number] : number_of) numbers.add(label, number);
  for (const char* outdated : {"num_labels", "_num_labels", "problem_type", "add_pooling_layer"})
    changed = with_setting(changed, outdated, Json());
  return with_setting(with_setting(changed, "id2label", names), "label2id", numbers);
}

}  // namespace kiln::pretrained

namespace kiln::detail {

std::string model_type_of(const Json& config) {
  require(config.type() != Json::Type::null, "there is no config.json to say which model this is");
  // timm's models say "timm_wrapper" once transformers has saved them.
  const std::string_view key = find_setting(config, "architecture") != nullptr ? "architecture" : "model_type";
  require(find_setting(config, key) != nullptr, "config.json has no model_type");
  return setting_or<std::string>(config, key, "");
}

models::Head checked_head(const std::vector<models::Architecture>& rows, const Json& config) {
  const std::string type = model_type_of(config);
  const auto row = std::ranges::find(rows, type, &models::Architecture::model_type);
  require(row != rows.end(), "it describes a {:.80}, not a {}", type, rows.at(0).name);
  require_setting(config, "add_cross_attention", false);
  if (!row->is_encoder_decoder()) require_setting(config, "is_encoder_decoder", false);
  for (const char* key : {"quantization_config", "transformers_weights", "attention_chunk_size"})
    require_setting(config, key, Json());
  for (const char* key : {"pruned_heads", "per_layer_config"}) require_setting(config, key, Json::object());
  if (row->transformers) require_setting(config, "is_causal", row->transformers->is_decoder);
  return pretrained::head_in(*row, config);
}

models::ModelOptions read_timm_options(const Json& config) {
  require_setting(config, "global_pool", "avg");
  require_setting(config, "model_args", Json::object());
  const Json* usual = find_setting(config, "pretrained_cfg");
  const auto sizes =
      setting_or<std::vector<std::int64_t>>(usual != nullptr ? *usual : config, "input_size", {3, 224, 224});
  require(sizes.size() == 3, "input_size must have three entries");
  return {{checked_size("input_size's channels", sizes[0]), checked_size("input_size", sizes[1]),
           checked_size("input_size", sizes[2])},
          std::ssize(pretrained::class_names(config))};
}

void require_token_logits(const std::string& source, const Json& config) {
  const std::optional<models::TransformersNames>& names = pretrained::architecture_of(config).transformers;
  const bool is_tied = setting_or(config, "tie_word_embeddings", names && names->ties_embedding);
  require(is_tied || pretrained::head_of(config) == models::Head::language_model,
          "{}: it has no lm_head.weight, and its embedding is not tied, so it predicts no tokens; it can embed texts "
          "or learn their classes",
          source);
}

}  // namespace kiln::detail
