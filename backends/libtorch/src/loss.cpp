#include <ATen/core/Reduction.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/huber_loss.h>
#include <ATen/ops/huber_loss_backward.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/mse_loss_backward.h>
#include <ATen/ops/nll_loss_backward.h>
#include <ATen/ops/nll_loss_forward.h>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

std::int64_t aten_reduction(Reduction reduction) {
  if (reduction == Reduction::none) return at::Reduction::None;
  return reduction == Reduction::sum ? at::Reduction::Sum : at::Reduction::Mean;
}

/// [N, C, ...] as one row of classes for each label, which is free for channels-last activations.
at::Tensor class_rows(const at::Tensor& x) { return x.dim() == 2 ? x : x.movedim(1, -1).reshape({-1, x.size(1)}); }

/// For 16-bit floats, ATen's sum of the weights overflows at a few ten thousand labels, so it gets only f32 and f64.
bool fits_aten(const TensorMeta& x) { return x.shape.numel() > 0 && x.dtype == accumulator_of(x.dtype); }

}  // namespace

Handle LibTorch::run(const op::NllLoss& op, Primitive x, Primitive labels, std::optional<Primitive> weight) {
  if (!fits_aten(meta(x))) return op.decompose<LibTorch>(std::move(x), std::move(labels), std::move(weight));
  return kernel(
      op.name,
      [&](const at::Tensor& in, const at::Tensor& classes, const std::optional<at::Tensor>& w) {
        const at::Tensor loss = std::get<0>(
            at::nll_loss_forward(class_rows(in), classes.flatten(), w, aten_reduction(op.reduction), op.ignore_index));
        return op.reduction == Reduction::none ? loss.view(classes.sizes()) : loss;
      },
      x, labels, weight);
}

Handle LibTorch::run(const op::NllLossBackward& op, Primitive x, Primitive labels, Primitive grad,
                     std::optional<Primitive> weight) {
  const TensorMeta input = meta(x);
  if (!fits_aten(input))
    return op.decompose<LibTorch>(std::move(x), std::move(labels), std::move(grad), std::move(weight));
  const auto [reduction, ignore_index] = op.options;
  return kernel(
      op.name,
      [&](const at::Tensor& given, const at::Tensor& dy, const std::optional<at::Tensor>& w) {
        const at::Tensor classes = given.flatten();
        const at::Tensor counted = classes != ignore_index;
        const at::Tensor total_weight =
            (w ? w->index_select(0, classes * counted) * counted : counted).sum(dy.scalar_type());
        const at::Tensor shape_only_rows = dy.new_empty({classes.numel(), input.shape[1]});
        const at::Tensor rows =
            at::nll_loss_backward(reduction == Reduction::none ? dy.flatten() : dy, shape_only_rows, classes, w,
                                  aten_reduction(reduction), ignore_index, total_weight);
        return given.dim() == 1 ? rows
                                : rows.view(sizes_of(meta_of(given).shape + Shape{input.shape[1]})).movedim(-1, 1);
      },
      labels, grad, weight);
}

// ATen has no L1 kernel, and its binary cross-entropy asserts on the device, so those decompose.
Handle LibTorch::run(const op::PointLoss& op, Primitive x, Primitive target) {
  if (has_16_bits(x)) return in_f32(op, x, target);
  if (op.kind == PointLossKind::l1_loss || op.kind == PointLossKind::binary_cross_entropy) {
    return op.decompose<LibTorch>(std::move(x), std::move(target));
  }
  return kernel(
      name_of(op),
      [&](const at::Tensor& in, const at::Tensor& wanted) {
        const std::int64_t reduction = aten_reduction(op.reduction);
        if (op.kind == PointLossKind::mse_loss) return at::mse_loss(in, wanted, reduction);
        if (op.kind == PointLossKind::huber_loss) return at::huber_loss(in, wanted, reduction, op.delta);
        return at::binary_cross_entropy_with_logits(in, wanted, {}, {}, reduction);
      },
      x, target);
}

Handle LibTorch::run(const op::PointLossBackward& op, Primitive x, Primitive target, Primitive grad) {
  if (has_16_bits(x)) return in_f32(op, x, target, grad);
  const PointLossKind kind = op.options.kind;
  if (kind != PointLossKind::mse_loss && kind != PointLossKind::huber_loss) {
    return op.decompose<LibTorch>(std::move(x), std::move(target), std::move(grad));
  }
  return kernel(
      op.name,
      [&](const at::Tensor& in, const at::Tensor& wanted, const at::Tensor& dy) {
        const std::int64_t reduction = aten_reduction(op.options.reduction);
        if (kind == PointLossKind::mse_loss) return at::mse_loss_backward(dy, in, wanted, reduction);
        return at::huber_loss_backward(dy, in, wanted, reduction, op.options.delta);
      },
      x, target, grad);
}

}  // namespace kiln
