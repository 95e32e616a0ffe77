#pragma once

#include "kiln/report.hpp"

namespace kiln::detail::html {

/// Safe as content and inside a quoted attribute.
std::string escaped(std::string_view text, bool keeps_lines = false);
/// A data URL with a small PNG of a picture of a `report::Tile`.
std::string thumbnail_url(const TensorData& picture);

}  // namespace kiln::detail::html
