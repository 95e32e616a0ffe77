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
  return pass == ConvPass::weight_gradient && unfolded::weight_gradient_pays(conv);
}

/// On a CPU, 16-bit convs run in f32, since the tests of oneDNN's envelope cover only its f32 kernels.
at::Tensor conv_operand(const at::Tensor& x) {
  return channels_last(lifted(x.is_cpu() && at::isReducedFloatingType(x.scalar_type()) ? x.to(at::kFloat) : x));
}

at::Tensor conv_forward(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& weight,
                        std::optional<at::Tensor> bias) {
  if (bias) bias = bias->to(x.scalar_type());
  if (!needs_unfolding(conv, x, ConvPass::forward)) return AtenConv(conv).forward(x, weight, bias);
  at::Tensor y = unfolded::forward(conv, x, weight);
  if (bias) y.movedim(1, -1).add_(*bias);
  return y;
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
        if (packed_conv::pays(conv, in) && !needs_unfolding(conv, in, ConvPass::forward))
          return lowered<Axes>(packed_conv::forward(conv, conv_operand(in), w, b));
        return lowered<Axes>(conv_forward(conv, conv_operand(in), conv_operand(w), b).to(in.scalar_type()));
      },
      x, weight, bias);
}

template <std::size_t Axes>
Handle ConvKernels<Axes>::run(const op::ConvBackwardInput<Axes>& op, Handle x, Handle weight, Handle grad) {
  const ConvGeometry conv = lifted_geometry(op, x, weight);
  return kernel(
      op.name,
      [&](const at::Tensor& w, const at::Tensor& dy) {
        const at::Tensor dx = needs_unfolding(conv, dy, ConvPass::input_gradient)
                                  ? unfolded::input_gradient(conv, conv_operand(w), conv_operand(dy))
                                  : AtenConv(conv).input_gradient(conv_operand(w), conv_operand(dy));
        return lowered<Axes>(dx.to(dy.scalar_type()));
      },
      weight, grad);
}

template <std::size_t Axes>
Handle ConvKernels<Axes>::run(const op::ConvBackwardWeight<Axes>& op, Handle x, Handle weight, Handle grad) {
  const ConvGeometry conv = lifted_geometry(op, x, weight);
  return kernel(
      op.name,
      [&](const at::Tensor& in, const at::Tensor& dy) {
        const at::Tensor dw = needs_unfolding(conv, dy, ConvPass::weight_gradient)
                                  ? unfolded::weight_gradient(conv, conv_operand(in), conv_operand(dy))
                                  : AtenConv(conv).weight_gradient(conv_operand(in), conv_operand(dy));
        return lowered<Axes>(dw.to(dy.scalar_type()));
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
