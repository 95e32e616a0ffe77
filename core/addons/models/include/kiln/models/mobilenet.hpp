#pragma once

#include "kiln/models/options.hpp"

namespace kiln::models {

/// A conv, a batch norm and a ReLU6.
template <Backend B>
using ConvNormReLU6 = nn::Sequential<nn::Conv2d<B>, nn::BatchNorm2d<B>, nn::ReLU6>;

/// A new `ConvNormReLU6` from `in` to `out` channels.
template <Backend B>
ConvNormReLU6<B> conv_norm_relu6(std::int64_t in, std::int64_t out, std::int64_t kernel, std::int64_t stride = 1,
                                 std::int64_t groups = 1) {
  return {detail::conv_before_norm<B>(in, out, kernel, stride, groups), {{out}}, {}};
}

/// One entry of MobileNetV2's `features`. All but the first and the last are inverted residual blocks: a 1x1 conv
/// widens, a depthwise conv filters, and a 1x1 conv narrows again.
template <Backend B>
struct MobileNetBlock {
  std::vector<ConvNormReLU6<B>> units = {};      ///< The convs that an activation follows.
  std::optional<nn::Conv2d<B>> projection = {};  ///< The narrowing conv.
  std::optional<nn::BatchNorm2d<B>> norm = {};   ///< Follows `projection`.
  bool has_shortcut = false;                     ///< Whether the input is added to the output.

  /// An inverted residual block from `in` to `out` channels.
  static MobileNetBlock make(std::int64_t in, std::int64_t expansion, std::int64_t out, std::int64_t stride) {
    MobileNetBlock block{.has_shortcut = stride == 1 && in == out};
    const std::int64_t wide = in * expansion;
    if (expansion > 1) block.units.push_back(conv_norm_relu6<B>(in, wide, 1));
    block.units.push_back(conv_norm_relu6<B>(wide, wide, 3, stride, wide));
    block.projection = detail::conv_before_norm<B>(wide, out, 1);
    block.norm = nn::BatchNorm2d<B>{{out}};
    return block;
  }

  /// Gives the layers torchvision's names, which count through one `Sequential` called `conv`.
  void visit(const auto& field) {
    if (!projection) return field("", units[0]);
    field("conv", units);
    field("conv." + std::to_string(units.size()), projection);
    field("conv." + std::to_string(units.size() + 1), norm);
  }
  static constexpr bool visit_only_names = true;  ///< The fields are all there is, so they are converted one by one.

  /// Maps [N, in, H, W] to [N, out, H / stride, W / stride], rounded up.
  Tensor<B, 4> forward(const Tensor<B, 4>& x) const {
    Tensor<B, 4> y = x;
    for (const ConvNormReLU6<B>& unit : units) y = unit.forward(std::move(y));
    if (projection) y = norm->forward(projection->forward(std::move(y)));
    return has_shortcut ? std::move(y) + x : std::move(y);
  }
};

/// torchvision's `mobilenet_v2`, whose weights it loads.
template <Backend B>
struct MobileNetV2 {
  std::vector<MobileNetBlock<B>> features;                   ///< From the image to 1,280 channels.
  nn::Sequential<nn::Dropout<B>, nn::Linear<B>> classifier;  ///< To the logits.

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    return {{.name = "mobilenet_v2",
             .last_layer = "classifier.1",
             .takes_any_size = true,
             .usual_batch = {8, 3, 224, 224}}};
  }

  /// A new model for samples [C, H, W]. `dropout` applies before the last layer.
  static MobileNetV2 make(const ModelOptions& options, double dropout = 0.2) {
    // The expansion, the channels, the blocks, and the first block's stride.
    constexpr std::array<std::array<std::int64_t, 4>, 7> stages{
        {{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}}};
    std::vector<MobileNetBlock<B>> features(1);
    features[0].units.push_back(conv_norm_relu6<B>(options.sample[0], 32, 3, 2));
    std::int64_t in = 32;
    for (const auto [expansion, out, blocks, stride] : stages) {
      for (std::int64_t i = 0; i < blocks; ++i, in = out)
        features.push_back(MobileNetBlock<B>::make(in, expansion, out, i == 0 ? stride : 1));
    }
    features.emplace_back().units.push_back(conv_norm_relu6<B>(in, 1280, 1));
    return {std::move(features), {{{dropout}}, {{1280, options.classes}}}};
  }

  /// Maps images [N, C, H, W] to what the classifier reads, [N, 1280].
  Tensor<B, 2> embed(Tensor<B, 4> x) const {
    for (const MobileNetBlock<B>& block : features) x = block.forward(x);
    return flatten(adaptive_avg_pool2d(std::move(x), {.output_size = 1}));
  }

  /// Maps images [N, C, H, W] to logits [N, classes].
  Tensor<B, 2> forward(Tensor<B, 4> x) const { return classifier.forward(embed(std::move(x))); }
};

}  // namespace kiln::models
