#pragma once

#include "kiln/data/preprocessing.hpp"

/// How a picture becomes a model's input, in the files of timm and of transformers.
namespace kiln::detail {

/// From the `pretrained_cfg` in a config of timm.
data::Preprocessing read_timm_preprocessing(const Json& json);
/// From a preprocessor_config.json.
data::Preprocessing read_image_processor(const Json& json, std::int64_t channels);

/// `json`, a `pretrained_cfg`, for a model that takes samples of the shape `sample` after these `steps`.
Json with_timm_preprocessing(const Json& json, const data::Preprocessing& steps, const Shape& sample);
/// The content of a preprocessor_config.json.
Json image_processor_for(const data::Preprocessing& steps);

}  // namespace kiln::detail
