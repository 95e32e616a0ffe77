#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <ATen/ops/upsample_bilinear2d_backward.h>
#include <ATen/ops/upsample_nearest2d.h>
#include <ATen/ops/upsample_nearest2d_backward.h>
#include <ATen/ops/upsample_nearest3d.h>
#include <ATen/ops/upsample_nearest3d_backward.h>
#include <ATen/ops/upsample_trilinear3d.h>
#include <ATen/ops/upsample_trilinear3d_backward.h>

#include "aten.hpp"

namespace kiln::detail::libtorch {
namespace {

/// For `nearest`, ATen's forward and backward kernels can pick different source indices unless the scale is a power of
/// 2.
template <std::size_t Axes>
bool fits_aten(const InterpolateOptions<Axes>& options, const Shape& x, const Shape& y) {
  if (options.mode != InterpolateMode::nearest) return options.mode == InterpolateMode::linear;
  for (std::size_t axis = 2; axis < x.rank(); ++axis) {
    if (y[axis] % x[axis] != 0 || !std::has_single_bit(static_cast<std::uint64_t>(y[axis] / x[axis]))) return false;
  }
  return true;
}

/// Last axis first, as ATen lists them.
template <std::size_t Axes>
Dims pad_amounts(const Padding<Axes>& padding, std::int64_t sign) {
  Dims amounts;
  for (std::size_t i = 0; i < Axes; ++i)
    amounts = Dims{sign * padding.sides[i].before, sign * padding.sides[i].after} + amounts;
  return amounts;
}

}  // namespace

template <std::size_t Axes>
Handle ResampleKernels<Axes>::run(const op::Interpolate<Axes>& op, Handle x) {
  const Shape output = op.infer(LibTorch::meta(x)).shape;
  if (!fits_aten(op.options, LibTorch::meta(x).shape, output)) return op.template decompose<LibTorch>(std::move(x));
  return kernel(
      op.name,
      [&](at::Tensor given) {
        const at::Tensor in = channels_last(lifted(std::move(given)));
        const std::vector<std::int64_t> sizes = lifted_sizes(output);
        const at::IntArrayRef size = at::IntArrayRef(sizes).slice(2);
        if (op.options.mode == InterpolateMode::nearest) {
          return lowered<Axes>(Axes == 3 ? at::upsample_nearest3d(in, size) : at::upsample_nearest2d(in, size));
        }
        const bool align = op.options.align_corners;
        return lowered<Axes>(Axes == 3 ? at::upsample_trilinear3d(in, size, align)
                                       : at::upsample_bilinear2d(in, size, align));
      },
      x);
}

template <std::size_t Axes>
Handle ResampleKernels<Axes>::run(const op::InterpolateBackward<Axes>& op, Handle x, Handle grad) {
  if (has_16_bits(x)) return in_f32(op, x, grad);
  const Shape input = LibTorch::meta(x).shape;
  if (!fits_aten(op.options, input, LibTorch::meta(grad).shape))
    return op.template decompose<LibTorch>(std::move(x), std::move(grad));
  return kernel(
      op.name,
      [&](at::Tensor given) {
        const at::Tensor dy = channels_last(lifted(std::move(given)));
        const at::IntArrayRef size = dy.sizes().slice(2);
        const std::vector<std::int64_t> whole = lifted_sizes(input);
        if (op.options.mode == InterpolateMode::nearest) {
          return lowered<Axes>(Axes == 3 ? at::upsample_nearest3d_backward(dy, size, whole)
                                         : at::upsample_nearest2d_backward(dy, size, whole));
        }
        const bool align = op.options.align_corners;
        return lowered<Axes>(Axes == 3 ? at::upsample_trilinear3d_backward(dy, size, whole, align)
                                       : at::upsample_bilinear2d_backward(dy, size, whole, align));
      },
      grad);
}

template <std::size_t Axes>
Handle ResampleKernels<Axes>::run(const op::Pad<Axes>& op, Handle x) {
  if (op.options.mode != PadMode::constant) return op.template decompose<LibTorch>(std::move(x));
  return kernel(
      op.name,
      [&](const at::Tensor& in) {
        return at::constant_pad_nd(in, list_of(pad_amounts(op.options.padding, 1)), to_aten(op.options.value));
      },
      x);
}

template <std::size_t Axes>
Handle ResampleKernels<Axes>::run(const op::PadBackward<Axes>& op, Handle x, Handle grad) {
  if (op.options.mode != PadMode::constant) return op.template decompose<LibTorch>(std::move(x), std::move(grad));
  return kernel(
      op.name,
      [&](const at::Tensor& dy) { return at::constant_pad_nd(dy, list_of(pad_amounts(op.options.padding, -1))); },
      grad);
}

template struct ResampleKernels<1>;
template struct ResampleKernels<2>;
template struct ResampleKernels<3>;

}  // namespace kiln::detail::libtorch
