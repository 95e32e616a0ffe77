#pragma once

#include "kiln/models/options.hpp"

namespace kiln::models {

/// A classifier of small pictures: two blocks of conv, batch norm, ReLU and max pool, then two linear layers.
template <Backend B>
struct Cnn {
  nn::Conv2d<B> conv1;                                        ///< 3x3, to 32 channels.
  nn::BatchNorm2d<B> bn1{{32}};                               ///< Follows `conv1`.
  nn::Conv2d<B> conv2 = detail::conv_before_norm<B>(32, 64);  ///< 3x3, to 64 channels.
  nn::BatchNorm2d<B> bn2{{64}};                               ///< Follows `conv2`.
  nn::Linear<B> fc1;                                          ///< To 128 features.
  nn::Linear<B> fc2;                                          ///< To the logits.

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    return {{.name = "cnn", .last_layer = "fc2", .usual_batch = {64, 1, 28, 28}}};
  }

  /// A new model for samples [C, H, W] of at least 4x4.
  static Cnn make(const ModelOptions& options) {
    return {.conv1 = detail::conv_before_norm<B>(options.sample[0], 32),
            .fc1{{64 * detail::cells_after_two_pools("cnn", options.sample), 128}},
            .fc2{{128, options.classes}}};
  }

  /// Maps images [N, C, H, W] to logits [N, classes].
  Tensor<B, 2> forward(Tensor<B, 4> x) const {
    x = max_pool2d(relu(bn1.forward(conv1.forward(std::move(x)))), {.kernel_size = 2});
    x = max_pool2d(relu(bn2.forward(conv2.forward(std::move(x)))), {.kernel_size = 2});
    return fc2.forward(relu(fc1.forward(flatten(std::move(x)))));
  }
};

}  // namespace kiln::models
