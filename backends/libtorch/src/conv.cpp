#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>

#include <algorithm>

#include "onednn/envelope.hpp"
#include "packed_conv.hpp"
#include "unfolded.hpp"

namespace kiln {
namespace detail::libtorch {
namespace {

/// A conv in ATen's terms. ATen only pads symmetrically, so any excess on one side is padded onto the input explicitly.
class AtenConv {
 public:
  explicit AtenConv(const ConvGeometry& conv) : conv_(conv) {
    for (WindowAxis& axis : std::span(conv_.window.axes).first(conv_.window.rank)) {
      const std::int64_t shared = std::min(axis.before, axis.after);
      padding_.push_back(shared);
      uneven_ = Dims{axis.before - shared, axis.after - shared} + uneven_;  // last axis first
      axis.input += axis.before + axis.after - 2 * shared;
    }
  }

  at::Tensor forward(at::Tensor x, const at::Tensor& weight, const std::optional<at::Tensor>& bias) const {
    return at::convolution(padded(std::move(x)), weight, bias ? bias->contiguous() : bias, list_of(stride()),
                           list_of(padding_), list_of(dilation()), false, list_of(no_output_padding()), conv_.groups);
  }

  at::Tensor input_gradient(const at::Tensor& weight, const at::Tensor& grad) const {
    const at::Tensor shape_only_input = empty_channels_last(sizes_of(conv_.input()), grad.options());
    at::Tensor dx = std::get<0>(backward(shape_only_input, weight, grad, {true, false, false}));
    for (std::size_t i = 0; i < uneven_.size(); i += 2) {
      const std::int64_t dim = dx.dim() - 1 - static_cast<std::int64_t>(i / 2);
      if (uneven_[i] + uneven_[i + 1] > 0) dx = dx.slice(dim, uneven_[i], dx.size(dim) - uneven_[i + 1]);
    }
    return dx;
  }

  at::Tensor weight_gradient(at::Tensor x, const at::Tensor& grad) const {
    const at::Tensor shape_only_weight = empty_channels_last(sizes_of(conv_.weight()), grad.options());
    return std::get<1>(backward(padded(std::move(x)), shape_only_weight, grad, {false, true, false}));
  }

 private:
  at::Tensor padded(at::Tensor x) const {
    if (uneven_ == Dims::filled(uneven_.size(), 0)) return x;
    return channels_last(at::constant_pad_nd(x, list_of(uneven_)));
  }

  std::tuple<at::Tensor, at::Tensor, at::Tensor> backward(const at::Tensor& x, const at::Tensor& weight,
                                                          const at::Tensor& grad, std::array<bool, 3> wanted) const {
    return at::convolution_backward(grad, x, weight, std::nullopt, list_of(stride()), list_of(padding_),
                                    list_of(dilation()), false, list_of(no_output_padding()), conv_.groups, wanted);
  }

  Dims stride() const { return conv_.window.each(&WindowAxis::stride); }
  Dims dilation() const { return conv_.window.each(&WindowAxis::dilation); }
  Dims no_output_padding() const { return Dims::filled(padding_.size(), 0); }

  ConvGeometry conv_;
  Dims padding_;
  Dims uneven_;
};

using onednn::ConvPass;

/// On a CPU, ATen hands f32 and 16-bit convs to oneDNN.
bool needs_unfolding(const ConvGeometry& conv, const at::Tensor& operand, ConvPass pass) {
  if (!operand.is_cpu() || operand.scalar_type() == at::kDouble) return false;
  if (!onednn::is_within_envelope(conv, pass)) return true;
  return pass == ConvPass::weight_gradient && operand.scalar_type() == at::kFloat &&
         unfolded::weight_gradient_pays(conv);
}

/// On a CPU, a 16-bit conv runs in f32, unless the processor and oneDNN's envelope have it in bf16.
at::Tensor conv_operand(const ConvGeometry& conv, ConvPass pass, const at::Tensor& x) {
  const bool stays =
      !x.is_cpu() || !at::isReducedFloatingType(x.scalar_type()) ||
      (x.scalar_type() == at::kBFloat16 && has_cpu_bf16() && onednn::is_within_bf16_envelope(conv, pass));
  return channels_last(lifted(stays ? x : x.to(at::kFloat)));
}

/// A strided 1x1 conv, as on a ResNet's shortcuts, is outside the envelope. On the pixels that it reads it has no
/// stride, and may be within.
std::optional<ConvGeometry> on_read_pixels(ConvGeometry conv, const at::Tensor& operand, ConvPass pass) {
  if (!needs_unfolding(conv, operand, pass)) return std::nullopt;
  for (WindowAxis& axis : std::span(conv.window.axes).first(conv.window.rank)) {
    if (axis.kernel != 1 || axis.before != 0 || axis.after != 0) return std::nullopt;
    axis.input = axis.output;
    axis.stride = 1;
  }
  return needs_unfolding(conv, operand, pass) ? std::nullopt : std::optional(conv);
}

/// A view of those pixels.
at::Tensor read_pixels(const ConvGeometry& conv, at::Tensor x) {
  for (std::int64_t dim = 2; const WindowAxis& axis : conv.window) x = x.slice(dim++, 0, axis.input, axis.stride);
  return x;
}

/// `weight` is as it was given, since it may have a packed copy.
at::Tensor conv_forward(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& weight,
                        std::optional<at::Tensor> bias) {
  if (const std::optional<ConvGeometry> dense = on_read_pixels(conv, x, ConvPass::forward))
    return conv_forward(*dense, channels_last(read_pixels(conv, x)), weight, bias);
  const bool unfolds = needs_unfolding(conv, x, ConvPass::forward);
  if (!unfolds && packed_conv::pays(conv, weight)) return packed_conv::forward(conv, x, weight, bias);
  const at::Tensor filters = channels_last(lifted(weight.to(x.scalar_type())));
  if (bias) bias = bias->to(x.scalar_type());
  if (!unfolds) return AtenConv(conv).forward(x, filters, bias);
  at::Tensor y = unfolded::forward(conv, x, filters);
  if (bias) y.movedim(1, -1).add_(*bias);
  return y;
}

at::Tensor conv_input_gradient(const ConvGeometry& conv, const at::Tensor& weight, const at::Tensor& grad) {
  if (const std::optional<ConvGeometry> dense = on_read_pixels(conv, grad, ConvPass::input_gradient)) {
    at::Tensor dx = empty_channels_last(sizes_of(conv.input()), grad.options()).zero_();
    read_pixels(conv, dx).copy_(AtenConv(*dense).input_gradient(weight, grad));
    return dx;
  }
  if (needs_unfolding(conv, grad, ConvPass::input_gradient)) return unfolded::input_gradient(conv, weight, grad);
  return AtenConv(conv).input_gradient(weight, grad);
}

at::Tensor conv_weight_gradient(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& grad) {
  if (const std::optional<ConvGeometry> dense = on_read_pixels(conv, grad, ConvPass::weight_gradient))
    return AtenConv(*dense).weight_gradient(channels_last(read_pixels(conv, x)), grad);
  if (needs_unfolding(conv, grad, ConvPass::weight_gradient)) return unfolded::weight_gradient(conv, x, grad);
  return AtenConv(conv).weight_gradient(x, grad);
}

template <class O>
ConvGeometry lifted_geometry(const O& op, const Handle& x, const Handle& weight) {
  ConvGeometry conv = conv_geometry(op.options, LibTorch::meta(x), LibTorch::meta(weight));
  conv.window = conv.window.lifted_to(2);
  return conv;
}

}  // namespace

template <std::size_t Axes>
Handle ConvKernels<Axes>::run(const op::Conv<Axes>& op, Handle x, Handle weight, std::optional<Handle> bias) {
  const ConvGeometry conv = lifted_geometry(op, x, weight);
  return kernel(
      op.name,
      [&](const at::Tensor& in, const at::Tensor& w, const std::optional<at::Tensor>& b) {
        const at::Tensor y = conv_forward(conv, conv_operand(conv, ConvPass::forward, in), w, b);
        return lowered<Axes>(y.to(in.scalar_type()));
      },
      x, weight, bias);
}

template <std::size_t Axes>
Handle ConvKernels<Axes>::run(const op::ConvBackwardInput<Axes>& op, Handle x, Handle weight, Handle grad) {
  const ConvGeometry conv = lifted_geometry(op, x, weight);
  return kernel(
      op.name,
      [&](const at::Tensor& w, const at::Tensor& dy) {
        const at::Tensor filters = conv_operand(conv, ConvPass::input_gradient, w);
        const at::Tensor of_output = conv_operand(conv, ConvPass::input_gradient, dy);
        return lowered<Axes>(conv_input_gradient(conv, filters, of_output).to(dy.scalar_type()));
      },
      weight, grad);
}

template <std::size_t Axes>
Handle ConvKernels<Axes>::run(const op::ConvBackwardWeight<Axes>& op, Handle x, Handle weight, Handle grad) {
  const ConvGeometry conv = lifted_geometry(op, x, weight);
  return kernel(
      op.name,
      [&](const at::Tensor& in, const at::Tensor& dy) {
        const at::Tensor input = conv_operand(conv, ConvPass::weight_gradient, in);
        const at::Tensor of_output = conv_operand(conv, ConvPass::weight_gradient, dy);
        return lowered<Axes>(conv_weight_gradient(conv, input, of_output).to(dy.scalar_type()));
      },
      x, grad);
}

template struct ConvKernels<1>;
template struct ConvKernels<2>;
template struct ConvKernels<3>;

}  // namespace detail::libtorch

LibTorch::Primitive LibTorch::run(const op::ConvWeightLayout& op, Primitive weight) {
  if (meta(weight).shape.rank() < 3) return weight;
  return detail::libtorch::kernel(op.name, detail::libtorch::channels_last, weight);
}

}  // namespace kiln
