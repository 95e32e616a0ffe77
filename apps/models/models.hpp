#pragma once

#include "kiln/nn.hpp"
#include "kiln/tensor.hpp"

/// The demo models. Their layers and names are those of their usual PyTorch twins, so weights move both ways.
namespace kiln::models {

struct ModelOptions {
  /// [C, H, W] or [C, D, H, W].
  Shape sample;
  std::int64_t classes = 0;

  /// The cells of a sample after two pools that halve each axis.
  std::int64_t quartered_cells(const char* model) const {
    std::int64_t cells = 1;
    for (const std::int64_t size : sample.from(1)) cells *= size / 4;
    if (cells == 0) detail::fail("{} needs at least 4 cells on each spatial axis, but a sample is {}", model, sample);
    return cells;
  }
};

template <Backend B, std::size_t Axes = 2>
nn::Conv<B, Axes> conv_before_norm(std::int64_t in, std::int64_t out, std::int64_t kernel = 3,
                                   std::int64_t stride = 1) {
  return {{.in_channels = in,
           .out_channels = out,
           .kernel_size = kernel,
           .stride = stride,
           .padding = kernel / 2,
           .bias = false}};
}

template <Backend B>
struct Mlp {
  nn::Linear<B> fc1;
  nn::Linear<B> fc2;

  static Mlp make(const ModelOptions& options) { return {{{options.sample.numel(), 128}}, {{128, options.classes}}}; }

  Tensor<B, 2> forward(Tensor<B, 4> x) const { return fc2.forward(relu(fc1.forward(flatten(std::move(x))))); }
};

template <Backend B>
struct Cnn {
  nn::Conv2d<B> conv1;
  nn::BatchNorm2d<B> bn1{{32}};
  nn::Conv2d<B> conv2 = conv_before_norm<B>(32, 64);
  nn::BatchNorm2d<B> bn2{{64}};
  nn::Linear<B> fc1;
  nn::Linear<B> fc2;

  static Cnn make(const ModelOptions& options) {
    return {.conv1 = conv_before_norm<B>(options.sample[0], 32),
            .fc1{{64 * options.quartered_cells("cnn"), 128}},
            .fc2{{128, options.classes}}};
  }

  Tensor<B, 2> forward(Tensor<B, 4> x) const {
    x = max_pool2d(relu(bn1.forward(conv1.forward(std::move(x)))), {.kernel_size = 2});
    x = max_pool2d(relu(bn2.forward(conv2.forward(std::move(x)))), {.kernel_size = 2});
    return fc2.forward(relu(fc1.forward(flatten(std::move(x)))));
  }
};

template <Backend B>
struct Cnn3d {
  nn::Conv3d<B> conv1;
  nn::BatchNorm3d<B> bn1{{16}};
  nn::Conv3d<B> conv2 = conv_before_norm<B, 3>(16, 32);
  nn::BatchNorm3d<B> bn2{{32}};
  nn::Conv3d<B> conv3 = conv_before_norm<B, 3>(32, 64);
  nn::BatchNorm3d<B> bn3{{64}};
  nn::Linear<B> fc;

  static Cnn3d make(const ModelOptions& options) {
    options.quartered_cells("cnn3d");
    return {.conv1 = conv_before_norm<B, 3>(options.sample[0], 16), .fc{{64, options.classes}}};
  }

  Tensor<B, 2> forward(Tensor<B, 5> x) const {
    x = max_pool3d(relu(bn1.forward(conv1.forward(std::move(x)))), {.kernel_size = 2});
    x = max_pool3d(relu(bn2.forward(conv2.forward(std::move(x)))), {.kernel_size = 2});
    x = relu(bn3.forward(conv3.forward(std::move(x))));
    return fc.forward(flatten(adaptive_avg_pool3d(std::move(x), {.output_size = 1})));
  }
};

template <Backend B>
struct Residual {
  nn::Conv2d<B> conv1;
  nn::BatchNorm2d<B> bn1;
  nn::Conv2d<B> conv2;
  nn::BatchNorm2d<B> bn2;
  std::optional<nn::Sequential<nn::Conv2d<B>, nn::BatchNorm2d<B>>> downsample = {};

  static Residual make(std::int64_t in, std::int64_t out, std::int64_t stride) {
    Residual block{conv_before_norm<B>(in, out, 3, stride), {{out}}, conv_before_norm<B>(out, out), {{out}}};
    if (stride != 1) block.downsample.emplace(conv_before_norm<B>(in, out, 1, stride), nn::BatchNorm2d<B>{{out}});
    return block;
  }

  Tensor<B, 4> forward(Tensor<B, 4> x) const {
    Tensor<B, 4> y = bn2.forward(conv2.forward(relu(bn1.forward(conv1.forward(x)))));
    return relu(std::move(y) + (downsample ? downsample->forward(std::move(x)) : std::move(x)));
  }
};

template <Backend B>
struct ResNet18 {
  using Stage = nn::Sequential<Residual<B>, Residual<B>>;

  nn::Conv2d<B> conv1;
  nn::BatchNorm2d<B> bn1{{64}};
  Stage layer1 = stage(64, 64, 1);
  Stage layer2 = stage(64, 128, 2);
  Stage layer3 = stage(128, 256, 2);
  Stage layer4 = stage(256, 512, 2);
  nn::Linear<B> fc;

  static Stage stage(std::int64_t in, std::int64_t out, std::int64_t stride) {
    return {Residual<B>::make(in, out, stride), Residual<B>::make(out, out, 1)};
  }

  static ResNet18 make(const ModelOptions& options) {
    return {.conv1 = conv_before_norm<B>(options.sample[0], 64, 7, 2), .fc{{512, options.classes}}};
  }

  Tensor<B, 2> forward(Tensor<B, 4> x) const {
    x = max_pool2d(relu(bn1.forward(conv1.forward(std::move(x)))), {.kernel_size = 3, .stride = 2, .padding = 1});
    x = layer4.forward(layer3.forward(layer2.forward(layer1.forward(std::move(x)))));
    return fc.forward(flatten(adaptive_avg_pool2d(std::move(x), {.output_size = 1})));
  }
};

}  // namespace kiln::models
