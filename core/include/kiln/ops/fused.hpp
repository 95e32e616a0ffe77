#pragma once

#include <functional>

#include "kiln/ops/backend.hpp"

/// A whole LSTM as one kernel, for a backend whose library has one. What such a kernel saves for its backward
/// pass has no documented shape, so these ops have no decomposition and never stand in a graph.
namespace kiln::detail {

/// `torch.lstm` without dropout, on `x` [T, N, E]. `initial` [layers * directions, N, 2 H] has h and c side by side,
/// and `weights` are PyTorch's four for each layer and direction. Only one result can have a gradient, so the first is
/// the output and then the last state, both flattened. The second is the kernel's workspace.
struct FusedLstm {
  static constexpr std::string_view name = "lstm";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr std::int64_t weights_each = 4;
  std::int64_t directions = 1;
  bool keeps_workspace = false;

  std::array<TensorMeta, 2> infer(const TensorMeta& x, const TensorMeta& initial,
                                  const std::vector<TensorMeta>& weights) const;
};

/// The gradients of the operands of `FusedLstm`, in one list.
struct FusedLstmBackward {
  static constexpr std::string_view name = "lstm_backward";
  static constexpr Gradient gradient = Gradient::none;

  static std::vector<TensorMeta> infer(const TensorMeta& x, const TensorMeta& initial, std::vector<TensorMeta> weights,
                                       const TensorMeta& /*workspace*/, const TensorMeta& /*grad*/) {
    weights.insert(weights.begin(), {x, initial});
    return weights;
  }
};

/// Such a backend declares `suits_fused_kernels` beside its primitive. It may also have a fused attention with dropout.
template <class B>
concept HasFusedKernels = requires(const Primitive<B>& x) { suits_fused_kernels(x); } && Implements<B, FusedLstm>;

/// A fused kernel has a first derivative, but no second, so one `Autodiff` may stand around its backend.
template <class B>
concept RunsFusedKernels = HasFusedKernels<B> || (AutodiffBackend<B> && HasFusedKernels<typename B::Inner>);

template <RunsFusedKernels B>
bool takes_fused_kernels(const Primitive<B>& x) {
  if constexpr (HasFusedKernels<B>)
    return suits_fused_kernels(x);
  else
    return suits_fused_kernels(B::inner(x));
}

/// The weights of `FusedLstm`, of which the biases may be missing.
template <class B>
using LstmWeights = std::vector<std::optional<Primitive<B>>>;

template <class B>
std::vector<Primitive<B>> with_zeros_for_missing_biases(const LstmWeights<B>& weights) {
  const Value<B> weight_ih = weights.front().value();
  const TensorMeta bias = weight_ih.meta().with(Shape{weight_ih.size(0)});
  std::vector<Primitive<B>> all;
  for (const auto& weight : weights) all.push_back(weight ? *weight : Primitive<B>(Value<B>::full(bias, 0)));
  return all;
}

/// The output [T, N, directions * H] and the last state of `FusedLstm`. A GPU overlaps the layers of one call,
/// so they are called in turn only if there is a `dropout` to go between them.
template <class B>
std::array<Value<B>, 2> fused_lstm(Value<B> x, const Value<B>& initial, const LstmWeights<B>& given,
                                   std::int64_t directions, const std::function<Value<B>(Value<B>)>& dropout) {
  const std::vector<Primitive<B>> weights = with_zeros_for_missing_biases<B>(given);
  const std::int64_t all = std::ssize(weights) / FusedLstm::weights_each;
  const std::int64_t in_each_call = dropout ? directions : all;
  std::vector<Primitive<B>> states;
  for (std::int64_t first = 0; first < all; first += in_each_call) {
    if (first > 0) x = dropout(std::move(x));
    const auto own =
        std::span(weights).subspan(first * FusedLstm::weights_each, in_each_call * FusedLstm::weights_each);
    const Value<B> state = initial.slice(0, first, first + in_each_call);
    const Value<B> both = apply_checked<B>(FusedLstm{directions}, x, state, std::vector(own.begin(), own.end()))[0];
    const Shape output = x.shape().with(2, directions * state.size(2) / 2);
    x = both.slice(0, 0, output.numel()).reshape(output);
    states.push_back(both.slice(0, output.numel(), both.size(0)).reshape(state.shape()));
  }
  // Even a single state is copied, since a view would keep the whole output alive.
  return {std::move(x), apply<B>(op::Concat{0}, std::move(states))};
}

}  // namespace kiln::detail
