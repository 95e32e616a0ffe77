#include "kiln/pretrained/files.hpp"
#include "settings.hpp"

namespace kiln::pretrained {
namespace {

using detail::require_setting;
using Numbers = std::vector<double>;

data::Preprocessing timm_preprocessing(const Json& json) {
  const auto sizes = detail::setting_or<std::vector<std::int64_t>>(json, "input_size", {3, 224, 224});
  detail::require(sizes.size() == 3 && sizes[1] == sizes[2], "input_size must be a square with its channels");
  require_setting(json, "crop_mode", "center");
  return {.size = sizes[1],
          .crop_share = detail::setting_or(json, "crop_pct", 0.875),
          .channels = sizes[0],
          .mean = detail::setting_or<Numbers>(json, "mean", {0.485, 0.456, 0.406}),
          .deviation = detail::setting_or<Numbers>(json, "std", {0.229, 0.224, 0.225}),
          .filter = detail::setting_or(json, "interpolation", data::Filter::bicubic)};
}

/// A number for each channel, or one for all.
Numbers per_channel(const Json& json, std::string_view key, std::int64_t channels) {
  const Json* given = detail::find_setting(json, key);
  if (given != nullptr && given->type() == Json::Type::array) return detail::setting_or<Numbers>(json, key, {});
  return Numbers(static_cast<std::size_t>(channels), detail::setting_or(json, key, 0.5));
}

/// transformers' `ViTImageProcessor`.
data::Preprocessing vit_preprocessing(const Json& json, std::int64_t channels) {
  require_setting(json, "do_center_crop", false);
  require_setting(json, "do_rescale", true);
  require_setting(json, "rescale_factor", 1.0 / 255);
  data::Preprocessing steps{.channels = channels, .stretches = true};
  if (detail::setting_or(json, "do_resize", true)) {
    const Json* size = detail::find_setting(json, "size");
    const bool has_sides = size != nullptr && size->type() == Json::Type::object;
    steps.size = has_sides ? detail::setting_or<std::int64_t>(*size, "height", 0)
                           : detail::setting_or<std::int64_t>(json, "size", 224);
    if (has_sides && (steps.size == 0 || steps.size != detail::setting_or<std::int64_t>(*size, "width", 0)))
      detail::fail("size is {:.120}, but Kiln implements only a square", size->dump());
  }
  // Pillow's numbers for its filters.
  constexpr std::int64_t bilinear = 2;
  constexpr std::int64_t bicubic = 3;
  if (detail::setting_or(json, "resample", bilinear) != bicubic) {
    require_setting(json, "resample", bilinear);
    steps.filter = data::Filter::bilinear;
  }
  if (!detail::setting_or(json, "do_normalize", true)) return steps;
  steps.mean = per_channel(json, "image_mean", channels);
  steps.deviation = per_channel(json, "image_std", channels);
  return steps;
}

}  // namespace

std::optional<data::Preprocessing> Files::preprocessing() const {
  if (config_.type() == Json::Type::null) return std::nullopt;
  if (const Json* usual = detail::find_setting(config_, "pretrained_cfg"))
    return detail::in_context(name_ + ": pretrained_cfg", [&] { return timm_preprocessing(*usual); });
  const std::optional<Json> json = find_json("preprocessor_config.json");
  if (!json) return std::nullopt;
  const auto channels = std::clamp<std::int64_t>(detail::setting_or<std::int64_t>(config_, "num_channels", 3), 1, 1024);
  return detail::in_context(name_ + ": preprocessor_config.json", [&] { return vit_preprocessing(*json, channels); });
}

}  // namespace kiln::pretrained
