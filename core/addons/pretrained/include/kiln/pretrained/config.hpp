#pragma once

#include "kiln/models/config_fields.hpp"
#include "kiln/models/options.hpp"

/// A config is the content of a config.json, as transformers or timm write it.
namespace kiln {

namespace pretrained {

/// The head that its `architectures` name.
models::Head head_of(const Json& config);
/// A classifier's classes. timm's models with 1,000 of them get ImageNet's names.
std::vector<std::string> class_names(const Json& config);
/// `config` for another head, and for a classifier with these `classes`.
Json with_head(const Json& config, models::Head head, const std::vector<std::string>& classes = {});

}  // namespace pretrained

namespace detail {

/// transformers' `model_type`, or timm's `architecture`.
std::string model_type_of(const Json& config);
/// The head that `config` names. Throws if it is for none of `rows`, or has a setting that no model implements.
models::Head checked_head(const std::vector<models::Architecture>& rows, const Json& config);
models::ModelOptions read_timm_options(const Json& config);
/// Throws for a decoder that was saved without its head, unless its embedding serves as one.
void require_token_logits(const std::string& source, const Json& config);

template <class Model>
concept HasConfig = requires { typename Model::Config; };

template <class Model>
auto config_for(const Json& json) {
  [[maybe_unused]] const models::Head head = checked_head(Model::architectures(), json);
  if constexpr (HasConfig<Model>) {
    typename Model::Config config;
    if constexpr (requires { config.head; }) config.head = head;
    if constexpr (requires { config.num_labels; }) config.num_labels = std::ssize(pretrained::class_names(json));
    if constexpr (requires { Model::read_config(json, config); })
      Model::read_config(json, config);
    else
      models::read_fields(json, config);
    return config;
  } else {
    return read_timm_options(json);
  }
}

}  // namespace detail

namespace pretrained {

/// A new model as `config` describes it: `AutoModel.from_config`. Throws on a config of another model, and on a setting
/// that would change the result and is not implemented.
template <class Model>
Model make(const Json& config) {
  return Model::make(detail::in_context("config.json", [&] { return detail::config_for<Model>(config); }));
}

}  // namespace pretrained
}  // namespace kiln
