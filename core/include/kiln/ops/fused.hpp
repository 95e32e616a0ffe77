#pragma once

#include "kiln/ops/backend.hpp"

/// A whole LSTM layer as one kernel, for a backend whose library has one. What such a kernel saves for its backward
/// pass has no documented shape, so these ops have no decomposition and never stand in a graph.
namespace kiln::detail {

/// For `x` [T, N, E] and `initial` [N, 2 H], it returns [T + 1, N, H], which is h after each step and then the last c,
/// and the kernel's workspace.
struct FusedLstm {
  static constexpr std::string_view name = "lstm";
  static constexpr Gradient gradient = Gradient::rule;
  bool reverse = false;
  bool keeps_workspace = false;

  static std::array<TensorMeta, 2> infer(const TensorMeta& x, const TensorMeta& initial, const TensorMeta& weight_ih,
                                         const TensorMeta& weight_hh, const TensorMeta& bias);
};

/// The gradients of the five operands of `FusedLstm`.
struct FusedLstmBackward {
  static constexpr std::string_view name = "lstm_backward";
  static constexpr Gradient gradient = Gradient::none;

  static std::array<TensorMeta, 5> infer(const TensorMeta& x, const TensorMeta& initial, const TensorMeta& weight_ih,
                                         const TensorMeta& weight_hh, const TensorMeta& bias,
                                         const TensorMeta& /*workspace*/, const TensorMeta& /*grad*/) {
    return {x, initial, weight_ih, weight_hh, bias};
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

/// The first result of `FusedLstm` as h after each step, and the last h and c side by side.
template <class B>
std::array<Value<B>, 2> outputs_and_state(const Value<B>& fused, bool reverse) {
  return {fused.slice(0, 0, -1), Value<B>::concat({select(fused, 0, reverse ? 0 : -2), select(fused, 0, -1)}, 1)};
}

}  // namespace kiln::detail
