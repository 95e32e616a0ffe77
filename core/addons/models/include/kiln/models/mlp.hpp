#pragma once

#include "kiln/models/options.hpp"

namespace kiln::models {

/// A classifier with one hidden layer of 128 units, on the flattened sample.
template <Backend B>
struct Mlp {
  nn::Linear<B> fc1;  ///< To the hidden units.
  nn::Linear<B> fc2;  ///< To the logits.

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    return {{.name = "mlp", .last_layer = "fc2", .usual_batch = {32, 1, 28, 28}}};
  }

  /// A new model for samples [C, H, W].
  static Mlp make(const ModelOptions& options) { return {{{options.sample.numel(), 128}}, {{128, options.classes}}}; }

  /// Maps images [N, C, H, W] to logits [N, classes].
  Tensor<B, 2> forward(Tensor<B, 4> x) const { return fc2.forward(relu(fc1.forward(flatten(std::move(x))))); }
};

}  // namespace kiln::models
