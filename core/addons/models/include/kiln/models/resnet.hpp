#pragma once

#include "kiln/models/options.hpp"

namespace kiln::models {

/// Two 3x3 convs and a shortcut around them, as torchvision's `BasicBlock`.
template <Backend B>
struct BasicBlock {
  nn::Conv2d<B> conv1;     ///< 3x3, with the block's stride.
  nn::BatchNorm2d<B> bn1;  ///< Follows `conv1`.
  nn::Conv2d<B> conv2;     ///< 3x3, with stride 1.
  nn::BatchNorm2d<B> bn2;  ///< Follows `conv2`.
  /// The shortcut's 1x1 conv and batch norm, in a block with a stride.
  std::optional<nn::Sequential<nn::Conv2d<B>, nn::BatchNorm2d<B>>> downsample = {};

  /// A new block from `in` to `out` channels.
  static BasicBlock make(std::int64_t in, std::int64_t out, std::int64_t stride) {
    BasicBlock block{
        detail::conv_before_norm<B>(in, out, 3, stride), {{out}}, detail::conv_before_norm<B>(out, out), {{out}}};
    if (stride != 1 || in != out)
      block.downsample.emplace(detail::conv_before_norm<B>(in, out, 1, stride), nn::BatchNorm2d<B>{{out}});
    return block;
  }

  /// Maps [N, in, H, W] to [N, out, H / stride, W / stride], rounded up.
  Tensor<B, 4> forward(Tensor<B, 4> x) const {
    Tensor<B, 4> y = bn2.forward(conv2.forward(relu(bn1.forward(conv1.forward(x)))));
    return relu(std::move(y) + (downsample ? downsample->forward(std::move(x)) : std::move(x)));
  }
};

/// torchvision's `resnet18`, whose weights it loads.
template <Backend B>
struct ResNet18 {
  using Stage = nn::Sequential<BasicBlock<B>, BasicBlock<B>>;  ///< Two residual blocks.

  nn::Conv2d<B> conv1;                ///< 7x7 with stride 2, to 64 channels.
  nn::BatchNorm2d<B> bn1{{64}};       ///< Follows `conv1`.
  Stage layer1 = stage(64, 64, 1);    ///< 64 channels.
  Stage layer2 = stage(64, 128, 2);   ///< 128 channels, at half the size.
  Stage layer3 = stage(128, 256, 2);  ///< 256 channels, at half the size again.
  Stage layer4 = stage(256, 512, 2);  ///< 512 channels, at half the size again.
  nn::Linear<B> fc;                   ///< To the logits.

  /// A stage whose first block changes the channels and applies the stride.
  static Stage stage(std::int64_t in, std::int64_t out, std::int64_t stride) {
    return {BasicBlock<B>::make(in, out, stride), BasicBlock<B>::make(out, out, 1)};
  }

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    return {{.name = "resnet18",
             .model_type = "resnet18",
             .last_layer = "fc",
             .takes_any_size = true,
             .usual_batch = {8, 3, 224, 224}}};
  }

  /// A new model for samples [C, H, W].
  static ResNet18 make(const ModelOptions& options) {
    return {.conv1 = detail::conv_before_norm<B>(options.sample[0], 64, 7, 2), .fc{{512, options.classes}}};
  }

  /// Maps images [N, C, H, W] to what `fc` reads: the mean of each channel of the last stage.
  Tensor<B, 2> embed(Tensor<B, 4> x) const {
    x = max_pool2d(relu(bn1.forward(conv1.forward(std::move(x)))), {.kernel_size = 3, .stride = 2, .padding = 1});
    x = layer4.forward(layer3.forward(layer2.forward(layer1.forward(std::move(x)))));
    return flatten(adaptive_avg_pool2d(std::move(x), {.output_size = 1}));
  }

  /// Maps images [N, C, H, W] to logits [N, classes].
  Tensor<B, 2> forward(Tensor<B, 4> x) const { return fc.forward(embed(std::move(x))); }
};

/// A 3x3 conv between two 1x1 convs, and a shortcut around them, as torchvision's `Bottleneck`.
template <Backend B>
struct Bottleneck {
  nn::Conv2d<B> conv1;     ///< 1x1, down to the block's width.
  nn::BatchNorm2d<B> bn1;  ///< Follows `conv1`.
  nn::Conv2d<B> conv2;     ///< 3x3, with the block's stride.
  nn::BatchNorm2d<B> bn2;  ///< Follows `conv2`.
  nn::Conv2d<B> conv3;     ///< 1x1, up to four times the width.
  nn::BatchNorm2d<B> bn3;  ///< Follows `conv3`.
  /// The shortcut's 1x1 conv and batch norm, in a block that changes the shape.
  std::optional<nn::Sequential<nn::Conv2d<B>, nn::BatchNorm2d<B>>> downsample = {};

  /// A new block from `in` to `4 * width` channels.
  static Bottleneck make(std::int64_t in, std::int64_t width, std::int64_t stride) {
    Bottleneck block{detail::conv_before_norm<B>(in, width, 1),
                     {{width}},
                     detail::conv_before_norm<B>(width, width, 3, stride),
                     {{width}},
                     detail::conv_before_norm<B>(width, 4 * width, 1),
                     {{4 * width}}};
    if (stride != 1 || in != 4 * width)
      block.downsample.emplace(detail::conv_before_norm<B>(in, 4 * width, 1, stride), nn::BatchNorm2d<B>{{4 * width}});
    return block;
  }

  /// Maps [N, in, H, W] to [N, 4 * width, H / stride, W / stride], rounded up.
  Tensor<B, 4> forward(Tensor<B, 4> x) const {
    Tensor<B, 4> y = relu(bn1.forward(conv1.forward(x)));
    y = relu(bn2.forward(conv2.forward(std::move(y))));
    y = bn3.forward(conv3.forward(std::move(y)));
    return relu(std::move(y) + (downsample ? downsample->forward(std::move(x)) : std::move(x)));
  }
};

/// torchvision's and timm's `resnet50`, whose weights it loads.
template <Backend B>
struct ResNet50 {
  using Stage = std::vector<Bottleneck<B>>;  ///< Blocks of one width.

  nn::Conv2d<B> conv1;                    ///< 7x7 with stride 2, to 64 channels.
  nn::BatchNorm2d<B> bn1{{64}};           ///< Follows `conv1`.
  Stage layer1 = stage(3, 64, 64, 1);     ///< 256 channels.
  Stage layer2 = stage(4, 256, 128, 2);   ///< 512 channels, at half the size.
  Stage layer3 = stage(6, 512, 256, 2);   ///< 1,024 channels, at half the size again.
  Stage layer4 = stage(3, 1024, 512, 2);  ///< 2,048 channels, at half the size again.
  nn::Linear<B> fc;                       ///< To the logits.

  /// A stage whose first block changes the channels and applies the stride.
  static Stage stage(std::int64_t blocks, std::int64_t in, std::int64_t width, std::int64_t stride) {
    Stage all{Bottleneck<B>::make(in, width, stride)};
    while (std::ssize(all) < blocks) all.push_back(Bottleneck<B>::make(4 * width, width, 1));
    return all;
  }

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    return {{.name = "resnet50",
             .model_type = "resnet50",
             .last_layer = "fc",
             .takes_any_size = true,
             .usual_batch = {8, 3, 224, 224}}};
  }

  /// A new model for samples [C, H, W].
  static ResNet50 make(const ModelOptions& options) {
    return {.conv1 = detail::conv_before_norm<B>(options.sample[0], 64, 7, 2), .fc{{2048, options.classes}}};
  }

  /// Maps images [N, C, H, W] to what `fc` reads: the mean of each channel of the last stage.
  Tensor<B, 2> embed(Tensor<B, 4> x) const {
    x = max_pool2d(relu(bn1.forward(conv1.forward(std::move(x)))), {.kernel_size = 3, .stride = 2, .padding = 1});
    for (const Stage* blocks : {&layer1, &layer2, &layer3, &layer4}) {
      for (const Bottleneck<B>& block : *blocks) x = block.forward(std::move(x));
    }
    return flatten(adaptive_avg_pool2d(std::move(x), {.output_size = 1}));
  }

  /// Maps images [N, C, H, W] to logits [N, classes].
  Tensor<B, 2> forward(Tensor<B, 4> x) const { return fc.forward(embed(std::move(x))); }
};

}  // namespace kiln::models
