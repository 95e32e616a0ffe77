// From a config.json to the config of one of Kiln's models.

#include "kiln/models.hpp"
#include "transformer_facts.hpp"

namespace kiln::detail {
namespace {

using pretrained::ModelType;

void require_type(const Json& json, std::string_view model, std::initializer_list<ModelType> types) {
  const ModelType type = pretrained::model_type(json);
  require(std::ranges::count(types, type) > 0, "it describes a {}, not a {}", type, model);
  for (const char* key : {"add_cross_attention", "is_encoder_decoder"}) require_setting(json, key, false);
  for (const char* key : {"quantization_config", "transformers_weights", "attention_chunk_size"})
    require_setting(json, key, Json());
  for (const char* key : {"pruned_heads", "per_layer_config"}) require_setting(json, key, Json::object());
  require_setting(json, "is_causal", type != ModelType::bert && type != ModelType::vit);
}

/// transformers' cache keeps only a window of tokens for any decoder whose config has one.
void require_full_attention(const Json& json, std::int64_t context) {
  for (const std::string& type : setting_or<std::vector<std::string>>(json, "layer_types", {}))
    require(type == "full_attention", "layer_types has '{:.80}', which Kiln does not implement", type);
  if (pretrained::model_type(json) == ModelType::qwen2)
    require_setting(json, "use_sliding_window", false);
  else if (setting_or(json, "sliding_window", context) < context)
    require_setting(json, "sliding_window", Json());
}

/// The limits are far above any real model. They keep a damaged config from overflowing a shape or filling memory.
std::int64_t checked_size(std::string_view name, std::int64_t size) {
  const auto mentions = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  const bool is_count = mentions("layer") || mentions("head") || mentions("patch") || mentions("channels");
  const std::int64_t limit = is_count ? 1 << 10 : mentions("image") ? 1 << 14 : 1 << 24;
  require(size > 0 && size <= limit, "{} is {}, but must be from 1 to {}", name, size, limit);
  return size;
}

/// Reads each field that has the name of a member.
template <class Config>
void read_fields(const Json& json, Config& config) {
  for_each_field(config, [&]<class Field>(std::string_view name, Field& field) {
    if constexpr (std::same_as<Field, models::Head>) {
      field = pretrained::head_of(json);
    } else if constexpr (!std::same_as<Field, RopeOptions>) {
      field = setting_or(json, name, field);
      if constexpr (is_one_of<Field, std::int64_t, std::optional<std::int64_t>>) {
        if (const std::optional<std::int64_t> size = field; size && name != "pad_token_id") checked_size(name, *size);
      }
    }
  });
  if constexpr (requires { config.num_labels; }) config.num_labels = std::ssize(pretrained::class_names(json));
}

void require_divides(std::string_view part_name, std::int64_t part, std::string_view whole_name, std::int64_t whole) {
  require(whole % part == 0, "{} is {}, which does not divide the {} of {}", part_name, part, whole_name, whole);
}

/// transformers 5 has all of this in `rope_parameters`, and earlier versions in `rope_theta` and `rope_scaling`.
RopeOptions read_rope(const Json& json) {
  RopeOptions rope{.base = setting_or(json, "rope_theta", RopeOptions().base)};
  require_setting(json, "partial_rotary_factor", 1);
  const Json* given = find_setting(json, "rope_scaling");
  if (given == nullptr) given = find_setting(json, "rope_parameters");
  if (given == nullptr) return rope;
  rope.base = setting_or(*given, "rope_theta", rope.base);
  require_setting(*given, "partial_rotary_factor", 1);
  const std::string type = setting_or(*given, "rope_type", setting_or<std::string>(*given, "type", "default"));
  if (type == "default") return rope;
  require(type == "linear" || type == "llama3",
          "rope_type is '{:.80}', but Kiln implements only default, linear and llama3", type);
  rope.factor = given->at("factor").real();
  if (type == "linear") return rope;
  rope.original_context = given->at("original_max_position_embeddings").integer();
  rope.low_freq_factor = given->at("low_freq_factor").real();
  rope.high_freq_factor = given->at("high_freq_factor").real();
  return rope;
}

}  // namespace

void read_config(const Json& json, models::Gpt2Config& config) {
  require_type(json, "GPT-2", {ModelType::gpt2});
  require_setting(json, "scale_attn_weights", true);
  require_setting(json, "scale_attn_by_inverse_layer_idx", false);
  // transformers also takes the names that its other models use.
  Json settings = json;
  for (const auto& [own, usual] : {std::pair("n_embd", "hidden_size"),
                                   {"n_head", "num_attention_heads"},
                                   {"n_layer", "num_hidden_layers"},
                                   {"n_positions", "max_position_embeddings"}}) {
    if (const Json* given = find_setting(json, usual)) settings = with_setting(settings, own, *given);
  }
  read_fields(settings, config);
  require_full_attention(json, config.n_positions);
  require_divides("n_head", config.n_head, "n_embd", config.n_embd);
}

void read_config(const Json& json, models::LlamaConfig& config) {
  require_type(json, "Llama", {ModelType::llama, ModelType::qwen2});
  const bool is_qwen2 = pretrained::model_type(json) == ModelType::qwen2;
  if (is_qwen2) config.max_position_embeddings = 32768;
  read_fields(json, config);
  require_full_attention(json, config.max_position_embeddings);
  config.rope = read_rope(json);
  config.qkv_bias = is_qwen2;
  if (is_qwen2) config.attention_bias = config.mlp_bias = false;
  const std::int64_t heads = config.num_attention_heads;
  if (!config.head_dim) require_divides("num_attention_heads", heads, "hidden_size", config.hidden_size);
  require_divides("num_key_value_heads", config.num_key_value_heads.value_or(heads), "num_attention_heads", heads);
}

void read_config(const Json& json, models::BertConfig& config) {
  require_type(json, "BERT", {ModelType::bert});
  require_setting(json, "position_embedding_type", "absolute");
  require_setting(json, "is_decoder", false);
  read_fields(json, config);
  // Elsewhere null means the default, but here that is 0, and null is no padding.
  if (json.find("pad_token_id") != nullptr && json.at("pad_token_id") == Json()) config.pad_token_id.reset();
  if (config.head == models::Head::language_model) require_setting(json, "tie_word_embeddings", true);
  require_divides("num_attention_heads", config.num_attention_heads, "hidden_size", config.hidden_size);
}

void read_config(const Json& json, models::VitConfig& config) {
  require_type(json, "ViT", {ModelType::vit});
  read_fields(json, config);
  require_divides("num_attention_heads", config.num_attention_heads, "hidden_size", config.hidden_size);
}

void read_config(const Json& json, models::LstmConfig& config) {
  require_type(json, "LSTM", {ModelType::kiln_lstm});
  read_fields(json, config);
}

void read_config(const Json& json, models::ModelOptions& config) {
  require_type(json, "ResNet", {ModelType::resnet18, ModelType::resnet50});
  require_setting(json, "global_pool", "avg");
  require_setting(json, "model_args", Json::object());
  const Json* usual = find_setting(json, "pretrained_cfg");
  const auto sizes =
      setting_or<std::vector<std::int64_t>>(usual != nullptr ? *usual : json, "input_size", {3, 224, 224});
  require(sizes.size() == 3, "input_size must have three entries");
  config.sample = {checked_size("input_size's channels", sizes[0]), checked_size("input_size", sizes[1]),
                   checked_size("input_size", sizes[2])};
  config.classes = std::ssize(pretrained::class_names(json));
}

}  // namespace kiln::detail
