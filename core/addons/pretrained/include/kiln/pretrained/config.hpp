#pragma once

#include "kiln/models/options.hpp"
#include "kiln/models/transformer.hpp"

/// A config is the content of a config.json, as transformers or timm write it.
namespace kiln {

namespace models {
struct BertConfig;
struct Gpt2Config;
struct LlamaConfig;
struct LstmConfig;
struct VitConfig;
}  // namespace models

namespace detail {

// These throw on a config of another model, and on a setting that would change the result and is not implemented.
void read_config(const Json& json, models::BertConfig& config);
void read_config(const Json& json, models::Gpt2Config& config);
void read_config(const Json& json, models::LlamaConfig& config);
void read_config(const Json& json, models::LstmConfig& config);
void read_config(const Json& json, models::ModelOptions& config);
void read_config(const Json& json, models::VitConfig& config);

}  // namespace detail

namespace pretrained {

/// The models that a config can name.
enum class ModelType : std::uint8_t { gpt2, llama, qwen2, bert, vit, resnet18, resnet50, kiln_lstm };
constexpr auto names_of(ModelType) {
  return names("gpt2", "llama", "qwen2", "bert", "vit", "resnet18", "resnet50", "kiln_lstm");
}

/// transformers' `model_type`, or timm's `architecture`. Any other is refused by name.
ModelType model_type(const Json& config);
/// The head that its `architectures` name.
models::Head head_of(const Json& config);
/// A classifier's classes. timm's models with 1,000 of them get ImageNet's names.
std::vector<std::string> class_names(const Json& config);
/// `config` for another head, and for a classifier with these `classes`.
Json with_head(const Json& config, models::Head head, const std::vector<std::string>& classes = {});

/// The config of a GPT-2 over the 256 bytes, without dropout.
Json byte_gpt_config(std::int64_t layers, std::int64_t width, std::int64_t heads, std::int64_t context);
/// The config of `models::Lstm` over the 256 bytes.
Json byte_lstm_config();

/// A new model as `config` describes it: `AutoModel.from_config`.
template <class Model>
Model make(const Json& config) {
  auto settings = [] {
    if constexpr (requires { typename Model::Config; })
      return typename Model::Config();
    else
      return models::ModelOptions();
  }();
  detail::in_context("config.json", [&] { detail::read_config(config, settings); });
  return Model::make(settings);
}

}  // namespace pretrained
}  // namespace kiln
