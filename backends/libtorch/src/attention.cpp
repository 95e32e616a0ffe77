#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>

#include "gpu_attention.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

using Torch = Value<LibTorch>;

/// The arguments of ATen's flash kernels for the CPU.
struct FlashCall {
  bool is_causal;
  double scale;
  std::optional<Handle> bias;

  /// Nothing for a call that they do not take.
  static std::optional<FlashCall> of(const op::Attention& op, const Torch& query, const Torch& value,
                                     const std::optional<Handle>& mask) {
    const AttentionOptions& options = op.options;
    const double scale = op.scale_for(query.size(3));
    // Their causal mask starts at the first key. A single query at the end sees all keys anyway.
    const bool is_shifted = options.is_causal && options.from_end && query.size(2) != value.size(2);
    if (query.device() != Device::cpu() || query.shape().numel() == 0 || query.size(3) != value.size(3) ||
        options.dropout_p > 0 || scale <= 0 || (is_shifted && query.size(2) > 1) || is_half_width(query.dtype()))
      return std::nullopt;
    FlashCall call{.is_causal = options.is_causal && !is_shifted, .scale = scale, .bias = mask};
    if (mask) {
      Torch bias = *mask;
      if (bias.dtype() == DType::boolean) bias = where(bias, query.scalar(0), -std::numeric_limits<double>::infinity());
      call.bias = bias.reshape(Shape(Dims::filled(4 - bias.rank(), 1)) + bias.shape());
    }
    return call;
  }
};

/// The flash kernels ignore the stride of the last axis, and hand the others to BLAS.
at::Tensor flash_operand(const at::Tensor& x) {
  const bool fits = x.stride(3) == 1 && x.stride(2) >= x.size(3);
  return fits ? x : x.clone(at::MemoryFormat::Contiguous);
}

std::optional<at::Tensor> flash_bias(const std::optional<at::Tensor>& bias) {
  return bias ? std::optional(bias->contiguous()) : std::nullopt;
}

}  // namespace

std::array<Handle, 2> LibTorch::run(const op::Attention& op, Primitive query, Primitive key, Primitive value,
                                    std::optional<Primitive> mask) {
  if (gpu_attention::takes(op, query, value, mask.has_value()))
    return gpu_attention::forward(op, query, key, value, mask);
  std::optional<FlashCall> call = FlashCall::of(op, query, value, mask);
  if (!call) return op.decompose<LibTorch>(query, key, value, mask);
  return kernel(
      op.name,
      [&](const at::Tensor& q, const at::Tensor& k, const at::Tensor& v, const std::optional<at::Tensor>& bias) {
        return at::_scaled_dot_product_flash_attention_for_cpu(flash_operand(q), flash_operand(k), flash_operand(v), 0,
                                                               call->is_causal, flash_bias(bias), call->scale);
      },
      query, key, value, call->bias);
}

std::array<Handle, 3> LibTorch::run(const op::AttentionBackward& op, Primitive query, Primitive key, Primitive value,
                                    Primitive output, Primitive log_sums, Primitive grad,
                                    std::optional<Primitive> mask) {
  if (gpu_attention::takes(op.options, query, value, mask.has_value()))
    return gpu_attention::backward(op.options, query, key, value, mask, log_sums, grad);
  std::optional<FlashCall> call = FlashCall::of(op.options, query, value, mask);
  // The kernel takes the weights to be exp(score - log_sum). Where a mask adds -1e9 to a whole row, rounding has taken
  // the sum out of `log_sum`, and the weights would add up to S.
  constexpr double largest_exact_log_sum = 1e3;
  if (!call || (mask && !(read(abs(Torch(log_sums)).max()).item<double>() < largest_exact_log_sum)))
    return op.decompose<LibTorch>(query, key, value, output, log_sums, grad, mask);
  return kernel(
      op.name,
      [&](const at::Tensor& q, const at::Tensor& k, const at::Tensor& v, const at::Tensor& y, const at::Tensor& sums,
          const at::Tensor& dy, const std::optional<at::Tensor>& bias) {
        return at::_scaled_dot_product_flash_attention_for_cpu_backward(
            flash_operand(dy), flash_operand(q), flash_operand(k), flash_operand(v), flash_operand(y), sums, 0,
            call->is_causal, flash_bias(bias), call->scale);
      },
      query, key, value, output, log_sums, grad, call->bias);
}

}  // namespace kiln
