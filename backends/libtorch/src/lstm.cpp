#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/lstm.h>
#include <ATen/ops/mkldnn_rnn_layer.h>
#include <c10/core/GradMode.h>

#include <algorithm>

#include "aten.hpp"
#include "attached.hpp"
#include "packed_weights.hpp"
#include "tape.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

/// The output, and the last h and c.
using Results = std::tuple<at::Tensor, at::Tensor, at::Tensor>;
constexpr std::int64_t weights_each = detail::FusedLstm::weights_each;

/// The same tensors in one buffer, with all matrices before all biases. cuDNN reads its weights so, and ATen warns of
/// any others.
Tape::Tensors in_one_buffer(Tape::Tensors weights) {
  std::vector<at::Tensor*> in_order;
  for (at::Tensor& weight : weights) in_order.push_back(&weight);
  std::ranges::stable_partition(in_order, [](const at::Tensor* weight) { return weight->dim() == 2; });
  Tape::Tensors flat;
  std::vector<std::int64_t> sizes;
  for (const at::Tensor* weight : in_order) {
    flat.push_back(weight->flatten());
    sizes.push_back(weight->numel());
  }
  const Tape::Tensors parts = at::cat(flat).split_with_sizes(sizes);
  for (std::size_t i = 0; i < parts.size(); ++i) *in_order[i] = parts[i].view_as(*in_order[i]);
  return weights;
}

Results aten_lstm(const detail::FusedLstm& op, const at::Tensor& x, const Tape::Tensors& state,
                  at::TensorList weights) {
  const std::int64_t layers = std::ssize(weights) / weights_each / op.directions;
  return at::lstm(x, state, weights, /*has_biases=*/true, layers, /*dropout=*/0, /*train=*/op.keeps_workspace,
                  /*bidirectional=*/op.directions == 2, /*batch_first=*/false);
}

/// Both weights in oneDNN's layout, if they have been used for inference before.
std::optional<Tape::Tensors> packed_lstm_weights(const at::Tensor& x, const at::Tensor& weight_ih,
                                                 const at::Tensor& weight_hh) {
  if (weight_hh.numel() < smallest_packed_weight) return std::nullopt;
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

/// One layer from the first step to the last, in oneDNN.
Results one_direction(bool keeps_workspace, const at::Tensor& x, const Tape::Tensors& state, at::TensorList weights) {
  const auto packed = keeps_workspace ? std::nullopt : packed_lstm_weights(x, weights[0], weights[1]);
  if (!packed) {
    Tape::Tensors dense;
    for (const at::Tensor& weight : weights) dense.push_back(weight.contiguous());
    return aten_lstm({.keeps_workspace = keeps_workspace}, x, state, dense);
  }
  constexpr std::int64_t lstm_mode = 2;
  const auto [output, h, c, workspace] = at::mkldnn_rnn_layer(
      x, (*packed)[0], (*packed)[1], weights[2].contiguous(), weights[3].contiguous(), state[0][0], state[1][0],
      /*reverse=*/false, /*batch_sizes=*/{}, lstm_mode, state[0].size(2), /*num_layers=*/1, /*has_biases=*/true,
      /*bidirectional=*/false, /*batch_first=*/false, /*train=*/false);
  return {output, h.view_as(state[0]), c.view_as(state[1])};
}

/// oneDNN gains nothing from several layers in a call, and takes packed weights only for one.
Results layer_by_layer(const detail::FusedLstm& op, at::Tensor x, const Tape::Tensors& state, at::TensorList weights) {
  Tape::Tensors outputs;
  Tape::Tensors last_h;
  Tape::Tensors last_c;
  for (std::int64_t i = 0; i < state[0].size(0); ++i) {
    const auto in_order = [&](const at::Tensor& steps) { return i % op.directions == 1 ? steps.flip(0) : steps; };
    const auto [output, h, c] =
        one_direction(op.keeps_workspace, in_order(x), {state[0].narrow(0, i, 1), state[1].narrow(0, i, 1)},
                      weights.slice(i * weights_each, weights_each));
    outputs.push_back(in_order(output));
    last_h.push_back(h);
    last_c.push_back(c);
    if (std::ssize(outputs) < op.directions) continue;
    x = op.directions == 1 ? outputs[0] : at::cat(outputs, 2);
    outputs.clear();
  }
  return {x, at::cat(last_h), at::cat(last_c)};
}

/// The first result of `FusedLstm`, from its operands in one list.
at::Tensor whole_lstm(const detail::FusedLstm& op, const Tape::Tensors& operands) {
  const at::Tensor x = operands[0].contiguous();
  Tape::Tensors state = operands[1].chunk(2, 2);
  for (at::Tensor& part : state) part = part.contiguous();
  const Tape::Tensors weights(operands.begin() + 2, operands.end());
  const auto [output, h, c] =
      x.is_cuda() ? aten_lstm(op, x, state, in_one_buffer(weights)) : layer_by_layer(op, x, state, weights);
  return at::cat({output.flatten(), at::cat({h, c}, 2).flatten()});
}

}  // namespace

bool detail::libtorch::suits_fused_kernels(const Handle& x) {
  const TensorMeta input = LibTorch::meta(x);
  if (input.shape.numel() == 0) return false;
  if (input.device == Device::cpu()) return at::hasMKLDNN() && input.dtype == DType::f32;
  return input.device.type == DeviceType::cuda;
}

Pair LibTorch::run(const detail::FusedLstm& op, Primitive x, Primitive initial, std::vector<Primitive> weights) {
  return kernel(
      op.name,
      [&](const at::Tensor& input, const at::Tensor& first, Tape::Tensors operands) {
        operands.insert(operands.begin(), {input, first});
        const at::Tensor workspace = input.new_empty({0});
        if (!op.keeps_workspace) {
          const c10::NoGradGuard without_workspace;  // oneDNN's kernel goes by this mode
          return std::tuple(whole_lstm(op, operands), workspace);
        }
        const Tape tape(operands, [op](const Tape::Tensors& tracked) { return whole_lstm(op, tracked); });
        attach(workspace, tape);
        return std::tuple(tape.output(), workspace);
      },
      x, initial, weights);
}

Handles LibTorch::run(const detail::FusedLstmBackward& op, Primitive, Primitive, std::vector<Primitive>,
                      Primitive workspace, Primitive grad) {
  return kernel(
      op.name,
      [&](const at::Tensor& saved, const at::Tensor& dy) {
        const Tape* tape = attached<Tape>(saved);
        detail::require(tape != nullptr, "{}: the forward pass has kept no workspace", op.name);
        return tape->gradients(dy.contiguous());
      },
      workspace, grad);
}

}  // namespace kiln
