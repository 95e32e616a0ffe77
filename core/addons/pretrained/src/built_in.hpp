#pragma once

#include "kiln/pretrained/registry.hpp"

/// The rows of Kiln's own models. The files in models/ are apart only so that they compile side by side.
namespace kiln::detail {

std::vector<pretrained::Registered> picture_rows();
std::vector<pretrained::Registered> text_rows();

}  // namespace kiln::detail
