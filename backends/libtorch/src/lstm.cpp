#include <ATen/Context.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/mkldnn_rnn_layer.h>
#include <ATen/ops/mkldnn_rnn_layer_backward.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

/// The number that ATen's recurrent kernels take for an LSTM.
constexpr std::int64_t lstm_mode = 2;

/// The operands as oneDNN reads them, which ignores strides.
struct LstmOperands {
  LstmOperands(const at::Tensor& input, const at::Tensor& initial, const at::Tensor& from_input,
               const at::Tensor& from_hidden, const at::Tensor& given_bias)
      : width(from_hidden.size(1)),
        x(input.contiguous()),
        h(initial.slice(1, 0, width).contiguous()),
        c(initial.slice(1, width).contiguous()),
        weight_ih(from_input.contiguous()),
        weight_hh(from_hidden.contiguous()),
        bias(given_bias.contiguous()),
        second_bias(at::zeros_like(bias)) {}

  std::int64_t width;
  at::Tensor x, h, c, weight_ih, weight_hh, bias, second_bias;
};

}  // namespace

bool detail::libtorch::suits_fused_lstm(const Handle& x) {
  const TensorMeta input = LibTorch::meta(x);
  return at::hasMKLDNN() && input.device == Device::cpu() && input.dtype == DType::f32 && input.shape.numel() > 0;
}

Pair LibTorch::run(const detail::FusedLstm& op, Primitive x, Primitive initial, Primitive weight_ih,
                   Primitive weight_hh, Primitive bias) {
  return kernel(
      op.name,
      [&](const auto&... operands) {
        const LstmOperands in(operands...);
        // This mode is how ATen decides whether to write the workspace.
        const c10::AutoGradMode mode(op.keeps_workspace);
        const auto [outputs, h, c, workspace] =
            at::mkldnn_rnn_layer(in.x, in.weight_ih, in.weight_hh, in.bias, in.second_bias, in.h, in.c, op.reverse, {},
                                 lstm_mode, in.width, 1, true, false, false, op.keeps_workspace);
        return std::tuple(at::cat({outputs, c.view({1, -1, in.width})}), op.keeps_workspace ? workspace : c);
      },
      x, initial, weight_ih, weight_hh, bias);
}

std::array<Handle, 5> LibTorch::run(const detail::FusedLstmBackward& op, Primitive x, Primitive initial,
                                    Primitive weight_ih, Primitive weight_hh, Primitive bias, Primitive output,
                                    Primitive workspace, Primitive grad) {
  return kernel(
      op.name,
      [&](const at::Tensor& y, const at::Tensor& saved, const at::Tensor& given_grad, const auto&... operands) {
        const LstmOperands in(operands...);
        const at::Tensor dy = given_grad.contiguous();
        const auto [of_x, of_ih, of_hh, of_bias, of_second_bias, of_h, of_c] = at::mkldnn_rnn_layer_backward(
            in.x, in.weight_ih, in.weight_hh, in.bias, in.second_bias, in.h, in.c, y.slice(0, 0, -1),
            y.select(0, op.reverse ? 0 : -2), y.select(0, -1), dy.slice(0, 0, -1), at::zeros_like(in.h),
            dy.select(0, -1), op.reverse, lstm_mode, in.width, 1, true, true, false, {}, false, saved);
        return std::tuple(of_x, at::cat({of_h.view_as(in.h), of_c.view_as(in.c)}, 1), of_ih, of_hh, of_bias);
      },
      output, workspace, grad, x, initial, weight_ih, weight_hh, bias);
}

}  // namespace kiln
