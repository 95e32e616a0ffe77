#pragma once

#include "kiln/pretrained/registry.hpp"

/// The rows of Kiln's own models. The files in models/ are apart only so that they compile side by side.
namespace kiln::detail {

std::vector<pretrained::Registered> picture_rows();
std::vector<pretrained::Registered> encoder_rows();
std::vector<pretrained::Registered> decoder_rows();
std::vector<pretrained::Registered> encoder_decoder_rows();

}  // namespace kiln::detail
