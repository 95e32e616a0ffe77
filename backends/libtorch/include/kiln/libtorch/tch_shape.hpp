#pragma once

#include <vector>

#include "kiln/base/shape.hpp"

namespace kiln {

/// A shape as LibTorch spells it. Every shape that crosses between Kiln and LibTorch, either way, is converted here.
struct TchShape {
  std::vector<std::int64_t> dims;  ///< The size of each axis.

  /// Converts from Kiln's shape.
  static TchShape from(const Shape& shape) { return {{shape.begin(), shape.end()}}; }

  /// Converts to Kiln's shape. Throws on a negative size, on more than `max_rank` axes, or on too many elements.
  static Shape to_shape(std::span<const std::int64_t> dims) { return Dims(dims); }
  /// Converts `dims` to Kiln's shape, with the same checks.
  Shape to_shape() const { return to_shape(dims); }

  bool operator==(const TchShape&) const = default;
};

/// The sizes as text.
std::string to_string(const TchShape& shape);

}  // namespace kiln

template <>
struct fmt::formatter<kiln::TchShape> : kiln::detail::TextFormatter {};
