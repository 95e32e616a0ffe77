#include <ATen/ops/_log_softmax.h>
#include <ATen/ops/_log_softmax_backward_data.h>
#include <ATen/ops/_softmax.h>
#include <ATen/ops/_softmax_backward_data.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/elu_backward.h>
#include <ATen/ops/full.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/hardtanh_backward.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/leaky_relu_backward.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/softplus_backward.h>
#include <ATen/ops/threshold_backward.h>

#include "narrow.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

/// Above this, softplus(x) rounds to x even in f64. ATen's default of 20 is exact only in f32.
constexpr double softplus_threshold = 40;

}  // namespace

Handle LibTorch::run(const op::Activation& op, Primitive x) {
  return kernel_as_held(
      name_of(op),
      [&](at::Tensor in) -> at::Tensor {
        switch (op.kind) {
          case ActivationKind::relu: return is_reusable(in) ? in.clamp_min_(0) : in.clamp_min(0);
          case ActivationKind::leaky_relu: return at::leaky_relu(in, op.slope());
          case ActivationKind::elu: return at::elu(in, op.slope());
          case ActivationKind::gelu: return at::gelu(in);
          case ActivationKind::silu: return is_reusable(in) ? at::silu_(in) : at::silu(in);
          case ActivationKind::softplus: break;
        }
        return at::softplus(in, 1, softplus_threshold);
      },
      x);
}

Handle LibTorch::run(const op::ActivationBackward& op, Primitive x, Primitive grad) {
  grad = held_like(x, std::move(grad));
  return kernel_as_held(
      op.name,
      [&](const at::Tensor& in, at::Tensor dy) -> at::Tensor {
        switch (op.options.kind) {
          case ActivationKind::relu:
            return is_reusable(dy) && dy.strides() == in.strides() ? at::threshold_backward_out(dy, dy, in, 0)
                                                                   : at::threshold_backward(dy, in, 0);
          case ActivationKind::leaky_relu: return at::leaky_relu_backward(dy, in, op.options.slope(), false);
          case ActivationKind::elu: return at::elu_backward(dy, op.options.slope(), 1, 1, false, in);
          case ActivationKind::gelu: return at::gelu_backward(dy, in);
          case ActivationKind::silu: return at::silu_backward(dy, in);
          case ActivationKind::softplus: break;
        }
        return at::softplus_backward(dy, in, 1, softplus_threshold);
      },
      x, grad);
}

Handle LibTorch::run(const op::Hardtanh& op, Primitive x) {
  // ATen refuses a bound that overflows 16 bits, and compares with one before it is rounded.
  if (has_16_bits(x)) return op.decompose<LibTorch>(std::move(x));
  return kernel(
      op.name,
      [&](const at::Tensor& in) -> at::Tensor {
        return is_reusable(in) ? in.clamp_(op.min_val, op.max_val) : in.clamp(op.min_val, op.max_val);
      },
      x);
}

Handle LibTorch::run(const op::HardtanhBackward& op, Primitive x, Primitive grad) {
  if (has_16_bits(x)) return op.decompose<LibTorch>(std::move(x), std::move(grad));
  return kernel(
      op.name,
      [&](const at::Tensor& in, at::Tensor dy) -> at::Tensor {
        const auto [low, high] = op.options;
        return is_reusable(dy) && dy.strides() == in.strides() ? at::hardtanh_backward_out(dy, dy, in, low, high)
                                                               : at::hardtanh_backward(dy, in, low, high);
      },
      x, grad);
}

Handle LibTorch::run(const op::GeluTanh& op, Primitive x) {
  return kernel_as_held(
      op.name,
      [](const at::Tensor& in) {
        if (!in.is_cpu() || in.scalar_type() != at::kFloat) return at::gelu(in, "tanh");
        // ATen's vectorised tanh is so slow that four passes around a sigmoid take less time than its one.
        at::Tensor gate = at::addcmul(at::full({}, op::GeluTanh::linear, in.options()), in, in, op::GeluTanh::cubic);
        gate.mul_(in).sigmoid_().mul_(in);
        return gate;
      },
      x);
}

Handle LibTorch::run(const op::GeluTanhBackward& op, Primitive x, Primitive grad) {
  grad = held_like(x, std::move(grad));
  return kernel_as_held(
      op.name, [](const at::Tensor& in, const at::Tensor& dy) { return at::gelu_backward(dy, in, "tanh"); }, x, grad);
}

Handle LibTorch::run(const op::Softmax& op, Primitive x) {
  return kernel(
      name_of(op),
      [&](const at::Tensor& in) {
        return op.kind == SoftmaxKind::softmax ? at::_softmax(in, op.dim, false) : at::_log_softmax(in, op.dim, false);
      },
      x);
}

Handle LibTorch::run(const op::SoftmaxBackward& op, Primitive y, Primitive grad) {
  return kernel(
      op.name,
      [&](const at::Tensor& out, const at::Tensor& dy) {
        if (op.options.kind == SoftmaxKind::softmax)
          return at::_softmax_backward_data(dy, out, op.options.dim, out.scalar_type());
        return at::_log_softmax_backward_data(dy, out, op.options.dim, out.scalar_type());
      },
      y, grad);
}

}  // namespace kiln
