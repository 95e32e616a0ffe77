#include "sentence_settings.hpp"

#include <cmath>
#include <numeric>

#include "kiln/base/settings.hpp"

namespace kiln::detail {
namespace {

std::vector<Pooling> read_poolings(const Json& json) {
  if (const Json* mode = find_setting(json, "pooling_mode")) {
    return in_context("pooling_mode", [&] {
      return mode->type() == Json::Type::array ? from_json<std::vector<Pooling>>(*mode)
                                               : std::vector{from_json<Pooling>(*mode)};
    });
  }
  require_setting(json, "pooling_mode_weightedmean_tokens", false);
  std::vector<Pooling> poolings;
  for (const auto& [key, pooling] : {std::pair("pooling_mode_cls_token", Pooling::cls),
                                     {"pooling_mode_max_tokens", Pooling::max},
                                     {"pooling_mode_mean_tokens", Pooling::mean},
                                     {"pooling_mode_mean_sqrt_len_tokens", Pooling::mean_sqrt_len_tokens},
                                     {"pooling_mode_lasttoken", Pooling::lasttoken}}) {
    if (setting_or(json, key, false)) poolings.push_back(pooling);
  }
  return poolings.empty() ? std::vector{Pooling::mean} : poolings;
}

/// Throws unless sentence_bert_config.json has the model read plain text and give its last hidden state.
void require_plain_encoder(const Json& json, const kiln::text::Tokenizer& tokenizer) {
  if (tokenizer.encode("A") != tokenizer.encode("a")) require_setting(json, "do_lower_case", false);
  require_setting(json, "transformer_task", "feature-extraction");
  require_setting(json, "module_output_name", "token_embeddings");
  for (const char* key : {"query_length", "document_length", "query_expansion", "tokenizer_name_or_path"})
    require_setting(json, key, Json());
  for (const char* key : {"processing_kwargs", "model_kwargs", "processor_kwargs", "config_kwargs", "model_args",
                          "tokenizer_args", "config_args"})
    require_setting(json, key, Json::object());
  const Json* modalities = find_setting(json, "modality_config");
  if (modalities == nullptr) return;
  // With "message", each text would go through the chat template.
  const Json plain = setting_or(*modalities, "text", Json::object());
  const bool is_plain = modalities->find("message") == nullptr &&
                        setting_or(plain, "method", Json()) == Json("forward") &&
                        setting_or(plain, "method_output_name", Json()) == Json("last_hidden_state");
  if (!is_plain) require_setting(json, "modality_config", Json());
}

/// Of `hidden` [T, width].
std::vector<double> pooled_rows(Pooling pooling, const TensorData& hidden) {
  const std::int64_t length = hidden.shape()[0];
  std::vector<double> vector = hidden.row(pooling == Pooling::lasttoken ? length - 1 : 0).to_vector<double>();
  if (pooling == Pooling::cls || pooling == Pooling::lasttoken) return vector;
  const float* next = hidden.values<float>().data() + vector.size();
  for (std::int64_t t = 1; t < length; ++t) {
    for (double& value : vector) value = pooling == Pooling::max ? std::max<double>(value, *next++) : value + *next++;
  }
  if (pooling == Pooling::max) return vector;
  const double divisor = pooling == Pooling::mean ? static_cast<double>(length) : std::sqrt(length);
  for (double& value : vector) value /= divisor;
  return vector;
}

}  // namespace

SentenceSettings SentenceSettings::read(const pretrained::Files& files, const kiln::text::Tokenizer& tokenizer) {
  const auto content_of = [&](const std::string& file) { return files.find_json(file).value_or(Json::object()); };
  SentenceSettings settings;
  const Json encoder = content_of("sentence_bert_config.json");
  in_context("sentence_bert_config.json", [&] {
    require_plain_encoder(encoder, tokenizer);
    const auto usual = static_cast<double>(tokenizer.model_max_length());
    settings.max_length = static_cast<std::int64_t>(std::clamp(setting_or(encoder, "max_seq_length", usual), 1.0, 1e9));
  });

  const Json general = content_of("config_sentence_transformers.json");
  in_context("config_sentence_transformers.json", [&] {
    require_setting(general, "model_type", "SentenceTransformer");
    settings.max_width = setting_or(general, "truncate_dim", settings.max_width);
    require(settings.max_width > 0, "truncate_dim is {}, but must be positive", settings.max_width);
  });
  if (const Json* name = find_setting(general, "default_prompt_name"))
    settings.prompt = general.at("prompts").at(name->string()).string();

  const Json modules = files.find_json("modules.json").value_or(Json::array());
  for (const Json& module : modules.items()) {
    const std::string& type = module.at("type").string();
    const std::string path = setting_or<std::string>(module, "path", "");
    if (type.ends_with(".Normalize")) {
      settings.normalizes = true;
    } else if (type.ends_with(".Pooling")) {
      require(path.find("..") == std::string::npos && !path.starts_with('/'),
              "modules.json: the path '{:.80}' leaves the model's folder", path);
      const std::optional<Json> pooling = files.find_json(path + "/config.json");
      require(pooling.has_value(), "modules.json names {:.80}/config.json, which is missing", path);
      require(!settings.normalizes, "modules.json has Normalize before Pooling, which Kiln does not implement");
      settings.poolings = read_poolings(*pooling);
      if (!settings.prompt.empty()) require_setting(*pooling, "include_prompt", true);
    } else {
      require(type.ends_with(".Transformer") && path.empty(),
              "modules.json has the module '{:.80}' in '{:.80}', which Kiln does not implement", type, path);
    }
  }
  return settings;
}

TensorData SentenceSettings::pooled(const TensorData& hidden) const {
  std::vector<double> vector;
  for (const Pooling pooling : poolings) std::ranges::copy(pooled_rows(pooling, hidden), std::back_inserter(vector));
  const double length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  for (double& value : vector) value /= normalizes ? std::max(length, 1e-12) : 1;
  vector.resize(std::min(vector.size(), static_cast<std::size_t>(max_width)));
  return TensorData::from(vector, {std::ssize(vector)}).cast(DType::f32);
}

}  // namespace kiln::detail
