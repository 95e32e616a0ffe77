#pragma once

#include "kiln/models/options.hpp"

namespace kiln::models {

/// A classifier of volumes of any size: three 3-D convs, a global average and a linear layer.
template <Backend B>
struct Cnn3d {
  nn::Conv3d<B> conv1;                                           ///< 3x3x3, to 16 channels.
  nn::BatchNorm3d<B> bn1{{16}};                                  ///< Follows `conv1`.
  nn::Conv3d<B> conv2 = detail::conv_before_norm<B, 3>(16, 32);  ///< 3x3x3, to 32 channels.
  nn::BatchNorm3d<B> bn2{{32}};                                  ///< Follows `conv2`.
  nn::Conv3d<B> conv3 = detail::conv_before_norm<B, 3>(32, 64);  ///< 3x3x3, to 64 channels.
  nn::BatchNorm3d<B> bn3{{64}};                                  ///< Follows `conv3`.
  nn::Linear<B> fc;                                              ///< To the logits.

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    return {{.name = "cnn3d",
             .input = Input::volumes,
             .last_layer = "fc",
             .takes_any_size = true,
             .usual_batch = {8, 1, 32, 32, 32}}};
  }

  /// A new model for samples [C, D, H, W] of at least 4x4x4.
  static Cnn3d make(const ModelOptions& options) {
    detail::cells_after_two_pools("cnn3d", options.sample);
    return {.conv1 = detail::conv_before_norm<B, 3>(options.sample[0], 16), .fc{{64, options.classes}}};
  }

  /// Maps volumes [N, C, D, H, W] to logits [N, classes].
  Tensor<B, 2> forward(Tensor<B, 5> x) const {
    x = max_pool3d(relu(bn1.forward(conv1.forward(std::move(x)))), {.kernel_size = 2});
    x = max_pool3d(relu(bn2.forward(conv2.forward(std::move(x)))), {.kernel_size = 2});
    x = relu(bn3.forward(conv3.forward(std::move(x))));
    return fc.forward(flatten(adaptive_avg_pool3d(std::move(x), {.output_size = 1})));
  }
};

}  // namespace kiln::models
