#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/lstm.h>
#include <ATen/ops/mkldnn_rnn_layer.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include "aten.hpp"
#include "attached.hpp"
#include "packed_weights.hpp"
#include "tape.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

/// The same tensors, one after the other in one buffer. cuDNN reads its weights so, and ATen warns of any others.
Tape::Tensors in_one_buffer(Tape::Tensors weights) {
  Tape::Tensors flat;
  std::vector<std::int64_t> sizes;
  for (const at::Tensor& weight : weights) {
    flat.push_back(weight.flatten());
    sizes.push_back(weight.numel());
  }
  const Tape::Tensors parts = at::cat(flat).split_with_sizes(sizes);
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = parts[i].view_as(weights[i]);
  return weights;
}

/// Both weights in oneDNN's layout, if they have been used for inference before.
std::optional<Tape::Tensors> packed_lstm_weights(const at::Tensor& x, const at::Tensor& weight_ih,
                                                 const at::Tensor& weight_hh) {
  if (!x.is_cpu() || weight_hh.numel() < smallest_packed_weight) return std::nullopt;
  const auto reordered = [&](std::size_t which) {
    static const c10::OperatorHandle reorder =
        c10::Dispatcher::singleton().findSchemaOrThrow("mkldnn::_reorder_mkldnn_rnn_layer_weight", "");
    c10::Stack arguments{weight_ih.contiguous(), weight_hh.contiguous(), weight_hh.size(1), /*reverse=*/false,
                         /*has_biases=*/true,    /*batch_first=*/false,  x.sizes().vec()};
    reorder.callBoxed(arguments);
    return arguments[0].toTensorVector()[which];
  };
  // On AVX2, oneDNN wants other blocks for a single sample.
  const int layout = x.size(1) == 1 ? 1 : 0;
  const std::optional<at::Tensor> of_input = packed_weight(weight_ih, [&] { return reordered(0); }, layout);
  const std::optional<at::Tensor> of_hidden = packed_weight(weight_hh, [&] { return reordered(1); }, layout);
  if (!of_input || !of_hidden) return std::nullopt;
  return Tape::Tensors{*of_input, *of_hidden};
}

/// The first result of `FusedLstm`, from oneDNN on a CPU and from cuDNN on a GPU.
at::Tensor lstm_layer(const detail::FusedLstm& op, const at::Tensor& x, const at::Tensor& initial,
                      const at::Tensor& weight_ih, const at::Tensor& weight_hh, const at::Tensor& bias) {
  const auto in_order = [&](const at::Tensor& steps) { return op.reverse ? steps.flip(0) : steps; };
  const at::Tensor steps = in_order(x).contiguous();
  Tape::Tensors state = initial.unsqueeze(0).chunk(2, 2);
  for (at::Tensor& part : state) part = part.contiguous();
  if (const auto packed = op.keeps_workspace ? std::nullopt : packed_lstm_weights(x, weight_ih, weight_hh)) {
    constexpr std::int64_t lstm_mode = 2;
    const auto [outputs, h, c, workspace] = at::mkldnn_rnn_layer(
        steps, (*packed)[0], (*packed)[1], bias.contiguous(), at::zeros_like(bias), state[0][0], state[1][0],
        /*reverse=*/false, /*batch_sizes=*/{}, lstm_mode, weight_hh.size(1), /*num_layers=*/1, /*has_biases=*/true,
        /*bidirectional=*/false, /*batch_first=*/false, /*train=*/false);
    return at::cat({in_order(outputs), c.view_as(state[1])});
  }
  Tape::Tensors weights{weight_ih.contiguous(), weight_hh.contiguous(), bias.contiguous(), at::zeros_like(bias)};
  if (x.is_cuda()) weights = in_one_buffer(std::move(weights));
  const auto [outputs, h, c] = at::lstm(steps, state, weights, /*has_biases=*/true, /*num_layers=*/1, /*dropout=*/0,
                                        /*train=*/op.keeps_workspace, /*bidirectional=*/false, /*batch_first=*/false);
  return at::cat({in_order(outputs), c});
}

}  // namespace

bool detail::libtorch::suits_fused_kernels(const Handle& x) {
  const TensorMeta input = LibTorch::meta(x);
  if (input.shape.numel() == 0) return false;
  if (input.device == Device::cpu()) return at::hasMKLDNN() && input.dtype == DType::f32;
  return input.device.type == DeviceType::cuda;
}

Pair LibTorch::run(const detail::FusedLstm& op, Primitive x, Primitive initial, Primitive weight_ih,
                   Primitive weight_hh, Primitive bias) {
  return kernel(
      op.name,
      [&](const at::Tensor& input, const auto&... rest) {
        const at::Tensor workspace = input.new_empty({0});
        if (!op.keeps_workspace) {
          const c10::NoGradGuard without_workspace;  // oneDNN's kernel goes by this mode
          return std::tuple(lstm_layer(op, input, rest...), workspace);
        }
        const Tape tape({input, rest...},
                        [op](const Tape::Tensors& in) { return lstm_layer(op, in[0], in[1], in[2], in[3], in[4]); });
        attach(workspace, tape);
        return std::tuple(tape.output(), workspace);
      },
      x, initial, weight_ih, weight_hh, bias);
}

std::array<Handle, 5> LibTorch::run(const detail::FusedLstmBackward& op, Primitive, Primitive, Primitive, Primitive,
                                    Primitive, Primitive workspace, Primitive grad) {
  return kernel(
      op.name,
      [&](const at::Tensor& saved, const at::Tensor& dy) {
        const Tape* tape = attached<Tape>(saved);
        detail::require(tape != nullptr, "{}: the forward pass has kept no workspace", op.name);
        const Tape::Tensors all = tape->gradients(dy.contiguous());
        return std::tuple(all[0], all[1], all[2], all[3], all[4]);
      },
      workspace, grad);
}

}  // namespace kiln
