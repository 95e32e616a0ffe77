#pragma once

#include "kiln/models/options.hpp"

namespace kiln::models {

/// Two convs, each with a batch norm and a ReLU.
template <Backend B, std::size_t Axes>
struct UNetBlock {
  /// \cond
  nn::Conv<B, Axes> conv1;
  nn::BatchNorm<B> bn1;
  nn::Conv<B, Axes> conv2;
  nn::BatchNorm<B> bn2;
  /// \endcond

  /// A new block from `in` to `out` channels.
  static UNetBlock make(std::int64_t in, std::int64_t out) {
    return {detail::conv_before_norm<B, Axes>(in, out), {{out}}, detail::conv_before_norm<B, Axes>(out, out), {{out}}};
  }

  /// Maps [N, in, ...] to [N, out, ...].
  Tensor<B, Axes + 2> forward(Tensor<B, Axes + 2> x) const {
    return relu(bn2.forward(conv2.forward(relu(bn1.forward(conv1.forward(std::move(x)))))));
  }
};

/// A U-Net (Ronneberger et al., 2015), which gives each cell of a picture or a volume its own logits. It takes samples
/// of any size.
template <Backend B, std::size_t Axes>
struct UNet {
  using Batch = Tensor<B, Axes + 2>;  ///< [N, C, ...].

  std::vector<UNetBlock<B, Axes>> down;  ///< Each after the first works at half the size, with twice the channels.
  std::vector<UNetBlock<B, Axes>> up;    ///< Each joins the result so far with that of the `down` block of its size.
  nn::Conv<B, Axes> head;                ///< 1x1, to the logits.

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    return {{.name = "unet",
             .input = Axes == 3 ? Input::volumes : Input::pictures,
             .last_layer = "head",
             .takes_any_size = true,
             .is_dense = true,
             .usual_batch = Axes == 3 ? Shape{2, 1, 32, 32, 32} : Shape{8, 3, 128, 128}}};
  }

  /// A new model whose first block has `width` channels, and which has `levels` sizes.
  static UNet make(const ModelOptions& options, std::int64_t width = 16, int levels = 4) {
    UNet net{.down = {UNetBlock<B, Axes>::make(options.sample[0], width)},
             .up = {},
             .head{{.in_channels = width, .out_channels = options.classes, .kernel_size = 1}}};
    for (int level = 1; level < levels; ++level, width *= 2) {
      net.down.push_back(UNetBlock<B, Axes>::make(width, 2 * width));
      net.up.push_back(UNetBlock<B, Axes>::make(3 * width, width));
    }
    return net;
  }

  /// Maps [N, C, ...] to logits [N, classes, ...].
  Batch forward(Batch x) const {
    std::vector<Batch> finer;
    x = down[0].forward(std::move(x));
    for (std::size_t level = 1; level < down.size(); ++level) {
      finer.push_back(x);
      x = down[level].forward(halved(std::move(x)));
    }
    for (; !finer.empty(); finer.pop_back()) {
      // Halving rounds up, so doubling again would miss an odd size.
      const InterpolateOptions<Axes> to_finer{.size = PerAxis<Axes>::of(finer.back().shape().from(2).dims())};
      x = up[finer.size() - 1].forward(concat({finer.back(), interpolate(std::move(x), to_finer)}, 1));
    }
    return head.forward(std::move(x));
  }

 private:
  static Batch halved(Batch x) {
    // Batch norm needs two values, also in a batch of one sample.
    if (sym_max(sym_max(x.size(2), x.size(3)), x.size(-1)) <= 2) return x;
    if constexpr (Axes == 3)
      return max_pool3d(std::move(x), {.kernel_size = 2, .ceil_mode = true});
    else
      return max_pool2d(std::move(x), {.kernel_size = 2, .ceil_mode = true});
  }
};

/// `UNet` for pictures.
template <Backend B>
using UNet2d = UNet<B, 2>;
/// `UNet` for volumes.
template <Backend B>
using UNet3d = UNet<B, 3>;

}  // namespace kiln::models
