#include "kiln/nn/conv.hpp"

namespace kiln::detail {

Shape conv_weight_shape(bool transposed, std::int64_t in_channels, std::int64_t out_channels, std::int64_t groups,
                        const Dims& kernel) {
  const std::string layer = text("Conv{}{}d", transposed ? "Transpose" : "", kernel.size());
  layer_size(layer, "in_channels", in_channels);
  layer_size(layer, "out_channels", out_channels);
  layer_size(layer, "groups", groups);
  for (const std::int64_t size : kernel) layer_size(layer, "kernel_size", size);
  require(in_channels % groups == 0 && out_channels % groups == 0,
          "{}: groups={} must divide in_channels={} and out_channels={}", layer, groups, in_channels, out_channels);
  return (transposed ? Dims{in_channels, out_channels / groups} : Dims{out_channels, in_channels / groups}) + kernel;
}

}  // namespace kiln::detail
