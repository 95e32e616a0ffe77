#include "preprocessing.hpp"

#include <cmath>

#include "kiln/base/settings.hpp"

namespace kiln::detail {
namespace {

using Numbers = std::vector<double>;

// Pillow's numbers for its filters.
constexpr std::int64_t pillow_bilinear = 2;
constexpr std::int64_t pillow_bicubic = 3;

/// A number for each channel, or one for all.
Numbers per_channel(const Json& json, std::string_view key, std::int64_t channels, const Numbers& usual) {
  const Json* given = find_setting(json, key);
  if (given == nullptr && usual.size() > 1) return usual;
  if (given != nullptr && given->type() == Json::Type::array) return setting_or<Numbers>(json, key, {});
  return Numbers(static_cast<std::size_t>(channels), setting_or(json, key, usual[0]));
}

/// What one of transformers' image processors does where its file is silent.
struct ProcessorClass {
  std::int64_t size = 224;
  /// Whether a lone number for the size is the shorter side, or else both.
  bool keeps_aspect = false;
  bool crops = false;
  bool reads_crop_pct = false;
  std::int64_t filter = pillow_bicubic;
  Numbers mean = {0.5};
  Numbers deviation = {0.5};
};

ProcessorClass processor_class(const Json& json) {
  const std::string name = setting_or(json, "image_processor_type",
                                      setting_or<std::string>(json, "feature_extractor_type", "ViTImageProcessor"));
  const auto is = [&](const std::string& model) {
    return name.starts_with(model + "ImageProcessor") || name == model + "FeatureExtractor";
  };
  if (is("ViT")) return {.filter = pillow_bilinear};
  if (is("DeiT")) return {.size = 256, .crops = true};
  if (is("ConvNext")) return {.size = 384, .keeps_aspect = true, .reads_crop_pct = true};
  require(is("Bit") || is("CLIP"), "Kiln does not implement the image_processor_type '{:.80}'", name);
  return {.keeps_aspect = true,
          .crops = true,
          .mean = {0.48145466, 0.4578275, 0.40821073},
          .deviation = {0.26862954, 0.26130258, 0.27577711}};
}

struct Side {
  std::int64_t cells;
  /// Whether it is the shorter side of the picture, or else both.
  bool is_shorter;
};

Side read_side(const Json& json, std::string_view key, Side usual) {
  const Json* given = find_setting(json, key);
  if (given == nullptr || given->type() != Json::Type::object)
    return {setting_or(json, key, usual.cells), usual.is_shorter};
  const auto member = [&](std::string_view name) { return setting_or<std::int64_t>(*given, name, 0); };
  const bool is_shorter = member("shortest_edge") > 0 && member("longest_edge") == 0;
  require(is_shorter || (member("height") > 0 && member("height") == member("width")),
          "{} is {:.120}, but Kiln implements only a square or a shortest_edge", key, given->dump());
  return {member(is_shorter ? "shortest_edge" : "height"), is_shorter};
}

void read_resizing(const Json& json, const ProcessorClass& type, data::Preprocessing& steps) {
  const bool crops = setting_or(json, "do_center_crop", type.crops);
  if (!setting_or(json, "do_resize", true)) return require(!crops, "Kiln does not implement do_center_crop alone");
  const Side side = read_side(json, "size", {type.size, type.keeps_aspect});
  steps.size = side.cells;
  steps.stretches = !side.is_shorter;
  if (type.reads_crop_pct) {
    require_setting(json, "do_center_crop", false);
    // ConvNeXT was trained on stretched pictures from this size on.
    steps.stretches = side.cells >= 384;
    if (!steps.stretches) steps.crop_share = setting_or(json, "crop_pct", 0.875);
  } else if (crops) {
    steps.size = read_side(json, "crop_size", {224, false}).cells;
    require(steps.size <= side.cells, "crop_size is above size, which Kiln does not implement");
    // Just below the quotient, so that the side which `apply` finds again is not rounded down.
    steps.crop_share = std::nextafter(static_cast<double>(steps.size) / static_cast<double>(side.cells), 0);
  } else {
    require(steps.stretches, "size has a shortest_edge without do_center_crop, but Kiln implements only a square");
  }
  steps.rounds_crop_down = crops || type.reads_crop_pct;
}

Json square(std::int64_t side) { return Json::object({{"height", side}, {"width", side}}); }

}  // namespace

data::Preprocessing read_timm_preprocessing(const Json& json) {
  const auto sizes = setting_or<std::vector<std::int64_t>>(json, "input_size", {3, 224, 224});
  require(sizes.size() == 3 && sizes[1] == sizes[2], "input_size must be a square with its channels");
  const bool squashes = setting_or<std::string>(json, "crop_mode", "") == "squash";
  if (!squashes) require_setting(json, "crop_mode", "center");
  return {.size = sizes[1],
          .crop_share = setting_or(json, "crop_pct", 0.875),
          .channels = sizes[0],
          .mean = setting_or<Numbers>(json, "mean", {0.485, 0.456, 0.406}),
          .deviation = setting_or<Numbers>(json, "std", {0.229, 0.224, 0.225}),
          .filter = setting_or(json, "interpolation", data::Filter::bicubic),
          .stretches = squashes};
}

data::Preprocessing read_image_processor(const Json& json, std::int64_t channels) {
  const ProcessorClass type = processor_class(json);
  require_setting(json, "do_rescale", true);
  require_setting(json, "rescale_factor", 1.0 / 255);
  require_setting(json, "do_pad", false);
  data::Preprocessing steps{.channels = channels, .stretches = true};
  read_resizing(json, type, steps);
  if (setting_or(json, "resample", type.filter) != pillow_bicubic) {
    require_setting(json, "resample", pillow_bilinear);
    steps.filter = data::Filter::bilinear;
  }
  if (!setting_or(json, "do_normalize", true)) return steps;
  steps.mean = per_channel(json, "image_mean", channels, type.mean);
  steps.deviation = per_channel(json, "image_std", channels, type.deviation);
  return steps;
}

Json with_timm_preprocessing(const Json& json, const data::Preprocessing& steps, const Shape& sample) {
  const auto channels = static_cast<std::size_t>(sample[0]);
  const bool normalizes = !steps.mean.empty();
  const Json changes = Json::object({{"input_size", to_json(sample)},
                                     {"test_input_size", Json()},
                                     {"crop_pct", steps.crop_share},
                                     {"test_crop_pct", Json()},
                                     {"crop_mode", steps.stretches ? "squash" : "center"},
                                     {"interpolation", to_json(steps.filter)},
                                     {"mean", to_json(normalizes ? steps.mean : Numbers(channels, 0))},
                                     {"std", to_json(normalizes ? steps.deviation : Numbers(channels, 1))}});
  Json changed = json;
  for (const std::string& key : changes.keys()) changed = with_setting(changed, key, changes.at(key));
  return changed;
}

Json image_processor_for(const data::Preprocessing& steps) {
  const auto side = static_cast<std::int64_t>(static_cast<double>(steps.size) / steps.crop_share);
  const bool crops = steps.size > 0 && (side > steps.size || !steps.stretches);
  Json json = Json::object({{"image_processor_type", crops ? "BitImageProcessor" : "ViTImageProcessor"},
                            {"do_convert_rgb", steps.channels == 3},
                            {"do_resize", steps.size > 0},
                            {"do_center_crop", crops},
                            {"do_normalize", !steps.mean.empty()},
                            {"resample", steps.filter == data::Filter::bilinear ? pillow_bilinear : pillow_bicubic}});
  if (steps.size > 0) json.add("size", steps.stretches ? square(side) : Json::object({{"shortest_edge", side}}));
  if (crops) json.add("crop_size", square(steps.size));
  if (steps.mean.empty()) return json;
  json.add("image_mean", to_json(steps.mean));
  json.add("image_std", to_json(steps.deviation));
  return json;
}

}  // namespace kiln::detail
