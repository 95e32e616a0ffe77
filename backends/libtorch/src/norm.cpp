#include <ATen/ops/_batch_norm_impl_index.h>
#include <ATen/ops/_batch_norm_impl_index_backward.h>
#include <ATen/ops/_foreach_lerp.h>
#include <ATen/ops/native_batch_norm.h>
#include <ATen/ops/native_batch_norm_backward.h>
#include <ATen/ops/native_group_norm.h>
#include <ATen/ops/native_group_norm_backward.h>
#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>

#include "attached.hpp"
#include "batch_norm_sums.hpp"
#include "narrow.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

using Tensors = std::tuple<at::Tensor, at::Tensor, at::Tensor>;
constexpr std::array all_gradients{true, true, true};

/// `x` in the statistics' dtype, and contiguous: ATen's channels-last group norm computes the variance as E[x^2] -
/// E[x]^2, which suffers from cancellation.
at::Tensor wide(const at::Tensor& x) {
  return x.to(x.scalar_type() == at::kDouble ? at::kDouble : at::kFloat).contiguous();
}

/// Batch norm has fast kernels for 4 and 5 axes that are channels-last, and for any number that are contiguous.
at::Tensor batch_operand(at::Tensor x) {
  if (x.dim() < 3 || x.dim() > 5) return x.contiguous();
  return channels_last(lifted(std::move(x)));
}

/// Whether ATen would add up the channels of that operand in f32.
bool needs_own_sums(const at::Tensor& x) { return x.is_cpu() && x.scalar_type() != at::kDouble && x.dim() <= 5; }

/// Which of a GPU's kernels has run a batch norm, and what it has saved besides the statistics.
struct BatchNormKernel {
  std::int64_t implementation;
  at::Tensor reserve;
  at::Tensor unbiased_variance;
};

/// `native_batch_norm` never reaches cuDNN, so a GPU gets what `torch.batch_norm` calls.
at::Tensor batch_norm_by(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, const at::Tensor& mean,
                         const at::Tensor& variance, double eps) {
  if (!x.is_cuda()) return std::get<0>(at::native_batch_norm(x, weight, bias, mean, variance, false, 0, eps));
  return std::get<0>(
      at::_batch_norm_impl_index(x, weight, bias, mean, variance, false, 0, eps, /*cudnn_enabled=*/true));
}

/// With a momentum of 1, the running statistics become those of the batch. That spares `RunningStatistics` four
/// launches.
Tensors batch_norm_on_gpu(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, double eps) {
  const std::vector<at::Tensor> running = weight.new_zeros({2, x.size(1)}).unbind();
  const auto [y, mean, inverse_std, reserve, implementation] =
      at::_batch_norm_impl_index(x, weight, bias, running[0], running[1], true, 1, eps, /*cudnn_enabled=*/true);
  attach(inverse_std, BatchNormKernel{implementation, reserve, running[1]});
  return {y, mean, inverse_std};
}

Tensors batch_norm_of_batch(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, double eps) {
  if (x.is_cuda()) return batch_norm_on_gpu(x, weight, bias, eps);
  if (!needs_own_sums(x)) return at::native_batch_norm(x, weight, bias, {}, {}, true, 0, eps);
  const auto [mean, variance] = channels_last_norm::statistics(x.to(at::kFloat));
  return {batch_norm_by(x, weight, bias, mean, variance, eps), mean, variance.add(eps).rsqrt_()};
}

Tensors batch_norm_backward(const at::Tensor& grad, const at::Tensor& x, const at::Tensor& weight,
                            const at::Tensor& mean, const at::Tensor& inverse_std, double eps) {
  if (needs_own_sums(x))
    return channels_last_norm::backward(grad.to(at::kFloat), x.to(at::kFloat), weight, mean, inverse_std);
  if (const auto* forward = attached<BatchNormKernel>(inverse_std)) {
    return at::_batch_norm_impl_index_backward(forward->implementation, x, grad, weight, {}, {}, mean, inverse_std,
                                               true, eps, all_gradients, forward->reserve);
  }
  return at::native_batch_norm_backward(grad, x, weight, {}, {}, mean, inverse_std, true, eps, all_gradients);
}

at::Tensor unlifted(at::Tensor y, const TensorMeta& x) { return x.shape.rank() == 3 ? y.squeeze(2) : std::move(y); }

}  // namespace

Triple LibTorch::run(const op::Norm& op, Primitive x, Primitive weight, Primitive bias) {
  const TensorMeta input = meta(x);
  if (input.shape.numel() == 0) return op.decompose<LibTorch>(std::move(x), std::move(weight), std::move(bias));
  if (op.kind == NormKind::batch_norm) {
    return kernel_as_held(
        name_of(op),
        [&](at::Tensor in, const at::Tensor& w, const at::Tensor& b) -> Tensors {
          auto [y, mean, inverse_std] = batch_norm_of_batch(batch_operand(std::move(in)), wide(w), wide(b), op.eps);
          return {unlifted(std::move(y), input), mean, inverse_std};
        },
        x, weight, bias);
  }
  const NormGeometry norm = op.geometry(input, meta(weight));
  return kernel(
      name_of(op),
      [&](const at::Tensor& in, const at::Tensor& w, const at::Tensor& b) -> Tensors {
        const auto [y, mean, inverse_std] =
            op.kind == NormKind::layer_norm ? at::native_layer_norm(wide(in), w.sizes(), wide(w), wide(b), op.eps)
                                            : at::native_group_norm(wide(in), wide(w), wide(b), in.size(0), in.size(1),
                                                                    input.shape.from(2).numel(), op.groups, op.eps);
        return {y.to(in.scalar_type()), mean.reshape(sizes_of(norm.statistics)),
                inverse_std.reshape(sizes_of(norm.statistics))};
      },
      x, weight, bias);
}

Triple LibTorch::run(const op::NormBackward& op, Primitive x, Primitive weight, Primitive mean, Primitive inverse_std,
                     Primitive grad) {
  const TensorMeta input = meta(x);
  if (input.shape.numel() == 0) return op.decompose<LibTorch>(x, weight, mean, inverse_std, grad);
  if (op.options.kind == NormKind::batch_norm) {
    grad = held_like(x, std::move(grad));
    return kernel_as_held(
        op.name,
        [&](at::Tensor in, const at::Tensor& w, const at::Tensor& mu, const at::Tensor& scale,
            at::Tensor dy) -> Tensors {
          const at::ScalarType dtype = in.scalar_type();
          const auto [dx, dw, db] = batch_norm_backward(batch_operand(std::move(dy)), batch_operand(std::move(in)),
                                                        wide(w), wide(mu), wide(scale), op.options.eps);
          return {unlifted(dx, input).to(dtype), dw.to(w.scalar_type()), db.to(w.scalar_type())};
        },
        x, weight, mean, inverse_std, grad);
  }
  return kernel(
      op.name,
      [&](const at::Tensor& in, const at::Tensor& w, const at::Tensor& mu, const at::Tensor& scale,
          const at::Tensor& dy) -> Tensors {
        at::Tensor dx;
        at::Tensor dw;
        at::Tensor db;
        if (op.options.kind == NormKind::layer_norm) {
          std::tie(dx, dw, db) = at::native_layer_norm_backward(wide(dy), wide(in), w.sizes(), wide(mu), wide(scale),
                                                                wide(w), wide(w), all_gradients);
        } else {
          std::tie(dx, dw, db) =
              at::native_group_norm_backward(wide(dy), wide(in), wide(mu), wide(scale), wide(w), in.size(0), in.size(1),
                                             input.shape.from(2).numel(), op.options.groups, all_gradients);
        }
        return {dx.to(w.scalar_type()), dw.to(w.scalar_type()), db.to(w.scalar_type())};
      },
      x, weight, mean, inverse_std, grad);
}

Handle LibTorch::run(const op::BatchNormInference& op, Primitive x, Primitive weight, Primitive bias, Primitive mean,
                     Primitive variance) {
  const TensorMeta input = meta(x);
  if (input.shape.numel() == 0) return x;
  return kernel_as_held(
      op.name,
      [&](at::Tensor in, const at::Tensor& w, const at::Tensor& b, const at::Tensor& mu, const at::Tensor& var) {
        return unlifted(batch_norm_by(batch_operand(std::move(in)), wide(w), wide(b), wide(mu), wide(var), op.eps),
                        input);
      },
      x, weight, bias, mean, variance);
}

Pair LibTorch::run(const op::RunningStatistics& op, Primitive running_mean, Primitive running_variance, Primitive mean,
                   Primitive inverse_std) {
  return kernel(
      op.name,
      [&](const at::Tensor& old_mean, const at::Tensor& old_variance, const at::Tensor& mu, const at::Tensor& scale) {
        // That kernel had the same batch and the same eps.
        const auto* forward = attached<BatchNormKernel>(scale);
        const at::Tensor variance = forward != nullptr ? forward->unbiased_variance
                                                       : scale.pow(-2).sub_(op.eps).clamp_min_(0).mul_(op.unbiasing());
        const std::vector<at::Tensor> blended =
            at::_foreach_lerp({old_mean, old_variance},
                              {mu.to(old_mean.scalar_type()), variance.to(old_variance.scalar_type())}, op.momentum);
        return std::tuple(blended[0], blended[1]);
      },
      running_mean, running_variance, mean, inverse_std);
}

}  // namespace kiln
