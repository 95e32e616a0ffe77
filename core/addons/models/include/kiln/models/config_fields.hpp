#pragma once

#include "kiln/base/settings.hpp"
#include "kiln/models/architecture.hpp"
#include "kiln/ops/rope.hpp"

/// What a model's `read_config` is written with.
namespace kiln {

namespace detail {

/// The limits are far above any real model. They keep a damaged config from overflowing a shape or filling memory.
inline std::int64_t checked_size(std::string_view name, std::int64_t size) {
  const auto mentions = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  std::int64_t limit = 1 << 24;
  if (mentions("image")) limit = 1 << 14;
  if (mentions("layer") || mentions("head") || mentions("patch") || mentions("channels")) limit = 1 << 10;
  require(size > 0 && size <= limit, "{} is {}, but must be from 1 to {}", name, size, limit);
  return size;
}

}  // namespace detail

namespace models {

using detail::require_setting;
using detail::setting_or;

/// Sets each field of `config` that `json` has a member for. Its `head` and `num_labels` have been set already.
template <class Config>
void read_fields(const Json& json, Config& config) {
  detail::for_each_field(config, [&]<class Field>(std::string_view name, Field& field) {
    if constexpr (!detail::is_one_of<Field, Head, RopeOptions>) {
      if (name != "num_labels") field = setting_or(json, name, field);
    }
    if constexpr (detail::is_one_of<Field, std::int64_t, std::optional<std::int64_t>>) {
      const std::optional<std::int64_t> size = field;
      if (size && !name.ends_with("_id")) detail::checked_size(name, *size);
    }
  });
}

/// `json` with each of a config's own keys set from the other name that transformers takes for it, if that is there.
inline Json with_aliases(Json json, std::initializer_list<std::pair<const char*, const char*>> own_and_other) {
  for (const auto& [own, other] : own_and_other) {
    if (const Json* given = detail::find_setting(json, other)) json = detail::with_setting(json, own, *given);
  }
  return json;
}

/// For `completed_config`: `json` with `key`, whose default is true, saying whether the weights have that `tensor`.
inline Json with_presence(const Json& json, std::string_view key, const io::StoredTensors& weights,
                          const std::string& tensor) {
  return detail::with_setting(json, key, weights.tensors.contains(tensor) ? Json() : Json(false));
}

/// Reads `pad_token_id`. Elsewhere null means the default, but here it means that there is no padding token.
inline void read_pad_token(const Json& json, std::optional<std::int64_t>& id) {
  if (const Json* given = json.find("pad_token_id")) id = from_json<std::optional<std::int64_t>>(*given);
}

/// Throws, with both names, unless `part` divides `whole`.
inline void require_divides(std::string_view part_name, std::int64_t part, std::string_view whole_name,
                            std::int64_t whole) {
  detail::require(whole % part == 0, "{} is {}, which does not divide the {} of {}", part_name, part, whole_name,
                  whole);
}

/// Throws if a decoder's attention has a window shorter than its `context`. transformers follows one in any config.
inline void require_full_attention(const Json& json, std::int64_t context) {
  for (const std::string& type : setting_or<std::vector<std::string>>(json, "layer_types", {}))
    detail::require(type == "full_attention", "layer_types has '{:.80}', which Kiln does not implement", type);
  if (setting_or(json, "sliding_window", context) < context) require_setting(json, "sliding_window", Json());
}

/// transformers 5 has all of this in `rope_parameters`, and earlier versions in `rope_theta` and `rope_scaling`.
inline RopeOptions read_rope(const Json& json) {
  RopeOptions rope{.base = setting_or(json, "rope_theta", RopeOptions().base)};
  require_setting(json, "partial_rotary_factor", 1);
  const Json* given = detail::find_setting(json, "rope_scaling");
  if (given == nullptr) given = detail::find_setting(json, "rope_parameters");
  if (given == nullptr) return rope;
  rope.base = setting_or(*given, "rope_theta", rope.base);
  require_setting(*given, "partial_rotary_factor", 1);
  const std::string type = setting_or(*given, "rope_type", setting_or<std::string>(*given, "type", "default"));
  if (type == "default") return rope;
  detail::require(type == "linear" || type == "llama3",
                  "rope_type is '{:.80}', but Kiln implements only default, linear and llama3", type);
  rope.factor = given->at("factor").real();
  if (type == "linear") return rope;
  rope.original_context = given->at("original_max_position_embeddings").integer();
  rope.low_freq_factor = given->at("low_freq_factor").real();
  rope.high_freq_factor = given->at("high_freq_factor").real();
  return rope;
}

}  // namespace models
}  // namespace kiln
