// Stand-ins for the operators that only CUDA has. They compute in plain steps, and have the real ones' demands on
// layout.

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/RNN.h>
#include <ATen/native/transformers/attention.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/autograd.h>

#include "parts.hpp"

namespace simulated_cuda {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;
using Results = std::vector<c10::IValue>;

template <Results (*Kernel)(const Arguments&)>
void boxed(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const Results results = Kernel(Arguments(op, *stack));
  torch::jit::drop(*stack, op.schema().arguments().size());
  stack->insert(stack->end(), results.begin(), results.end());
}

/// The gradients of `inputs`, where `seeds` are those of the results of `forward`. A seed may be undefined.
Tensors gradients_of(const std::function<Tensors(const Tensors&)>& forward, Tensors inputs, const Tensors& seeds) {
  const c10::InferenceMode with_autograd(false);
  for (Tensor& x : inputs) x = x.detach().requires_grad_();
  const Tensors outputs = forward(inputs);
  Tensor total = at::zeros({});
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    if (seeds[i].defined()) total = total + (outputs[i] * seeds[i].detach()).sum();
  }
  return torch::autograd::grad({total}, inputs);
}

/// As on a card of 2020 or later, but without cuDNN's attention.
std::int64_t choose_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                              const std::optional<Tensor>& mask, double /*dropout_p*/, bool is_causal,
                              std::optional<double> /*scale*/, bool enable_gqa) {
  const auto is_dense = [](const Tensor& x) { return x.stride(-1) == 1; };
  const bool are_dense = is_dense(query) && is_dense(key) && is_dense(value) && (!mask || is_dense(*mask));
  const bool has_16_bits = at::isReducedFloatingType(query.scalar_type());
  const bool is_grouped = key.size(1) != query.size(1);
  const bool suits_flash = has_16_bits && !mask && query.size(3) == value.size(3) && query.size(3) <= 256 &&
                           (!is_causal || query.size(2) == key.size(2)) && (!is_grouped || enable_gqa);
  const std::int64_t multiple = has_16_bits ? 8 : 4;
  const bool suits_efficient = query.scalar_type() != at::kDouble && !is_grouped && query.size(3) % multiple == 0 &&
                               value.size(3) % multiple == 0;
  at::SDPBackend choice = at::SDPBackend::math;
  if (are_dense && suits_efficient) choice = at::SDPBackend::efficient_attention;
  if (are_dense && suits_flash) choice = at::SDPBackend::flash_attention;
  return static_cast<std::int64_t>(choice);
}

/// A row of scores that are all hidden gives NaN, as it does in some of the real kernels.
Tensor attend(const Arguments& call, const Tensors& inputs, const Tensor& seed) {
  const Tensor query = inputs[0].to(at::kFloat);
  const auto for_each_head = [&](const Tensor& x) {
    return x.to(at::kFloat).repeat_interleave(query.size(1) / x.size(1), 1);
  };
  Tensor scores = query.matmul(for_each_head(inputs[1]).mT()) * call["scale"].toDouble();
  if (call.has("attn_bias") && call.tensor("attn_bias").defined()) scores = scores + call.tensor("attn_bias");
  if (call["is_causal"].toBool()) scores = scores + at::full_like(scores, -INFINITY).triu(1);
  const double kept = 1 - call["dropout_p"].toDouble();
  const Tensor mask =
      at::empty_like(scores).bernoulli_(kept, at::detail::createCPUGenerator(seed.item<std::int64_t>()));
  return (scores.softmax(3) * mask / kept).matmul(for_each_head(inputs[2])).to(inputs[0].scalar_type());
}

Tensors attention_inputs(const Arguments& call) {
  const Tensors inputs{call.tensor("query"), call.tensor("key"), call.tensor("value")};
  for (const Tensor& x : inputs) {
    for (const std::int64_t elements : {x.storage_offset(), x.stride(0), x.stride(1), x.stride(2)})
      TORCH_CHECK(elements * x.element_size() % 16 == 0,
                  "attention needs each head to start at a multiple of 16 bytes");
  }
  return inputs;
}

Tensor dropout_seed(const Arguments& call) {
  return call["dropout_p"].toDouble() > 0 ? at::randint(1 << 30, {}, at::kLong) : at::zeros({}, at::kLong);
}

Tensor unused() { return at::empty({0}); }

Results flash_attention(const Arguments& call) {
  const Tensor seed = dropout_seed(call);
  return {attend(call, attention_inputs(call), seed), unused(), unused(), unused(), 0, 0, seed, unused(), unused()};
}

Results efficient_attention(const Arguments& call) {
  const Tensor seed = dropout_seed(call);
  return {attend(call, attention_inputs(call), seed), unused(), seed, unused()};
}

Results attention_backward(const Arguments& call) {
  const bool is_efficient = call.has("attn_bias");
  const auto forward = [&](const Tensors& in) { return Tensors{attend(call, in, call.tensor("philox_seed"))}; };
  const Tensors all =
      gradients_of(forward, attention_inputs(call), {call.tensor(is_efficient ? "grad_out_" : "grad_out")});
  Results results(all.begin(), all.end());
  if (is_efficient) results.emplace_back(Tensor());
  return results;
}

/// What stands for the space that cuDNN fills in a forward pass, and needs again in the backward pass.
Tensor reserve(bool is_training) { return at::empty({is_training ? 1 : 0}, at::kByte); }

void require_reserve(const Tensor& given) {
  TORCH_CHECK(given.numel() == 1, "cuDNN needs the reserve of a forward pass in training");
}

Results batch_norm(const Arguments& call) {
  const bool is_training = call["training"].toBool();
  const auto [y, mean, inverse_std] =
      at::native_batch_norm(call.tensor("input"), call.tensor("weight"), call.tensor("bias"),
                            call.tensor("running_mean"), call.tensor("running_var"), is_training,
                            call["exponential_average_factor"].toDouble(), call["epsilon"].toDouble());
  return {y, mean, inverse_std, reserve(is_training)};
}

Results batch_norm_backward(const Arguments& call) {
  require_reserve(call.tensor("reserveSpace"));
  const auto [of_x, of_weight, of_bias] = at::native_batch_norm_backward(
      call.tensor("grad_output"), call.tensor("input"), call.tensor("weight"), {}, {}, call.tensor("save_mean"),
      call.tensor("save_var"), true, call["epsilon"].toDouble(), {true, true, true});
  return {of_x, of_weight, of_bias};
}

/// The input and the weight of an RMS norm, as a matrix and a vector in the dtype for sums.
std::pair<Tensor, Tensor> rms_operands(const Arguments& call) {
  const Tensor x = call.tensor("input");
  const Tensor weight = call.tensor("weight").flatten();
  TORCH_CHECK(x.scalar_type() == weight.scalar_type(), "the fused RMS norm takes one dtype");
  const at::ScalarType wide = at::promoteTypes(x.scalar_type(), at::kFloat);
  return {x.reshape({-1, weight.numel()}).to(wide), weight.to(wide)};
}

Tensor shaped_like(const Tensor& values, const Tensor& model) {
  return values.reshape(model.sizes()).to(model.scalar_type());
}

Results rms_norm(const Arguments& call) {
  const auto [rows, weight] = rms_operands(call);
  const Tensor inverse = (rows.square().mean(1, true) + call["eps"].toDouble()).rsqrt();
  return {shaped_like(rows * inverse * weight, call.tensor("input")), inverse};
}

Results rms_norm_backward(const Arguments& call) {
  const auto [rows, weight] = rms_operands(call);
  const Tensor grad = shaped_like(call.tensor("grad_out"), rows);
  const Tensor standard = rows * call.tensor("rstd");
  const Tensor of_rows = (grad * weight - standard * (grad * weight * standard).mean(1, true)) * call.tensor("rstd");
  return {shaped_like(of_rows, call.tensor("input")), shaped_like((grad * standard).sum(0), call.tensor("weight"))};
}

/// What `at::lstm` calls where cuDNN takes the input. The real one only warns of scattered weights, in every call.
void lstm_by_cudnn(Tensor& output, Tensor& h, Tensor& c, const Tensor& x, at::TensorList state, at::TensorList weights,
                   bool has_biases, std::int64_t layers, double dropout, bool train, bool is_bidirectional,
                   bool is_batch_first) {
  TORCH_CHECK(has_biases && !is_batch_first, "only an LSTM with biases, on [T, N, E], is simulated");
  std::int64_t offset = 0;
  for (const std::int64_t rank : {2, 1}) {
    for (const Tensor& weight : weights) {
      if (weight.dim() != rank) continue;
      TORCH_CHECK(weight.is_alias_of(weights[0]) && weight.is_contiguous() && weight.storage_offset() == offset,
                  "cuDNN needs the weights in one buffer, with the biases last");
      offset += weight.numel();
    }
  }
  constexpr std::int64_t lstm_mode = 2;
  constexpr std::int64_t weights_each = 4;
  std::tie(output, h, c, std::ignore, std::ignore) =
      at::_cudnn_rnn(x, weights, weights_each, {}, state[0], state[1], lstm_mode, state[0].size(2), 0, layers, false,
                     dropout, train, is_bidirectional, {}, {});
}

Tensors lstm_inputs(const Arguments& call) {
  Tensors inputs = call["weight"].toTensorVector();
  inputs.insert(inputs.begin(), {call.tensor("input"), call.tensor("hx"), call.tensor("cx")});
  return inputs;
}

Tensors plain_lstm(const Arguments& call, const Tensors& in) {
  const auto [output, h, c] = at::lstm(in[0], {in[1], in[2]}, at::TensorList(in).slice(3), true,
                                       call["num_layers"].toInt(), 0, true, call["bidirectional"].toBool(), false);
  return {output, h, c};
}

Results lstm(const Arguments& call) {
  const Tensors all = plain_lstm(call, lstm_inputs(call));
  return {all[0], all[1], all[2], reserve(call["train"].toBool()), unused()};
}

Results lstm_backward(const Arguments& call) {
  require_reserve(call.tensor("reserve"));
  const auto forward = [&](const Tensors& in) { return plain_lstm(call, in); };
  const Tensors all = gradients_of(forward, lstm_inputs(call),
                                   {call.tensor("grad_output"), call.tensor("grad_hy"), call.tensor("grad_cy")});
  return {all[0], all[1], all[2], Tensors(all.begin() + 3, all.end())};
}

}  // namespace

void install_fused_kernels(torch::Library& cpu, torch::Library& cuda) {
  using torch::CppFunction;
  at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(choose_attention);
  cuda.impl("_fused_sdp_choice", choose_attention);
  cpu.impl("_scaled_dot_product_flash_attention", CppFunction::makeFromBoxedFunction<boxed<flash_attention>>());
  cpu.impl("_scaled_dot_product_efficient_attention", CppFunction::makeFromBoxedFunction<boxed<efficient_attention>>());
  for (const char* name :
       {"_scaled_dot_product_flash_attention_backward", "_scaled_dot_product_efficient_attention_backward"})
    cpu.impl(name, CppFunction::makeFromBoxedFunction<boxed<attention_backward>>());
  cpu.impl("cudnn_batch_norm", CppFunction::makeFromBoxedFunction<boxed<batch_norm>>());
  cpu.impl("cudnn_batch_norm_backward", CppFunction::makeFromBoxedFunction<boxed<batch_norm_backward>>());
  cpu.impl("_fused_rms_norm", CppFunction::makeFromBoxedFunction<boxed<rms_norm>>());
  cpu.impl("_fused_rms_norm_backward", CppFunction::makeFromBoxedFunction<boxed<rms_norm_backward>>());
  at::native::lstm_cudnn_stub.set_cuda_dispatch_ptr(lstm_by_cudnn);
  cpu.impl("_cudnn_rnn", CppFunction::makeFromBoxedFunction<boxed<lstm>>());
  cpu.impl("_cudnn_rnn_backward", CppFunction::makeFromBoxedFunction<boxed<lstm_backward>>());
}

}  // namespace simulated_cuda
