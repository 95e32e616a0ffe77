#include <ATen/ops/_fused_rms_norm.h>
#include <ATen/ops/_fused_rms_norm_backward.h>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

/// ATen's fused kernels are for a GPU alone. On a CPU, the steps below take fewer passes than the decomposition.
bool needs_decomposition(const Handle& x) {
  const TensorMeta input = LibTorch::meta(x);
  return input.shape.numel() == 0 || (is_half_width(input.dtype) && input.device.type != DeviceType::cuda);
}

/// 1 / sqrt(mean(x^2) + eps) for each row of the matrix `x`. A norm reads `x` once, and stores no squares.
at::Tensor inverse_rms(const at::Tensor& x, double eps) {
  return x.norm(2, {1}, true).square_().div_(x.size(1)).add_(eps).rsqrt_();
}

/// The op keeps no statistics, so the forward kernel runs again.
std::tuple<at::Tensor, at::Tensor> fused_rms_norm_backward(const at::Tensor& x, const at::Tensor& weight,
                                                           const at::Tensor& grad, double eps) {
  const at::Tensor inverse = std::get<1>(at::_fused_rms_norm(x, weight.sizes(), weight, eps));
  return at::_fused_rms_norm_backward(grad, x, weight.sizes(), inverse, weight, {true, true});
}

}  // namespace

Handle LibTorch::run(const op::RmsNorm& op, Primitive x, Primitive weight) {
  if (needs_decomposition(x)) return op.decompose<LibTorch>(std::move(x), std::move(weight));
  const double eps = op.eps_for(meta(x).dtype);
  return kernel(
      op.name,
      [&](const at::Tensor& in, const at::Tensor& w) {
        if (in.is_cuda()) return std::get<0>(at::_fused_rms_norm(in.contiguous(), w.sizes(), w.contiguous(), eps));
        const at::Tensor rows = in.reshape({-1, w.numel()});
        return rows.mul(inverse_rms(rows, eps)).mul_(w.flatten()).reshape(in.sizes());
      },
      x, weight);
}

Pair LibTorch::run(const op::RmsNormBackward& op, Primitive x, Primitive weight, Primitive grad) {
  if (needs_decomposition(x)) return op.decompose<LibTorch>(x, weight, grad);
  const double eps = op.options.eps_for(meta(x).dtype);
  return kernel(
      op.name,
      [&](const at::Tensor& in, const at::Tensor& w, const at::Tensor& given_grad) {
        if (in.is_cuda()) return fused_rms_norm_backward(in.contiguous(), w.contiguous(), given_grad.contiguous(), eps);
        const at::Tensor rows = in.reshape({-1, w.numel()});
        const at::Tensor dy = given_grad.reshape(rows.sizes());
        const at::Tensor inverse = inverse_rms(rows, eps);
        const at::Tensor standard = rows.mul(inverse);
        const at::Tensor products = dy.mul(standard);
        const at::Tensor slopes = products.mv(w.flatten()).unsqueeze(1);
        const at::Tensor dx =
            dy.mul(w.flatten()).addcmul_(standard, slopes, -1.0 / static_cast<double>(w.numel())).mul_(inverse);
        return std::tuple(dx.reshape(in.sizes()), products.sum(0).reshape(w.sizes()));
      },
      x, weight, grad);
}

}  // namespace kiln
