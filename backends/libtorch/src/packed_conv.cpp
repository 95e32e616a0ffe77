#include "packed_conv.hpp"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/mkldnn_reorder_conv2d_weight.h>

#include "packed_weights.hpp"

namespace kiln::detail::libtorch::packed_conv {

bool pays(const ConvGeometry& conv, const at::Tensor& weight) {
  constexpr std::int64_t most_pixels = 1 << 10;
  return at::hasMKLDNN() && weight.is_cpu() && weight.scalar_type() == at::kFloat && conv.window.rank == 2 &&
         conv.groups == 1 && conv.window.each(&WindowAxis::before) == conv.window.each(&WindowAxis::after) &&
         conv.output().numel() <= most_pixels * conv.out_channels && conv.weight().numel() >= smallest_packed_weight;
}

at::Tensor forward(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& weight,
                   const std::optional<at::Tensor>& bias) {
  static const c10::OperatorHandle convolution =
      c10::Dispatcher::singleton().findSchemaOrThrow("mkldnn::_convolution_pointwise", "");
  const auto padding = sizes_of(conv.window.each(&WindowAxis::before));
  const auto stride = sizes_of(conv.window.each(&WindowAxis::stride));
  const auto dilation = sizes_of(conv.window.each(&WindowAxis::dilation));
  const std::optional<at::Tensor> packed = packed_weight(weight, [&] {
    return at::mkldnn_reorder_conv2d_weight(lifted(weight).to_mkldnn(), padding, stride, dilation, 1, x.sizes());
  });
  // A weight that is not packed goes to the same kernel, so that every call gives the same bits.
  c10::Stack arguments{x,
                       packed ? *packed : channels_last(lifted(weight)),
                       bias ? std::optional(bias->contiguous()) : std::nullopt,
                       padding,
                       stride,
                       dilation,
                       conv.groups,
                       "none",  // no activation, and no settings for one
                       c10::List<std::optional<at::Scalar>>(),
                       c10::IValue()};
  convolution.callBoxed(arguments);
  return std::move(arguments[0]).toTensor();
}

}  // namespace kiln::detail::libtorch::packed_conv
