#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>

#include <algorithm>

#include "unfolded.hpp"

namespace kiln {
namespace detail::libtorch {
namespace {

at::Tensor prepared(at::Tensor x) { return channels_last(lifted(std::move(x))); }

/// A conv in ATen's terms. ATen pads both sides alike, so what one side has more is added to the input outright.
class AtenConv {
 public:
  explicit AtenConv(const ConvGeometry& conv) : conv_(conv) {
    conv_.window = conv.window.lifted_to(2);
    for (WindowAxis& axis : std::span(conv_.window.axes).first(conv_.window.rank)) {
      const std::int64_t shared = std::min(axis.before, axis.after);
      padding_.push_back(shared);
      uneven_ = Dims{axis.before - shared, axis.after - shared} + uneven_;  // last axis first
      axis.input += axis.before + axis.after - 2 * shared;
    }
  }

  at::Tensor forward(at::Tensor x, at::Tensor weight, const std::optional<at::Tensor>& bias) const {
    return at::convolution(padded(std::move(x)), prepared(std::move(weight)), bias ? bias->contiguous() : bias,
                           list_of(stride()), list_of(padding_), list_of(dilation()), false,
                           list_of(no_output_padding()), conv_.groups);
  }

  at::Tensor input_gradient(at::Tensor weight, at::Tensor grad) const {
    const at::Tensor unread_input = empty_channels_last(sizes_of(conv_.input()), grad.options());
    at::Tensor dx =
        std::get<0>(backward(unread_input, prepared(std::move(weight)), std::move(grad), {true, false, false}));
    for (std::size_t i = 0; i < uneven_.size(); i += 2) {
      const std::int64_t dim = dx.dim() - 1 - static_cast<std::int64_t>(i / 2);
      if (uneven_[i] + uneven_[i + 1] > 0) dx = dx.slice(dim, uneven_[i], dx.size(dim) - uneven_[i + 1]);
    }
    return dx;
  }

  at::Tensor weight_gradient(at::Tensor x, at::Tensor grad) const {
    const at::Tensor unread_weight = empty_channels_last(sizes_of(conv_.weight()), grad.options());
    return std::get<1>(backward(padded(std::move(x)), unread_weight, std::move(grad), {false, true, false}));
  }

 private:
  at::Tensor padded(at::Tensor x) const {
    if (uneven_ == Dims::filled(uneven_.size(), 0)) return prepared(std::move(x));
    return channels_last(at::constant_pad_nd(prepared(std::move(x)), list_of(uneven_)));
  }

  std::tuple<at::Tensor, at::Tensor, at::Tensor> backward(const at::Tensor& x, const at::Tensor& weight,
                                                          at::Tensor grad, std::array<bool, 3> wanted) const {
    return at::convolution_backward(prepared(std::move(grad)), x, weight, std::nullopt, list_of(stride()),
                                    list_of(padding_), list_of(dilation()), false, list_of(no_output_padding()),
                                    conv_.groups, wanted);
  }

  Dims stride() const { return conv_.window.each(&WindowAxis::stride); }
  Dims dilation() const { return conv_.window.each(&WindowAxis::dilation); }
  Dims no_output_padding() const { return Dims::filled(padding_.size(), 0); }

  ConvGeometry conv_;
  Dims padding_;
  Dims uneven_;
};

}  // namespace

template <std::size_t Axes>
Handle ConvKernels<Axes>::run(const op::Conv<Axes>& op, Handle x, Handle weight, std::optional<Handle> bias) {
  const AtenConv conv(conv_geometry(op.options, LibTorch::meta(x), LibTorch::meta(weight)));
  return kernel(
      op.name,
      [&](at::Tensor in, at::Tensor w, const std::optional<at::Tensor>& b) {
        return lowered<Axes>(conv.forward(std::move(in), std::move(w), b));
      },
      x, weight, bias);
}

template <std::size_t Axes>
Handle ConvKernels<Axes>::run(const op::ConvBackwardInput<Axes>& op, Handle x, Handle weight, Handle grad) {
  const AtenConv conv(conv_geometry(op.options, LibTorch::meta(x), LibTorch::meta(weight)));
  return kernel(
      op.name,
      [&](at::Tensor w, at::Tensor dy) { return lowered<Axes>(conv.input_gradient(std::move(w), std::move(dy))); },
      weight, grad);
}

template <std::size_t Axes>
Handle ConvKernels<Axes>::run(const op::ConvBackwardWeight<Axes>& op, Handle x, Handle weight, Handle grad) {
  ConvGeometry conv = conv_geometry(op.options, LibTorch::meta(x), LibTorch::meta(weight));
  conv.window = conv.window.lifted_to(2);
  return kernel(
      op.name,
      [&](at::Tensor in, at::Tensor dy) {
        return lowered<Axes>(unfolding_pays(conv, meta_of(dy))
                                 ? unfolded_weight_gradient(conv, prepared(std::move(in)), prepared(std::move(dy)))
                                 : AtenConv(conv).weight_gradient(std::move(in), std::move(dy)));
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
