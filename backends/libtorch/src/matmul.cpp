#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/linear.h>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

/// MKL leaves AVX-512 unused on AMD's processors, and oneDNN does not.
bool has_slow_blas() {
#ifdef __x86_64__
  return at::hasMKL() && at::hasMKLDNN() && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f");
#else
  return false;
#endif
}

/// Whether `a` [..., K] times `b` [K, N] is faster as a 1x1 conv, which is then within oneDNN's envelope.
bool is_faster_as_conv(const at::Tensor& a, const at::Tensor& b) {
  constexpr std::int64_t fewest_rows = 128;
  constexpr std::int64_t fewest_products = 1 << 26;
  if (b.dim() != 2 || !a.is_cpu() || a.scalar_type() != at::kFloat || a.numel() * b.size(1) < fewest_products)
    return false;
  return has_slow_blas() && a.numel() >= fewest_rows * b.size(0) && b.size(0) % 16 == 0 && b.size(1) % 16 == 0 &&
         a.is_contiguous() && (b.is_contiguous() || b.t().is_contiguous());
}

/// The rows of `a` are a line of pixels. Depending on the layout of `b`, this is a conv or its input's gradient.
at::Tensor product_as_conv(const at::Tensor& a, const at::Tensor& b, const std::optional<at::Tensor>& bias) {
  const at::Tensor pixels = a.view({1, 1, -1, b.size(0)}).permute({0, 3, 1, 2});
  const auto filters = [](const at::Tensor& matrix) { return channels_last(matrix.unsqueeze(2).unsqueeze(3)); };
  const auto as_rows = [&](const at::Tensor& y) {
    return y.permute({0, 2, 3, 1}).reshape(sizes_of(meta_of(a).shape.with(a.dim() - 1, b.size(1))));
  };
  const std::array<std::int64_t, 2> ones{1, 1};
  const std::array<std::int64_t, 2> zeros{0, 0};
  if (!b.is_contiguous()) {
    return as_rows(at::convolution(channels_last(pixels), filters(b.t()), bias ? bias->contiguous() : bias, ones, zeros,
                                   ones, false, zeros, 1));
  }
  const at::Tensor shape_only_input = empty_channels_last({1, b.size(1), 1, pixels.size(3)}, a.options());
  const at::Tensor y =
      as_rows(std::get<0>(at::convolution_backward(channels_last(pixels), shape_only_input, filters(b), std::nullopt,
                                                   ones, zeros, ones, false, zeros, 1, {true, false, false})));
  return bias ? y.add_(*bias) : y;
}

/// ATen takes rows that lie apart, as a batch-first LSTM leaves them, for many small products. A GPU prefers one.
at::Tensor with_rows_together(const at::Tensor& a, const at::Tensor& b) {
  return a.is_cuda() && a.dim() > 2 && b.dim() == 2 ? a.contiguous() : a;
}

}  // namespace

bool detail::libtorch::is_transposed(const Handle& x) {
  const at::IntArrayRef strides = Access::impl(x).strides();
  return strides[0] < strides[1];
}

bool detail::libtorch::has_cpu_bf16() {
#ifdef __x86_64__
  // Where oneDNN is off or capped, ATen has kernels of its own, which sum in bf16.
  static const bool is_in_onednn =
      at::hasMKLDNN() && __builtin_cpu_supports("avx512bf16") != 0 &&
      c10::Dispatcher::singleton().findSchemaOrThrow("mkldnn::_is_mkldnn_bf16_supported", "").typed<bool()>().call();
  return is_in_onednn && at::globalContext().userEnabledMkldnn();
#else
  return false;
#endif
}

Handle LibTorch::run(const op::MatrixProduct&, Primitive a, Primitive b) {
  return kernel(
      "matmul",
      [](const at::Tensor& left, const at::Tensor& right) {
        return is_faster_as_conv(left, right) ? product_as_conv(left, right, std::nullopt)
                                              : with_rows_together(left, right).matmul(right);
      },
      a, b);
}

Handle LibTorch::run(const op::Linear& op, Primitive x, Primitive weight, std::optional<Primitive> bias) {
  return kernel(
      op.name,
      [](const at::Tensor& in, const at::Tensor& w, const std::optional<at::Tensor>& b) {
        return is_faster_as_conv(in, w.t()) ? product_as_conv(in, w.t(), b)
                                            : at::linear(with_rows_together(in, w), w, b);
      },
      x, weight, bias);
}

}  // namespace kiln
