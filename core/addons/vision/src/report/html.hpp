#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/base/tensor_data.hpp"

namespace kiln::detail::html {

/// Safe as content and inside a quoted attribute.
std::string escaped(std::string_view text, bool keeps_lines = false);

struct Curve {
  std::string name;
  std::string_view colour;
  /// One for each epoch.
  std::vector<double> values;
};

/// A figure with an inline SVG.
std::string line_chart(std::string_view title, const std::vector<Curve>& curves, std::string_view x_axis = "epoch");

/// A figure with a dot for each prediction against its target, or for an even share of them if they are many.
std::string scatter_chart(const std::vector<double>& targets, const std::vector<double>& predictions);

/// A data URL with a small PNG of an f32 sample [C, H, W], or of the middle slice of a volume.
std::string thumbnail_url(TensorData sample);

}  // namespace kiln::detail::html
