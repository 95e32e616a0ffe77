#pragma once

#include "kiln/models/architecture.hpp"
#include "kiln/nn.hpp"
#include "kiln/tensor.hpp"

namespace kiln {
namespace models {

/// What the `make` of a model without a config needs to know about the data.
struct ModelOptions {
  /// One sample: [C, H, W] or [C, D, H, W].
  Shape sample;
  /// How many outputs the model gives, for a sample or for each of its cells.
  std::int64_t classes = 0;
};

}  // namespace models

namespace detail {

/// The elements in each channel of `sample` after two pools that halve each spatial axis. Throws if none are left.
inline std::int64_t cells_after_two_pools(const char* model, const Shape& sample) {
  std::int64_t cells = 1;
  for (const std::int64_t size : sample.from(1)) cells *= size / 4;
  require(cells > 0, "{} needs at least 4 cells on each spatial axis, but a sample is {}", model, sample);
  return cells;
}

/// A conv that keeps the size at stride 1. It has no bias, since the norm after it would cancel one.
template <Backend B, std::size_t Axes = 2>
nn::Conv<B, Axes> conv_before_norm(std::int64_t in, std::int64_t out, std::int64_t kernel = 3, std::int64_t stride = 1,
                                   std::int64_t groups = 1) {
  return {{.in_channels = in,
           .out_channels = out,
           .kernel_size = kernel,
           .stride = stride,
           .padding = kernel / 2,
           .groups = groups,
           .bias = false}};
}

}  // namespace detail
}  // namespace kiln
